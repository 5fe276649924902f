"""An instance's copies of the records that most requests need, such as a key or a queue."""

import threading
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from typing import NamedTuple

from cachetools import LRUCache

from runlane_core.clock import Clock
from runlane_core.records.base import R, Record
from runlane_core.stores.aws import Aws
from runlane_core.stores.layout import Key
from runlane_core.stores.recovery import best_effort

# A copy that is used after this share of its life is read again, before a request has to wait.
_RENEWED_AFTER = 0.8
# After this long without a request, the next one would wait for each of its copies in turn.
_QUIET_MS = 10_000


class _Copy(NamedTuple):
    read_at: int
    record: Record | None

    def is_current(self, now: int, max_age_ms: int) -> bool:
        return self.record is not None and 0 <= now - self.read_at < max_age_ms


_Copies = list[tuple[Key[Record], _Copy]]


class RecentRecords:
    def __init__(
        self, read: Callable[[Key[Record]], Record | None], aws: Aws, clock: Clock
    ) -> None:
        self._read = read
        self._aws = aws
        self._clock = clock
        self._copies: LRUCache[Key[Record], _Copy] = LRUCache(10_000)
        self._aging: LRUCache[Key[Record], _Copy] = LRUCache(10)
        self._in_use: LRUCache[Key[Record], int] = LRUCache(4)  # With the age that each may have.
        self._used_at = 0
        self._lock = threading.Lock()

    def get(self, key: Key[R], *, max_age_ms: int) -> R | None:
        """A record, in which another instance's change may take that long to show."""
        now = self._clock.now()
        placeholder = _Copy(now, None)
        with self._lock:
            others = self._note_use(key, max_age_ms, now)
            copy = self._copies.get(key, placeholder)
            if isinstance(copy.record, key.kind) and copy.is_current(now, max_age_ms):
                if now - copy.read_at > max_age_ms * _RENEWED_AFTER:
                    self._aging[key] = copy
                return copy.record
            self._copies[key] = placeholder
        with self._renewing(others):
            record = self._replace(key, placeholder)
        return record if isinstance(record, key.kind) else None

    def expired(self, key: Key[R], *, max_age_ms: int) -> R | None:
        """The copy that `get` would replace, if there is one. This reads nothing."""
        with self._lock:
            copy = self._copies.get(key)
        if copy is None or copy.is_current(self._clock.now(), max_age_ms):
            return None
        return copy.record if isinstance(copy.record, key.kind) else None

    def renewing(self) -> AbstractContextManager[None]:
        """Beside a request's own work, read again the copies that are in use and will expire."""
        with self._lock:
            due = [(key, copy) for key, copy in self._aging.items() if self._is_kept(key, copy)]
            self._aging.clear()
        return self._renewing(due)

    def evict(self, keys: Iterable[Key[Record]]) -> None:
        with self._lock:
            for key in keys:
                self._copies.pop(key, None)

    def _note_use(self, key: Key[Record], max_age_ms: int, now: int) -> _Copies:
        """After a quiet spell, returns the other copies that were in use and have expired."""
        expired: _Copies = []
        if now - self._used_at >= _QUIET_MS:
            while self._in_use:
                other, age_ms = self._in_use.popitem()
                copy = self._copies.get(other)
                if other != key and copy and not copy.is_current(now, age_ms):
                    expired.append((other, copy))
        self._used_at = now
        if max_age_ms:
            self._in_use[key] = max_age_ms
        return expired

    def _renewing(self, due: _Copies) -> AbstractContextManager[None]:
        return self._aws.meanwhile(partial(self._renew, due)) if due else nullcontext()

    def _renew(self, due: _Copies) -> None:
        with best_effort("read a record again"):
            self._aws.each(lambda each: self._replace(*each), due)

    def _replace(self, key: Key[Record], old: _Copy) -> Record | None:
        new = _Copy(self._clock.now(), self._read(key))
        with self._lock:
            if self._is_kept(key, old):  # If a write has evicted it meanwhile, `new` may be stale.
                self._copies[key] = new
        return new.record

    def _is_kept(self, key: Key[Record], copy: _Copy) -> bool:
        return self._copies.get(key) is copy
