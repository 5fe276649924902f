"""Many jobs at once, each with its attempts and their logs."""

from runlane_core.backend import Backend
from runlane_core.models import wire
from runlane_core.models.jobs import (
    ExportedExecution,
    ExportedJob,
    ExportedJobs,
    ExportRequest,
)
from runlane_core.records.jobs import Job
from runlane_core.rules.roles import Caller
from runlane_core.services.accounts import access
from runlane_core.services.common import job_views
from runlane_core.services.jobs import job_queries, logs

# Each takes a call for its logs.
_MOST_EXECUTIONS = 25


def export(backend: Backend, caller: Caller, request: ExportRequest) -> ExportedJobs:
    """Each job has an equal share of the answer, so that all can be read at once."""
    jobs = list(access.jobs(backend, caller, request.job_ids).values())
    share = job_views.ANSWER_BYTES // max(1, len(jobs))
    shown = backend.aws.each(lambda job: _show(backend, job, share, request.with_logs), jobs)
    return ExportedJobs(
        jobs=[each for each in shown if each],
        too_large=[job.id for job, each in zip(jobs, shown, strict=True) if each is None],
    )


def _show(backend: Backend, job: Job, room: int, with_logs: bool) -> ExportedJob | None:
    room -= job_views.whole_bytes(job)
    if room < 0 or job.next_execution - 1 > _MOST_EXECUTIONS:
        return None
    executions = job_queries.executions_of(backend, job)[::-1]
    if with_logs and sum(each.log_bytes for each in executions) > room:
        return None
    # Logs are stored before `log_bytes` is, so one that says 0 may have some after a crash.
    shown = [
        ExportedExecution(
            **dict(job_views.execution_info(job, each)),
            logs=logs.read(backend, job, each.number) if with_logs else None,
        )
        for each in executions
    ]
    if wire.size_of(shown) > room:
        return None
    return ExportedJob(**job_views.whole_fields(backend, job), executions=shown)
