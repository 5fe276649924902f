"""What every record has, and the user's JSON inside one.

A field that holds its default is not stored, so changing a default changes the meaning of stored
data. That goes by identity: an equal value is stored, which is harmless but for its size.
"""

from collections.abc import Callable, Iterable
from functools import cache
from typing import (
    TYPE_CHECKING,
    Any,
    Generic,
    NamedTuple,
    Self,
    TypeVar,
    dataclass_transform,
    get_args,
    get_origin,
)

from msgspec import Struct, StructMeta, field, structs

from runlane_core.models import wire

if TYPE_CHECKING:
    from dataclasses import replace as replace  # So that mypy checks each field's name and type.
else:
    replace = structs.replace


class _KeywordsOnly(StructMeta):
    """A struct inherits its other options, but not this one."""

    def __new__(cls, *definition: Any, **options: Any) -> Any:
        return super().__new__(cls, *definition, kw_only=True, **options)


@dataclass_transform(frozen_default=True, kw_only_default=True, field_specifiers=(field,))
class Value(Struct, metaclass=_KeywordsOnly, frozen=True, omit_defaults=True, gc=False):
    """A record or a part of one."""

    unknown_fields: str = ""
    """The stored fields that only a later release knows, as a JSON object."""


class Record(Value):
    """One item of the table."""

    version: str = ""
    """As read. A save succeeds only if it is still current; empty means "doesn't exist yet"."""

    labels: dict[str, Any] = field(default_factory=dict)
    """The item's kind, index keys and TTL as read, so that a save can send only changes."""


R = TypeVar("R", bound=Record)
T = TypeVar("T")


class Change(NamedTuple, Generic[R]):
    """One write. `old` is None if it made the record."""

    old: R | None
    new: R


class Body(Value):
    """JSON text of any size. Saving a record moves each large one to S3, under `key`."""

    size: int
    text: str | None = None
    key: str | None = None

    @classmethod
    def of(cls, value: Any) -> Self:
        data = wire.encode(value)
        return cls(size=len(data), text=data.decode())

    def value(self) -> Any:
        return wire.loads(self._loaded_text())

    def verbatim(self) -> wire.Verbatim | None:
        """For an answer that only passes the value on, which needn't parse it."""
        return None if self.text == "null" else wire.Verbatim(self._loaded_text())

    def _loaded_text(self) -> str:
        if self.text is None:
            raise ValueError(f"{self.key} has not been loaded")
        return self.text


def fields_of(value: Value) -> dict[str, Any]:
    """Those that its class declares, by name."""
    fields = structs.asdict(value)
    del fields["unknown_fields"]
    return fields


def parts_of(value: Value) -> Iterable[tuple[str, Any]]:
    """The fields that have parts of their own. Few of a job's sixty can, so only those are read."""
    return [(name, part) for name in _nesting_fields(type(value)) if (part := getattr(value, name))]


def bodies_in(part: object) -> list[Body]:
    """Every body anywhere inside a record."""
    bodies, parts = [], [part]
    for each in parts:  # It grows meanwhile.
        if type(each) is Body:
            bodies.append(each)
        elif isinstance(each, tuple):
            parts += each
        elif isinstance(each, Value):
            parts += [child for _, child in parts_of(each)]
    return bodies


def map_bodies(part: T, change: Callable[[Body], Body]) -> T:
    """A copy of a record with every body inside it changed."""
    changed: Any = part
    if isinstance(part, Body):
        changed = change(part)
    elif isinstance(part, tuple):
        changed = tuple(map_bodies(child, change) for child in part)
    elif isinstance(part, Value):
        changed = replace(changed, **{k: map_bodies(v, change) for k, v in parts_of(part)})
    result: T = changed
    return result


@cache
def _nesting_fields(kind: Any) -> list[str]:
    return [each.name for each in structs.fields(kind) if _nests(each.type)]


def _nests(annotation: Any) -> bool:
    """Whether a type is a value, or a tuple or a union with one in it."""
    if isinstance(annotation, type):
        return issubclass(annotation, Value)
    return get_origin(annotation) is not dict and any(map(_nests, get_args(annotation)))
