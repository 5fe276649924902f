"""From submit fields to the job or batch that they ask for."""

from collections.abc import Iterable
from typing import Any

from runlane_core.errors import BadRequest
from runlane_core.models.jobs import JobType, Status
from runlane_core.models.limits import MAX_JOBS_PER_REQUEST
from runlane_core.models.submissions import FOLLOW_UPS, BatchItem, JobOptions, JobSpec, Submission
from runlane_core.models.task_options import TaskOptions
from runlane_core.records.base import Body, replace
from runlane_core.records.jobs import Batch, FlowProgress, FlowStep, Job
from runlane_core.records.orders import Order, Origin
from runlane_core.records.projects import Queue, RetryPolicy
from runlane_core.rules import flows, ids, job_options, step_log, transitions, waits
from runlane_core.rules.times import to_ms

_SHARED_BY_MEMBERS = {"payload", "data"}
_OF_THE_SUBMIT = {"idempotency_key", "submitted_at", *FOLLOW_UPS}
_OF_THE_BATCH_ITSELF = {"type", "batch_count", "items", *_OF_THE_SUBMIT}


def id_from_key(spec: BatchItem, queue: Queue, *, flow: str | None = None) -> str | None:
    """A job and a batch with one key get one id, so a single conditional write enforces the key."""
    if not isinstance(spec, JobSpec) or spec.idempotency_key is None:
        return None
    return id_for_key(queue, spec.idempotency_key, task=spec.task, flow=flow)


def id_for_key(queue: Queue, key: str, *, task: str | None = None, flow: str | None = None) -> str:
    return ids.derived_id(queue.id_salt, task, key, *filter(None, [flow]))


def check_count(specs: Iterable[JobOptions]) -> None:
    """Refuse a request that asks for too many jobs, counting all that would follow them."""
    if (count := sum(map(_job_count, specs))) > MAX_JOBS_PER_REQUEST:
        raise BadRequest(
            f"this would make {count:,} jobs, counting batches' members, follow-ups and replies; "
            f"the limit for one request is {MAX_JOBS_PER_REQUEST:,}"
        )


def id_from_order(order_id: str, index: int) -> str:
    """The id of an order's nth job, and so of a batch's nth member."""
    return ids.derived_id(order_id, index)


def id_for(order: Order, index: int) -> str:
    if child := order.origin.child:
        return step_log.child_id(child.family.id, order.first_child + index)
    return id_from_order(order.id, index)


def member_ids(batch: Batch) -> list[str]:
    return [id_from_order(batch.id, index) for index in range(batch.total)]


def new_job(
    spec: BatchItem,
    options: TaskOptions,
    *,
    job_id: str,
    serial: int,
    queue: Queue,
    policy: RetryPolicy,
    flow: FlowProgress | None,
    origin: Origin,
) -> Job:
    """`options` are the submit's own, with those that its task declares."""
    now = origin.at
    run_at = to_ms(spec.run_at)
    if run_at is None:
        run_at = (origin.scheduled_for or now) + (spec.delay_ms or 0)
    metadata = options.metadata
    if (flow or spec.reply_to) and "responseId" not in (metadata or {}):
        metadata = {**(metadata or {}), "responseId": job_id}
    job = Job(
        id=job_id,
        org_id=queue.org_id,
        queue_id=queue.id,
        type=_type_of(spec, origin),
        task=flow.step.task if flow else spec.task,
        payload=payload_of(spec, origin),
        metadata=_body_or_none(metadata),
        data=_body_or_none(spec.data) or origin.data,
        **job_options.job_fields(options, policy, queue),
        own_options=tuple(sorted(job_options.given_in(spec))),
        expires_at=to_ms(spec.expires_at),
        idempotency_key=spec.idempotency_key if isinstance(spec, JobSpec) else None,
        merged_at=_earlier_time_of(spec, now) if options.debounce else None,
        **_follow_ups_of(spec),
        reply_to=spec.reply_to and spec.reply_to.lower(),
        batch_id=origin.batch_id,
        scheduled_job_id=origin.scheduled_job_id,
        scheduled_for=origin.scheduled_for,
        parent=origin.parent,
        child=origin.child,
        hops=origin.hops,
        serial=serial,
        flow=flow,
        status=Status.SCHEDULED,
        run_at=run_at,
        created_at=now,
        updated_at=now,
    )
    return transitions.make_ready(waits.with_dependencies(job), run_at=run_at, now=now)


def _earlier_time_of(spec: BatchItem, now: int) -> int | None:
    given = to_ms(spec.submitted_at) if isinstance(spec, JobSpec) else None
    return None if given is None else min(max(given, 1), now)


def new_batch(spec: Submission, *, batch_id: str, queue: Queue, origin: Origin) -> Batch:
    """A batch with an order for its members: once it is saved, they all come to exist."""
    shared = replace(
        origin, batch_id=batch_id, payload=payload_of(spec, origin), data=_body_or_none(spec.data)
    )
    members = _without(spec, _SHARED_BY_MEMBERS | _OF_THE_SUBMIT | {"queue_id"})
    return Batch(
        id=batch_id,
        org_id=queue.org_id,
        queue_id=queue.id,
        created_at=origin.at,
        total=spec.batch_size or 0,
        origin=shared,
        **_follow_ups_of(spec),
        pending=(Order(id=batch_id, specs=Body.of([members]), queue_id=queue.id, origin=shared),),
    )


def members_of(spec: Submission) -> list[BatchItem]:
    """Each member's fields: its own, then the batch's. Payload and data come from the origin."""
    common = _without(spec, _SHARED_BY_MEMBERS | _OF_THE_BATCH_ITSELF | {"queue_id"})
    if spec.items is None:
        return [BatchItem.model_construct(**common)] * (spec.batch_count or 0)
    untimed = {name: value for name, value in common.items() if name not in ("delay_ms", "run_at")}

    def member(item: BatchItem) -> BatchItem:
        has_own_time = item.run_at or item.delay_ms is not None
        return BatchItem.model_construct(**(untimed if has_own_time else common) | item.given())

    return list(map(member, spec.items))


def flow_step(step: flows.Step) -> FlowStep:
    return FlowStep(
        position=step.position, name=step.name, task=step.task, options=Body.of(step.options)
    )


def _job_count(spec: JobOptions) -> int:
    count = 2 if spec.reply_to else 1
    if isinstance(spec, Submission) and spec.items:
        count = sum(_job_count(item) + bool(spec.reply_to) for item in spec.items)
    elif isinstance(spec, Submission) and spec.batch_count:
        count *= spec.batch_count
    return count + sum(map(_job_count, spec.follow_ups))


def _type_of(spec: BatchItem, origin: Origin) -> JobType:
    if origin.batch_id:
        return "batch"
    return "recurring" if origin.scheduled_job_id else spec.implied_type


def payload_of(spec: BatchItem, origin: Origin) -> Body:
    if origin.payload and "payload" not in spec.model_fields_set:
        return origin.payload
    return Body.of(spec.payload)


def _follow_ups_of(spec: JobOptions) -> dict[str, Any]:
    return {name: Body.of([each]) for name in FOLLOW_UPS if (each := getattr(spec, name))}


def _body_or_none(value: Any) -> Body | None:
    return None if value is None else Body.of(value)


def _without(spec: Submission, names: set[str]) -> dict[str, Any]:
    return {name: value for name, value in spec.given().items() if name not in names}
