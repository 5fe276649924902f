"""Applying a transition to stored jobs, with everything that must come before and after it."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial

from runlane_core.backend import Backend
from runlane_core.models.jobs import Status
from runlane_core.records.base import Change, Record, replace
from runlane_core.records.jobs import Job, PastDeath, PastExecution
from runlane_core.records.steps import StepChunk
from runlane_core.rules import follow_ups, slot_holds, step_log, transitions
from runlane_core.services.accounts import access
from runlane_core.services.engine import declared_options, just_started, outbox, suspensions, turns
from runlane_core.services.engine.after_write import after_write
from runlane_core.services.engine.families import Move
from runlane_core.stores import layout
from runlane_core.stores.recovery import best_effort
from runlane_core.stores.table import Updated, raise_faults, written


def apply(
    backend: Backend, jobs: Sequence[Job], transition: Callable[[int, Job], Job]
) -> list[Updated[Job]]:
    """Change each job by itself. `transition` gets its index and its latest state."""
    updates = _write(backend, jobs, transition)
    changes = written(updates)
    deliver_orders(backend, [each.new for each in changes])
    _follow_steps(backend, changes)
    return updates


def apply_moves(backend: Backend, moves: Sequence[Move]) -> list[Change[Job]]:
    """Like `apply`, for `suspensions`, which itself follows what these mean for other jobs."""
    updates = _write(backend, [move.job for move in moves], lambda n, job: moves[n].transition(job))
    changes = written(updates)
    outbox.deliver(backend, [each.new for each in changes])
    raise_faults(updates)
    return changes


def deliver_orders(backend: Backend, jobs: Sequence[Job]) -> None:
    made = outbox.deliver(backend, jobs)
    # One without a version was made before, or not at all.
    stored = (each for each in made if isinstance(each, Job) and each.version)
    _follow_steps(backend, [Change(None, each) for each in stored])


def apply_one(backend: Backend, job: Job, transition: Callable[[Job], Job]) -> Job:
    return apply(backend, [job], lambda _, current: transition(current))[0].result()


def dead_letter_of(job: Job) -> PastDeath:
    """The dead letter of a job that is dead now."""
    return PastDeath(
        job_id=job.id,
        job_created_at=job.created_at,
        queue_id=job.queue_id,
        number=job.deaths,
        task=job.task,
        error=job.last_error or "",
        failed_at=job.ended_at or 0,
    )


def _write(
    backend: Backend, jobs: Sequence[Job], transition: Callable[[int, Job], Job]
) -> list[Updated[Job]]:
    def change(index: int, job: Job) -> Job:
        new = transition(index, job)
        if new is not job and new.slot_holds:
            new = slot_holds.without_expired(new, now=backend.clock.now())
        return _with_lookups(backend, job, new)

    def before_saving(changes: list[Change[Job]]) -> list[Job]:
        backend.table.overwrite(_history(changes))
        return turns.assign(backend, changes)

    updates = backend.table.update_all(jobs, change, before_saving=before_saving)
    changes = written(updates)
    just_started.remember(backend, (each.new for each in changes))
    after_write(backend, changes)
    return updates


def _follow_steps(backend: Backend, changes: Sequence[Change[Job]]) -> None:
    with best_effort("resume or cancel the jobs that depend on these"):
        suspensions.follow(backend, changes, partial(apply_moves, backend))


def _history(changes: list[Change[Job]]) -> Iterator[Record]:
    """What is about to be overwritten. It is final, so saving it first is safe."""
    for change in changes:
        old, new = change.old, change.new
        if old and old.execution and new.execution and old.execution.number < new.execution.number:
            yield PastExecution(
                job_id=old.id, job_created_at=old.created_at, execution=old.execution
            )
        if old and old.status is Status.DEAD and new.status is not Status.DEAD:
            yield dead_letter_of(old)
        if old and old.steps and new.steps and old.steps.first < new.steps.first:
            family_id = step_log.family_of(old).id
            yield StepChunk(family_id=family_id, first=old.steps.first, entries=old.steps.latest)


def _with_lookups(backend: Backend, old: Job, new: Job) -> Job:
    """Add what a transition can't know, since it reads no other record."""
    if new.task != old.task and not new.status.has_ended:
        queue = access.queue_of(backend, new.org_id, new.queue_id)
        if queue and queue.declarations_number:
            new = declared_options.for_next_step(backend, queue, new, now=new.updated_at)
    return _with_batch_counts(backend, old, _with_retention(backend, old, new))


def _with_batch_counts(backend: Backend, old: Job, new: Job) -> Job:
    """A batch's follow-up that starts again sees the batch as it is now, after any replays."""
    starts_again = old.execution is not None and old.lease is None and new.lease is not None
    if not (starts_again and new.parent and new.parent.total):
        return new
    batch = backend.table.get(layout.batch(new.parent.id))
    return replace(new, parent=follow_ups.as_parent(batch)) if batch else new


def _with_retention(backend: Backend, old: Job, new: Job) -> Job:
    if new.ended_at is None or old.ended_at is not None:
        return new
    if access.was_just_claimed(backend, old):  # That gave it the queue's retention.
        return new
    queue = access.queue_of(backend, new.org_id, new.queue_id)
    return transitions.keep_for(new, queue.retention_days) if queue else new
