"""Figures across an organization, from the counts that the stream keeps."""

from threading import Condition

from cachetools import cached

from runlane_core.backend import Backend
from runlane_core.models.dashboard import (
    HourTotals,
    Overview,
    QueueSummary,
    RecentJob,
    RecentJobFilter,
)
from runlane_core.models.jobs import Status
from runlane_core.models.limits import HOUR_MS
from runlane_core.records.counts import Counts
from runlane_core.records.jobs import Job
from runlane_core.records.projects import Queue
from runlane_core.rules.roles import Caller
from runlane_core.rules.times import to_time
from runlane_core.services.common import job_views
from runlane_core.services.jobs import job_queries
from runlane_core.services.queues import overdue_schedules, projects, queues, stats
from runlane_core.services.queues.longest_wait import longest_waiting
from runlane_core.services.workers import fleet
from runlane_core.stores import layout
from runlane_core.stores.reads import Entry, merge

_HOURS = 24

# Counts lag, so the queues likeliest to have a brand-new job are searched whatever theirs say.
_LIKELIEST_QUEUES = 3


def overview(backend: Backend, caller: Caller) -> Overview:
    counted = counted_queues(backend, caller)
    hours = _hours(backend, counted)
    overdue = overdue_schedules.ids_by_queue(backend, caller.org_id, (q for q, _ in counted))
    return Overview(
        total_projects=len(projects.visible(backend, caller)),
        total_queues=len(counted),
        queued_jobs=sum(counts.of(Status.QUEUED) for _, counts in counted),
        running_jobs=sum(counts.of(Status.RUNNING) for _, counts in counted),
        waiting_jobs=sum(counts.suspended for _, counts in counted),
        completed_jobs_24h=sum(hour.completed for hour in hours),
        failed_jobs_24h=sum(hour.failed for hour in hours),
        dead_jobs=sum(counts.of(Status.DEAD) for _, counts in counted),
        online_workers=fleet.count_online(backend, caller),
        overdue_schedules=sum(map(len, overdue.values())),
    )


def throughput(backend: Backend, caller: Caller) -> list[HourTotals]:
    return _hours(backend, counted_queues(backend, caller))


def queue_summaries(backend: Backend, caller: Caller) -> list[QueueSummary]:
    project_names = {project.id: project.name for project in projects.visible(backend, caller)}
    last = {c.queue_id: c for c in backend.table.browse(layout.last_claims(caller.org_id))}
    read_workers = cached({}, condition=Condition())(
        lambda: list(backend.table.browse(layout.workers(caller.org_id)))
    )

    def summarize(counted: tuple[Queue, Counts]) -> QueueSummary:
        queue, counts = counted
        oldest = longest_waiting(backend, queue) if counts.of(Status.QUEUED) else None
        claims = stats.Claims(last.get(queue.id), read_workers)
        return QueueSummary(
            project_name=project_names.get(queue.project_id, ""),
            queue=queues.show(backend, caller, queue),
            stats=stats.describe(backend, queue, counts, claims, oldest),
        )

    return backend.aws.each(summarize, counted_queues(backend, caller))


def recent_jobs(backend: Backend, caller: Caller, query: RecentJobFilter) -> list[RecentJob]:
    """The newest jobs of all queues. It stops once the remaining queues have only older jobs."""
    counted = counted_queues(backend, caller)
    newest: list[Entry[Job]] = []
    for place, (queue, counts) in enumerate(sorted(counted, key=_last_created_at, reverse=True)):
        is_full, is_likely = len(newest) == query.limit, place < _LIKELIEST_QUEUES
        oldest_shown = layout.moment_of(newest[-1].position) if is_full else 0
        if not is_likely and _last_created_at((queue, counts)) < oldest_shown:
            break
        # Jobs that haven't ended may have moved on since they were counted.
        is_moving = is_likely or any(not status.has_ended for status in counts.jobs)
        wanted = [s for s in Status if query.status in (None, s) and (is_moving or counts.of(s))]
        after = newest[-1].position if is_full else None
        found = job_queries.seek(
            backend,
            queue.id,
            wanted,
            query.waiting,
            limit=query.limit,
            after=after,
            last_first=True,
        )
        newest = merge([newest, found], limit=query.limit, last_first=True)

    by_id = {queue.id: queue for queue, _ in counted}
    project_names = {project.id: project.name for project in projects.visible(backend, caller)}
    return [
        RecentJob(
            **job_views.brief_fields(job, among=len(newest)),
            queue_name=by_id[job.queue_id].name,
            project_id=by_id[job.queue_id].project_id,
            project_name=project_names.get(by_id[job.queue_id].project_id, ""),
        )
        for job in backend.table.get_all(entry.key for entry in newest)
        if query.status in (None, job.status) and query.waiting in (None, bool(job.suspension))
    ]


def counted_queues(backend: Backend, caller: Caller) -> list[tuple[Queue, Counts]]:
    counts = {each.queue_id: each for each in backend.table.browse(layout.counts(caller.org_id))}
    return [
        (queue, counts.get(queue.id) or Counts(org_id=queue.org_id, queue_id=queue.id))
        for queue in queues.visible(backend, caller)
    ]


def _last_created_at(counted: tuple[Queue, Counts]) -> int:
    queue, counts = counted
    return max(queue.created_at, counts.last_created_at)


def _hours(backend: Backend, counted: list[tuple[Queue, Counts]]) -> list[HourTotals]:
    """This hour so far and the 23 before it, oldest first."""
    this_hour = backend.clock.now() // HOUR_MS
    totals = []
    for hour in range(this_hour - _HOURS + 1, this_hour + 1):
        pairs = [counts.hours.get(hour, (0, 0)) for _, counts in counted]
        totals.append(
            HourTotals(
                hour=to_time(hour * HOUR_MS),
                completed=sum(completed for completed, _ in pairs),
                failed=sum(failed for _, failed in pairs),
            )
        )
    return totals
