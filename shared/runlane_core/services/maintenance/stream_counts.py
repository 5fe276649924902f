"""Counting each change to a job exactly once, although the stream delivers it at least once.

Changes are added up and saved in one transaction, together with a record that names each of them.
Those records are filed by the time of their changes, which a redelivery repeats. So however a
batch is cut when it comes again, it finds which of its changes have been counted.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

from runlane_core.backend import Backend
from runlane_core.models.limits import MINUTE_MS
from runlane_core.records.base import Record
from runlane_core.records.counts import Counts, TallyChunk
from runlane_core.rules import counting, tallies
from runlane_core.rules.counting import JobEvent
from runlane_core.services.queues import task_totals
from runlane_core.stores import layout
from runlane_core.stores.reads import Found
from runlane_core.stores.recovery import best_effort
from runlane_core.stores.retries import race_tries

K = TypeVar("K")

# A transaction takes 100 items. One is the record of its changes, and the last change can add three
# totals: its queue's counts, a chunk of their tallies, and its batch.
_MAX_TOTALS = 96


def count(backend: Backend, events: Sequence[JobEvent]) -> None:
    uncounted = _after_marked_runs(backend, [event for event in events if event.affects_counts])
    for same_minute in _grouped(uncounted, lambda event: event.at // MINUTE_MS).values():
        for run in _runs(same_minute):
            _count_run(backend, run)


def _count_run(backend: Backend, run: list[JobEvent]) -> None:
    keys: list[layout.Key[Record]] = []
    owners = dict.fromkeys((e.job.org_id, e.job.queue_id, e.job.batch_id) for e in run)
    for org_id, queue_id, batch_id in owners:
        keys += [layout.counts(org_id).key(queue_id), layout.queues(org_id).key(queue_id)]
        keys += [layout.batch(batch_id)] if batch_id else []

    for _ in race_tries():
        # Read the totals before checking what is counted. Anyone who counts one of these changes
        # after that check also changes a total, which makes this transaction fail.
        found = backend.table.find(keys)
        events = _not_yet_counted(backend, run)
        totals = [*_queue_totals(found, events), *_batch_totals(found, events)]
        if not totals or backend.table.transact(save=[counting.record_of(events), *totals]):
            _add_up_chunks(backend, found, events, totals)
            return


def _add_up_chunks(
    backend: Backend, found: Found, events: list[JobEvent], saved: list[Record]
) -> None:
    org_ids = {event.job.queue_id: event.job.org_id for event in events}
    for chunk in (each for each in saved if isinstance(each, TallyChunk)):
        if queue := found.get(layout.queues(org_ids[chunk.queue_id]).key(chunk.queue_id)):
            with best_effort("add up the totals of tasks"):
                task_totals.add_up_if_due(backend, queue, chunk)


def _not_yet_counted(backend: Backend, run: list[JobEvent]) -> list[JobEvent]:
    earliest = min(event.at for event in run)
    records = backend.table.browse(layout.counted_changes(earliest), start=layout.moment(earliest))
    counted = {fingerprint for record in records for fingerprint in record.fingerprints}
    return [event for event in run if event.fingerprint not in counted]


def _queue_totals(found: Found, events: list[JobEvent]) -> Iterator[Record]:
    by_queue = _grouped(events, lambda event: (event.job.org_id, event.job.queue_id))
    for (org_id, queue_id), moved in by_queue.items():
        key = layout.counts(org_id).key(queue_id)
        # A deleted queue keeps no counts.
        if found.get(layout.queues(org_id).key(queue_id)) and key not in found.unreadable:
            counts = found.get(key) or Counts(org_id=org_id, queue_id=queue_id)
            counts = tallies.add_changes(counting.add_to_queue(counts, moved), moved)
            yield from task_totals.split_if_full(counts)


def _batch_totals(found: Found, events: list[JobEvent]) -> Iterator[Record]:
    for batch_id, moved in _grouped(events, lambda event: event.job.batch_id).items():
        batch = found.get(layout.batch(batch_id)) if batch_id else None
        if batch and (added := counting.add_to_batch(batch, moved)) is not batch:
            yield added


def _runs(events: list[JobEvent]) -> Iterator[list[JobEvent]]:
    """Cut changes into runs whose totals fit in one transaction."""
    run: list[JobEvent] = []
    queue_ids: set[str] = set()
    batch_ids: set[str] = set()
    for event in events:
        if 2 * len(queue_ids) + len(batch_ids) > _MAX_TOTALS:
            yield run
            run, queue_ids, batch_ids = [], set(), set()
        run.append(event)
        queue_ids.add(event.job.queue_id)
        if event.job.batch_id:
            batch_ids.add(event.job.batch_id)
    yield run


def _after_marked_runs(backend: Backend, events: list[JobEvent]) -> list[JobEvent]:
    """Skip changes that a StreamMarker, which an earlier release wrote, says are counted."""
    while events and (marker := backend.table.get(layout.stream_marker(events[0].id))):
        event_ids = [event.id for event in events]
        if marker.last_id not in event_ids:
            return []
        events = events[event_ids.index(marker.last_id) + 1 :]
    return events


def _grouped(events: Sequence[JobEvent], key: Callable[[JobEvent], K]) -> dict[K, list[JobEvent]]:
    groups: defaultdict[K, list[JobEvent]] = defaultdict(list)
    for event in events:
        groups[key(event)].append(event)
    return groups
