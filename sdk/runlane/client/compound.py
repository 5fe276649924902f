"""The client's methods that do more than send one request as given: batching and waiting."""

import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, TypeAlias, TypeVar
from uuid import uuid4

from runlane.client.calls import Page, Sleep, Steps, send
from runlane.errors import ResultTimeout, RunlaneError
from runlane_core.models import limits, wire
from runlane_core.models.events import EventReceipt, NewEvent, TriggerInfo
from runlane_core.models.jobs import BatchInfo, JobDetail, JobInfo, JobWait
from runlane_core.models.submissions import BulkSubmission, JobSpec, SubmittedJob

T = TypeVar("T")

_ENVELOPE_BYTES = limits.KIB
_POLL_S = 0.5
_BULK = "POST /api/queues/{}/jobs/bulk"

_Jobs: TypeAlias = Iterable[JobSpec | Mapping[str, Any]]


def submit_many(queue_id: str, jobs: _Jobs, /) -> Steps[Page[JobInfo]]:
    """Submit any number of unrelated jobs, as many to a request as fit. Iterate to send them."""
    return _submit_in_requests(_BULK, list[JobInfo], queue_id, jobs)


def submit_many_for_ids(queue_id: str, jobs: _Jobs, /) -> Steps[Page[SubmittedJob]]:
    """Like `submit_many`, but the answers have only the jobs' ids, which is quicker."""
    return _submit_in_requests(f"{_BULK}/ids", list[SubmittedJob], queue_id, jobs)


def submit_bulk(queue_id: str, /, *, items: _Jobs) -> Steps[list[JobInfo]]:
    """Submit up to 1,000 unrelated jobs in one request."""
    body = BulkSubmission.parse(
        {"items": [_with_idempotency_key(job, place) for place, job in enumerate(items)]}
    )
    return send(_BULK, list[JobInfo], queue_id, request=body, repeatable=True)


def wait_for_job(job_id: str, /, *, timeout: float | None = None) -> Steps[JobDetail]:
    """Wait until a job has ended, however it ends, or raise ResultTimeout."""
    polling = _Polling(timeout)
    while True:
        asked_at = time.monotonic()
        wait = JobWait(wait_ms=int(polling.at_most(limits.MAX_WAIT_MS / 1000) * 1000))
        job = yield from send("GET /api/jobs/{}", JobDetail, job_id, request=wait)
        if job.status.has_ended:
            return job
        # When too many requests are waiting already, the server answers at once.
        yield polling.pause(asked_at, f"job {job_id} is still {job.status}")


def wait_for_batch(batch_id: str, /, *, timeout: float | None = None) -> Steps[BatchInfo]:
    """Wait until every job of a batch has ended, or raise ResultTimeout."""
    polling = _Polling(timeout)
    while True:
        asked_at = time.monotonic()
        batch = yield from send("GET /api/batches/{}", BatchInfo, batch_id)
        if batch.finished_at:
            return batch
        yield polling.pause(asked_at, f"batch {batch_id} is unfinished")


def send_event(
    *, source: str, detail_type: str, detail: dict[str, Any] | None = None
) -> Steps[EventReceipt]:
    """Put one event on the environment's bus."""
    return send("POST /api/events", EventReceipt, request=_event(source, detail_type, detail))


def match_event(
    *, source: str, detail_type: str, detail: dict[str, Any] | None = None
) -> Steps[list[TriggerInfo]]:
    """List the triggers that an event would match, without sending it."""
    event = _event(source, detail_type, detail)
    return send("POST /api/events/match", list[TriggerInfo], request=event, repeatable=True)


def in_requests(
    items: Iterable[T], size_of: Callable[[T], int] = wire.size_of
) -> Iterator[list[T]]:
    """Group items, in order, so that each group is within a request's count and size."""
    group: list[T] = []
    size = _ENVELOPE_BYTES
    for item in items:
        item_size = size_of(item) + 1
        if group and size + item_size > limits.MAX_REQUEST_BYTES:
            yield group
            group, size = [], _ENVELOPE_BYTES
        group.append(item)
        size += item_size
        if len(group) == limits.MAX_BATCH:
            yield group
            group, size = [], _ENVELOPE_BYTES
    if group:
        yield group


def _submit_in_requests(
    route: str, answer: type[list[T]], queue_id: str, jobs: _Jobs
) -> Steps[Page[T]]:
    # Each job is written as JSON once, both to measure it and to send it.
    encoded = (wire.encode(_with_idempotency_key(job, place)) for place, job in enumerate(jobs))
    chunks = in_requests(encoded, size_of=len)

    def send_next() -> Steps[Page[T]]:
        if (chunk := next(chunks, None)) is None:
            return Page([], None)
        items: list[Any] = [wire.Verbatim(each.decode()) for each in chunk]
        body = BulkSubmission.model_construct(items=items)
        return Page(
            (yield from send(route, answer, queue_id, request=body, repeatable=True)), send_next
        )

    return send_next()


def _with_idempotency_key(job: JobSpec | Mapping[str, Any], place: int) -> JobSpec:
    try:
        spec = job if isinstance(job, JobSpec) else JobSpec.parse(dict(job))
    except RunlaneError as error:
        raise error.at(f"items[{place}]") from None
    if spec.idempotency_key:
        return spec
    return spec.model_copy(update={"idempotency_key": uuid4().hex})


class _Polling:
    """A wait's time limit, and pauses that lengthen as the wait goes on."""

    def __init__(self, timeout: float | None) -> None:
        self._timeout = float("inf") if timeout is None else timeout
        self._began = time.monotonic()

    def at_most(self, seconds: float) -> float:
        return max(0, min(seconds, self._began + self._timeout - time.monotonic()))

    def pause(self, asked_at: float, state: str) -> Sleep:
        now = time.monotonic()
        if now - self._began >= self._timeout:
            raise ResultTimeout(f"{state} after {self._timeout:g} s")
        interval = min(_POLL_S + (now - self._began) / 10, 10 * _POLL_S)
        return Sleep(self.at_most(asked_at + interval - now))


def _event(source: str, detail_type: str, detail: dict[str, Any] | None) -> NewEvent:
    return NewEvent.parse({"source": source, "detail-type": detail_type, "detail": detail or {}})
