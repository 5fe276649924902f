"""Events out: those that users send, and those that announce an end or an overdue schedule."""

import logging
from collections.abc import Iterable
from functools import cache, partial
from typing import Any

from runlane_core.backend import Backend
from runlane_core.errors import BadRequest
from runlane_core.models.events import EventReceipt, NewEvent
from runlane_core.models.jobs import Status
from runlane_core.records.jobs import Batch, Job
from runlane_core.records.orders import HasOutbox
from runlane_core.records.projects import Queue
from runlane_core.records.schedules import Schedule
from runlane_core.rules import ids
from runlane_core.rules.roles import Caller
from runlane_core.rules.times import to_time
from runlane_core.services.accounts import access
from runlane_core.services.common import job_views
from runlane_core.services.jobs import batches
from runlane_core.stores.bus import Event

logger = logging.getLogger(__name__)

SOURCE = "runlane"
MAX_HOPS = 16

_JOB_FIELDS = (
    "status",
    "task",
    "attempts",
    "batch_id",
    "scheduled_job_id",
    "flow",
    "code",
    "last_error",
    "metadata",
    "payload",
    "result",
    "truncated",
)


def send(backend: Backend, caller: Caller, request: NewEvent) -> EventReceipt:
    access.require_trust(backend, caller, to="send events")
    source = request.source.lower()
    if source == SOURCE or source.startswith("aws."):
        raise BadRequest(f"source: {request.source!r} is reserved")
    [event_id] = backend.bus.put([Event(org_id=caller.org_id, **dict(request))])
    if event_id is None:
        raise BadRequest("EventBridge refused the event")
    return EventReceipt(id=event_id)


def send_end_events(backend: Backend, ended: Iterable[Job | Batch]) -> None:
    """Emit an event for each, if its queue has `emit_events`. It may be sent more than once."""
    events, queue_of = [], cache(partial(access.queue_of, backend))
    for record in ended:
        if isinstance(record, Job) and record.status is Status.CANCELLED:
            continue
        queue = queue_of(record.org_id, record.queue_id)
        if queue is None or not queue.emit_events:
            continue
        hops = record.hops if isinstance(record, Job) else record.origin.hops
        if hops >= MAX_HOPS:
            logger.warning(
                "%s emits no event: %d events led to it, so it may loop", record.id, hops
            )
            continue
        events.append(_event(queue, record, *_describe(record), hops=hops + 1))
    backend.bus.put(events)


def send_overdue_events(backend: Backend, overdue: Iterable[Schedule]) -> None:
    """Setting a deadline asks for these, so they need no `emit_events`."""
    events = []
    for schedule in overdue:
        queue = access.queue_of(backend, schedule.org_id, schedule.queue_id)
        if queue is None or not backend.settings.trusts(queue.org_id):
            continue
        detail = {
            "scheduled_job_id": schedule.id,
            "name": schedule.name,
            "expect_success_within_ms": schedule.expect_success_within_ms,
            "overdue_since": to_time(schedule.overdue_since),
            "last_success_at": to_time(schedule.last_success_at),
            "last_status": schedule.last_status,
            "last_job_id": schedule.last_job_id,
        }
        shown = {name: value for name, value in detail.items() if value is not None}
        events.append(_event(queue, schedule, "schedule.overdue", shown, hops=1))
    backend.bus.put(events)


def _event(
    queue: Queue, record: HasOutbox, detail_type: str, detail: dict[str, Any], *, hops: int
) -> Event:
    shared = {
        "queue_id": queue.id,
        "queue_name": queue.name,
        "project_id": queue.project_id,
        "hops": hops,
        # EventBridge gives a resent event a new id. This stays the same.
        "event_key": ids.derived_id(record.id, record.version),
    }
    return Event(
        org_id=queue.org_id, source=SOURCE, detail_type=detail_type, detail=detail | shared
    )


def _describe(record: Job | Batch) -> tuple[str, dict[str, Any]]:
    if isinstance(record, Batch):
        detail = batches.show(record).to_wire()
        return "batch.finished", {"batch_id": detail.pop("id"), **detail}
    fields = job_views.brief_fields(record, among=1)
    shown = {name: fields[name] for name in _JOB_FIELDS if fields.get(name) is not None}
    return f"job.{record.status}", {"job_id": record.id, **shown}
