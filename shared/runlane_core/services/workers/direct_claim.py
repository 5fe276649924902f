"""A claim for the one job whose ticket a waiting worker has seen, in two rounds of calls.

It only ever starts the execution that the ticket names, so it can be sent again without a receipt.
Where an ordinary claim might take another job first, it takes none.
"""

from typing import NamedTuple

from runlane_core.backend import Backend
from runlane_core.models.workers import ClaimRequest, ClaimResult, SeenTicket
from runlane_core.records.jobs import Job
from runlane_core.records.projects import Queue
from runlane_core.rules.roles import Caller
from runlane_core.services.accounts import access
from runlane_core.services.workers import admission, claimers, leasing
from runlane_core.services.workers.claim_receipts import Receipt
from runlane_core.stores import layout
from runlane_core.stores.reads import Found
from runlane_core.stores.recovery import best_effort


class Reading(NamedTuple):
    """The first round, which changes nothing and checks nothing."""

    queue_id: str
    job_id: str
    found: Found
    is_front_empty: bool


def read(backend: Backend, caller: Caller, request: ClaimRequest, ticket: SeenTicket) -> Reading:
    queue_id, job_id = access.as_id(ticket.queue_id, "queue"), access.as_id(ticket.job_id, "job")
    found, front = backend.aws.both(
        lambda: claimers.find(backend, caller, request, layout.job(job_id)),
        lambda: backend.table.seek(layout.front(queue_id), limit=1),
    )
    return Reading(queue_id, job_id, found, is_front_empty=not front)


def claim(
    backend: Backend,
    caller: Caller,
    request: ClaimRequest,
    ticket: SeenTicket,
    reading: Reading | None,
) -> ClaimResult:
    queue_id, job_id, found, is_front_empty = reading or read(backend, caller, request, ticket)
    queues, worker = claimers.named_in(found, caller, request)
    if worker and not worker.takes_jobs:
        return ClaimResult(jobs=[], is_retired=worker.left_at is not None or None)
    queue = next((each for each in queues if each.id == queue_id), None)
    job = found.get(layout.job(job_id))
    if not (queue and job and (job.id, job.queue_id) == (job_id, queue.id)):
        return ClaimResult(jobs=[])

    claimant = leasing.Claimant(request, Receipt(backend, caller, request), leased=[])
    goes_first = is_front_empty and all(each.priority <= queue.priority for each in queues)
    # A worker's record names its queues, so that its jobs can be handed back when it leaves.
    is_known = worker is None or queue.id in worker.queue_ids
    if (
        job.direct_execution == ticket.execution
        and goes_first
        and is_known
        and admission.capacity(backend, queue).room
    ):
        if leased := _lease(backend, queue, job, claimant, ticket.receipt_handle):
            return ClaimResult(jobs=leasing.show(backend, leased))
        job = backend.table.get(layout.job(job_id))
    # An earlier try of this same request may have got there first.
    return ClaimResult(jobs=leasing.show(backend, claimant.receipt.held_among(filter(None, [job]))))


def _lease(
    backend: Backend, queue: Queue, job: Job, claimant: leasing.Claimant, receipt_handle: str
) -> list[Job]:
    """The ticket is deleted meanwhile, so a job that may be left gets a new one."""

    def delete_ticket() -> None:
        with best_effort("delete a ticket"):
            backend.tickets.of(queue.id).delete_by_receipts([receipt_handle])

    is_left = True
    try:
        result, _ = backend.aws.both(
            lambda: leasing.lease(backend, queue, [job], claimant, at_most=1), delete_ticket
        )
        if result.fault:
            raise result.fault
        is_left = bool(result.left_over)
    finally:
        with best_effort("send tickets"):
            backend.tickets.send(queue.id, [job.id] if is_left else [])
    return result.jobs
