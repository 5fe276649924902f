"""Which jobs share an invocation of a deployed function, and how many do.

If a shared invocation crashes, or runs out of time, nothing says which job was the cause. So none
spends an attempt, and from then on each has its invocations to itself.
"""

from collections.abc import Sequence
from typing import NamedTuple

from runlane_core.models import wire
from runlane_core.models.limits import KIB, SECOND_MS
from runlane_core.models.workers import ClaimedJob
from runlane_core.records.base import replace
from runlane_core.records.jobs import Job
from runlane_core.records.projects import Queue

HAND_BACK_MS = 2 * SECOND_MS
"""How long before its timeout a job is taken out of a shared invocation."""

_MOST_JOBS = 25
_LARGEST_JOB_BYTES = 64 * KIB
_SHORTEST_TIMEOUT_MS = 10 * SECOND_MS


class Plan(NamedTuple):
    invocations: list[list[ClaimedJob]]
    left_over: list[ClaimedJob]
    """Those that need an invocation to themselves, when none is free."""


def plan(jobs: Sequence[ClaimedJob], *, invocations: int, size: int) -> Plan:
    """Spread jobs over the free invocations, so that they share only when there is a backlog."""
    if len(jobs) <= invocations:
        return Plan([[job] for job in jobs], [])
    groups: list[list[ClaimedJob]] = []
    shared: list[list[ClaimedJob]] = []
    left_over = []
    for job in jobs:
        fits = can_share(job)
        if len(groups) < invocations:
            groups.append([job])
            shared += groups[-1:] if fits else []
        elif fits and shared and len(smallest := min(shared, key=len)) < size:
            smallest.append(job)
        else:
            left_over.append(job)
    return Plan(groups, left_over)


def can_share(job: ClaimedJob) -> bool:
    return (
        not job.crashes
        and job.attempts < job.max_attempts  # A last attempt must not run again uncounted.
        and job.timeout_ms >= _SHORTEST_TIMEOUT_MS
        and not (job.concurrency_key or job.rate_limit)  # It would hold its key while it waits.
        and wire.size_of(job) <= _LARGEST_JOB_BYTES
    )


def allows(queue: Queue) -> bool:
    """A limit counts a job from its claim, so one that waited for others would waste it."""
    is_deployed = queue.target is not None and queue.target.is_deployed
    return is_deployed and not (queue.concurrency_limit or queue.rate_limit)


def next_size(size: int, *, jobs: int, was_quick: bool) -> int:
    """The most jobs for an invocation, after one with `jobs` has ended."""
    return min(max(size, 2 * jobs), _MOST_JOBS) if was_quick else max(1, jobs // 2)


def run_alone(job: Job, *, token: str) -> Job:
    if job.lease is None or job.lease.token != token or job.crashes:
        return job
    return replace(job, crashes=1)
