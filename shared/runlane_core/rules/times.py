"""Between the API's times and the milliseconds that records hold."""

from datetime import UTC, datetime, timedelta
from functools import lru_cache
from typing import overload

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MILLISECOND = timedelta(milliseconds=1)


@overload
def to_ms(time: datetime) -> int: ...
@overload
def to_ms(time: None) -> None: ...
def to_ms(time: datetime | None) -> int | None:
    """Rounds up, so that nothing starts early."""
    return None if time is None else -((_EPOCH - time) // _MILLISECOND)


@overload
def to_time(ms: int) -> datetime: ...
@overload
def to_time(ms: None) -> None: ...
def to_time(ms: int | None) -> datetime | None:
    return None if ms is None else _time_at(ms)


@lru_cache(maxsize=256)  # The jobs in one answer share most of their times.
def _time_at(ms: int) -> datetime:
    return _EPOCH + ms * _MILLISECOND
