"""What a push target's answer means for its job."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC
from email.utils import parsedate_to_datetime
from http.client import responses
from typing import Any

from runlane_core.errors import BadRequest
from runlane_core.models import wire
from runlane_core.models.fields import check_json, cut
from runlane_core.models.limits import DAY_MS, MAX_PAYLOAD_BYTES, SECOND_MS
from runlane_core.models.targets import COMPLETION_KEY
from runlane_core.models.workers import ClaimedJob, JobCompletion

# Temporary errors that Lambda gives before any of the function's code runs. They spend no attempt.
_THROTTLES = frozenset(
    {
        "EC2ThrottledException",
        "ENILimitReachedException",
        "ResourceConflictException",
        "ResourceNotReadyException",
        "TooManyRequestsException",
    }
)

# While a deployment adds or removes a function, its grant and its queues' targets can disagree.
_NOT_DEPLOYED = frozenset({"AccessDeniedException", "ResourceNotFoundException"})
_NOT_DEPLOYED_DELAY_MS = 10 * SECOND_MS


@dataclass(frozen=True)
class DeliveryOutcome:
    completion: JobCompletion
    is_throttled: bool = False
    """The target is overloaded, so the queue's other jobs are held back briefly too."""
    runs_alone: bool = False
    """The job is handed back, and must not share an invocation again."""


def has_result(job: ClaimedJob, status: int) -> bool:
    """Whether the status completes the job. A flow branches on any status below 500."""
    return 200 <= status < (500 if job.flow else 300)


def of_url(
    job: ClaimedJob, *, status: int, retry_after: str | None, body: bytes, now: int
) -> DeliveryOutcome:
    # The error never quotes the answer, which may echo the URL or a header.
    error = f"the endpoint answered {status} {responses.get(status, '')}".rstrip()
    delay_ms = _delay_ms(retry_after, now) if retry_after else None
    if status == 429 and delay_ms is not None:
        return _throttled(job, error, delay_ms)
    if not has_result(job, status):
        return failed(job, error + ("; redirects are not followed" if status // 100 == 3 else ""))
    code = {"code": status} if job.flow or job.reply_to else {}
    return _outcome(job, code | ({"result": _result(_value(body), body)} if body else {}))


def of_function(job: ClaimedJob, *, payload: bytes, has_raised: bool) -> DeliveryOutcome:
    match _value(payload) if payload else None:
        case {"errorType": kind, "errorMessage": message} if has_raised:
            return failed(job, f"{kind}: {message}")
        case _ if has_raised:
            return failed(job, f"the function failed: {_text(payload) or 'null'}")
        case dict(answer) if list(answer) == [COMPLETION_KEY]:
            fields = answer[COMPLETION_KEY]
            if not isinstance(fields, dict):
                return _unusable(job, f"{COMPLETION_KEY} must be a JSON object")
            return _outcome(job, fields)
        case answer:
            return _outcome(job, {"result": _result(answer, payload)})


def of_lambda_refusal(job: ClaimedJob, *, reason: str, detail: str) -> DeliveryOutcome:
    if reason in _THROTTLES:
        return _throttled(job, f"the function is throttled ({reason})", SECOND_MS)
    return failed(job, f"the function could not be invoked ({reason}): {detail}")


def of_deployed_function(
    jobs: Sequence[ClaimedJob], *, payload: bytes, has_raised: bool
) -> list[DeliveryOutcome]:
    if has_raised and len(jobs) == 1:
        return [of_function(jobs[0], payload=payload, has_raised=True)]
    answer = None if has_raised else _value(payload)
    if not isinstance(answer, dict):
        return of_crash(jobs, "the function's answer holds no completions")
    # The function has completed most jobs that it leaves out, and handing those back does nothing.
    return [
        _outcome(job, answer[job.lease_token]) if job.lease_token in answer else to_run_alone(job)
        for job in jobs
    ]


def of_deployed_refusal(
    jobs: Sequence[ClaimedJob], *, reason: str, detail: str
) -> list[DeliveryOutcome]:
    if reason in _NOT_DEPLOYED:
        return [not_deployed(job, f"the function could not be invoked ({reason})") for job in jobs]
    if reason in _THROTTLES or len(jobs) == 1:
        return [of_lambda_refusal(job, reason=reason, detail=detail) for job in jobs]
    return [to_run_alone(job) for job in jobs]


def of_crash(jobs: Sequence[ClaimedJob], error: str) -> list[DeliveryOutcome]:
    return [failed(job, error) if len(jobs) == 1 else to_run_alone(job) for job in jobs]


def not_deployed(job: ClaimedJob, error: str) -> DeliveryOutcome:
    return _throttled(job, error, _NOT_DEPLOYED_DELAY_MS)


def to_run_alone(job: ClaimedJob) -> DeliveryOutcome:
    error = "an invocation that it shared crashed or ran out of time, so it will run alone"
    outcome = _outcome(job, {"outcome": "released", "error": error})
    return DeliveryOutcome(outcome.completion, runs_alone=True)


def failed(job: ClaimedJob, error: str) -> DeliveryOutcome:
    return _outcome(job, {"outcome": "failed", "error": error})


def _unusable(job: ClaimedJob, cause: str) -> DeliveryOutcome:
    return failed(job, f"the target's answer can't be used: {cause}")


def released(job: ClaimedJob) -> DeliveryOutcome:
    return _outcome(job, {"outcome": "released"})


def _throttled(job: ClaimedJob, error: str, delay_ms: int) -> DeliveryOutcome:
    # A target that is overloaded but names no wait, or a time that has passed, gets a growing one.
    outcome = _outcome(job, {"outcome": "released", "error": error, "delay_ms": delay_ms or None})
    return DeliveryOutcome(outcome.completion, is_throttled=True)


def _outcome(job: ClaimedJob, fields: dict[str, Any]) -> DeliveryOutcome:
    own = {"job_id": job.id, "lease_token": job.lease_token, "fail_if_refused": True}
    return DeliveryOutcome(JobCompletion.parse(fields | own))


def _value(body: bytes) -> Any:
    """The body as JSON, or else as text: an answer of `OK` mustn't fail the job."""
    try:
        return wire.decode(body)
    except BadRequest:
        return _text(body)


def _result(value: Any, body: bytes) -> Any:
    """The value, or else what can be stored of the body. The target has done the work by now."""
    if len(body) <= MAX_PAYLOAD_BYTES:
        for candidate in (value, _text(body)):
            with suppress(ValueError):
                return check_json(candidate, max_bytes=MAX_PAYLOAD_BYTES)
        return cut(_text(body))  # Binary grows up to sixfold as JSON text.
    return value


def _text(body: bytes) -> str:
    return body.decode(errors="replace")


def _delay_ms(retry_after: str, now: int) -> int | None:
    """Retry-After holds seconds or a date."""
    with suppress(ValueError, OverflowError):
        if retry_after.replace(".", "", 1).isdecimal():
            delay_ms = float(retry_after) * SECOND_MS
        else:
            date = parsedate_to_datetime(retry_after)
            delay_ms = date.replace(tzinfo=date.tzinfo or UTC).timestamp() * SECOND_MS - now
        return round(min(max(delay_ms, 0), DAY_MS))
    return None
