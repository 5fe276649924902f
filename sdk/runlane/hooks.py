"""The functions that an app has registered to run around and after its jobs."""

from __future__ import annotations

import inspect
import logging
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from typing import Generic, ParamSpec, TypeVar

from runlane.errors import ConfigurationError

P = ParamSpec("P")
T = TypeVar("T")

logger = logging.getLogger("runlane.hooks")


class Around(Generic[T]):
    """A decorator that collects generators to wrap an action in. The first is the outermost."""

    def __init__(self) -> None:
        self._hooks: list[Callable[[T], AbstractContextManager[None]]] = []

    def __call__(self, hook: Callable[[T], Iterator[None]]) -> Callable[[T], Iterator[None]]:
        if not inspect.isgeneratorfunction(hook):
            raise ConfigurationError(f"{hook!r} must be a plain function that yields once")
        self._hooks.append(contextmanager(hook))
        return hook

    def entered(self, subject: T) -> AbstractContextManager[None]:
        return self._nested(subject) if self._hooks else nullcontext()

    @contextmanager
    def _nested(self, subject: T) -> Iterator[None]:
        with ExitStack() as stack:
            for hook in self._hooks:
                stack.enter_context(hook(subject))
            yield


class Listeners(Generic[P]):
    """A decorator that collects callbacks. If one raises, that is logged and the rest still run."""

    def __init__(self) -> None:
        self._hooks: list[Callable[P, object]] = []

    def __call__(self, hook: Callable[P, object]) -> Callable[P, object]:
        if inspect.iscoroutinefunction(hook):
            raise ConfigurationError(f"{hook!r} must be a plain function, not async")
        self._hooks.append(hook)
        return hook

    @contextmanager
    def listening(self, hook: Callable[P, object]) -> Iterator[None]:
        self._hooks.append(hook)
        try:
            yield
        finally:
            self._hooks.remove(hook)

    def notify(self, *args: P.args, **kwargs: P.kwargs) -> None:
        for hook in self._hooks:
            try:
                hook(*args, **kwargs)
            except Exception:
                logger.exception("the hook %r failed", hook)
