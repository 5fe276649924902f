import math
import random

import pytest

from runlane_core.models.limits import MAX_DELAY_MS
from runlane_core.rules import histograms


def test_any_duration_comes_back_within_seven_percent():
    chance = random.Random(0)
    longer = (int(MAX_DELAY_MS ** chance.random()) for _ in range(10_000))

    for ms in (*range(10_000), *longer):
        assert abs(histograms.percentile(histograms.of(ms), 50) - ms) <= max(1, 0.07 * ms)


@pytest.mark.parametrize("size", [1, 2, 19, 20, 21, 1000])
def test_percentiles_go_by_nearest_rank(size):
    chance = random.Random(size)
    durations = sorted(int(chance.lognormvariate(6, 2)) for _ in range(size))

    histogram = histograms.total(map(histograms.of, durations))

    for percent in (50, 95):
        true = durations[math.ceil(size * percent / 100) - 1]
        assert histograms.percentile(histogram, percent) == pytest.approx(true, rel=0.07)
    assert histograms.count_up_to(histogram, 500) == sum(ms <= 500 for ms in durations)


def test_stored_buckets_keep_their_meaning():
    assert [histograms.of(ms) for ms in (-5, 0, 1000, 1001)] == [{0: 1}, {0: 1}, {50: 1}, {51: 1}]
