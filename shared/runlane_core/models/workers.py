"""Workers' requests and their answers: claims, heartbeats and completions."""

from collections.abc import Mapping
from datetime import datetime
from functools import cached_property
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    Field,
    ModelWrapValidatorHandler,
    ValidationError,
    model_validator,
)

from runlane_core.errors import RunlaneError
from runlane_core.models import limits
from runlane_core.models.base import Answer, ErrorDetail, Request, error_for
from runlane_core.models.choices import Outcome
from runlane_core.models.fields import (
    WHOLE,
    Delay,
    ErrorText,
    Id,
    LeaseLength,
    Name,
    Payload,
    SmallJson,
    Text,
    Time,
    Wait,
    check_json,
)
from runlane_core.models.jobs import JobInfo, Status
from runlane_core.models.submissions import FollowUp

_KEPT_BY_A_FAILURE = ("job_id", "lease_token", "progress", "logs", "still_running")


def _keep_if_small(data: Any) -> Any:
    # A log line must never cost a job its completion.
    try:
        return check_json(data, max_bytes=limits.MAX_SMALL_JSON_BYTES)
    except ValueError as error:
        return {"truncated": True, "reason": f"data {error}"}


class NewWorker(Request):
    hostname: Name
    """The name that listings show for the worker."""


class SeenTicket(Request):
    queue_id: Id
    """The queue whose wait URL showed the message."""
    job_id: Id
    """The message's body."""
    execution: Annotated[int, Field(ge=1), WHOLE]
    """The message's attribute of that name."""
    receipt_handle: Annotated[str, Field(pattern=r"^[!-~]{1,1024}$")]
    """The message's receipt handle."""


class ClaimRequest(Request):
    queue_ids: Annotated[list[Id], Field(min_length=1, max_length=limits.MAX_CLAIM_QUEUES)]
    """The queues to take jobs from."""
    worker_id: Id | None = None
    """The worker's id, if it has registered."""
    claim_id: Id | None = None
    """Repeating it returns the jobs that it took."""
    max_jobs: Annotated[int, Field(ge=1, le=limits.MAX_CLAIM), WHOLE] = 1
    """The most jobs to take."""
    wait_ms: Wait = 0
    """How long to wait for a job. It may answer sooner, so pause after an empty answer."""
    lease_ms: LeaseLength | None = None
    """By default, STALE_JOB_SEC."""
    reports_starts: bool = False
    """The worker sends `started` in its heartbeats, and obeys `must_report_start`. A lease that
    expires with no start reported then spends no attempt."""
    hold_slots: bool = False
    """Keep a job's concurrency slots until its completion, even after a timeout or a cancel, for
    as long as heartbeats name its lease."""
    knows_steps: bool = False
    """The worker replays durable steps. No other gets a job that has recorded any."""
    is_extra: bool = False
    """It runs beside the worker's main claim, to keep up with a backlog. It leaves to that claim
    the jobs whose SQS messages are lost, and so answers sooner when the backlog has ended."""
    offer_wait: bool = False
    """If there are no jobs, answer with a `wait`."""
    woken_by: Id | None = None
    """The queue whose wait URL has just shown a message. The claim gives that a second to come."""
    ticket: SeenTicket | None = None
    """A message with an `execution` that a wait URL has just shown. The claim takes that
    job or none, in fewer calls. After none, claim again with another `claim_id` and no ticket."""
    completions: Annotated[list["JobCompletion"], Field(max_length=limits.MAX_CLAIM)] | None = None
    """Attempts to end first, as `POST /api/complete` would. After an error, send them again."""

    @model_validator(mode="after")
    def _check_wait(self) -> Self:
        if self.completions and self.wait_ms:
            raise ValueError("a claim with completions can't have a wait_ms")
        if self.ticket and (self.wait_ms or self.offer_wait):
            raise ValueError("a claim with a ticket can't have a wait_ms or an offer_wait")
        return self


class LogLine(Request):
    level: Name = "info"
    """How serious it is, such as `info` or `error`."""
    message: Text
    """The line's text."""
    data: Annotated[Any, AfterValidator(_keep_if_small)] = None
    """Any JSON of up to 4 KB. Anything larger is replaced by a note."""
    logged_at: Time | None = None
    """By default, when it arrives."""


class LeaseReport(Request):
    job_id: Id
    """The job's id."""
    lease_token: Id
    """The token that the claim gave."""
    started: bool = False
    """The job has started, or will once this is answered."""
    progress: SmallJson = None
    """Any JSON of up to 4 KB, which the job then shows."""
    logs: list[LogLine] | None = None
    """Lines to add to the attempt's log."""


class Heartbeat(Request):
    worker_id: Id | None = None
    """The worker's id, if it has registered."""
    leases: list[LeaseReport] = Field(default_factory=list, max_length=limits.MAX_BATCH)
    """The leases to extend."""
    draining: bool = False
    """The worker is shutting down. From now on its claims get nothing, not even open ones."""

    @model_validator(mode="after")
    def _check_draining(self) -> Self:
        if self.draining and self.worker_id is None:
            raise ValueError("draining needs a worker_id")
        return self


