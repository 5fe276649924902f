"""Leasing jobs that a claim has found: the checks, the slots, and the write that starts each."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

from runlane_core.backend import Backend
from runlane_core.errors import Unavailable
from runlane_core.models.workers import ClaimedJob, ClaimRequest
from runlane_core.records.base import Body
from runlane_core.records.jobs import Job, Lease
from runlane_core.records.projects import Queue
from runlane_core.rules import crashes, slot_holds, transitions
from runlane_core.rules.times import to_time
from runlane_core.services.common import job_views
from runlane_core.services.engine import declared_options, job_updates, lease_expiry
from runlane_core.services.workers import admission
from runlane_core.services.workers.claim_receipts import Receipt, Superseded
from runlane_core.stores.bodies import lost_body
from runlane_core.stores.faults import Refused
from runlane_core.stores.recovery import best_effort
from runlane_core.stores.table import first_fault, raise_faults


class Claimant(NamedTuple):
    request: ClaimRequest
    receipt: Receipt
    leased: Sequence[Job]
    """What it has leased so far."""


class Result(NamedTuple):
    jobs: list[Job]
    """Those that were leased."""
    left_over: frozenset[str]
    """The ids of those that can still be claimed, but not by this claim now."""
    lost_a_race: bool
    """Another claim leased one between this one's read and its write."""
    fault: Unavailable | Refused | None
    """Set if storage failed for some. The others are leased all the same."""


def lease(
    backend: Backend, queue: Queue, jobs: Sequence[Job], claimant: Claimant, *, at_most: int
) -> Result:
    """Lease as many of the jobs as the queue's limits and the answer's size allow, in order."""
    as_declared = partial(declared_options.before_start, backend, queue)
    lease_expiry.note_passed_over(backend, jobs)
    jobs = jobs if claimant.request.knows_steps else _without_steps(backend, jobs)
    ready = _ready_to_start(backend, queue, jobs)
    fitting = _that_fit_the_answer(ready[:at_most], claimant.leased)
    broken = _fail_those_with_lost_bodies(backend, fitting)

    lease_ms = claimant.request.lease_ms or backend.settings.stale_ms
    reports_starts = claimant.request.reports_starts
    first_ms = partial(crashes.first_lease_ms, lease_ms=lease_ms, reports_starts=reports_starts)
    grant = admission.grant(backend, queue, [j for j in fitting if j.id not in broken], first_ms)
    permits = grant.permits
    wanted = [permit.job for permit in permits]
    if wanted and not claimant.receipt.record([*claimant.leased, *wanted], lease_ms):
        admission.give_back(backend, queue, permits)
        raise Superseded

    def start(index: int, job: Job) -> Job:
        permit, worker_id = permits[index], claimant.request.worker_id
        if job is not permit.job:  # It was changed after it was read.
            # With another payload or flow step, it may have other keys than its slots are for.
            if (
                not transitions.can_start(job, now=permit.at)
                or (claimant.request.ticket and job.direct_execution != permit.job.direct_execution)
                or job.steps != permit.job.steps
                or job.concurrency_key != permit.job.concurrency_key
                or job.rate_limit != permit.job.rate_limit
            ):
                return job
            job = as_declared(job)
        # However long the grant took, the lease must not end after its slots' `trusted_until`.
        ends = [permit.at + first_ms(job), *(s.trusted_until for s in permit.slots)]
        new = Lease(
            token=permit.token,
            length_ms=lease_ms,
            expires_at=min(ends),
            claim_id=claimant.receipt.digest,
            slots=tuple(slot.name for slot in permit.slots),
            start=crashes.start_for(job, reports_starts=reports_starts),
        )
        started = transitions.start(
            job, lease=new, worker_id=worker_id and worker_id.lower(), now=permit.at
        )
        started = job if started is job else transitions.keep_for(started, queue.retention_days)
        should_hold = claimant.request.hold_slots and started is not job
        return slot_holds.begin(started, now=permit.at) if should_hold else started

    updates = job_updates.apply(backend, wanted, start)
    # After a fault the job may be running, so its slots stay until they are reclaimed.
    lost = [p for p, u in zip(permits, updates, strict=True) if not (u.changed or u.error)]
    with best_effort("give back slots and rate"):
        admission.give_back(backend, queue, lost)
    dealt_with = broken | {job.id for job in (*grant.parked, *wanted)}
    return Result(
        jobs=[update.new for update in updates if update.changed],
        left_over=frozenset(job.id for job in ready) - dealt_with,
        lost_a_race=bool(lost),
        fault=first_fault(updates),
    )


