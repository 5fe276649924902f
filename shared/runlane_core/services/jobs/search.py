"""Which jobs a listing or a bulk call must look at, and which of those its filters select.

Tags, schedules and parents have entries. A batch and an idempotency key need none, since their
jobs' ids follow from them.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict, dataclass

from runlane_core.backend import Backend
from runlane_core.models.jobs import JobFilter, JobMatch, JobPage, Status
from runlane_core.models.limits import MAX_JOB_PAGE
from runlane_core.records.base import Record
from runlane_core.records.jobs import Batch, Job
from runlane_core.records.projects import Queue
from runlane_core.records.tasks import MergedSubmit
from runlane_core.rules import new_jobs
from runlane_core.rules.times import to_ms
from runlane_core.services.common import cursors, job_views
from runlane_core.services.engine import declared_options, search_entries
from runlane_core.services.flows import registries
from runlane_core.services.jobs import job_queries
from runlane_core.stores import layout
from runlane_core.stores.reads import Entry, merge

_MOST_LOOKED_AT = MAX_JOB_PAGE
_WITH_ENTRIES: dict[str, search_entries.TermKind] = {
    "parent_id": "parent",
    "tag": "tag",
    "scheduled_job_id": "schedule",
}

_Run = list[Entry[Job]]


@dataclass(frozen=True, kw_only=True)
class Window:
    """So many jobs at most, of those strictly between two positions, by when they were made."""

    limit: int
    after: str
    before: str
    last_first: bool = False

    def first_of(self, runs: Sequence[_Run]) -> _Run:
        inside = ([e for e in run if self.after < e.position < self.before] for run in runs)
        return merge(inside, limit=self.limit, last_first=self.last_first)


def list_jobs(
    backend: Backend,
    scope_id: str,
    queues: Sequence[Queue],
    query: JobFilter,
    *,
    look_far: bool = False,
) -> JobPage:
    """The jobs of one queue or of a project's, newest first. A page looks at 500 jobs at most."""
    if query.status == "claimed":
        return JobPage(items=[])
    listing, names = f"jobs/{scope_id}", query.filters().keys()
    is_one_term = len(names) == 1 and names <= _WITH_ENTRIES.keys()
    do_all_match = is_one_term or names <= {"status", "waiting"}
    most = query.limit if do_all_match and not look_far else _MOST_LOOKED_AT
    until = to_ms(query.until)
    end = "~" if until is None else layout.moment(until + 1)
    window = Window(
        limit=most + 1,
        after=layout.moment(to_ms(query.since) or 0),
        before=min(end, cursors.unseal(backend, listing, query.cursor) or end),
        last_first=True,
    )
    statuses = (query.status,) if query.status else tuple(Status)
    entries = candidates(backend, queues, query, statuses, window)

    found: list[Job] = []
    looked_at = 0
    while looked_at < min(most, len(entries)) and len(found) < query.limit:
        # Steps grow, so that a common match costs few reads and a rare one few calls.
        step = entries[looked_at : min(most, looked_at + max(query.limit, looked_at))]
        jobs = backend.table.find(entry.key for entry in step)
        for entry in step:
            if len(found) < query.limit:
                looked_at += 1
                job = jobs.get(entry.key)
                found += [job] if job and is_at(job, entry.position) and matches(job, query) else []
    has_more = looked_at < len(entries)
    if has_more and len(found) < query.limit and most < _MOST_LOOKED_AT:
        # Some have moved on, such as jobs that have just started, which are still in the range.
        return list_jobs(backend, scope_id, queues, query, look_far=True)
    items = job_views.show_briefly(found)
    if len(items) < len(found):
        last = layout.job_position(found[len(items) - 1])
    elif has_more:
        last = entries[looked_at - 1].position
    else:
        return JobPage(items=items)
    return JobPage(items=items, next_cursor=cursors.seal(backend, listing, last))


def candidates(
    backend: Backend,
    queues: Sequence[Queue],
    wanted: JobMatch,
    statuses: Sequence[Status],
    window: Window,
) -> _Run:
    """Entries among which is every match in those statuses, up to the last of them.

    Each filter with an index gives such a run. The one that reaches furthest is taken, so a few
    queued jobs in a large tag cost as little as a small tag among many queued jobs.
    """
    full_runs = []
    for run in _runs(backend, queues, wanted, statuses, window):
        if len(run) < window.limit:
            return run
        full_runs.append(run)
    furthest = min if window.last_first else max
    return furthest(full_runs, key=lambda run: run[-1].position)


