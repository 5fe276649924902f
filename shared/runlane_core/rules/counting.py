"""Adding changes to jobs into the counts of their queue and their batch."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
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


@dataclass(frozen=True)
class JobEvent:
    """One change to a job, from the table's stream. A removal has no `new`."""

    id: str
    at: int
    """When DynamoDB says that it happened."""
    old: Job | None
    new: Job | None

    @property
    def job(self) -> Job:
        job = self.new or self.old
        assert job is not None
        return job

    @cached_property
    def moves(self) -> bool:
        return (self.old and self.old.status) != (self.new and self.new.status)

    @property
    def is_stamp(self) -> bool:
        """A recount has come to the job."""
        return bool(self.old and self.new and self.old.recounted_at != self.new.recounted_at)

    @property
    def affects_counts(self) -> bool:
        # A delayed child stays scheduled when its dependencies have completed.
        suspends_or_resumes = _is_suspended(self.old) != _is_suspended(self.new)
        return self.moves or self.is_stamp or self.is_success or suspends_or_resumes

    @cached_property
    def fingerprint(self) -> str:
        """64 bits, which are only ever compared with those of changes in the same minute."""
        return ids.digest(self.id)[:16]

    @cached_property
    def ended(self) -> Job | None:
        """The job, if this change ended it."""
        return self.new if self.moves and self.new and self.new.status.has_ended else None

    @property
    def ended_execution(self) -> Execution | None:
        """The execution that this change ended, or to which a late success gave another end."""
        old, new = (job.execution if job else None for job in (self.old, self.new))
        return new if old and new and new.status not in (old.status, "running") else None

    @property
    def is_success(self) -> bool:
        """A job completed, or a step of its flow did."""
        return self.ended_execution is not None and self.ended_execution.status == "succeeded"

    @property
    def is_failure(self) -> bool:
        """An attempt failed, or the job died without one."""
        if self.new is None or not self.moves:
            return False
        was_running = self.old is not None and self.old.status is Status.RUNNING
        attempt_failed = self.new.execution is not None and self.new.execution.status == "failed"
        return (was_running and attempt_failed) or self.new.status is Status.DEAD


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
