import pytest

from runlane_core.models.jobs import Status
from runlane_core.records.base import Body, replace
from runlane_core.records.jobs import Job, Lease
from runlane_core.rules import transitions

QUEUED = Job(
    id="job",
    org_id="org",
    queue_id="queue",
    payload=Body.of({}),
    max_attempts=5,
    status=Status.QUEUED,
    created_at=0,
    run_at=0,
    updated_at=0,
)


def attempt(job, now, **report):
    lease = Lease(token=str(now), length_ms=1000, expires_at=now + 1000)
    job = transitions.start(
        transitions.come_due(job, now=now), lease=lease, worker_id=None, now=now
    )
    return transitions.settle(job, token=lease.token, report=transitions.Report(**report), now=now)


@pytest.mark.parametrize(
    ("delays_ms", "waits_s"),
    [
        ([1000] * 8, [1] * 8),
        ([0] * 8, [0] * 8),
        ([None] * 8, [0, 0, 0, 1, 2, 4, 8, 16]),
        ([1000] * 7 + [None], [1] * 7 + [0]),
    ],
)
def test_a_released_job_waits_as_it_asked_and_else_ever_longer(delays_ms, waits_s):
    job, waits = QUEUED, []
    for now, delay_ms in zip(range(0, 800_000, 100_000), delays_ms, strict=True):
        job = attempt(job, now, outcome="released", delay_ms=delay_ms)
        waits.append(max(0, job.run_at - now) // 1000)

    assert waits == waits_s


@pytest.mark.parametrize(
    ("report", "error"),
    [
        (None, "expired: it had not started by expires_at"),
        ({"outcome": "released"}, "expired: it had not started again by expires_at"),
        (
            {"outcome": "failed", "error": "KeyError: 7"},
            "expired before its next attempt, after failing with: KeyError: 7",
        ),
    ],
)
def test_a_job_that_expires_says_how_far_it_had_got(report, error):
    job = replace(QUEUED, expires_at=2000)
    job = attempt(job, 0, **report) if report else job

    assert transitions.come_due(job, now=2000).last_error == error
