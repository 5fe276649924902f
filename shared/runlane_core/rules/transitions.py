"""Every way that a job changes. A transition that doesn't apply returns the very same job."""

from collections.abc import Sequence
from typing import NamedTuple

from runlane_core.errors import Conflict, LeaseLost
from runlane_core.models.choices import Outcome
from runlane_core.models.fields import cut
from runlane_core.models.jobs import ExecutionStatus, Status
from runlane_core.models.limits import DAY_MS, HOUR_MS, MINUTE_MS
from runlane_core.records.base import Body, replace
from runlane_core.records.flow_control import KeyKind
from runlane_core.records.jobs import (
    DEAD_RETENTION_DAYS,
    DiscardedJob,
    Execution,
    FlowStep,
    Job,
    Lease,
)
from runlane_core.records.steps import Entry, Wait
from runlane_core.rules import backoff, crashes, flows, follow_ups, ids, step_log, waits

_SETTLED_TOKENS_KEPT = 4
# A job with a longer lease is expected to last, and claims would keep meeting its index entry.
_LONGEST_LEASE_IN_PLACE_MS = 2 * MINUTE_MS


class Report(NamedTuple):
    """How a worker says that an attempt ended."""

    outcome: Outcome
    result: Body | None = None
    error: str | None = None
    delay_ms: int | None = None
    code: int | None = None
    publish: Body | None = None
    next_step: FlowStep | None = None
    """Where the code leads, for a job in a flow."""
    place: int = 0
    """Its index among the jobs that one call hands back, which keeps them in order."""


# Waiting to run


def make_ready(job: Job, *, run_at: int, now: int, waiting: Status = Status.SCHEDULED) -> Job:
    """Have a job wait for `run_at`, or queue it if that time has come."""
    if run_at > now or job.waits_for_id or job.wait:
        return replace(
            job, status=waiting, run_at=run_at, returned=None, parked_until=None, updated_at=now
        )
    queued = replace(job, status=Status.QUEUED, run_at=run_at, ticketed_at=now, updated_at=now)
    # A keyed job gets its ticket only when its turn comes, so one key's backlog blocks no other.
    return park(replace(queued, refused_by=None), now=now)


def come_due(job: Job, *, now: int) -> Job:
    """Queue a waiting job whose `run_at` has come, or make one die whose `expires_at` has."""
    if job.wakes_at is None or now < job.wakes_at:
        return job
    if job.is_stale_retry:
        return cancel(job, now=now)
    if job.expires_at is not None and job.expires_at <= now:
        return die(job, error=_expiry_error(job), now=now)
    return resume(job, now=now) if job.wait else make_ready(job, run_at=job.run_at, now=now)


def resume(job: Job, *, now: int) -> Job:
    """End a suspension. Unless it was a sleep, the task then asks whether its wait is over."""
    if not (wait := job.suspension):
        return job
    if wait.entry:
        job = replace(job, steps=step_log.append(step_log.of(job), [replace(wait.entry, at=now)]))
    run_at = max(job.run_at, now) if wait.kind == "dependencies" else now
    return make_ready(replace(job, wait=None), run_at=run_at, now=now)


def pass_over(job: Job, *, now: int) -> Job:
    """Set a job aside for a moment, for a claim that can't take it, so that it blocks no other."""
    if not job.is_claimable:
        return job
    times = job.releases_in_a_row + 1
    job = replace(job, releases_in_a_row=times)
    return make_ready(job, run_at=now + backoff.pass_over_delay_ms(times), now=now)


def park(job: Job, *, refused_by: KeyKind | None = None, now: int) -> Job:
    """Have a queued job wait in line for its key, or for that one of its two keys."""
    if job.status is not Status.QUEUED or job.line is None:
        return job
    if refused_by and job.refused_by:
        job = replace(job, refused_by=refused_by)
    # Check less often as the wait grows, or each parked job would cost three writes a minute.
    check_in_ms = min(max(now - (job.ticketed_at or now), MINUTE_MS), HOUR_MS)
    return replace(job, parked_until=now + check_in_ms, has_key_to_itself=False)


def unpark(job: Job, *, has_key_to_itself: bool = False, now: int) -> Job:
    """Let a job go on from the head of its line."""
    if not job.is_parked:
        return job
    if job.line == "both":
        return replace(job, refused_by="rate")
    return replace(job, parked_until=None, ticketed_at=now, has_key_to_itself=has_key_to_itself)


def share_key(job: Job) -> Job:
    """Tell a job that another has come for its concurrency key."""
    is_news = job.has_key_to_itself and not job.status.has_ended
    return replace(job, has_key_to_itself=False) if is_news else job


