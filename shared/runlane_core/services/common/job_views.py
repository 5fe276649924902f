"""Jobs as the API shows them, within the size that Lambda lets an answer have."""

from collections.abc import Callable, Sequence
from typing import Any

from msgspec import json

from runlane_core.backend import Backend
from runlane_core.models.jobs import ExecutionInfo, JobInfo, ParentInfo, StepInfo, WaitInfo
from runlane_core.models.limits import KIB, MAX_PAGE, MAX_SMALL_JSON_BYTES, MIB
from runlane_core.models.submissions import FOLLOW_UPS
from runlane_core.records.base import Body, fields_of
from runlane_core.records.jobs import Execution, Job
from runlane_core.records.projects import DEFAULT_BACKOFF
from runlane_core.records.steps import Wait
from runlane_core.rules import ids
from runlane_core.rules.times import to_time

ANSWER_BYTES = 4 * MIB
"""In base64, which is how a large answer travels, this stays under Lambda's 6 MB."""

WHOLE_JOB_BYTES = ANSWER_BYTES - 512 * KIB
"""Room for any three of a job's large fields, leaving the rest for its executions."""

_FIXED_BYTES = 800
_BRIEF_ERROR_CHARS = 100

Loader = Callable[[Body], Body]


def show(backend: Backend, job: Job) -> JobInfo:
    return JobInfo(**whole_fields(backend, job))


