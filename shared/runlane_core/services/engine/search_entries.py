"""The entries that list a queue's jobs under their tags, their schedules and their parents.

Whoever writes a job adds its entries, so a search finds it at once. The stream adds those that a
crash left out, and removes those that no longer hold. A job with nothing to be listed under costs
no call.
"""

from collections.abc import Sequence
from typing import Literal

from runlane_core.backend import Backend
from runlane_core.records.base import Change
from runlane_core.records.jobs import Job, SearchEntry
from runlane_core.rules import ids
from runlane_core.rules.counting import JobEvent
from runlane_core.stores import layout
from runlane_core.stores.reads import Entry

TermKind = Literal["tag", "schedule", "parent"]

_Entries = dict[layout.Key[SearchEntry], SearchEntry]


def add(backend: Backend, changes: Sequence[Change[Job]]) -> None:
    """Write the entries that these jobs have gained."""
    gained = (entries_of(each.new, less=each.old) for each in changes)
    backend.table.overwrite(entry for entries in gained for entry in entries.values())


def follow(backend: Backend, events: Sequence[JobEvent]) -> None:
    """Bring the entries in line with a batch of the stream. A recount restores all of a queue's."""
    wanted: _Entries = {}
    dropped: _Entries = {}
    for event in events:
        lost = entries_of(event.old, less=event.new)
        for key in lost:
            wanted.pop(key, None)
        dropped |= lost
        wanted |= entries_of(event.new, less=None if event.is_stamp else event.old)

    # A debounced job may have got a tag back in a write that the stream has yet to bring.
    retagged = [each.job for each in events if each.new and entries_of(each.old, less=each.new)]
    for job in backend.table.get_all(layout.job(job.id) for job in retagged):
        for key in entries_of(job):
            dropped.pop(key, None)
    backend.table.purge(key for key in dropped if key not in wanted)
    stored = backend.table.find(wanted)
    backend.table.overwrite(entry for key, entry in wanted.items() if not stored.get(key))


def seek(
    backend: Backend,
    queue_id: str,
    kind: TermKind,
    value: str,
    *,
    limit: int,
    after: str,
    before: str,
    last_first: bool,
) -> list[Entry[Job]]:
    """The jobs that are listed under a tag, a schedule or a parent, by when they were made."""
    term = ids.digest(kind, value)
    entries = backend.table.seek(
        layout.search_entries(queue_id),
        limit=limit,
        after=term + after,
        before=term + before,
        last_first=last_first,
    )
    positions = (entry.position.removeprefix(term) for entry in entries)
    return [Entry(position, layout.job(layout.id_at(position))) for position in positions]


def entries_of(job: Job | None, *, less: Job | None = None) -> _Entries:
    """A job's entries, less those that it has in another state."""
    if job is None or not (terms := _terms(job)):
        return {}
    entries = (
        SearchEntry(
            queue_id=job.queue_id, term=ids.digest(*term), position=layout.job_position(job)
        )
        for term in sorted(terms - _terms(less))
    )
    return {layout.search_entry(entry): entry for entry in entries}


def _terms(job: Job | None) -> set[tuple[TermKind, str]]:
    if job is None:
        return set()
    terms: set[tuple[TermKind, str]] = {("tag", tag) for tag in job.tags}
    if job.scheduled_job_id:
        terms.add(("schedule", job.scheduled_job_id))
    if job.parent:
        terms.add(("parent", job.parent.id))
    return terms
