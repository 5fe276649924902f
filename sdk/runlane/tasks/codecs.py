"""One argument or result as JSON, and back as its annotated type.

Whatever is written is read back at once and compared, so that nothing changes unnoticed.
"""

import json
from collections.abc import (
    AsyncGenerator,
    AsyncIterable,
    AsyncIterator,
    Awaitable,
    Callable,
    Coroutine,
    Generator,
    Iterable,
    Iterator,
)
from contextlib import contextmanager, suppress
from functools import cached_property, partial
from itertools import product
from types import GenericAlias, UnionType
from typing import Any, NewType, TypeVar, Union, get_args, get_origin

from pydantic import BaseModel, ConfigDict, PydanticUserError, TypeAdapter, ValidationError

from runlane.errors import BadRequest
from runlane.json_values import tag_bytes, to_json_value, untag_bytes
from runlane.outcomes import Outcome, Response
from runlane.tasks.decimals import with_decimals_as_text
from runlane.tasks.differences import differences
from runlane.tasks.model_fields import restore_unset, write_fields
from runlane_core.models import wire

_CONFIG = ConfigDict(
    ser_json_bytes="base64",
    val_json_bytes="base64",
    ser_json_inf_nan="constants",
    arbitrary_types_allowed=True,
)
_AMENDMENTS: list[Callable[[Any, Any], None]] = [
    partial(write_fields, omit_unset=False),
    partial(write_fields, omit_unset=True),
    lambda _value, _plain: None,
]
_STREAMS = (Iterable, Iterator, Generator, AsyncIterable, AsyncIterator, AsyncGenerator)
_UNTYPED = (Any, object, dict, list, tuple, set, frozenset)
_INTEGER_BITS = 64


class Codec:
    """Its errors are BadRequest, and name the place: `place`, and the path within the value."""

    _json_will_do = False

    def __init__(self, hint: Any) -> None:
        self._hint = hint

    def encode(self, value: Any, place: str) -> Any:
        if self._is_own_json(value):
            return value
        with _errors_at(place):
            if self.adapter is None:
                return self._checked(value, json.loads(json.dumps(value, allow_nan=False)), place)
            return self._encode_valid(self.adapter, self.adapter.validate_python(value), place)

    def decode(self, plain: Any, place: str, source: Any = None) -> Any:
        if self._is_own_json(plain) or self.adapter is None:
            return plain
        with _errors_at(place):
            if source is not None:
                plain = with_decimals_as_text(self.adapter, plain, source)
            try:
                value = self.adapter.validate_json(wire.encode(plain))
            except ValidationError:
                # Only now, so that a dict that looks like tagged bytes stays a dict where it may.
                if (with_bytes := untag_bytes(plain)) == plain:
                    raise
                value = self.adapter.validate_python(with_bytes, strict=False)
            restore_unset(value, plain)
            return value

    def _is_own_json(self, value: Any) -> bool:
        """Most arguments are ids and names, which are too simple to need converting or checking."""
        if type(value) is not self._hint:
            return False
        if isinstance(value, str):
            return value.isascii()  # Other text may have a lone surrogate.
        return value is None or (isinstance(value, int) and value.bit_length() < _INTEGER_BITS)

    def _encode_valid(self, adapter: TypeAdapter[Any], value: Any, place: str) -> Any:
        """The first way of writing the value that brings it back, or the first way's error."""
        dump = partial(adapter.dump_python, value, by_alias=True, round_trip=True, warnings=False)
        writers: list[Callable[[], Any]] = [lambda: dump(mode="json"), lambda: tag_bytes(dump())]
        errors = []
        for write, amend in product(writers, _AMENDMENTS):
            try:
                with _errors_at(place):
                    plain = write()
                    amend(value, plain)
                    return self._checked(value, plain, place)
            except BadRequest as error:
                errors.append(error)
        raise errors[0]

    def _checked(self, value: Any, plain: Any, place: str) -> Any:
        arrived = self.decode(plain, place)
        for path, problem in differences(value, arrived, json_will_do=self._json_will_do):
            raise BadRequest(f"{_within(place, path)}: {problem}")
        return plain

    @cached_property
    def adapter(self) -> TypeAdapter[Any] | None:
        if self._hint is Any:
            return None
        try:
            return TypeAdapter(self._hint, config=_CONFIG)
        except PydanticUserError:  # A model or a dataclass brings its own configuration.
            return TypeAdapter(self._hint)


class ResultCodec(Codec):
    """Where the annotation promises no type, a result is stored, and read, as its JSON.

    The task's work is done by then, so failing the attempt would only have it done again.
    """

    def __init__(self, hint: Any) -> None:
        super().__init__(_stored_type(hint))
        self._json_will_do = _has_untyped_part(self._hint)

    def encode(self, value: Any, place: str) -> Any:
        if self._is_own_json(value):
            return value
        if self.adapter is not None:
            # If the annotation is wrong, it is `decode` that says so, to whoever reads the result.
            with suppress(ValueError, TypeError):
                valid = self.adapter.validate_python(value)
                return self._encode_valid(self.adapter, valid, place)
        try:
            return to_json_value(value)
        except (ValueError, TypeError, RecursionError) as error:
            raise BadRequest(f"{place}: the result is not JSON: {error}") from None

    @cached_property
    def adapter(self) -> TypeAdapter[Any] | None:
        if _is_subclass(self._hint, BaseModel):
            return TypeAdapter(self._hint)
        if self._hint is not Any:
            with suppress(PydanticUserError):
                # Under a new name, a dataclass takes the configuration, and its bytes are base64.
                renamed: Callable[[str, Any], Any] = NewType
                return TypeAdapter(renamed("Result", self._hint), config=_CONFIG)
        return None


def _stored_type(hint: Any) -> Any:
    """The type of what is stored when a function with this return annotation succeeds."""
    if get_origin(hint) in _STREAMS:
        return GenericAlias(list, get_args(hint)[:1] or Any)
    if get_origin(hint) in (Awaitable, Coroutine):
        return _stored_type((Any, *get_args(hint))[-1])
    options = get_args(hint) if get_origin(hint) in (Union, UnionType) else (hint,)
    stored = tuple(each for each in options if not _is_subclass(each, Outcome))
    if not stored or any(_is_subclass(each, Response) for each in stored):
        return Any
    return Union[stored]  # noqa: UP007 - `|` takes no tuple.


def _has_untyped_part(hint: Any) -> bool:
    if parts := get_args(hint):
        return any(map(_has_untyped_part, parts))
    return isinstance(hint, TypeVar) or any((get_origin(hint) or hint) is x for x in _UNTYPED)


def _is_subclass(hint: Any, kind: type) -> bool:
    return isinstance(hint, type) and issubclass(hint, kind)


def _within(place: str, path: Iterable[object]) -> str:
    return ".".join(map(str, (place, *path)))


@contextmanager
def _errors_at(place: str) -> Iterator[None]:
    try:
        yield
    except ValidationError as invalid:
        problem = invalid.errors()[0]
        raise BadRequest(f"{_within(place, problem['loc'])}: {problem['msg']}") from None
    except (ValueError, TypeError, RecursionError) as error:
        raise BadRequest(f"{place}: {error}") from None