def show_briefly(jobs: Sequence[Job]) -> list[JobInfo]:
    """For a listing. Of more than a hundred, only the first that fit an answer are shown."""
    among = min(len(jobs), MAX_PAGE)
    shown, room = [], ANSWER_BYTES
    for job in jobs:
        size = _plain_bytes(job) + sum(b.size for b in bodies_of(job).values() if is_brief(b))
        if (room := room - min(size, ANSWER_BYTES // among)) < 0:
            break
        shown.append(JobInfo(**brief_fields(job, among=among)))
    return shown


def brief_fields(job: Job, *, among: int) -> dict[str, Any]:
    """For a listing of so many jobs. Bodies over 4 KB are left out, so nothing is read."""
    return _fields(job, ANSWER_BYTES // among, load=None)


def whole_fields(backend: Backend, job: Job) -> dict[str, Any]:
    """For an answer about one job. Large bodies are loaded from S3, as many as fit."""
    return _fields(job, WHOLE_JOB_BYTES, backend.bodies.try_to_load)


def bodies_of(job: Job) -> dict[str, Body]:
    """A job's bodies, those that are always small first."""
    bodies = {
        "metadata": job.metadata,
        "progress": job.progress,
        "options": job.flow and job.flow.step.options,
        "payload": job.payload,
        "result": job.result,
        "data": job.data,
        "parent_result": job.parent and job.parent.result,
        "on_complete": job.on_complete,
        "on_success": job.on_success,
        "on_failure": job.on_failure,
    }
    return {name: body for name, body in bodies.items() if body}


def whole_bytes(job: Job) -> int:
    """At most how many bytes a job takes when shown whole."""
    size = _plain_bytes(job) + sum(body.size for body in bodies_of(job).values())
    return min(size, WHOLE_JOB_BYTES)


def is_brief(body: Body) -> bool:
    return body.size <= MAX_SMALL_JSON_BYTES


def execution_info(job: Job, execution: Execution) -> ExecutionInfo:
    finished_at = execution.finished_at
    return ExecutionInfo(
        id=ids.part_id(job.id, ids.Part.EXECUTION, execution.number),
        job_id=job.id,
        worker_id=execution.worker_id,
        attempt_number=execution.attempt,
        status=execution.status,
        started_at=to_time(execution.started_at),
        finished_at=to_time(finished_at),
        duration_ms=None if finished_at is None else finished_at - execution.started_at,
        error_message=execution.error,
        step=execution.step,
        code=execution.code,
        suspended=execution.suspended or None,
    )


def _fields(job: Job, budget: int, load: Loader | None) -> dict[str, Any]:
    fields = _plain_fields(job)
    budget -= _plain_bytes(job)
    if budget < 0 and job.last_error:
        fields["last_error"] = job.last_error[:_BRIEF_ERROR_CHARS]
    for name, body in bodies_of(job).items():
        fits = body.size <= budget and (load or is_brief(body))
        if fits and (body := load(body) if load else body).text is not None:
            fields[name] = body.verbatim() if name in JobInfo.json_fields else body.value()
            budget -= body.size
        else:
            fields["truncated"] = True

    for name in fields.keys() & FOLLOW_UPS:
        [fields[name]] = fields[name]
    if job.flow:
        fields["step"] = StepInfo(
            name=job.flow.step.name,
            options=fields.pop("options", {}),
        )
    if job.parent:
        parent = {name: value for name, value in fields_of(job.parent).items() if name != "result"}
        if "parent_result" in fields:
            parent["result"] = fields.pop("parent_result")
        fields["parent"] = ParentInfo(**parent, step=job.child.step if job.child else None)
    return fields


def _plain_bytes(job: Job) -> int:
    texts = [job.task, job.idempotency_key, job.concurrency_key, job.last_error, *job.tags]
    texts += [job.unique_key, job.debounce.key if job.debounce else None]
    texts += [job.fairness_key, job.rate_limit.key if job.rate_limit else None]
    if job.flow:
        texts += [job.flow.name, job.flow.step.name]
    if job.child:
        texts.append(job.child.step)
    if job.wait:
        texts += [job.wait.name, *(key for key, _ in job.wait.keys)]
    return _FIXED_BYTES + len(json.encode([texts, _backoff(job)]))


def _plain_fields(job: Job) -> dict[str, Any]:
    return {
        "id": job.id,
        "queue_id": job.queue_id,
        "type": job.type,
        "status": job.status,
        "task": job.task,
        "priority": job.priority,
        "attempts": job.attempts,
        "max_attempts": job.max_attempts,
        "run": job.run,
        "timeout_ms": job.timeout_ms,
        "run_at": to_time(job.run_at),
        "created_at": to_time(job.created_at),
        "updated_at": to_time(job.updated_at),
        "expires_at": to_time(job.expires_at),
        "retry_policy_id": job.retry_policy_id,
        "idempotency_key": job.idempotency_key,
        "concurrency_key": job.concurrency_key,
        "concurrency_limit": job.concurrency_limit if job.concurrency_key else None,
        "tags": list(job.tags) or None,
        "unique_key": job.unique_key,
        "unique_until": job.unique_until if job.unique_key else None,
        "debounce": job.debounce and {k: v for k, v in fields_of(job.debounce).items() if v},
        "fairness_key": job.fairness_key,
        "fairness_weight": job.fairness_weight if job.fairness_key else None,
        "rate_limit": job.rate_limit and fields_of(job.rate_limit),
        "backoff": _backoff(job),
        "waits_for_id": job.waits_for_id if job.is_waiting else None,
        "batch_id": job.batch_id,
        "scheduled_job_id": job.scheduled_job_id,
        "scheduled_for": to_time(job.scheduled_for),
        "flow": job.flow and job.flow.name,
        "steps_taken": job.flow.steps_taken if job.flow else None,
        "reply_to": job.reply_to,
        "code": job.code,
        "last_error": job.last_error,
        "waiting_for": job.suspension and _wait_info(job.suspension),
        "step_log_length": job.steps and job.steps.length,
    }


def _wait_info(wait: Wait) -> WaitInfo:
    return WaitInfo(
        kind="children" if wait.kind == "dependencies" else wait.kind,
        name=wait.name,
        until=to_time(wait.until),
        keys=[key for key, _ in wait.keys] or None,
    )


def _backoff(job: Job) -> dict[str, Any] | None:
    return None if job.backoff == DEFAULT_BACKOFF else fields_of(job.backoff)
