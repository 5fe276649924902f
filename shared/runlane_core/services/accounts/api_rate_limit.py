"""The API's rate limit: so many requests in each minute of the clock, across all instances.

An instance takes its share of the minute's budget in chunks, so most requests cost no write.
Under a large limit it takes each chunk beside the request that needs it, and not before it.
"""

import threading
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field
from typing import NamedTuple

from cachetools import LRUCache

from runlane_core.backend import Backend
from runlane_core.errors import RateLimited, RunlaneError
from runlane_core.models.limits import MINUTE_MS
from runlane_core.records.accounts import RequestBudget
from runlane_core.records.base import replace
from runlane_core.stores import layout
from runlane_core.stores.recovery import log_fault
from runlane_core.stores.retries import race_tries

# From here up, one request too many for each instance is a small share of the limit.
_LARGE_LIMIT = 10_000


class Meter(NamedTuple):
    """Whose requests are counted, and how many they may make in a minute."""

    subject: str
    limit: int


@dataclass
class _Share:
    """What this instance holds of one subject's budget for one minute."""

    unclaimed: int
    """What no instance had taken, when this one last looked."""
    left: int = 0
    """Below zero while a request that was let through has yet to be counted."""
    taken: int = 0
    lock: threading.Lock = field(default_factory=threading.Lock)


class _Shares:
    def __init__(self) -> None:
        self._shares: LRUCache[tuple[str, int], _Share] = LRUCache(10_000)
        self._lock = threading.Lock()

    def of(self, meter: Meter, minute: int) -> _Share:
        with self._lock:
            return self._shares.setdefault((meter.subject, minute), _Share(unclaimed=meter.limit))


@contextmanager
def counting(backend: Backend, meter: Meter, *, may_refuse: bool) -> Iterator[None]:
    """Count the request that the block serves."""
    minute, elapsed_ms = divmod(backend.clock.now(), MINUTE_MS)
    share = backend.memory(_Shares).of(meter, minute)
    with share.lock:
        is_on_credit = share.left == 0 < share.unclaimed and meter.limit >= _LARGE_LIMIT
        if share.left < 1 and share.unclaimed and not is_on_credit:
            _take_more(backend, share, meter, minute)
        if is_on_credit or share.left > 0:
            share.left -= 1
        elif may_refuse:
            raise RateLimited(
                f"the limit of {meter.limit} requests a minute is used up",
                retry_after_s=-((elapsed_ms - MINUTE_MS) // 1000),
            )

    def repay() -> None:
        with share.lock:
            if share.left < 0 < share.unclaimed:
                _take_more(backend, share, meter, minute)

    with backend.aws.meanwhile(repay) if is_on_credit else nullcontext():
        yield


def remaining(backend: Backend, meter: Meter) -> int:
    """As far as this instance knows."""
    share = backend.memory(_Shares).of(meter, backend.clock.now() // MINUTE_MS)
    with share.lock:
        return max(0, share.unclaimed + share.left)


def _take_more(backend: Backend, share: _Share, meter: Meter, minute: int) -> None:
    subject, limit = meter
    # Chunks double from a thousandth to a hundredth of the limit, so little is left unused.
    wanted = max(1, min(max(share.taken, limit // 1000), limit // 100))
    try:
        for _ in race_tries():
            budget = backend.table.get(layout.request_budget(subject, minute))
            budget = budget or RequestBudget(subject=subject, minute=minute)
            got = max(0, min(wanted, limit - budget.taken))
            if not got or backend.table.save(replace(budget, taken=budget.taken + got)):
                share.unclaimed = max(0, limit - budget.taken - got)
                break
    except RunlaneError as fault:
        log_fault("count requests against the rate limit", fault)
        got = wanted  # Losing a soft limit for a moment is better than an outage.
    share.left += got
    share.taken += got
