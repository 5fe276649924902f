"""The examples in the OpenAPI document."""

from datetime import datetime
from typing import Any, Literal, get_args, get_origin

from runlane_core import errors
from runlane_core.models import (
    accounts,
    dlq,
    events,
    flows,
    jobs,
    locks,
    projects,
    queues,
    releases,
    schedules,
    steps,
    submissions,
    tasks,
    workers,
)
from runlane_core.models.base import Answer, Request

EXAMPLE_ID = "3f2b8c1e-5a47-4d09-9c6e-7b1d2a4e8f30"

_LOGIN = {"email": "a@example.com", "password": "long enough"}
_JOB = {"task": "send_receipt", "payload": {"order_id": 7}}
_LEASE = {"lease_token": "9d1c7e52a0b34f68c2e1"}
_REPORT = {**_LEASE, "position": 0}
_LOCK = {"name": "nightly-report"}

REQUESTS: dict[type[Request], dict[str, Any]] = {
    accounts.Registration: {"organization_name": "Acme", **_LOGIN},
    accounts.Login: _LOGIN,
    accounts.NewUser: {"email": "b@example.com", "password": "long enough", "role": "member"},
    accounts.UserChange: {"role": "admin"},
    accounts.PasswordChange: {"current_password": "long enough", "password": "longer still"},
    accounts.NewApiKey: {"name": "shop workers", "role": "worker"},
    steps.StepResults: {**_REPORT, "items": [{"name": "charge", "result": {"id": "ch_1"}}]},
    steps.Sleep: {**_REPORT, "name": "cool-off", "duration_ms": 3_600_000},
    steps.Receive: {**_REPORT, "name": "shipped:7", "keys": ["shipped:7"]},
    steps.StartChildren: {**_REPORT, "name": "receipt", "jobs": [_JOB]},
    steps.CollectChildren: {**_REPORT, "name": "receipt", "children": [0]},
    steps.Wake: {"expected_log_length": 2},
    steps.NewSignal: {"key": "shipped:7", "value": {"carrier": "DHL"}},
    projects.NewProject: {"name": "shop"},
    projects.NewRetryPolicy: {
        "name": "patient",
        "strategy": "exponential",
        "base_delay_ms": 10_000,
        "max_delay_ms": 3_600_000,
        "max_attempts": 12,
        "jitter": 0.2,
    },
    queues.NewQueue: {"name": "emails", "concurrency_limit": 20},
    queues.NewQueueInProject: {"project": "billing", "name": "invoices"},
    queues.QueueChange: {"rate_limit": {"limit": 30, "period_ms": 1000}},
    tasks.TaskDeclarations: {
        "managed_by": "shop",
        "tasks": [{"task": "send_receipt", "options": {"unique_key": "{order_id}"}}],
    },
    releases.NewRelease: {"managed_by": "shop", "digest": "9f2c41d07be3a865"},
    queues.Pause: {"until": "2035-01-31T09:30:00Z"},
    submissions.Submission: {**_JOB, "idempotency_key": "order-7"},
    submissions.BulkSubmission: {"items": [{**_JOB, "idempotency_key": "order-7"}]},
    jobs.Retry: {"expected_status": "dead"},
    jobs.ExportRequest: {"job_ids": [EXAMPLE_ID]},
    dlq.Selection: {"task": "send_receipt", "error_contains": "timeout", "dry_run": True},
    workers.NewWorker: {"hostname": "worker-1"},
    workers.ClaimRequest: {"queue_ids": [EXAMPLE_ID], "max_jobs": 10},
    workers.Heartbeat: {"leases": [{"job_id": EXAMPLE_ID, **_LEASE, "progress": {"sent": 3}}]},
    workers.Completion: {**_LEASE, "result": "sent"},
    workers.Completions: {"items": [{"job_id": EXAMPLE_ID, **_LEASE, "result": "sent"}]},
    schedules.NewSchedule: {
        "name": "weekly",
        "cron_expression": "0 9 * * MON",
        "timezone": "Europe/Berlin",
        "task": "weekly_report",
    },
    schedules.ScheduleChange: {"overlap": "skip"},
    schedules.ScheduleRun: {"idempotency_key": "rerun-of-week-12"},
    schedules.Backfill: {"since": "2030-01-01T00:00:00Z", "until": "2030-02-01T00:00:00Z"},
    schedules.CronQuestion: {"cron_expression": "0 9 * * MON", "timezone": "Europe/Berlin"},
    events.NewTrigger: {"event_pattern": {"source": ["shop"]}, "task": "on_order"},
    events.NewEvent: {"source": "shop", "detail-type": "order.placed", "detail": {"order_id": 7}},
    locks.LockRequest: {"threshold": "2030-01-31T00:00:00Z", "lease_ms": 60_000},
    locks.LockLease: _LEASE,
    locks.LockRelease: {**_LEASE, "succeeded": True},
    locks.NamedLockToFree: _LOCK,
    locks.NamedLockRequest: {**_LOCK, "threshold": "2030-01-31T00:00:00Z", "lease_ms": 60_000},
    locks.NamedLockLease: {**_LOCK, **_LEASE},
    locks.NamedLockRelease: {**_LOCK, **_LEASE, "succeeded": True},
    flows.Registries: {"jobs": {"Greet": {"start": "hi", "tasks": {"hi": {"task": "say_hello"}}}}},
}

