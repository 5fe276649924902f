"""JSON as it travels: compact UTF-8, in which each number keeps the text that it came as."""

import json
import math
import os
import re
from datetime import UTC, datetime
from functools import lru_cache
from typing import Any

from runlane_core.errors import BadRequest
from runlane_core.models.limits import MAX_NESTING

# A payload's own limit holds wherever in a request it is, so a request gets a few levels more.
_ENVELOPE_LEVELS = 28

# `json` can't write ready-made text, so it writes this string in its place. It is random and never
# leaves the process, so no user's string equals it.
_PLACEHOLDER = os.urandom(16).hex()

# The one integer that an int changes. A hook for integers is slow, so it runs only after a match.
_MINUS_ZERO = re.compile(r"-0(?![^\s,\]}])")


class Verbatim:
    """Valid JSON text, which is written as it is."""

    __slots__ = ("text",)

    def __init__(self, text: str) -> None:
        self.text = text

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Verbatim) and other.text == self.text

    def __hash__(self) -> int:
        return hash(self.text)

    def __repr__(self) -> str:
        return self.text


class Number(Verbatim):
    """A number that a float would write differently, such as 1.10 or 1.234567890123456789."""

    __slots__ = ()

    def __float__(self) -> float:
        return float(self.text)


def encode(value: Any, *, indent: int | None = None, ascii_only: bool = False) -> bytes:
    """Write a value, which may hold models and times. NaN and Infinity raise ValueError."""
    if value is None:  # As most results are.
        return b"null"
    texts: list[str] = []

    def convert(part: Any) -> Any:
        if not isinstance(part, Verbatim):
            return _as_plain(part)
        texts.append(part.text)
        return _PLACEHOLDER

    text = json.JSONEncoder(
        ensure_ascii=ascii_only,
        allow_nan=False,
        indent=indent,
        separators=(",", ": " if indent else ":"),
        default=convert,
    ).encode(value)
    if texts:
        pieces = [""] * (2 * len(texts) + 1)
        pieces[::2], pieces[1::2] = text.split(f'"{_PLACEHOLDER}"'), texts
        text = "".join(pieces)
    # A lone surrogate has no UTF-8 form, and its backslash form is exactly JSON's escape for it.
    return text.encode("utf-8", "backslashreplace")


def size_of(value: Any) -> int:
    """Its bytes as JSON."""
    return len(encode(value))


def dumps(value: Any) -> str:
    return encode(value).decode()


def loads(text: str) -> Any:
    """Read JSON so that `encode` writes each number as it was: as a Number, where it must."""
    return (_MINUS_ZERO_DECODER if _MINUS_ZERO.search(text) else _DECODER).decode(text)


def loads_with_source(text: str) -> tuple[Any, Any]:
    """Read JSON as plain values. If that changes a number, also as `loads` does; else None."""
    try:
        if not _MINUS_ZERO.search(text):
            return _PLAIN_DECODER.decode(text), None
    except _NotPlain:
        pass
    return json.loads(text), loads(text)


def with_digits(value: Any, source: Any) -> Any:
    """`value` with the Numbers of the source that it was read from, wherever it is unchanged."""
    match value, source:
        case float() | int(), Number() if value == float(source) and not isinstance(value, bool):
            return source
        case dict(), dict():
            return {key: with_digits(part, source.get(key)) for key, part in value.items()}
        case list(), list():
            return [*map(with_digits, value, source), *value[len(source) :]]
    return value


def has_number(value: Any) -> bool:
    """Whether there is a Number anywhere in a value."""
    if isinstance(value, dict | list):
        return any(map(has_number, value.values() if isinstance(value, dict) else value))
    return isinstance(value, Number)


def number(text: str) -> float | Number:
    """A JSON number with a fraction or an exponent. One too large is infinite, and is refused."""
    value = float(text)
    return value if repr(value) == text or math.isinf(value) else Number(text)


def decode(data: bytes) -> Any:
    """Read JSON from outside, or raise BadRequest with the cause."""
    too_deep = BadRequest(f"the JSON's nesting is deeper than {MAX_NESTING} levels")
    try:
        value = loads(data.decode(json.detect_encoding(data), "surrogatepass"))
    except json.JSONDecodeError as error:
        raise BadRequest(f"the body is not valid JSON: {error}") from None
    except UnicodeDecodeError:
        raise BadRequest("the body is not valid JSON: it isn't UTF-8") from None
    except RecursionError:
        raise too_deep from None
    except ValueError:
        raise BadRequest("the JSON holds a number with too many digits") from None
    if is_deeper(value, data, MAX_NESTING + _ENVELOPE_LEVELS):
        raise too_deep
    return value


def is_deeper(value: Any, text: bytes, levels: int) -> bool:
    """Whether a value's nesting passes a limit. Its text rules most values out without a walk."""
    return text.count(b"[") + text.count(b"{") > levels and _nesting(value) > levels


def _refuse_constant(name: str) -> None:
    raise BadRequest(f"the body is not valid JSON: {name} is not a JSON number")


def _nesting(value: Any) -> int:
    """How many lists and objects deep a value goes, found without recursion."""
    depth, level = 0, [value]
    while level := [each for each in level if isinstance(each, dict | list)]:
        depth += 1
        level = [
            child for each in level for child in (each.values() if isinstance(each, dict) else each)
        ]
    return depth


def _as_plain(value: Any) -> Any:
    if isinstance(value, datetime):
        return _as_text(value.astimezone(UTC))
    if hasattr(value, "to_wire"):
        return value.to_wire()
    raise TypeError(f"a {type(value).__name__} is not JSON")


@lru_cache(maxsize=256)  # The jobs in one answer share most of their times.
def _as_text(time: datetime) -> str:
    precision = "milliseconds" if time.microsecond else "seconds"
    return time.isoformat(timespec=precision).replace("+00:00", "Z")


class _NotPlain(Exception):
    """A float would change one of the numbers."""


def _plain_number(text: str) -> float:
    if repr(value := float(text)) != text:
        raise _NotPlain
    return value


def _integer(text: str) -> int | Number:
    return Number(text) if text == "-0" else int(text)


_DECODER = json.JSONDecoder(parse_float=number, parse_constant=_refuse_constant)
_MINUS_ZERO_DECODER = json.JSONDecoder(
    parse_float=number, parse_int=_integer, parse_constant=_refuse_constant
)
_PLAIN_DECODER = json.JSONDecoder(parse_float=_plain_number)
