"""Reading and waiting for jobs, and finding them by status."""

import time
from collections.abc import Sequence

from runlane_core.backend import Backend
from runlane_core.clock import Deadline
from runlane_core.errors import NotFound
from runlane_core.models import wire
from runlane_core.models.jobs import ExecutionInfo, JobDetail, Status
from runlane_core.records.jobs import Execution, Job
from runlane_core.services.common import job_views, long_poll_cap
from runlane_core.services.engine import just_started
from runlane_core.stores import layout
from runlane_core.stores.reads import Entry, merge

_EXECUTIONS_SHOWN = 2500
_LONGEST_POLL_PAUSE_S = 0.5


def show(backend: Backend, job: Job, *, wait_ms: int = 0) -> JobDetail:
    if wait_ms and not job.status.has_ended:
        job = _wait_for_end(backend, job, Deadline(wait_ms))
    executions = _executions(backend, job, job_views.ANSWER_BYTES - job_views.whole_bytes(job))
    return JobDetail(**job_views.whole_fields(backend, job), executions=executions)


def seek(
    backend: Backend,
    queue_id: str,
    statuses: Sequence[Status],
    suspended: bool | None = None,
    *,
    limit: int,
    after: str | None = None,
    before: str | None = None,
    last_first: bool = False,
) -> list[Entry[Job]]:
    """A queue's jobs in those statuses, by when they were made."""
    runs = []
    # Read statuses in the order that jobs move through them, so that a moving job isn't missed.
    if Status.RUNNING in statuses and Status.QUEUED not in statuses:
        runs.append(just_started.entries(backend, queue_id, after=after, before=before))
    runs += [
        backend.table.seek(
            index_range, limit=limit, after=after, before=before, last_first=last_first
        )
        for index_range in layout.job_ranges(queue_id, statuses, suspended)
    ]
    return merge(runs, limit=limit, last_first=last_first)


def earliest(
    backend: Backend, queue_id: str, status: Status, *, at_least: int = 1, after: str | None = None
) -> list[Job]:
    """Some of the first jobs to have been made, of those that really are in a status now."""
    # The index still shows jobs that have just moved on: a few, or a whole claim's.
    for limit in (each for each in (5, 100, 1000) if each >= at_least):
        entries = seek(backend, queue_id, [status], limit=limit, after=after)
        candidates = backend.table.get_all(entry.key for entry in entries)
        found = [job for job in candidates if job.status is status]
        if len(found) >= at_least or len(entries) < limit:
            break
    return found


def executions_of(backend: Backend, job: Job) -> list[Execution]:
    """The latest first."""
    if job.execution is None:
        return []
    executions = [job.execution]
    if job.execution.number > 1:
        key_range = layout.past_executions(job.id, job.created_at)
        past = backend.table.browse(key_range, limit=_EXECUTIONS_SHOWN, last_first=True)
        executions += [p.execution for p in past if p.execution.number < job.execution.number]
    return executions


def _wait_for_end(backend: Backend, job: Job, deadline: Deadline) -> Job:
    pause_s = 0.02
    with long_poll_cap.slot(backend) as may_wait:
        while may_wait and not job.status.has_ended and not deadline.has_passed:
            time.sleep(min(pause_s, deadline.left_s))
            pause_s = min(pause_s * 1.3, _LONGEST_POLL_PAUSE_S)
            if not (current := backend.table.get(layout.job(job.id))):
                raise NotFound("job not found")
            job = current
    return job


def _executions(backend: Backend, job: Job, budget: int) -> list[ExecutionInfo]:
    """As many of the latest as the answer has room for, oldest first."""
    shown = []
    for execution in executions_of(backend, job):
        info = job_views.execution_info(job, execution)
        budget -= wire.size_of(info) + 1
        if budget < 0:
            break
        shown.append(info)
    return shown[::-1]
