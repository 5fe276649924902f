"""What follows from changes to the table. Any step can be repeated, since a batch can be."""

from collections import defaultdict
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

from runlane_core.backend import Backend
from runlane_core.models.jobs import Status
from runlane_core.records.base import Record
from runlane_core.records.jobs import Batch, Job
from runlane_core.records.schedules import Schedule
from runlane_core.records.steps import Orphans, Signal
from runlane_core.rules import firings, lines
from runlane_core.rules.counting import JobEvent
from runlane_core.services.engine import (
    just_started,
    key_waiters,
    keyed_creation,
    notify,
    search_entries,
    slots,
)
from runlane_core.services.engine.after_write import unpark_next, update_debounced
from runlane_core.services.events import emit
from runlane_core.services.jobs import batches
from runlane_core.services.maintenance import stream_counts, stream_steps
from runlane_core.stores import layout
from runlane_core.stores.placement import place
from runlane_core.stores.recovery import run_skipping_bad_items
from runlane_core.stores.table import raise_faults, written


class StreamRecord:
    def __init__(
        self,
        event_id: str,
        at: int,
        key: layout.Key[Record],
        old: Record | None,
        new: Record | None,
    ) -> None:
        self.key, self.old, self.new = key, old, new
        self.job_event: JobEvent | None = None
        if (old is None or isinstance(old, Job)) and (new is None or isinstance(new, Job)):
            self.job_event = JobEvent(event_id, at, old, new)


class Troubles(NamedTuple):
    """What happened in one batch that sets off an alarm."""

    dead_jobs: int
    overdue_schedules: int


def handle_batch(backend: Backend, records: Sequence[StreamRecord]) -> Troubles:
    """Handle one batch of the stream, in order.

    A record that makes a step fail is left out of that step, or it would hold up every tenant's.
    """
    for step, work in _STEPS.items():
        run_skipping_bad_items(step, partial(work, backend), records, name=lambda each: each.key.pk)
    return Troubles(
        dead_jobs=sum(job.status is Status.DEAD for job in _ended(records)),
        overdue_schedules=len(_newly_overdue(records)),
    )


def _count(backend: Backend, records: Sequence[StreamRecord]) -> None:
    stream_counts.count(backend, _job_events(records))


def _list_just_started(backend: Backend, records: Sequence[StreamRecord]) -> None:
    just_started.update_lists(backend, _job_events(records))


def _finish_batches(backend: Backend, records: Sequence[StreamRecord]) -> None:
    counted = (event.new for event in _job_events(records) if event.new and event.affects_counts)
    batches.finish_if_ended(backend, {j.batch_id for j in counted if j.batch_id and j.ended_at})


def _free_leaked_slots(backend: Backend, records: Sequence[StreamRecord]) -> None:
    """Whoever ends a lease frees its slots. If it crashed first, this does so within seconds."""
    slots.free_after(backend, ((e.old, e.new) for e in _job_events(records)))


def _move_lines(backend: Backend, records: Sequence[StreamRecord]) -> None:
    """Whoever writes a job puts it in line, or lets the next go. If it crashed first, this does."""
    events = _job_events(records)
    latest = {job.id: event.new for event in events if (job := event.new or event.old)}
    # A job in a concurrency key's line has a check of its own on the agenda.
    unchecked = [job for job in latest.values() if job and job.is_parked and not job.check_at]
    joined = key_waiters.restore(backend, unchecked)
    unpark_next(backend, joined + [at for e in events for at in lines.opened_by(e.old, e.new)])


def _note_schedule_results(backend: Backend, records: Sequence[StreamRecord]) -> None:
    runs: defaultdict[str, list[Job]] = defaultdict(list)
    for event in _job_events(records):
        is_restart = event.moves and event.old and event.old.status.has_ended
        if (job := event.new) and job.scheduled_job_id and (event.ended or is_restart):
            runs[job.scheduled_job_id].append(job)
    updates = backend.table.update_all(
        backend.table.get_all(map(layout.schedule, runs)),
        lambda _, schedule: firings.with_results(schedule, runs[schedule.id]),
    )
    notify.send_timers(backend, written(updates))  # A success moves a deadline.
    raise_faults(updates)


def _release_successors(backend: Backend, records: Sequence[StreamRecord]) -> None:
    """Whoever ends a debounced job lets the next go on. If it crashed first, this does."""
    update_debounced(backend, _ended(records))


def _end_waits(backend: Backend, records: Sequence[StreamRecord]) -> None:
    stream_steps.resume_receivers(backend, [r.new for r in records if isinstance(r.new, Signal)])
    stream_steps.end_waits(backend, _job_events(records))


def _update_search_entries(backend: Backend, records: Sequence[StreamRecord]) -> None:
    search_entries.follow(backend, _job_events(records))


def _emit_events(backend: Backend, records: Sequence[StreamRecord]) -> None:
    finished_batches = [
        each.new
        for each in records
        if isinstance(each.old, Batch) and each.old.finished_at is None
        if isinstance(each.new, Batch) and each.new.finished_at is not None
    ]
    emit.send_end_events(backend, [*_ended(records), *finished_batches])
    emit.send_overdue_events(backend, _newly_overdue(records))


def _delete_leftovers(backend: Backend, records: Sequence[StreamRecord]) -> None:
    """Delete the bodies that records no longer refer to, and the items under removed jobs."""

    def parts_of(job: Job) -> list[layout.Key[Record]]:
        parts = backend.table.browse(layout.job_parts(job.id, job.created_at))
        return [place(part).key for part in parts]

    backend.bodies.delete_dropped((each.old, each.new) for each in records if each.old)
    removed = [event.old for event in _job_events(records) if event.old and not event.new]
    pages = backend.aws.each(parts_of, filter(_may_have_parts, removed))
    backend.table.purge(key for page in pages for key in page)
    keyed_creation.release_holders(backend, removed)
    orphans = [each.new for each in records if isinstance(each.new, Orphans)]
    stream_steps.tidy_up(backend, _job_events(records), orphans)


def _may_have_parts(job: Job) -> bool:
    """A job that succeeded at once and logged nothing has none, and so costs no read."""
    first = job.execution
    # One that went on may have had that execution stored, by a claim that then crashed.
    has_completed = job.status is Status.COMPLETED
    is_plain = first and first.number == 1 and has_completed and not first.log_bytes
    return bool(job.deaths or (first and not is_plain))


def _job_events(records: Sequence[StreamRecord]) -> list[JobEvent]:
    return [each.job_event for each in records if each.job_event]


def _ended(records: Sequence[StreamRecord]) -> list[Job]:
    return [job for event in _job_events(records) if (job := event.ended)]


def _newly_overdue(records: Sequence[StreamRecord]) -> list[Schedule]:
    return [
        each.new
        for each in records
        if isinstance(each.old, Schedule) and isinstance(each.new, Schedule)
        if each.new.overdue_since not in (None, each.old.overdue_since)
    ]


_STEPS = {
    "count a change": _count,
    "list a job that has just started": _list_just_started,
    "finish a batch": _finish_batches,
    "free slots": _free_leaked_slots,
    "move the lines of keys": _move_lines,
    "let a debounced job go on": _release_successors,
    "end a suspended job's wait": _end_waits,
    "note a schedule's result": _note_schedule_results,
    "update search entries": _update_search_entries,
    "emit an event": _emit_events,
    "delete leftover bodies and items": _delete_leftovers,
}
