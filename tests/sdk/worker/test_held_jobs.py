"""When the worker holds back a job or a claim."""

from concurrent.futures import ThreadPoolExecutor, wait
from datetime import UTC, datetime, timedelta
from uuid import uuid4

import pytest

from runlane import App
from runlane.execution.attempt import completion_of
from runlane.tasks.metrics import Meter
from runlane.worker.held_jobs import HeldJobs
from runlane.worker.lease import Lease
from runlane_core.models.workers import ClaimedJob
from tests.sdk.support import PATIENCE_S

PLAIN = {}
LAST = {"max_attempts": 1}
SUSPECT = {"crashes": 1}
ALONE = {"crashes": 2, "run_alone": True}


def lease_of(fields):
    now = datetime.now(UTC)
    usual = {"attempts": 1, "max_attempts": 5, "timeout_ms": 3_600_000}
    claimed = ClaimedJob.model_construct(
        id=str(uuid4()),
        lease_token=str(uuid4()),
        updated_at=now,
        lease_expires_at=now + timedelta(minutes=1),
        **usual | fields,
    )
    return Lease(App("shop"), claimed, Meter(), now=0, was_resent=False)


@pytest.mark.parametrize(
    ("one", "other", "at_first", "later"),
    [
        (PLAIN, LAST, False, False),
        (PLAIN, SUSPECT, False, False),
        (SUSPECT, SUSPECT, False, False),
        (SUSPECT, LAST, True, False),
        (ALONE, PLAIN, True, True),
        (ALONE, ALONE, True, True),
    ],
)
def test_which_jobs_wait_for_each_other(one, other, at_first, later):
    for waiting, running in [map(lease_of, (one, other)), map(lease_of, (other, one))]:
        running.got_slot_at = 0
        assert [waiting.must_wait_for(running, now) for now in (0, 30)] == [at_first, later]


def test_a_job_runs_alone_once_the_server_has_the_others_outcomes(clock):
    held_jobs = HeldJobs(3, clock)
    first, alone, behind = leases = [lease_of(each) for each in (PLAIN, ALONE, PLAIN)]
    held_jobs.add(leases, asked_for=0)
    assert held_jobs.next_job() is first

    with ThreadPoolExecutor() as pool:
        try:
            slot = pool.submit(held_jobs.next_job)
            clock.advance_until(lambda: clock.now() > 60, step_s=61)
            held_jobs.overdue()
            assert behind.completion.outcome == "released"
            held_jobs.finish(first, completion_of(first.job.info))
            finished = held_jobs.next_completions()
            assert not slot.done()

            held_jobs.remove(finished)

            assert slot.result(PATIENCE_S) is alone
        finally:
            held_jobs.close()


def test_no_claim_overtakes_a_late_completion(clock):
    held_jobs, lease = HeldJobs(1, clock), lease_of(PLAIN)
    held_jobs.add([lease], asked_for=0)
    held_jobs.finish(held_jobs.next_job(), completion_of(lease.job.info))
    held_jobs.wait_for_late_outcomes()
    clock.advance_until(lambda: True, step_s=30)

    with ThreadPoolExecutor() as pool:
        try:
            claim = pool.submit(lambda: held_jobs.wait_for_late_outcomes() or held_jobs.held())
            held_jobs.remove(held_jobs.next_completions())
            assert claim.result(PATIENCE_S) == []
        finally:
            held_jobs.drain()


@pytest.fixture
def with_backlog(clock):
    """A worker that may make eight claims at once, and has found its jobs quick."""
    held_jobs = HeldJobs(1, clock)
    held_jobs.parallel_claims = 8
    run_all(held_jobs, asked_for=0)
    held_jobs.remove(held_jobs.next_completions())
    return held_jobs


def run_all(held_jobs, *, asked_for, jobs=100):
    held_jobs.add([lease_of(PLAIN) for _ in range(jobs)], asked_for=asked_for)
    for _ in range(jobs):
        lease = held_jobs.next_job()
        held_jobs.finish(lease, completion_of(lease.job.info))


def has_room(held_jobs):
    with ThreadPoolExecutor() as pool:
        claim = pool.submit(held_jobs.reserve, is_extra=True)
        wait([claim], timeout=0.1)
        held_jobs.drain()
    return bool(claim.result())


def open_eight_claims(held_jobs):
    for _ in range(5):
        run_all(held_jobs, asked_for=held_jobs.reserve(is_extra=True))
    return [held_jobs.reserve(is_extra=n > 0) for n in range(8)]


def test_eight_full_claims_may_be_open_at_once(with_backlog):
    assert open_eight_claims(with_backlog) == [100] * 8
    assert not has_room(with_backlog)


@pytest.mark.parametrize(("jobs", "extra_claims"), [(100, 2), (60, 1), (9, 0)])
def test_a_late_answer_starts_few_claims_once_others_have_come_back_empty(
    with_backlog, jobs, extra_claims
):
    *empty, late = open_eight_claims(with_backlog)
    for asked_for in empty:
        run_all(with_backlog, asked_for=asked_for, jobs=0)

    run_all(with_backlog, asked_for=late, jobs=jobs)

    assert all(with_backlog.reserve(is_extra=True) for _ in range(extra_claims))
    assert not has_room(with_backlog)


def test_claims_stop_while_too_many_finished_jobs_are_unreported(with_backlog):
    for _ in range(16):
        run_all(with_backlog, asked_for=with_backlog.reserve(is_extra=True))

    assert len(with_backlog.held()) == 1600
    assert not has_room(with_backlog)
