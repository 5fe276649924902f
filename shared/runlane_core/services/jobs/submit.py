"""Accepting jobs. Once its conditional write has won, a job is never lost."""

from collections.abc import Iterator, Sequence

from runlane_core.backend import Backend
from runlane_core.errors import BadRequest, Conflict, NotFound, Unavailable
from runlane_core.models.jobs import JobInfo
from runlane_core.models.submissions import BulkSubmission, JobSpec, Submission, SubmittedJob
from runlane_core.records.jobs import Batch, Job
from runlane_core.records.orders import Origin
from runlane_core.records.projects import Queue
from runlane_core.rules import ids, new_jobs
from runlane_core.rules.roles import Caller
from runlane_core.services.common import job_views
from runlane_core.services.engine import job_creation, outbox
from runlane_core.services.engine.job_builder import JobBuilder
from runlane_core.stores import layout


def submit(backend: Backend, caller: Caller, queue: Queue, spec: Submission) -> list[JobInfo]:
    record, is_duplicate = _accept_one(backend, caller, queue, spec)
    if isinstance(record, Job):
        fields = job_views.whole_fields(backend, record)
        return [JobInfo(**fields, duplicate=is_duplicate or None)]

    members = _members(backend, record, is_duplicate)
    return [
        JobInfo(**job_views.brief_fields(job, among=len(members)), duplicate=is_duplicate or None)
        for job in members
    ]


def submit_for_ids(
    backend: Backend, caller: Caller, queue: Queue, spec: Submission
) -> list[SubmittedJob]:
    record, is_duplicate = _accept_one(backend, caller, queue, spec)
    return [_as_id(job, is_duplicate) for job in _jobs_of(backend, record, is_duplicate)]


def submit_bulk(
    backend: Backend, caller: Caller, queue: Queue, request: BulkSubmission
) -> list[JobInfo]:
    return [
        JobInfo(
            **job_views.brief_fields(job, among=len(request.items)), duplicate=is_duplicate or None
        )
        for job, is_duplicate in _accept_bulk(backend, caller, queue, request)
    ]


def submit_bulk_for_ids(
    backend: Backend, caller: Caller, queue: Queue, request: BulkSubmission
) -> list[SubmittedJob]:
    return [_as_id(*each) for each in _accept_bulk(backend, caller, queue, request)]


def _as_id(job: Job, is_duplicate: bool) -> SubmittedJob:
    if is_duplicate:
        return SubmittedJob(id=job.id, duplicate=True, idempotency_key=job.idempotency_key)
    return SubmittedJob(id=job.id)


def _accept_one(
    backend: Backend, caller: Caller, queue: Queue, spec: Submission
) -> tuple[Job | Batch, bool]:
    builder = JobBuilder(backend, caller)
    builder.check(spec, queue)
    [accepted] = _accept(backend, builder, queue, [spec])
    return accepted


def _accept_bulk(
    backend: Backend, caller: Caller, queue: Queue, request: BulkSubmission
) -> Iterator[tuple[Job, bool]]:
    new_jobs.check_count(request.items)
    builder = JobBuilder(backend, caller)
    for index, spec in enumerate(request.items):
        try:
            builder.check(spec, queue)
        except (BadRequest, NotFound) as error:
            raise error.at(f"items[{index}]") from error
    for record, is_duplicate in _accept(backend, builder, queue, request.items):
        yield _jobs_of(backend, record, is_duplicate)[0], is_duplicate


def _accept(
    backend: Backend, builder: JobBuilder, queue: Queue, specs: Sequence[JobSpec]
) -> list[tuple[Job | Batch, bool]]:
    """Each spec's job or batch, and whether its idempotency key had already made that."""
    origin = Origin(at=backend.clock.now())
    records = builder.build_all([(spec, queue) for spec in specs], origin, lambda _: ids.new_id())
    accepted = []
    for saved in job_creation.create(backend, records):
        if saved.fault:
            raise saved.fault
        record = saved.record or saved.rival
        if not isinstance(record, Job | Batch):
            raise Unavailable("a job with that idempotency key was just discarded; try again")
        accepted.append((record, saved.record is None))
    return accepted


def _jobs_of(backend: Backend, record: Job | Batch, is_duplicate: bool) -> list[Job]:
    return [record] if isinstance(record, Job) else _members(backend, record, is_duplicate)


def _members(backend: Backend, batch: Batch, is_duplicate: bool) -> list[Job]:
    # The batch is accepted whatever happens now: the tick makes any member that this doesn't.
    by_id = {job.id: job for job in outbox.deliver(backend, [batch]) if isinstance(job, Job)}
    if batch.pending and not by_id:
        raise Unavailable("the batch was accepted, but its jobs appear only with the next tick")
    member_ids = new_jobs.member_ids(batch)
    if is_duplicate:
        by_id |= {job.id: job for job in backend.table.get_all(map(layout.job, member_ids))}
    members = [by_id[job_id] for job_id in member_ids if job_id in by_id]
    if is_duplicate and not members:
        raise Conflict("idempotency_key: it belongs to a batch whose jobs have all been removed")
    return members
