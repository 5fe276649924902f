"""All that must follow a write to jobs, whoever made it.

None of it is needed for the write to stand. If a step fails, the stream, the tick or the reaper
does it later.
"""

from collections.abc import Callable, Collection, Iterable, Sequence
from functools import partial

from runlane_core.backend import Backend
from runlane_core.records.base import Change
from runlane_core.records.jobs import Job
from runlane_core.rules import lines, merging, transitions
from runlane_core.rules.lines import Line
from runlane_core.services.engine import key_waiters, notify, search_entries, slots, turns
from runlane_core.stores import layout
from runlane_core.stores.recovery import best_effort
from runlane_core.stores.table import written


def after_write(
    backend: Backend, changes: Sequence[Change[Job]], *, ticketed: Collection[str] = ()
) -> None:
    """Free ended leases' slots, send tickets and timers, and let waiting jobs have the slots.

    `ticketed` has the ids of jobs whose tickets have been sent already.
    """
    if all(new.is_on_its_own and (old is None or old.is_on_its_own) for old, new in changes):
        notify.send_tickets_and_timers(backend, changes, ticketed)
        return
    with best_effort("free slots"):
        slots.free_after(backend, changes)
    notify.send_tickets_and_timers(backend, changes, ticketed)
    turns.give_back_unused(backend, changes)
    with best_effort("update the jobs that wait for keys"):
        emptied = {line for each in changes for line in lines.emptied_by(*each)}
        unpark_next(backend, key_waiters.update(backend, changes), emptied)
    with best_effort("list jobs for searches"):
        search_entries.add(backend, changes)
    with best_effort("let debounced jobs go on"):
        update_debounced(backend, [each.new for each in changes if each.new.status.has_ended])


def update_debounced(backend: Backend, ended: Sequence[Job]) -> None:
    """Let the jobs go on that were waiting for these, and tell those that these waited for."""
    ids = {job.successor_id: job.id for job in ended if job.successor_id}
    waiting = [
        j for j in backend.table.get_all(map(layout.job, ids)) if j.waits_for_id == ids[j.id]
    ]
    _update(backend, waiting, merging.stop_waiting)

    dropped = {job.id for job in ended if job.waits_for_id}
    awaited = backend.table.get_all(layout.job(j.waits_for_id) for j in ended if j.waits_for_id)
    _update(backend, awaited, lambda job, now: merging.drop_successor(job, ended_ids=dropped))


def unpark_next(
    backend: Backend, to_look_at: Iterable[Line], emptied: Collection[Line] = ()
) -> None:
    """Make the first waiters of each line claimable, as far as its key has room."""
    ahead = key_waiters.next_to_run(backend, to_look_at, emptied)

    def move_up(job: Job, now: int) -> Job:
        is_alone = job.id in ahead.alone
        if job.id in ahead.to_unpark:
            job = transitions.unpark(job, has_key_to_itself=is_alone, now=now)
        return job if is_alone else transitions.share_key(job)

    # One that has completed since it was read has left its line to whoever came after it.
    latest = _update(backend, ahead.jobs, move_up)
    if missed := [job for job in latest if job.has_key_to_itself and job.status.has_ended]:
        unpark_next(backend, [Line(job.queue_id, lines.key_pool(job)) for job in missed])


def _update(backend: Backend, jobs: list[Job], transition: Callable[..., Job]) -> list[Job]:
    """Returns the jobs as they are afterwards."""
    if not jobs:
        return []
    now = backend.clock.now()
    updates = backend.table.update_all(
        jobs,
        lambda _, job: transition(job, now=now),
        before_saving=partial(turns.assign, backend),
    )
    after_write(backend, written(updates))
    return [update.new for update in updates]
