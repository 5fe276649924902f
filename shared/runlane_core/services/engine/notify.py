"""The SQS messages that follow a write: tickets, timers, and a wake for queues that push.

None is needed for correctness. If one isn't sent, the tick or the reaper does its work.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from typing import TypeVar

from runlane_core.backend import Backend
from runlane_core.models.limits import MINUTE_MS
from runlane_core.records.base import Change
from runlane_core.records.flow_control import KeyWindow
from runlane_core.records.jobs import Job
from runlane_core.records.orders import HasOutbox
from runlane_core.records.projects import Queue
from runlane_core.services.accounts import access
from runlane_core.stores import internal_messages
from runlane_core.stores.placement import place
from runlane_core.stores.recovery import best_effort

_O = TypeVar("_O", bound=HasOutbox)
_T = TypeVar("_T", bound=HasOutbox | KeyWindow)

TICK_HORIZON_MS = 3 * MINUTE_MS
"""How far ahead a tick arms timers. Two ticks can be almost two minutes apart."""

# Further ahead than the tick's, since the tick can miss a write that the agenda doesn't show yet.
_WRITER_HORIZON_MS = TICK_HORIZON_MS + 30_000


def send_tickets_and_timers(
    backend: Backend, written: Sequence[Change[_O]], ticketed: Collection[str] = ()
) -> None:
    """Send tickets for the jobs that became claimable, and a timer for what is soon due."""
    jobs = [each.new for each in written if isinstance(each.new, Job) and _needs_ticket(each)]
    send_tickets(backend, jobs, ticketed)
    send_timers(backend, written)


def send_timers(backend: Backend, written: Sequence[Change[_T]]) -> None:
    now = backend.clock.now()
    due = [
        (each.new.wakes_at, place(each.new).key)
        for each in written
        if each.new.wakes_at is not None and each.new.wakes_at <= now + _WRITER_HORIZON_MS
        if each.old is None or each.old.wakes_at != each.new.wakes_at
    ]
    if due:
        with best_effort("arm timers"):
            internal_messages.arm(backend.timers, due, now)


def send_tickets(backend: Backend, jobs: Iterable[Job], ticketed: Collection[str] = ()) -> None:
    """Send the jobs' tickets, but for the ids in `ticketed`, and wake their queues that push."""
    by_queue: defaultdict[tuple[str, str], list[Job]] = defaultdict(list)
    for job in jobs:
        by_queue[job.org_id, job.queue_id].append(job)

    def send(owners: tuple[str, str]) -> None:
        org_id, queue_id = owners
        if without := [job for job in by_queue[owners] if job.id not in ticketed]:
            with best_effort("send tickets"):
                backend.tickets.send_for(queue_id, without)
        with best_effort("look up a queue"):
            if queue := access.queue_of(backend, org_id, queue_id):
                wake_dispatcher(backend, queue)

    backend.aws.each(send, by_queue)


def wake_dispatcher(backend: Backend, queue: Queue, *, delay_s: int = 0) -> None:
    """If a queue pushes its jobs, have the dispatcher look at it."""
    if queue.target:
        with best_effort("wake the dispatcher"):
            backend.dispatch.send(
                [internal_messages.Wake(queue.org_id, queue.id).dumps()], [delay_s]
            )


def _needs_ticket(change: Change[_O]) -> bool:
    return _ticket_of(change.new) not in (None, _ticket_of(change.old))


def _ticket_of(record: HasOutbox | None) -> int | None:
    return record.ticketed_at if isinstance(record, Job) and record.is_claimable else None