def reissue_ticket(job: Job, *, lost_before: int, now: int) -> Job:
    if job.is_claimable and (job.ticketed_at or 0) < lost_before:
        return replace(job, ticketed_at=now)
    return job


# Running


def can_start(job: Job, *, now: int) -> bool:
    has_expired = job.expires_at is not None and job.expires_at <= now
    return job.is_claimable and not (has_expired or job.is_stale_retry)


def start(job: Job, *, lease: Lease, worker_id: str | None, now: int) -> Job:
    """Lease a job, counting the attempt in advance."""
    if not can_start(job, now=now):
        return job
    is_plain = not (job.execution or job.is_at_front or job.line)
    return replace(
        job,
        status=Status.RUNNING,
        attempts=job.attempts + 1,
        lease=replace(lease, in_place=is_plain and lease.length_ms <= _LONGEST_LEASE_IN_PLACE_MS),
        execution=Execution(
            number=job.next_execution,
            attempt=job.attempts + 1,
            worker_id=worker_id,
            started_at=now,
            step=job.flow.step.name if job.flow else None,
        ),
        returned=None,
        expired_token=None,
        updated_at=now,
    )


def keep_for(job: Job, retention_days: int) -> Job:
    if job.retention_days == retention_days:
        return job
    return replace(job, retention_days=retention_days)


def list_as_running(job: Job) -> Job:
    if job.lease is None or not job.lease.in_place:
        return job
    return replace(job, lease=replace(job.lease, in_place=False))


def holds(job: Job, *, token: str, now: int) -> bool:
    return job.lease is not None and job.lease.token == token and now < job.lease.expires_at


def require_lease(job: Job, *, token: str, now: int) -> None:
    if not holds(job, token=token, now=now):
        raise _lease_lost(job)


def accepts(job: Job, *, token: str, is_success: bool, now: int) -> bool:
    """Whether a report counts. A success outlives its lease, until the job starts again or ends."""
    if is_success:
        return token == (job.lease.token if job.lease else job.expired_token)
    return holds(job, token=token, now=now)


def extend(job: Job, *, token: str, started: bool = False, now: int) -> Job:
    """Renew a lease, up to the attempt's timeout. A late heartbeat is refused."""
    lease, execution = job.lease, job.execution
    if lease is None or execution is None or not holds(job, token=token, now=now):
        raise _lease_lost(job)
    if started and lease.start == "awaited":
        execution = replace(execution, started_at=max(now, execution.started_at))
    if started and lease.start != "assumed":
        lease = replace(lease, start="reported")
    expires_at = max(now + lease.length_ms, lease.expires_at)
    if lease.start != "awaited":
        expires_at = min(expires_at, execution.started_at + job.timeout_ms)
    lease = replace(lease, expires_at=expires_at, grace_ends_at=None, in_place=False)
    return replace(job, lease=lease, execution=execution, updated_at=now)


def annotate(job: Job, *, progress: Body | None, log_bytes: int) -> Job:
    """Note the progress in a report that the job accepts, and how far its logs now reach."""
    if job.execution is None or not (progress or log_bytes):
        return job
    execution = replace(job.execution, log_bytes=max(job.execution.log_bytes, log_bytes))
    return replace(job, progress=progress or job.progress, execution=execution)


def record(job: Job, entries: Sequence[Entry], wait: Wait | None, *, token: str, now: int) -> Job:
    """Add to a job's log of steps. Each step has attempts of its own, so progress resets them."""
    job = extend(job, token=token, started=True, now=now)
    if retrying := [entry.attempt for entry in entries if entry.status == "retrying"]:
        job = replace(job, attempts=min(max(retrying), job.max_attempts))
    elif wait is None:
        job = replace(job, attempts=1, crashes=0)
    # Steps that were running when the job was told to suspend are still recorded.
    return replace(job, steps=step_log.append(step_log.of(job), entries), wait=wait or job.wait)


def add_slot(job: Job, *, token: str, slot: str) -> Job:
    """Count a job that was already running against a limit that has just been set."""
    if job.lease is None or job.lease.token != token:
        return job
    return replace(job, lease=replace(job.lease, slots=(*job.lease.slots, slot)))


# The end of an attempt


def settle(job: Job, *, token: str, report: Report, now: int) -> Job:
    """End an attempt as its worker says."""
    if token in job.released_tokens and report.outcome != "released":
        raise _lease_lost(job)
    # A worker whose reply was lost sends the same completion again.
    if token in job.settled_tokens:
        return job
    if not accepts(job, token=token, is_success=report.outcome == "succeeded", now=now):
        raise _lease_lost(job)
    job = replace(job, settled_tokens=_with_token(job.settled_tokens, token))
    match report.outcome:
        case "succeeded":
            return _succeed(_undo_expiry(job), report, now)
        case "failed":
            return _fail(job, report.error or "failed", now, report.delay_ms)
        case "rejected":
            error = report.error or "rejected"
            return die(_end_attempt(job, "failed", now, error=error), error=error, now=now)
        case "released":
            job = replace(job, released_tokens=_with_token(job.released_tokens, token))
            return release(job, report=report, now=now)
        case "suspended":
            return _suspend(job, now)


