"""Reading jobs."""

from runlane_core.backend import Backend
from runlane_core.models.jobs import (
    BatchInfo,
    ExportedJobs,
    ExportRequest,
    JobDetail,
    JobFilter,
    JobInfo,
    JobPage,
    JobWait,
    LogLineInfo,
)
from runlane_core.models.steps import ChildRange
from runlane_core.rules.roles import Caller
from runlane_core.services.durable import children
from runlane_core.services.jobs import batches, export, job_queries, logs, search
from runlane_core.services.queues import queues
from runlane_functions.http.paths import TheBatch, TheExecution, TheJob, TheProject, TheQueue
from runlane_functions.http.route import Router

route = Router("Jobs")


@route("GET /api/queues/{queue_id}/jobs", role="viewer")
def list_jobs(backend: Backend, queue: TheQueue, query: JobFilter) -> JobPage:
    """List a queue's jobs, newest first.

    A page may be short, or empty, and still have a cursor.
    """
    return search.list_jobs(backend, queue.id, [queue], query)


@route("GET /api/projects/{project_id}/jobs", role="viewer")
def search_jobs(backend: Backend, caller: Caller, project: TheProject, query: JobFilter) -> JobPage:
    """Find jobs in all of a project's queues, newest first.

    A page may be short, or empty, and still have a cursor.
    """
    found = queues.visible(backend, caller, project_id=project.id)
    return search.list_jobs(backend, project.id, found, query)


@route("GET /api/jobs/{job_id}", role="viewer")
def get_job(backend: Backend, job: TheJob, query: JobWait) -> JobDetail:
    """Get a job with its executions."""
    return job_queries.show(backend, job, wait_ms=query.wait_ms)


@route("POST /api/jobs/export", role="viewer")
def export_jobs(backend: Backend, caller: Caller, body: ExportRequest) -> ExportedJobs:
    """Get up to 100 jobs with their executions and logs."""
    return export.export(backend, caller, body)


@route("GET /api/jobs/{job_id}/children", role="viewer")
def list_children(
    backend: Backend, caller: Caller, job: TheJob, query: ChildRange
) -> list[JobInfo]:
    """List the children that a job's durable steps have started, by their numbers."""
    return children.show(backend, caller, job, query)


@route("GET /api/executions/{execution_id}/logs", role="viewer")
def get_logs(backend: Backend, execution: TheExecution) -> list[LogLineInfo]:
    """Get one attempt's logs, oldest first."""
    return logs.read(backend, *execution)


@route("GET /api/batches/{batch_id}", role="viewer")
def get_batch(batch: TheBatch) -> BatchInfo:
    """Get a batch's progress. It lags by the stream's window, 15 seconds by default."""
    return batches.show(batch)