def show(backend: Backend, jobs: Sequence[Job]) -> list[ClaimedJob]:
    """Leased jobs for the answer. Their bodies were loaded before leasing, and are cached."""
    # A job that was retried during the claim may have been leased again. Its first lease is void.
    latest = {job.id: job for job in jobs}
    return [
        ClaimedJob(
            **job_views.whole_fields(backend, job),
            lease_token=job.lease.token,
            lease_expires_at=to_time(job.lease.expires_at),
            must_report_start=job.lease.start == "awaited" or None,
            crashes=job.crashes or None,
            run_alone=crashes.runs_alone(job) or None,
            slot_hold_ms=next(
                (hold.length_ms for hold in job.slot_holds if hold.token == job.lease.token), None
            ),
        )
        for job in latest.values()
        if job.lease
    ]


def _without_steps(backend: Backend, jobs: Sequence[Job]) -> list[Job]:
    """Leave the jobs that have recorded steps to a worker that won't run those again."""
    now = backend.clock.now()
    recorded = {job.id: job for job in jobs if job.steps and not job.steps.is_empty}
    job_updates.apply(backend, [*recorded.values()], lambda _, j: transitions.pass_over(j, now=now))
    return [job for job in jobs if job.id not in recorded]


def _ready_to_start(backend: Backend, queue: Queue, jobs: Sequence[Job]) -> list[Job]:
    """Those that can start, as declared now. Any that is expired or out of attempts dies here."""
    now = backend.clock.now()
    declared = (declared_options.before_start(backend, queue, job) for job in jobs)
    ready = [
        j for j in declared if transitions.can_start(j, now=now) and j.attempts < j.max_attempts
    ]
    if len(ready) < sum(job.is_claimable for job in jobs):
        if_spent = partial(declared_options.die_if_spent, backend, queue, now=now)
        job_updates.apply(backend, jobs, lambda _, j: if_spent(transitions.come_due(j, now=now)))
    return ready


def _that_fit_the_answer(jobs: list[Job], already_leased: Sequence[Job]) -> list[Job]:
    bytes_left = job_views.ANSWER_BYTES - sum(map(job_views.whole_bytes, already_leased))
    for count, job in enumerate(jobs):
        bytes_left -= job_views.whole_bytes(job)
        if bytes_left < 0:
            return jobs[:count]
    return jobs


def _fail_those_with_lost_bodies(backend: Backend, jobs: list[Job]) -> set[str]:
    """Load the jobs' bodies from S3. One whose body is gone can't run, so it dies. Returns ids."""
    loaded = backend.bodies.load_all(b for job in jobs for b in job_views.bodies_of(job).values())
    lost = {stored for stored, body in loaded.items() if body.text is None}
    if not lost:
        return set()

    def lost_in(job: Job) -> Body | None:
        return next((body for body in job_views.bodies_of(job).values() if body in lost), None)

    def fail(_: int, job: Job) -> Job:
        if not (job.is_claimable and (body := lost_in(job))):
            return job
        return transitions.die(job, error=lost_body(body.key).message, now=backend.clock.now())

    broken = [job for job in jobs if lost_in(job)]
    raise_faults(job_updates.apply(backend, broken, fail))
    return {job.id for job in broken}
