"""Submitting jobs."""

from functools import partial

from runlane_core.backend import Backend
from runlane_core.errors import Conflict
from runlane_core.models.jobs import JobInfo
from runlane_core.models.submissions import BulkSubmission, Submission, SubmittedJob
from runlane_core.rules.roles import Caller
from runlane_core.services.jobs import submit
from runlane_functions.http.paths import TheRecentQueue
from runlane_functions.http.route import Router

route = Router("Jobs")
_submit_route = partial(route, role="producer", status=201, needs_body=True, raises=(Conflict,))


@_submit_route("POST /api/queues/{queue_id}/jobs")
def submit_job(
    backend: Backend, caller: Caller, queue: TheRecentQueue, body: Submission
) -> list[JobInfo]:
    """Submit a job or a batch. The answer is always an array."""
    return submit.submit(backend, caller, queue, body)


@_submit_route("POST /api/queues/{queue_id}/jobs/ids")
def submit_job_for_ids(
    backend: Backend, caller: Caller, queue: TheRecentQueue, body: Submission
) -> list[SubmittedJob]:
    """Submit a job or a batch, and get only the ids, without the payloads that were sent."""
    return submit.submit_for_ids(backend, caller, queue, body)


@_submit_route("POST /api/queues/{queue_id}/jobs/bulk")
def submit_jobs(
    backend: Backend, caller: Caller, queue: TheRecentQueue, body: BulkSubmission
) -> list[JobInfo]:
    """Submit up to 1,000 unrelated jobs."""
    return submit.submit_bulk(backend, caller, queue, body)


@_submit_route("POST /api/queues/{queue_id}/jobs/bulk/ids")
def submit_jobs_for_ids(
    backend: Backend, caller: Caller, queue: TheRecentQueue, body: BulkSubmission
) -> list[SubmittedJob]:
    """Submit up to 1,000 unrelated jobs, and get only their ids, which is quicker."""
    return submit.submit_bulk_for_ids(backend, caller, queue, body)
