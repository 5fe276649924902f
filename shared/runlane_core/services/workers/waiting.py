"""How a worker waits for jobs without holding a Lambda instance: it peeks at SQS by itself.

A peek only says when to claim. If a ticket is lost or a peek misses it, the claim that ends every
wait finds the job in the index.
"""

import random
from collections.abc import Mapping

from runlane_core.backend import Backend
from runlane_core.models.choices import DIRECT_ATTRIBUTE
from runlane_core.models.jobs import Status
from runlane_core.models.workers import ClaimRequest, WaitOffer, WaitUrl
from runlane_core.records.projects import Queue
from runlane_core.rules.roles import Caller
from runlane_core.services.workers import admission, claimers
from runlane_core.stores import layout

# A queue's stats say that it has no workers if claims are much further apart than this.
_LONGEST_WAIT_MS = 40_000
# Nothing announces that a limit has been raised.
_LONGEST_BLOCKED_MS = 5000
_SHORTEST_LEASE_CHECK_MS = 1000
_LEASES_CHECKED = 10


def offer(
    backend: Backend,
    caller: Caller,
    request: ClaimRequest,
    blocked: Mapping[str, admission.Capacity],
) -> WaitOffer | None:
    """Where to wait after an empty claim, and for how long. None for a worker that is leaving.

    A queue that the claim found `blocked` counts as blocked even if it has had room since. The
    claim never looked at its jobs, and a long wait would rest on their tickets alone.
    """
    queues, worker, _ = claimers.read(backend, caller, request)
    if worker and not worker.takes_jobs:
        return None
    highest = max(queue.priority for queue in queues)
    offers = backend.aws.each(
        lambda queue: _offer_for(backend, queue, blocked.get(queue.id), highest), queues
    )
    return WaitOffer(
        urls=[url for each in offers for url in each.urls],
        for_ms=min(_longest_wait_ms(backend), *(each.for_ms for each in offers)),
    )


def _offer_for(
    backend: Backend, queue: Queue, blocked: admission.Capacity | None, highest_priority: int
) -> WaitOffer:
    capacity = blocked or admission.capacity(backend, queue)
    if not capacity.room:  # Its tickets stay in SQS, so every peek would end at once.
        return WaitOffer(urls=[], for_ms=min(capacity.recheck_in_ms, _LONGEST_BLOCKED_MS))
    # A direct claim doesn't look in other queues, so it is only for those that none outranks.
    attribute = DIRECT_ATTRIBUTE if queue.priority == highest_priority else None
    url = WaitUrl(queue_id=queue.id, url=backend.tickets.of(queue.id).peek_url(attribute=attribute))
    return WaitOffer(urls=[url], for_ms=_until_a_lease_expires_ms(backend, queue))


def _until_a_lease_expires_ms(backend: Backend, queue: Queue) -> int:
    """Nothing announces that either. A claim ends such a lease sooner than the reaper would."""
    counts = backend.table.get(layout.counts(queue.org_id).key(queue.id))
    if not (counts and counts.of(Status.RUNNING)):
        return _LONGEST_WAIT_MS
    # A job that has just started is still listed as queued.
    ranges = (layout.jobs_in(queue.id, status) for status in (Status.QUEUED, Status.RUNNING))
    oldest = [entry for each in ranges for entry in backend.table.seek(each, limit=_LEASES_CHECKED)]
    jobs, now = backend.table.get_all(entry.key for entry in oldest), backend.clock.now()
    left_ms = min(
        (job.lease.expires_at - now for job in jobs if job.lease), default=_LONGEST_WAIT_MS
    )
    return max(left_ms, _SHORTEST_LEASE_CHECK_MS)


def _longest_wait_ms(backend: Backend) -> int:
    """Short enough that the worker never looks stale, and random so that a fleet spreads out."""
    most = min(_LONGEST_WAIT_MS, backend.settings.stale_ms * 2 // 3)
    return random.randint(most * 9 // 10, most)
