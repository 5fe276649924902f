"""Durations counted in buckets, which unlike percentiles can be added up."""

from bisect import bisect_left
from collections.abc import Iterable
from itertools import accumulate

from runlane_core.records.counts import Histogram

# The R20 preferred numbers: twenty steps to a decade, each 11 to 14% above the last.
# Buckets are stored by their place in this list, so it can never change.
_STEPS = (
    *(100, 112, 125, 140, 160, 180, 200, 224, 250, 280),
    *(315, 355, 400, 450, 500, 560, 630, 710, 800, 900),
)
_UPPER_BOUNDS_MS = sorted({0, *(s * 10**n // 100 for n in range(12) for s in _STEPS)})


def of(duration_ms: int) -> Histogram:
    return {bisect_left(_UPPER_BOUNDS_MS, duration_ms): 1}


def total(histograms: Iterable[Histogram]) -> Histogram:
    added: Histogram = {}
    for histogram in histograms:
        for bucket, count in histogram.items():
            added[bucket] = added.get(bucket, 0) + count
    return added


def percentile(histogram: Histogram, percent: int) -> int:
    """By nearest rank, within 7% or a millisecond. 0 if it is empty."""
    buckets = sorted(histogram)
    so_far = list(accumulate(100 * histogram[bucket] for bucket in buckets))
    return _typical_ms(buckets[bisect_left(so_far, so_far[-1] // 100 * percent)]) if buckets else 0


def count_up_to(histogram: Histogram, bound_ms: int) -> int:
    """Exact for a bucket's bound, as 1 and 5 times any power of ten are."""
    return sum(count for bucket, count in histogram.items() if _UPPER_BOUNDS_MS[bucket] <= bound_ms)


def total_ms(histogram: Histogram) -> int:
    """Within 7%."""
    return sum(_typical_ms(bucket) * count for bucket, count in histogram.items())


def _typical_ms(bucket: int) -> int:
    """The harmonic mean of its ends, which is off by the same share from both."""
    if not bucket:
        return 0
    low, high = _UPPER_BOUNDS_MS[bucket - 1] + 1, _UPPER_BOUNDS_MS[bucket]
    return round(2 * low * high / (low + high))