class Completion(Request):
    lease_token: Id
    """The token that the claim gave."""
    outcome: Outcome | None = None
    """`succeeded` by default. `suspended` follows a step that was answered with `waiting`."""
    result: Payload = None
    """What the handler gave back: any JSON."""
    error: ErrorText | None = None
    """Why the attempt failed. It needs an `outcome`."""
    delay_ms: Delay | None = None
    """With `failed` or `released`: how long until the next attempt."""
    code: Annotated[int, Field(ge=100, le=599), WHOLE] | None = None
    """Steers a flow. 200 by default."""
    progress: SmallJson = None
    """Any JSON of up to 4 KB, which the job then shows."""
    logs: list[LogLine] | None = None
    """Lines to add to the attempt's log."""
    publish: Annotated[list[FollowUp], Field(max_length=limits.MAX_BATCH)] | None = None
    """Jobs made exactly once, and only if the outcome is `succeeded`."""

    still_running: bool = False
    """The task hasn't stopped, so its slots stay held until a completion without this."""
    fail_if_refused: bool = False
    """If the rest of this is refused, fail the attempt with that cause, so that the job needn't
    wait out its lease. By default a refusal changes nothing."""

    @cached_property  # A private attribute would slow the making and copying of every completion.
    def refusal(self) -> RunlaneError | None:
        """Set on the failure that stands for a refused completion."""
        return None

    def as_failure(self, refusal: RunlaneError) -> Self:
        """The failure that stands for this completion once it is refused."""
        return self._failure(self.given(), refusal)

    @classmethod
    def _failure(cls, fields: Mapping[str, Any], refusal: RunlaneError) -> Self:
        kept = {name: fields[name] for name in _KEPT_BY_A_FAILURE if name in fields}
        error = f"the server refused the outcome: {refusal.message}"
        failure = cls.model_validate(kept | {"outcome": "failed", "error": error})
        vars(failure)["refusal"] = refusal
        return failure

    @model_validator(mode="after")
    def _check_error(self) -> Self:
        if self.error is not None and self.outcome is None:
            raise ValueError("error needs an outcome: failed, rejected or released")
        return self

    @model_validator(mode="wrap")
    @classmethod
    def _fail_if_invalid(cls, fields: Any, validate: ModelWrapValidatorHandler[Self]) -> Self:
        try:
            return validate(fields)
        except ValidationError as invalid:
            if not (isinstance(fields, dict) and fields.get("fail_if_refused") is True):
                raise
            wrong = {problem["loc"][0] for problem in invalid.errors() if problem["loc"]}
            if wrong & {"job_id", "lease_token"}:
                raise
            valid = {name: value for name, value in fields.items() if name not in wrong}
            return cls._failure(valid, error_for(invalid))


class JobCompletion(Completion):
    job_id: Id
    """The job's id."""


class Completions(Request):
    items: Annotated[list[JobCompletion], Field(min_length=1, max_length=limits.MAX_BATCH)]
    """One for each attempt. Each is taken or refused by itself."""


class WorkerInfo(Answer):
    id: str
    """Its id."""
    hostname: str
    """The name that listings show for the worker."""
    status: Literal["online", "offline"]
    """`offline` once it has left, or the reaper has found it silent."""
    started_at: datetime
    """When it registered."""
    last_heartbeat_at: datetime
    """When it was last heard from."""
    active_job_count: int
    """How many jobs the worker held."""
    is_stale: bool
    """It has been silent for STALE_JOB_SEC."""


class HeartbeatInfo(Answer):
    reported_at: datetime
    """When the heartbeat arrived."""
    active_job_count: int
    """How many jobs the worker held."""


class ClaimedJob(JobInfo):
    lease_token: str = Field(repr=False)
    """Send it with each heartbeat, and with the completion."""
    lease_expires_at: datetime
    """When the lease ends, unless it is extended."""
    must_report_start: bool | None = None
    """Run it only once a heartbeat with `started` has kept its lease. Its timeout starts then."""
    crashes: int | None = None
    """How many workers have gone silent while it may have been running. Keep such a job apart from
    those on their last attempt."""
    run_alone: bool | None = None
    """It may take its worker down, so run nothing beside it."""
    slot_hold_ms: int | None = None
    """With `hold_slots`, on a job that has slots: how long each heartbeat keeps them."""


class WaitUrl(Answer):
    queue_id: str
    """The queue's id."""
    url: str = Field(repr=False)
    """GET it as it is, with no `Authorization` header. SQS answers in XML within 20 s, with a
    `<Message>` if it is time to claim. From `runlane dev` it is relative to the API's address."""


class WaitOffer(Answer):
    urls: list[WaitUrl]
    """One for each queue that is neither paused nor at a limit."""
    for_ms: int
    """Claim again after this long, even if no URL has shown a message."""


class ClaimResult(Answer):
    jobs: list[ClaimedJob]
    """The jobs that the claim took, each under a lease."""
    completions: "list[CompletionResult] | None" = None
    """One for each of the request's, in order."""
    wait: WaitOffer | None = None
    """With `offer_wait`, if there were no jobs: how to wait for one without the API."""
    parallel_claims: int | None = None
    """With jobs: how many claims at once from one worker the deployment has room for."""
    is_retired: bool | None = None
    """The worker has been taken offline, and will get no more jobs."""


class HeartbeatResult(Answer):
    lost: list[str]
    """The jobs whose leases have ended. The rest are extended."""
    lost_tokens: list[str]
    """The tokens of those leases, for a worker that holds two on one job."""
    is_retired: bool | None = None
    """The worker has been taken offline, and will get no more jobs."""


class CompletionResult(Answer):
    job_id: str
    """The job's id."""
    status: Status | None = None
    """Set if the attempt has ended."""
    error: ErrorDetail | None = None
    """With a status too, if `fail_if_refused` failed the attempt."""


class CompletionResults(Answer):
    items: list[CompletionResult]
    """One for each completion, in order."""
