"""The lines in which jobs wait for their keys.

A job with a concurrency key or a rate key waits in that key's line. A job with both first waits
behind the jobs that have the same two. Only the first few of those go on to the keys' own lines,
where they wait for whichever key last refused them. So neither key holds up the other's line, and
a backlog never moves back and forth between the two.
"""

from typing import NamedTuple

from runlane_core.models.jobs import Status
from runlane_core.records.flow_control import LineKind, Slot, Waiter
from runlane_core.records.jobs import Job
from runlane_core.rules import ids, slot_holds

QUEUE_POOL = "queue"
"""The slots of the queue's own concurrency limit, for which no line forms."""


class Line(NamedTuple):
    queue_id: str
    pool: str
    kind: LineKind = "concurrency"


def key_pool(job: Job) -> str:
    return ids.digest(job.concurrency_key)


def rate_pool(job: Job) -> str:
    """Each period has its own window, since a short one forgets starts that a long one counts."""
    assert job.rate_limit is not None
    return ids.digest(job.queue_id, job.rate_limit.key, job.rate_limit.period_ms)


def line_of(waiter: Waiter) -> Line:
    return Line(waiter.queue_id, waiter.pool, waiter.kind)


def waiters_of(job: Job | None) -> list[Waiter]:
    """A job's places, which it keeps until it starts. The last is in the line that it waits in."""
    if job is None or job.status is not Status.QUEUED or job.line is None:
        return []
    kinds: list[LineKind] = ["both", job.refused_by] if job.refused_by else [job.line]
    return [_waiter(job, kind) for kind in kinds]


def places_left(old: Job | None, new: Job | None) -> list[Waiter]:
    kept = waiters_of(new)
    return [waiter for waiter in waiters_of(old) if waiter not in kept]


def opened_by(old: Job | None, new: Job | None) -> list[Line]:
    """The lines that may move up because a write took a job out of them, or freed their slots."""
    # A job that has taken its key's only slot lets nobody else go yet.
    took_only_slot = new is not None and new.lease is not None and new.concurrency_limit == 1
    left = [
        line_of(waiter)
        for waiter in places_left(old, new)
        if not (took_only_slot and waiter.kind == "concurrency")
    ]
    return left if _completes_alone(old, new) else left + _freed_by(old, new)


def emptied_by(old: Job | None, new: Job | None) -> list[Line]:
    """The lines whose keys' only slots a write has freed."""
    return _freed_by(old, new) if old and old.concurrency_limit == 1 else []


def is_settled(job: Job, slot: Slot) -> bool:
    """Whether a slot's job is done with it for good, so that anyone may free it."""
    return slot.token in job.settled_tokens and not job.slot_holds


def _completes_alone(old: Job | None, new: Job | None) -> bool:
    was_alone = old is not None and old.lease is not None and old.has_key_to_itself
    return was_alone and new is not None and new.status is Status.COMPLETED and not new.slot_holds


def _freed_by(old: Job | None, new: Job | None) -> list[Line]:
    pools = sorted({name.partition("#")[0] for name, _ in slot_holds.given_up(old, new)})
    return [Line(old.queue_id, pool) for pool in pools if old and pool != QUEUE_POOL]


def _waiter(job: Job, kind: LineKind) -> Waiter:
    if job.rate_limit is None or kind == "concurrency":
        pool, limit = key_pool(job), job.concurrency_limit
    elif kind == "rate":
        pool, limit = rate_pool(job), job.rate_limit.limit
    else:
        pool = ids.digest(key_pool(job), rate_pool(job))
        limit = min(job.concurrency_limit, job.rate_limit.limit)
    return Waiter(
        queue_id=job.queue_id, pool=pool, kind=kind, rank=job.rank, job_id=job.id, limit=limit
    )
