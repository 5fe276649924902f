"""A queue's counts, and why it isn't moving."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import NamedTuple

from runlane_core.backend import Backend
from runlane_core.models.jobs import Status
from runlane_core.models.limits import MINUTE_MS
from runlane_core.models.queues import Blocker, BlockingKey, QueueStats
from runlane_core.records.counts import Counts, LastClaim
from runlane_core.records.jobs import Job
from runlane_core.records.projects import Queue
from runlane_core.records.workers import Worker
from runlane_core.rules.times import to_time
from runlane_core.services.engine import just_started
from runlane_core.services.jobs import job_queries
from runlane_core.services.queues import blocking_keys
from runlane_core.services.queues.longest_wait import longest_waiting
from runlane_core.services.workers import admission, fleet
from runlane_core.stores import layout

# Claims are noted once a minute, and an idle worker may take a while to come back.
_NO_WORKERS_AFTER_MS = 2 * MINUTE_MS


class Claims(NamedTuple):
    """What shows whether a queue has workers."""

    last: LastClaim | None
    read_workers: Callable[[], Iterable[Worker]]
    """Those of its organization."""


def of_queue(backend: Backend, queue: Queue) -> QueueStats:
    counts_key = layout.counts(queue.org_id).key(queue.id)
    claim_key = layout.last_claims(queue.org_id).key(queue.id)
    found = backend.table.find([counts_key, claim_key])
    workers = partial(backend.table.browse, layout.workers(queue.org_id))
    claims = Claims(found.get(claim_key), workers)
    return describe(backend, queue, found.get(counts_key), claims, longest_waiting(backend, queue))


def describe(
    backend: Backend,
    queue: Queue,
    counts: Counts | None,
    claims: Claims,
    oldest: Job | None,
) -> QueueStats:
    own_limit = admission.capacity(backend, queue).blocker if oldest else None
    keys = [] if own_limit else blocking_keys.find(backend, oldest)
    return QueueStats(
        queue_id=queue.id,
        **{status.value: counts.of(status) if counts else 0 for status in Status},
        waiting=counts.suspended if counts else 0,
        oldest_queued_at=to_time(oldest.due_since) if oldest else None,
        last_claim_at=to_time(claims.last.at) if claims.last else None,
        blocked_by=own_limit or _blocker(backend, queue, counts, claims, oldest, keys),
        blocking_keys=keys or None,
        is_recounting=True if counts and counts.recount else None,
    )


def _blocker(
    backend: Backend,
    queue: Queue,
    counts: Counts | None,
    claims: Claims,
    oldest: Job | None,
    keys: list[BlockingKey],
) -> Blocker | None:
    """Why a queue isn't moving, although its own limits would let it."""
    if oldest is None:
        return "paused" if queue.is_paused(backend.clock.now()) else None
    if oldest.is_parked and not _has_claimable(backend, queue):
        return keys[0].kind if keys else "concurrency"
    return None if _has_workers(backend, queue, counts, claims) else "no_workers"


def _has_claimable(backend: Backend, queue: Queue) -> bool:
    if backend.table.seek(layout.front(queue.id), limit=1):
        return True
    return any(job.is_claimable for job in just_started.at_head(backend, queue.id))


def _has_workers(backend: Backend, queue: Queue, counts: Counts | None, claims: Claims) -> bool:
    now = backend.clock.now()
    is_busy = counts is not None and counts.of(Status.RUNNING) > 0
    if (last := claims.last) and now - last.at <= _NO_WORKERS_AFTER_MS:
        if is_busy or not fleet.have_gone_since(backend, claims.read_workers(), queue, last.at):
            return True
    elif counts and not is_busy:  # By now they would show the jobs that its last claim took.
        return False
    # Workers that are full of long jobs don't claim, but they keep their leases.
    running = job_queries.earliest(backend, queue.id, Status.RUNNING)
    return any(job.lease and now < job.lease.expires_at for job in running)