def is_indexed(wanted: JobMatch) -> bool:
    """Whether a filter other than the status leads straight to its jobs."""
    return not wanted.filters().keys().isdisjoint({"idempotency_key", "batch_id", *_WITH_ENTRIES})


def is_at(job: Job, position: str) -> bool:
    """False for the entry of a removed job whose idempotency key has given its id to this one."""
    return job.created_at == layout.moment_of(position)


def matches(job: Job, wanted: JobMatch) -> bool:
    """Of a candidate. It needn't hold the idempotency key that led to it, as in a batch."""
    return (
        wanted.status in (None, job.status)
        and wanted.waiting in (None, job.suspension is not None)
        and wanted.type in (None, job.type)
        and wanted.task in (None, job.task)
        and wanted.tag in (None, *job.tags)
        and wanted.batch_id in (None, job.batch_id)
        and wanted.scheduled_job_id in (None, job.scheduled_job_id)
        and wanted.parent_id in (None, job.parent and job.parent.id)
        and wanted.task_or_flow in (None, job.task, job.flow and job.flow.name)
        and wanted.has_task in (None, job.task is not None)
        and wanted.has_error in (None, job.last_error is not None)
    )


def _runs(
    backend: Backend,
    queues: Sequence[Queue],
    wanted: JobMatch,
    statuses: Sequence[Status],
    window: Window,
) -> Iterator[_Run]:
    """Each is read only when it is asked for, those that are likely to be short first."""

    def in_each_queue(seek: Callable[..., _Run], *arguments: object) -> _Run:
        def read(queue: Queue) -> _Run:
            return seek(backend, queue.id, *arguments, **asdict(window))

        return window.first_of(backend.aws.each(read, queues))

    if wanted.idempotency_key is not None:
        made = _made_with_key(backend, queues, wanted, wanted.idempotency_key)
        yield window.first_of([_entries_of(record) for record in made])
        return
    if wanted.batch_id:
        batch = backend.table.get(layout.batch(wanted.batch_id))
        is_in_scope = batch and any(queue.id == batch.queue_id for queue in queues)
        yield window.first_of([_entries_of(batch)] if is_in_scope else [])
    for name, kind in _WITH_ENTRIES.items():
        if value := getattr(wanted, name):
            yield in_each_queue(search_entries.seek, kind, value)
    if len(statuses) < len(Status) or wanted.waiting or not is_indexed(wanted):
        yield in_each_queue(job_queries.seek, statuses, wanted.waiting)


def _made_with_key(
    backend: Backend, queues: Sequence[Queue], wanted: JobMatch, key: str
) -> list[Record]:
    """What submits with an idempotency key made, or were merged into."""
    name = wanted.task or wanted.task_or_flow
    if name:
        flows = [wanted.task_or_flow] if wanted.task_or_flow else []
    else:
        flows = _flow_names(backend, queues[0]) if queues else []
    record_ids = []
    for queue in queues:
        tasks = [None, name] if name else [None, *declared_options.tasks_of(backend, queue)]
        record_ids += [new_jobs.id_for_key(queue, key, task=task) for task in tasks]
        record_ids += [new_jobs.id_for_key(queue, key, flow=flow) for flow in flows]
    stored = backend.table.get_all(map(layout.at_job_id, record_ids))
    merged_into = (layout.job(each.job_id) for each in stored if isinstance(each, MergedSubmit))
    return [*stored, *backend.table.get_all(merged_into)]


def _flow_names(backend: Backend, queue: Queue) -> list[str]:
    project = backend.table.get(layout.projects(queue.org_id).key(queue.project_id))
    if project is None or not project.registry_version:
        return []
    return list(registries.registry(backend, project.id, project.registry_version).jobs)


def _entries_of(record: Record | None) -> _Run:
    """A job's entry, or those of a batch's members."""
    if isinstance(record, Batch):
        return [
            Entry(layout.made_at(record.created_at, serial, job_id), layout.job(job_id))
            for serial, job_id in enumerate(new_jobs.member_ids(record))
        ]
    if isinstance(record, Job):
        return [Entry(layout.job_position(record), layout.job(record.id))]
    return []
