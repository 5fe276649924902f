"""Long lists of ids or fingerprints, which are stored as one string to save write units."""

import base64
from collections.abc import Sequence
from typing import ClassVar, Self
from uuid import UUID

import msgspec

# Fewer fit in one write unit as they are.
_FEWEST_PACKED = 25


class Packed(tuple[str, ...]):
    """Texts that each stand for the same number of bytes, in hexadecimal."""

    __slots__ = ()
    BYTES_EACH: ClassVar[int]

    @staticmethod
    def pack(texts: Sequence[str]) -> str | Sequence[str]:
        if len(texts) < _FEWEST_PACKED:
            return texts
        return base64.b64encode(bytes.fromhex("".join(texts).replace("-", ""))).decode()

    @classmethod
    def unpack(cls, stored: object) -> Self:
        if not isinstance(stored, str):
            return cls(msgspec.convert(stored, list[str]))
        return cls(map(cls._from_digits, base64.b64decode(stored).hex(" ", cls.BYTES_EACH).split()))

    @staticmethod
    def _from_digits(digits: str) -> str:
        return digits


class Fingerprints(Packed):
    __slots__ = ()
    BYTES_EACH = 8


class Ids(Packed):
    __slots__ = ()
    BYTES_EACH = 16

    @staticmethod
    def _from_digits(digits: str) -> str:
        return str(UUID(digits))