ERROR_MESSAGES: dict[type[errors.RunlaneError], str] = {
    errors.BadRequest: "delay_ms: Input should be a valid integer",
    errors.Unauthorized: "the token is invalid, expired or revoked",
    errors.Forbidden: "the viewer role may not do this; it takes member or above",
    errors.NotFound: "queue not found",
    errors.Conflict: "'emails' is already taken",
    errors.LeaseLost: f"the lease on job {EXAMPLE_ID} has ended; nothing was changed",
    errors.PayloadTooLarge: "payload: is 2,000,000 bytes; the limit is 1,048,576",
    errors.RateLimited: "the limit of 60000 requests a minute is used up",
    errors.RunlaneError: "something went wrong",
    errors.Unavailable: "storage is busy; try again",
}

# An answer's example has its required fields and those named here. The rest go by their types.
_ANSWER_FIELDS: dict[str, Any] = {
    **_JOB,
    **_LEASE,
    "name": "example",
    "email": _LOGIN["email"],
    "token": "eyJhbGciOiJIUzI1NiJ9…",
    "hostname": "worker-1",
    "cron_expression": "0 9 * * MON",
    "timezone": "Europe/Berlin",
    "event_pattern": {"source": ["shop"]},
    "final_error": "TimeoutError: the mail server didn't answer",
    "max_attempts": 5,
    "timeout_ms": 3_600_000,
    "retention_days": 7,
}
_PLAIN_VALUES: dict[Any, Any] = {
    str: "text",
    int: 1,
    float: 1.0,
    bool: False,
    dict: {},
    jobs.Status: "queued",
    datetime: "2030-01-31T09:30:00Z",
}


def answer(kind: Any, field_name: str = "") -> Any:
    """An example of an answer of this type, so that a new route has one too."""
    origin = get_origin(kind) or kind
    if origin is list:
        return [answer(get_args(kind)[0], field_name)]
    if origin is Literal:
        return get_args(kind)[0]
    if issubclass(origin, Answer):
        return {
            name: _ANSWER_FIELDS.get(name) or answer(field.annotation, name)
            for name, field in origin.model_fields.items()
            if field.is_required() or name in _ANSWER_FIELDS
        } | ({"status": "running"} if origin is workers.ClaimedJob else {})
    is_id = field_name in ("id", "lost") or field_name.endswith("_id")
    return EXAMPLE_ID if is_id else _PLAIN_VALUES[origin]
