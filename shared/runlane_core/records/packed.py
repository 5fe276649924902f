"""Long lists of ids or fingerprints, which are stored as one string to save write units."""

import base64
from typing import Annotated, Any, TypeAlias
from uuid import UUID

from pydantic import BeforeValidator, PlainSerializer

# Fewer fit in one write unit as they are.
_FEWEST_PACKED = 25
_ID_BYTES = 16
_FINGERPRINT_BYTES = 8


def _pack(texts: tuple[str, ...]) -> str | list[str]:
    if len(texts) < _FEWEST_PACKED:
        return list(texts)
    return base64.b64encode(bytes.fromhex("".join(texts).replace("-", ""))).decode()


def _unpack_ids(stored: Any) -> Any:
    if not isinstance(stored, str):
        return stored
    return [str(UUID(each)) for each in _split(stored, _ID_BYTES)]


def _unpack_fingerprints(stored: Any) -> Any:
    return _split(stored, _FINGERPRINT_BYTES) if isinstance(stored, str) else stored


def _split(packed: str, size: int) -> list[str]:
    return base64.b64decode(packed).hex(" ", size).split()


_PACKED = PlainSerializer(_pack)
Ids: TypeAlias = Annotated[tuple[str, ...], BeforeValidator(_unpack_ids), _PACKED]
Fingerprints: TypeAlias = Annotated[tuple[str, ...], BeforeValidator(_unpack_fingerprints), _PACKED]
