"""Making several calls at once, on threads that are kept for the next time."""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import takewhile
from operator import call
from typing import Any, TypeVar

T = TypeVar("T")
U = TypeVar("U")


class Parallel:
    def __init__(self, at_once: int) -> None:
        self._at_once = at_once
        self._pool = ThreadPoolExecutor(at_once**2, "runlane-call")  # Work may fan out in turn.

    def both(self, first: Callable[[], T], second: Callable[[], U]) -> tuple[T, U]:
        steps: list[Callable[[], Any]] = [first, second]
        first_result, second_result = self.each(call, steps)
        return first_result, second_result

    @contextmanager
    def meanwhile(self, work: Callable[[], object]) -> Iterator[None]:
        """Do the work beside a block, which stays on its thread and waits for the work to end."""
        other = self._pool.submit(work) if self._at_once > 1 else None
        try:
            yield
        finally:
            work() if other is None or other.cancel() else other.result()

    def each(self, work: Callable[[T], U], items: Iterable[T]) -> list[U]:
        """Do the work for each item. After an error no more is begun, and the first is raised.

        The calling thread takes items too, so the work gets done however busy the pool is.
        """
        todo = list(items)
        threads = min(len(todo), self._at_once)
        if threads <= 1:
            return [work(item) for item in todo]
        left = enumerate(todo)
        results: dict[int, U] = {}
        errors: list[BaseException] = []

        def take_items() -> None:
            for n, item in takewhile(lambda _: not errors, left):
                try:
                    results[n] = work(item)
                except BaseException as error:  # noqa: BLE001 - It is raised once all have stopped.
                    errors.append(error)

        others = [self._pool.submit(take_items) for _ in range(threads - 1)]
        take_items()
        for other in [other for other in others if not other.cancel()]:
            other.result()
        if errors:
            raise errors[0]
        return [results[n] for n in range(len(todo))]
