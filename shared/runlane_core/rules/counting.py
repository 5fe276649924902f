"""Adding changes to jobs into the counts of their queue and their batch."""

from collections import Counter
from collections.abc import Sequence
from functools import cached_property, reduce

from runlane_core.models.jobs import Status
from runlane_core.models.limits import DAY_MS, HOUR_MS, MINUTE_MS
from runlane_core.records.base import replace
from runlane_core.records.counts import CountedChanges, Counts, TicketSample
from runlane_core.records.jobs import JOBS_PER_TICKET, Batch, Execution, Job
from runlane_core.records.packed import Fingerprints
from runlane_core.rules import ids

HOURS_KEPT = 25
# SQS keeps only a rough order, so it takes many tickets to tell how far claims have got.
_FULL_SAMPLE = 100
# A slow queue uses a smaller sample, or a job without a ticket could wait for days.
_SLOW_SAMPLE = 10
_SLOW_SAMPLE_MS = 5 * MINUTE_MS


class JobEvent:
    """One change to a job, from the table's stream. A removal has no `new`.

    Many steps ask the same of each change, so the answers are worked out once.
    """

    def __init__(self, event_id: str, at: int, old: Job | None, new: Job | None) -> None:
        job = new or old
        assert job is not None
        self.id, self.old, self.new, self.job = event_id, old, new, job
        self.at = at
        """When DynamoDB says that it happened."""
        self.moves = (old and old.status) != (new and new.status)
        self.ended = new if self.moves and new and new.status.has_ended else None
        """The job, if this change ended it."""
        self.ended_execution = ended = _ended_execution(old, new)
        """The execution that this change ended, or to which a late success gave another end."""
        self.is_success = ended is not None and ended.status == "succeeded"
        """A job completed, or a step of its flow did."""
        self.is_failure = self.moves and _has_failed(old, new)
        """An attempt failed, or the job died without one."""
        self.is_stamp = bool(old and new and old.recounted_at != new.recounted_at)
        """A recount has come to the job."""
        # A delayed child stays scheduled when its dependencies have completed.
        self.affects_counts = (
            self.moves
            or self.is_stamp
            or self.is_success
            or _is_suspended(old) != _is_suspended(new)
        )

    @cached_property
    def fingerprint(self) -> str:
        """64 bits, which are only ever compared with those of changes in the same minute."""
        return ids.digest(self.id)[:16]


def record_of(events: Sequence[JobEvent]) -> CountedChanges:
    return CountedChanges(
        latest_at=max(event.at for event in events),
        fingerprints=Fingerprints(event.fingerprint for event in events),
    )


def is_counted(job: Job, since: int) -> bool:
    """Whether counts that a recount reset at this time include the job."""
    return job.created_at > since or job.recounted_at >= since


def add_to_queue(counts: Counts, events: Sequence[JobEvent]) -> Counts:
    jobs = Counter(counts.jobs)
    jobs.update(_net_moves(events, counts.counted_since))
    hours = dict(counts.hours)
    for event in events:
        is_completion = event.ended is not None and event.ended.status is Status.COMPLETED
        if is_completion or event.is_failure:
            hour = event.job.updated_at // HOUR_MS
            completed, failed = hours.get(hour, (0, 0))
            hours[hour] = (completed + is_completion, failed + event.is_failure)
    return replace(
        _with_served_tickets(counts, events),
        jobs={status: count for status, count in jobs.items() if count},
        suspended=counts.suspended + _net_suspensions(events, counts.counted_since),
        hours={hour: hours[hour] for hour in sorted(hours)[-HOURS_KEPT:]},
        last_created_at=max(counts.last_created_at, *(event.job.created_at for event in events)),
    )


def add_to_batch(batch: Batch, events: Sequence[JobEvent]) -> Batch:
    """A member that is purged or discarded still counts as it ended."""
    moved = _net_moves([event for event in events if event.new], batch.counted_since)
    added = replace(
        batch,
        completed=batch.completed + moved[Status.COMPLETED],
        dead=batch.dead + moved[Status.DEAD],
        cancelled=batch.cancelled + moved[Status.CANCELLED],
    )
    return batch if added == batch else added


def reset_batch(batch: Batch, *, present: Sequence[Job], since: int, retention_days: int) -> Batch:
    """Leave in a batch's counts only the members that have been removed, for a recount.

    Until retention can have removed any, they were discarded, and so dead. After that, one whose
    end the counts can't account for is taken to have completed.
    """
    if batch.counted_since >= since:
        return batch
    seen = Counter(job.status for job in present)
    removed = batch.total - len(present)
    is_young = since < batch.created_at + retention_days * DAY_MS
    dead = removed if is_young else min(removed, max(0, batch.dead - seen[Status.DEAD]))
    cancelled = min(removed - dead, max(0, batch.cancelled - seen[Status.CANCELLED]))
    completed = removed - dead - cancelled
    return replace(batch, completed=completed, dead=dead, cancelled=cancelled, counted_since=since)


def _ended_execution(old: Job | None, new: Job | None) -> Execution | None:
    before, after = old and old.execution, new and new.execution
    return after if before and after and after.status not in (before.status, "running") else None


def _has_failed(old: Job | None, new: Job | None) -> bool:
    if new is None:
        return False
    was_running = old is not None and old.status is Status.RUNNING
    attempt_failed = new.execution is not None and new.execution.status == "failed"
    return (was_running and attempt_failed) or new.status is Status.DEAD


def _net_moves(events: Sequence[JobEvent], since: int) -> Counter[Status]:
    moved = Counter(e.new.status for e in events if e.new and is_counted(e.new, since))
    moved.subtract(e.old.status for e in events if e.old and is_counted(e.old, since))
    return moved


def _net_suspensions(events: Sequence[JobEvent], since: int) -> int:
    def count(job: Job | None) -> int:
        return job is not None and _is_suspended(job) and is_counted(job, since)

    return sum(count(event.new) - count(event.old) for event in events)


def _is_suspended(job: Job | None) -> bool:
    return job is not None and job.suspension is not None


def _with_served_tickets(counts: Counts, events: Sequence[JobEvent]) -> Counts:
    """Sample the ages of the tickets that claims get, from which the reaper spots lost ones."""
    served = [
        event.old.ticketed_at
        for event in events
        if event.old and event.old.ticketed_at and not event.old.is_at_front
        if event.moves and event.new and event.new.status is Status.RUNNING
    ]
    if not served:
        return counts
    now = events[-1].at
    sample = counts.served_sample or TicketSample(began_at=now, oldest_issued_at=served[0])
    sample = reduce(_with_served_job, served, sample)
    if sample.size < (_SLOW_SAMPLE if now - sample.began_at >= _SLOW_SAMPLE_MS else _FULL_SAMPLE):
        return replace(counts, served_sample=sample)
    return replace(counts, served_ticket_at=sample.oldest_issued_at, served_sample=None)


def _with_served_job(sample: TicketSample, issued_at: int) -> TicketSample:
    """Jobs in a row that were ticketed together may have shared one, and then count as one."""
    if issued_at == sample.latest_issued_at and sample.jobs_on_latest < JOBS_PER_TICKET:
        return replace(sample, jobs_on_latest=sample.jobs_on_latest + 1)
    return replace(
        sample,
        size=sample.size + 1,
        oldest_issued_at=min(sample.oldest_issued_at, issued_at),
        latest_issued_at=issued_at,
        jobs_on_latest=1,
    )