def release(job: Job, *, report: Report, now: int) -> Job:
    """Hand a running job back without spending an attempt."""
    if (delay_ms := report.delay_ms) is None:
        releases = job.releases_in_a_row + 1
        delay_ms = backoff.release_delay_ms(releases)
    else:  # It isn't counted, or a task that polls would make a shutdown's release wait a minute.
        releases = job.releases_in_a_row
    job = replace(
        _end_attempt(job, "released", now, error=report.error),
        attempts=job.attempts - 1,
        releases_in_a_row=releases,
        returned=(now, report.place),
    )
    return make_ready(job, run_at=now + delay_ms if delay_ms else min(job.run_at, now), now=now)


def expire(job: Job, *, has_failed: bool = False, now: int) -> Job:
    """End a lease that has run out. `has_failed` if its worker has said so, too late."""
    lease, execution = job.lease, job.execution
    if lease is None or execution is None or now < lease.expires_at:
        return job
    is_timeout = lease.expires_at >= execution.started_at + job.timeout_ms
    timed_out = f"timed out: it ran past timeout_ms ({job.timeout_ms})"
    if lease.start == "assumed" or has_failed:
        job = _fail(job, timed_out if is_timeout else crashes.LEASE_EXPIRED, now)
    elif lease.start == "awaited":
        job = _give_back(job, run_at=min(job.run_at, now), now=now)
    elif lease.start == "unreported":
        job = replace(job, crashes=job.crashes + 1)
        job = _give_back(job, run_at=now + crashes.grace_ms(lease), now=now)
    elif job.attempts >= job.max_attempts and (waiting := _in_grace(job, lease, now)):
        return waiting
    elif is_timeout and not crashes.went_silent(job, lease):
        job = _fail(job, timed_out, now, least_delay_ms=crashes.grace_ms(lease))
    else:
        error, job = crashes.error_for(job), replace(job, crashes=job.crashes + 1)
        job = _fail(job, error, now, least_delay_ms=crashes.grace_ms(lease))
    return job if job.status.has_ended else replace(job, expired_token=lease.token)


# Ending, and starting over


def die(job: Job, *, error: str, now: int) -> Job:
    return _end(replace(job, last_error=error, deaths=job.deaths + 1), Status.DEAD, now)


def cancel(job: Job, *, now: int) -> Job:
    if job.status is Status.CANCELLED:
        return job
    if job.status.has_ended:
        raise Conflict(f"the job is already {job.status}, so there is nothing to cancel")
    return _end(_end_attempt(job, "released", now, error="cancelled"), Status.CANCELLED, now)


def retry(job: Job, *, run_at: int, now: int, keep: step_log.Prefix | None = None) -> Job:
    """Start a new run from any status. Flows and durable steps resume, unless it had completed."""
    if log := job.steps:
        log = step_log.for_next_run(log, has_died=job.status is Status.DEAD, now=now)
        if keep:
            log = step_log.forget_after(log, keep)
        elif job.status is Status.COMPLETED:
            log = step_log.afresh(log)
    flow = job.flow
    if flow:
        step = flow.first if job.status is Status.COMPLETED else flow.step
        flow = replace(flow, step=step, steps_taken=0)
    job = replace(
        _end_attempt(job, "released", now, error="retried"),
        run=job.run + 1,
        attempts=0,
        steps=log,
        flow=flow,
        task=flow.step.task if flow else job.task,
        expires_at=job.expires_at if (job.expires_at or 0) > run_at else None,
        result=None,
        code=None,
        progress=None,
        returned=None,
        waits_for_id=None,
        ended_at=None,
    )
    return make_ready(waits.with_dependencies(job), run_at=run_at, now=now)


def replay(job: Job, *, death: int, run_at: int, now: int) -> Job:
    """Retry a job only if it is dead and hasn't been replayed since the death of that number."""
    if job.status is not Status.DEAD or job.deaths != death:
        raise Conflict("this dead letter has already been replayed")
    return retry(job, run_at=run_at, now=now)


def discard(job: Job, *, now: int) -> DiscardedJob:
    return DiscardedJob(
        id=job.id,
        job_created_at=job.created_at,
        keep_until=now + DEAD_RETENTION_DAYS * DAY_MS,
        version=job.version,
        labels=job.labels,
    )


