"""Finding running jobs that the index still lists as queued, and passing over them.

Moving a job in the index costs two write units, and most jobs end within seconds. So a plain first
attempt keeps its entry until it ends or has a heartbeat. Such jobs are found in two ways:

- Claims go roughly by age, so most are at the head of the queued range. One that is left running
  gets there as the jobs before it are taken, so finding it in the end rests on nothing else.
- SQS can hand out a job from anywhere in a backlog, so the stream keeps a list of them too.
"""

import threading
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from cachetools import LRUCache

from runlane_core.backend import Backend
from runlane_core.models.jobs import Status
from runlane_core.models.limits import DAY_MS
from runlane_core.records.base import replace
from runlane_core.records.counts import JustStarted
from runlane_core.records.jobs import Job
from runlane_core.records.packed import Ids
from runlane_core.rules import transitions
from runlane_core.rules.counting import JobEvent
from runlane_core.stores import layout
from runlane_core.stores.reads import Entry
from runlane_core.stores.table import raise_faults

# The head of the range ends at this many queued jobs in a row.
_QUEUED_IN_A_ROW = 25
_PAGE = 100
_MOST_LISTED = 1000
_LIST_KEPT_MS = 7 * DAY_MS


def in_queue(backend: Backend, queue_id: str) -> list[Job]:
    """Its cost grows with the jobs that are running, and not with the backlog."""
    jobs = {job.id: job for job in at_head(backend, queue_id)}
    listed = backend.table.get(layout.just_started(queue_id))
    unread = (job_id for job_id in (listed.job_ids if listed else ()) if job_id not in jobs)
    found = [*jobs.values(), *backend.table.get_all(map(layout.job, unread))]
    return [job for job in found if job.is_just_started]


def at_head(backend: Backend, queue_id: str) -> Iterator[Job]:
    """The first jobs in the queued range, up to where none of them is running any more."""
    queued = layout.jobs_in(queue_id, Status.QUEUED)
    after, size, in_a_row = None, _QUEUED_IN_A_ROW, 0
    while in_a_row < _QUEUED_IN_A_ROW:
        page = backend.table.seek(queued, limit=size, after=after)
        for job in backend.table.get_all(entry.key for entry in page):
            in_a_row = 0 if job.is_just_started else in_a_row + job.is_claimable
            yield job
        if len(page) < size:
            return
        after, size = page[-1].position, _PAGE


def entries(
    backend: Backend, queue_id: str, *, after: str | None, before: str | None
) -> list[Entry[Job]]:
    """The entries that the running range lacks, strictly between two positions."""
    found = (Entry(layout.job_position(j), layout.job(j.id)) for j in in_queue(backend, queue_id))
    return [entry for entry in found if (after or "") < entry.position < (before or "~")]


def seek_past(backend: Backend, span: layout.Span, *, limit: int) -> list[Entry[Job]]:
    """A span's first entries, without those of jobs that this instance knows to be running."""
    index_range, after, before = span
    found: list[Entry[Job]] = []
    size = limit
    while True:
        page = backend.table.seek(index_range, limit=size, after=after, before=before)
        found += backend.memory(_SeenRunning).others(page, backend.clock.now())
        if len(found) >= limit or len(page) < size:
            return found[:limit]
        after, size = page[-1].position, max(limit, _PAGE)


def remember(backend: Backend, jobs: Iterable[Job]) -> None:
    """Note jobs that were just read or written, so that `seek_past` needn't have them read."""
    backend.memory(_SeenRunning).note(jobs)


def update_lists(backend: Backend, events: Sequence[JobEvent]) -> None:
    """The stream's part. A job that starts and ends within one batch costs nothing here."""
    by_queue: defaultdict[str, dict[str, bool]] = defaultdict(dict)
    for event in events:
        was, is_now = (bool(job and job.is_just_started) for job in (event.old, event.new))
        if was != is_now:
            by_queue[event.job.queue_id][event.job.id] = is_now
    found = backend.table.find(map(layout.just_started, by_queue))
    empty = (JustStarted(queue_id=queue_id, keep_until=0) for queue_id in by_queue)
    lists = [found.get(layout.just_started(each.queue_id)) or each for each in empty]

    def change(_: int, listed: JustStarted) -> JustStarted:
        changed = dict.fromkeys(listed.job_ids, True) | by_queue[listed.queue_id]
        job_ids = tuple(job_id for job_id, is_listed in changed.items() if is_listed)
        if job_ids == listed.job_ids:
            return listed
        _move_to_running(backend, job_ids[:-_MOST_LISTED])
        keep_until = backend.clock.now() + _LIST_KEPT_MS
        return replace(listed, job_ids=Ids(job_ids[-_MOST_LISTED:]), keep_until=keep_until)

    raise_faults(backend.table.update_all(lists, change))


def _move_to_running(backend: Backend, job_ids: Sequence[str]) -> None:
    jobs = backend.table.get_all(map(layout.job, job_ids))
    raise_faults(backend.table.update_all(jobs, lambda _, job: transitions.list_as_running(job)))


class _SeenRunning:
    """Each is passed over until its lease ends. If it is queued again sooner, it has a ticket."""

    def __init__(self) -> None:
        self._until: LRUCache[str, int] = LRUCache(20_000)
        self._lock = threading.Lock()

    def note(self, jobs: Iterable[Job]) -> None:
        with self._lock:
            for job in jobs:
                if job.lease and job.is_just_started:
                    self._until[job.id] = job.lease.expires_at
                else:
                    self._until.pop(job.id, None)

    def others(self, page: list[Entry[Job]], now: int) -> list[Entry[Job]]:
        with self._lock:
            return [e for e in page if self._until.get(layout.id_at(e.position), 0) <= now]
