"""Declaring routes. A route's signature says what it takes, and its docstring documents it."""

import inspect
import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import (
    Annotated,
    Any,
    Literal,
    NamedTuple,
    TypedDict,
    TypeVar,
    Unpack,
    get_args,
    get_origin,
)

from runlane_core.backend import Backend
from runlane_core.errors import RunlaneError
from runlane_core.models.base import Query, Request
from runlane_core.models.choices import Role
from runlane_core.rules.roles import Caller

F = TypeVar("F", bound=Callable[..., Any])

Metering = Literal["refuse", "count", "free"]
ReadAhead = Callable[[Backend, str, Any], object]


class FromPath(NamedTuple):
    """Marks a parameter that gets the record which `find` looks up from a part of the path."""

    name: str
    find: Callable[[Backend, Caller, str], Any]


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Route:
    method: str
    path: str
    tag: str | None
    """Its heading in the OpenAPI document. Without one it is left out."""
    endpoint: Callable[..., Any]
    role: Role | None
    """The least role that may call it. None is anyone, with no token."""
    status: int = 200
    whole_organization: bool = False
    """Closed to keys that are limited to one project."""
    open_to_syncs: bool = False
    """Except for the key with which a deployment syncs an app."""
    reads_caller_afresh: bool = False
    """A cached copy of the caller's user or key won't do."""
    read_ahead: ReadAhead | None = None
    """Given an organization's id and the body, it may read while the caller's key is read again.

    It must change nothing. The endpoint gets its result as `ahead`, or None if it didn't run.
    """
    metering: Metering = "refuse"
    """The rate limit may refuse it, only counts it, or ignores it."""
    needs_body: bool = False
    raises: tuple[type[RunlaneError], ...] = ()
    """Beyond the errors that any route with its parameters can give."""

    @property
    def key(self) -> str:
        return f"{self.method} {self.path}"

    @cached_property
    def signature(self) -> inspect.Signature:
        return inspect.signature(self.endpoint)

    @cached_property
    def path_parameters(self) -> dict[str, FromPath]:
        return {
            name: get_args(parameter.annotation)[1]
            for name, parameter in self.signature.parameters.items()
            if get_origin(parameter.annotation) is Annotated
        }

    @property
    def body_model(self) -> type[Request] | None:
        parameter = self.signature.parameters.get("body")
        return parameter.annotation if parameter else None

    @property
    def query_model(self) -> type[Query] | None:
        parameter = self.signature.parameters.get("query")
        return parameter.annotation if parameter else None


def key_pattern(key: str) -> re.Pattern[str]:
    """Matches "METHOD /path" against a route key. Each `{name}` takes one part of the path."""
    return re.compile(re.sub(r"\\\{(\w+)\\\}", r"(?P<\1>[^/]+)", re.escape(key)))


class _Options(TypedDict, total=False):
    status: int
    whole_organization: bool
    open_to_syncs: bool
    reads_caller_afresh: bool
    read_ahead: ReadAhead
    metering: Metering
    needs_body: bool
    raises: tuple[type[RunlaneError], ...]


class Router(list[Route]):
    """The routes under one heading.

    An endpoint may take `backend`, `caller`, `body`, `query`, `ahead` and anything marked with
    FromPath.
    """

    def __init__(self, tag: str | None) -> None:
        super().__init__()
        self._tag = tag

    def __call__(
        self, key: str, *, role: Role | None, **options: Unpack[_Options]
    ) -> Callable[[F], F]:
        method, path = key.split()
        if method == "DELETE":
            options.setdefault("status", 204)

        def register(endpoint: F) -> F:
            self.append(
                Route(
                    method=method, path=path, tag=self._tag, endpoint=endpoint, role=role, **options
                )
            )
            return endpoint

        return register