def _expiry_error(job: Job) -> str:
    if job.attempts and job.last_error:
        return cut(f"expired before its next attempt, after failing with: {job.last_error}")
    if job.execution:
        return "expired: it had not started again by expires_at"
    return "expired: it had not started by expires_at"


def _succeed(job: Job, report: Report, now: int) -> Job:
    code = report.code or (200 if job.flow or job.reply_to else None)
    job = replace(_end_attempt(job, "succeeded", now, code=code), crashes=0)
    if report.publish:
        job = follow_ups.with_published(job, report.publish, now)
    if job.flow is None or report.next_step is None:
        return _end(replace(job, result=report.result, code=code), Status.COMPLETED, now)

    flow = replace(job.flow, step=report.next_step, steps_taken=job.flow.steps_taken + 1)
    # Each step has attempts of its own, and a flow that has started no longer expires.
    job = replace(job, flow=flow, task=flow.step.task, attempts=0, expires_at=None, progress=None)
    job = replace(job, steps=job.steps and step_log.for_next_flow_step(job.steps))
    if flow.steps_taken >= flows.MAX_STEPS:
        return die(job, error=f"the flow passed its limit of {flows.MAX_STEPS} steps", now=now)
    return make_ready(job, run_at=now, now=now)


def _suspend(job: Job, now: int) -> Job:
    wait = job.wait
    if wait is None or job.execution is None:
        return _fail(job, "the worker suspended it, but none of its steps was waiting", now)
    job = replace(job, execution=replace(job.execution, suspended=True))
    job = replace(
        _end_attempt(job, "released", now), wait=wait, attempts=job.attempts - 1, expires_at=None
    )
    return make_ready(job, run_at=wait.until or job.run_at, now=now)


def _undo_expiry(job: Job) -> Job:
    """Reopen the attempt of an expired lease, so that a late success can end it."""
    if job.lease or job.execution is None:
        return job
    return replace(
        job,
        attempts=job.execution.attempt,
        execution=replace(job.execution, status="running"),
        last_error=None if job.last_error == job.execution.error else job.last_error,
        returned=None,
    )


def _give_back(job: Job, *, run_at: int, now: int) -> Job:
    """Take back an expired lease whose start was never reported, with no attempt spent."""
    error = "lease expired: no start was reported, so no attempt was spent"
    job = _end_attempt(job, "released", now, error=error)
    job = replace(job, attempts=job.attempts - 1, returned=(now, 0))
    return make_ready(job, run_at=run_at, now=now)


def _in_grace(job: Job, lease: Lease, now: int) -> Job | None:
    """The job, while its death waits for a late success. None once it has waited long enough."""
    if lease.grace_ends_at is None:
        return replace(job, lease=replace(lease, grace_ends_at=now + crashes.grace_ms(lease)))
    return job if now < lease.grace_ends_at else None


def _fail(
    job: Job, error: str, now: int, delay_ms: int | None = None, *, least_delay_ms: int = 0
) -> Job:
    job = replace(_end_attempt(job, "failed", now, error=error), last_error=error)
    if job.attempts >= job.max_attempts:
        return die(job, error=error, now=now)
    if job.successor_id:  # Its retry could run after the newer payload, and undo that.
        return _end(job, Status.CANCELLED, now)
    if delay_ms is None:
        chance = ids.fraction(job.id, job.attempts)
        delay_ms = max(backoff.retry_delay_ms(job.backoff, job.attempts, chance), least_delay_ms)
    return make_ready(job, run_at=now + delay_ms, now=now, waiting=Status.FAILED)


def _end_attempt(
    job: Job,
    status: ExecutionStatus,
    now: int,
    *,
    error: str | None = None,
    code: int | None = None,
) -> Job:
    """End the lease and its execution, if there is one."""
    execution = job.execution
    if execution and execution.status == "running":
        finished_at = max(now, execution.started_at)  # Another instance's clock may be ahead.
        execution = replace(
            execution, status=status, finished_at=finished_at, error=error, code=code
        )
    return replace(
        job, lease=None, execution=execution, expired_token=None, releases_in_a_row=0, wait=None
    )


def _end(job: Job, status: Status, now: int) -> Job:
    if job.steps and status is Status.CANCELLED:
        job = replace(job, steps=step_log.cancel_children(job.steps))
    job = replace(
        job, status=status, ended_at=now, updated_at=now, returned=None, parked_until=None
    )
    return follow_ups.with_orders_on_end(replace(job, expired_token=None, wait=None), now)


def _with_token(tokens: tuple[str, ...], token: str) -> tuple[str, ...]:
    return (*tokens, token)[-_SETTLED_TOKENS_KEPT:]


def _lease_lost(job: Job) -> LeaseLost:
    return LeaseLost(f"the lease on job {job.id} has ended; nothing was changed")
