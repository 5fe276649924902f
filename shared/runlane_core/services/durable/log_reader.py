"""Reading a job's log of steps, from its chunks and from the job's own item."""

from collections.abc import Iterator
from typing import Any

from runlane_core.backend import Backend
from runlane_core.errors import Conflict, NotFound
from runlane_core.models import wire
from runlane_core.models.limits import MAX_STEP_PAGE
from runlane_core.models.steps import StepEntryInfo, StepPage
from runlane_core.records.base import Body
from runlane_core.records.jobs import Job
from runlane_core.records.steps import Entry, Family
from runlane_core.rules import ranges, step_log
from runlane_core.rules.times import to_time
from runlane_core.services.common import job_views
from runlane_core.stores import layout

_ENTRY_BYTES = 400
_CHILD_BYTES = 64
_CHILD_KINDS = ("child", "gather")


def page(
    backend: Backend, job: Job, *, position: int, brief: bool = False, limit: int = MAX_STEP_PAGE
) -> StepPage:
    """As many entries from a position on as an answer has room for."""
    shown: list[tuple[int, Entry]] = []
    room, next_position = job_views.ANSWER_BYTES, None
    for number, entry in entries(backend, job, position):
        room -= _answer_bytes(entry, brief=brief)
        if shown and (room < 0 or len(shown) == limit):
            next_position = number
            break
        shown.append((number, entry))
    loaded = backend.bodies.load_all(e.result for _, e in shown if e.result and not brief)

    def result_of(entry: Entry) -> Body | None:
        body = entry.result and loaded.get(entry.result, entry.result)
        return body if body and body.text and (not brief or job_views.is_brief(body)) else None

    log, family = step_log.of(job), step_log.family_of(job)
    return StepPage(
        items=[_info(number, entry, result_of(entry), family) for number, entry in shown],
        length=log.length,
        generation=log.generation,
        next_position=next_position,
    )


def entries(backend: Backend, job: Job, position: int = 0) -> Iterator[tuple[int, Entry]]:
    """Each entry that hasn't been forgotten, with its number."""
    log = step_log.of(job)
    for first, end in log.forgotten:
        position = end if first <= position < end else position
    for number, stored in _stored_from(backend, job, position):
        if number >= position and (entry := step_log.as_read(log, number, stored)):
            yield number, entry


def prefix_before(backend: Backend, job: Job, name: str, index: int) -> step_log.Prefix:
    if prefix := step_log.prefix_before(entries(backend, job), name, index):
        return prefix
    which = f" with the index {index}" if index else ""
    raise NotFound(f"from_step: the job has recorded no step named {name!r}{which}")


def signals_of_earlier_flow_steps(backend: Backend, job: Job) -> dict[str, int]:
    """The last that was taken on each key. The job's present task can't see their entries."""
    if not (earlier := step_log.of(job).of_earlier_flow_steps):
        return {}
    taken: dict[str, int] = {}
    for number, entry in _stored_from(backend, job, earlier[0][0]):
        if entry.key and entry.signal and ranges.has(earlier, number):
            taken[entry.key] = entry.signal
    return taken


def _stored_from(backend: Backend, job: Job, position: int) -> Iterator[tuple[int, Entry]]:
    log = step_log.of(job)
    if position < log.first:
        chunks = layout.step_chunks(step_log.family_of(job).id)
        for chunk in backend.table.browse(chunks, start=layout.chunk_name(position + 1)):
            # A later one is from a write since the job was read.
            if chunk.first > position or position == log.first:
                break
            yield from enumerate(chunk.entries, chunk.first)
            position = chunk.first + len(chunk.entries)
        if position < log.first:  # With a gap, a worker would run recorded steps again.
            raise Conflict(f"the job's steps from number {position} on can't be read")
    yield from enumerate(log.latest, log.first)


def _answer_bytes(entry: Entry, *, brief: bool) -> int:
    size = entry.result.size if entry.result else 0
    if entry.result and brief and not job_views.is_brief(entry.result):
        size = 0
    children = sum(end - first for first, end in entry.children + entry.after)
    texts = wire.size_of([entry.name, entry.digest, entry.error, entry.key])
    return _ENTRY_BYTES + size + texts + children * _CHILD_BYTES


def _info(number: int, entry: Entry, result: Body | None, family: Family) -> StepEntryInfo:
    children = ranges.numbers(entry.children)
    fields: dict[str, Any] = {}
    if result and entry.kind in _CHILD_KINDS:
        fields["outcomes"] = result.value()
    elif result:
        fields["result"] = result.verbatim()
    elif entry.result:
        fields["truncated"] = True
    if entry.status == "started":
        fields["child_ids"] = [step_log.child_id(family.id, each) for each in children]
    return StepEntryInfo(
        number=number,
        name=entry.name,
        index=entry.index,
        kind=entry.kind,
        status=entry.status,
        at=to_time(entry.at),
        digest=entry.digest,
        attempt=entry.attempt if entry.kind == "step" else None,
        duration_ms=entry.duration_ms,
        error=entry.error,
        until=to_time(entry.until),
        key=entry.key,
        signal=entry.signal,
        children=children if entry.kind in _CHILD_KINDS else None,
        after=ranges.numbers(entry.after) or None,
        **fields,
    )
