"""`runlane jobs list` and `runlane jobs export`, which take the same filters."""

import heapq
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import islice
from typing import Any

import click

from runlane.cli import bulk, output, waits
from runlane.cli.remote import Queue, Remote, queue_argument, with_remote
from runlane.cli.text import counted, note
from runlane.cli.values import given
from runlane.errors import NotFound
from runlane_core.models import limits, wire
from runlane_core.models.jobs import JobInfo

_REQUESTS_IN_FLIGHT = 4  # A new AWS account has ten Lambda instances, and jobs need them more.
_JOBS_READ_AHEAD = 50

_COLUMNS: output.Columns[JobInfo] = {
    "status": waits.status_of,
    "task": lambda job: job.flow or job.task,
    "attempts": lambda job: f"{job.attempts}/{job.max_attempts}",
    "created": "created_at",
    "last error": lambda job: output.brief(job.last_error),
}


@click.command("list")
@queue_argument(required=False)
@bulk.filter_options
@click.option("-n", "--limit", type=click.IntRange(1, 10**9), default=20, show_default=True)
@with_remote
def list_jobs(remote: Remote, /, queue_name: str | None, limit: int, **values: Any) -> None:
    """List the newest matching jobs of a queue, or of all queues.

    --since and --until go by when a job was made.
    """
    filters = given(values)
    if (
        queue_name is None
        and not remote.project_name
        and filters.keys() <= {"status", "waiting"}
        and limit <= limits.MAX_PAGE
    ):
        recent = remote.client.list_recent_jobs(limit=limit, **filters)
        labels = {job.queue_id: f"{job.project_name}/{job.queue_name}" for job in recent}
        found: list[JobInfo] = list(recent)
    else:
        queues = remote.queues(queue_name)
        labels = {queue.id: queue.label for queue in queues}
        found = list(islice(_search(remote, queues, values), limit))
    where: output.Columns[JobInfo] = {} if queue_name else {"queue": lambda j: labels[j.queue_id]}
    columns = {"id": "id", **where, **_COLUMNS}
    if any(job.waiting_for for job in found):
        columns["waiting for"] = waits.waits_for
    output.table(found, columns, empty="No jobs.")


@click.command()
@queue_argument(required=False)
@bulk.filter_options
@click.option("--no-logs", is_flag=True, help="Leave out the logs, which is quicker.")
@with_remote
def export(remote: Remote, /, queue_name: str | None, no_logs: bool, **values: Any) -> None:
    """Print every matching job with its attempts and their logs, as JSON lines, newest first.

    --since and --until go by when a job was made.
    """
    found = _search(remote, remote.queues(queue_name), values)
    count = 0
    with ThreadPoolExecutor(_REQUESTS_IN_FLIGHT) as pool:
        while job_ids := [job.id for job in islice(found, _REQUESTS_IN_FLIGHT * limits.MAX_PAGE)]:
            for job in _with_histories(remote, pool, job_ids, with_logs=not no_logs):
                click.echo(wire.encode(job, ascii_only=True).decode())
                count += 1
    note(f"Exported {counted(count, 'job')}.")


def _with_histories(
    remote: Remote, pool: ThreadPoolExecutor, job_ids: list[str], *, with_logs: bool
) -> Iterator[object]:
    """The jobs in order, without any that has been removed since it was found."""
    pages = [job_ids[n : n + limits.MAX_PAGE] for n in range(0, len(job_ids), limits.MAX_PAGE)]
    export_jobs = partial(remote.client.export_jobs, with_logs=with_logs)
    answers = list(pool.map(lambda page: export_jobs(job_ids=page), pages))
    small = {job.id: job for answer in answers for job in answer.jobs}
    large = {job_id for answer in answers for job_id in answer.too_large}

    def read(job_id: str) -> object:
        return _large_job(remote, job_id, with_logs) if job_id in large else small.get(job_id)

    # A few at a time, since each large one may take megabytes.
    for start in range(0, len(job_ids), _JOBS_READ_AHEAD):
        yield from filter(None, pool.map(read, job_ids[start : start + _JOBS_READ_AHEAD]))


def _large_job(remote: Remote, job_id: str, with_logs: bool) -> dict[str, Any] | None:
    try:
        job = remote.client.get_job(job_id)
        fields = job.to_wire()
        if with_logs:
            fields["executions"] = [
                run.to_wire() | {"logs": remote.client.get_logs(run.id)} for run in job.executions
            ]
    except NotFound:
        return None
    return fields


def _search(remote: Remote, queues: list[Queue], values: dict[str, Any]) -> Iterator[JobInfo]:
    """The matches in one queue, or else in the whole of these queues' projects, newest first."""
    filters = bulk.fields_of(remote, queues, values)
    if len(queues) == 1:
        return remote.client.iter_jobs(queues[0].id, **filters)
    project_ids = dict.fromkeys(queue.info.project_id for queue in queues)
    runs = [remote.client.iter_search_jobs(project_id, **filters) for project_id in project_ids]
    return iter(heapq.merge(*runs, key=lambda job: job.created_at, reverse=True))
