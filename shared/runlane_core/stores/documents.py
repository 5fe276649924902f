"""Between a record and the JSON document in its item.

During a deployment two releases run side by side. So the fields that this one doesn't know are kept
with each part of a record, and written back with it.
"""

from functools import cache
from typing import Any

from msgspec import json, structs

from runlane_core.records.base import R, Record, Value, parts_of, replace
from runlane_core.records.packed import Packed

_UNKNOWN = "unknown_fields"
_UNKNOWN_KEY = f'"{_UNKNOWN}":'.encode()


def write(record: Record) -> bytes:
    """Without its version and its labels, which are attributes of the item."""
    packed = {name: kind.pack(getattr(record, name)) for name, kind in _packed(type(record))}
    document = json.encode(replace(record, version="", labels={}, **packed))
    if _UNKNOWN_KEY not in document:
        return document
    fields = json.decode(document)
    _spread_unknown(record, fields)
    return json.encode(fields)


def read(kind: type[R], document: bytes) -> R:
    """Raises ValueError if the document is not one of that kind."""
    record: R = _decoder(kind).decode(document)
    # Writing it again is far quicker than a search, and nearly always shows that none is unknown.
    return record if write(record) == document else _with_unknown(record, json.decode(document))


def _with_unknown(part: Any, stored: Any) -> Any:
    if isinstance(part, tuple):
        return tuple(map(_with_unknown, part, stored))
    if not isinstance(part, Value):
        return part
    unknown = {name: value for name, value in stored.items() if name not in part.__struct_fields__}
    parts = {k: _with_unknown(child, stored[k]) for k, child in parts_of(part) if k in stored}
    return replace(part, unknown_fields=json.encode(unknown).decode() if unknown else "", **parts)


def _spread_unknown(part: Any, written: Any) -> None:
    """Put each unknown field back among the others."""
    if isinstance(part, tuple):
        for pair in zip(part, written, strict=True):
            _spread_unknown(*pair)
    elif isinstance(part, Value):
        written.update(json.decode(written.pop(_UNKNOWN, "{}")))
        for name, child in parts_of(part):
            _spread_unknown(child, written.get(name, {}))


@cache
def _decoder(kind: Any) -> json.Decoder[Any]:
    return json.Decoder(kind, strict=False, dec_hook=_unpack)


def _unpack(kind: type[Packed], stored: Any) -> Packed:
    return kind.unpack(stored)


@cache
def _packed(kind: Any) -> list[tuple[str, Any]]:
    types = ((each.name, each.type) for each in structs.fields(kind))
    return [(name, t) for name, t in types if isinstance(t, type) and issubclass(t, Packed)]
