"""Jobs as the API shows them, with their attempts, logs and batches."""

from datetime import datetime
from enum import StrEnum
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field

from runlane_core.models import limits
from runlane_core.models.base import Answer, Query, Request
from runlane_core.models.fields import WHOLE, Cursor, Id, Name, Time

JobType = Literal["immediate", "delayed", "scheduled", "batch", "recurring"]
ExecutionStatus = Literal["running", "succeeded", "failed", "released"]


class Status(StrEnum):
    """Where a job stands, in the order that jobs move."""

    SCHEDULED = "scheduled"  # Ends when `run_at` comes.
    FAILED = "failed"  # Ends when its retry falls due.
    QUEUED = "queued"  # Ends with a claim.
    RUNNING = "running"  # Ends with a completion, or when its lease expires.
    COMPLETED = "completed"
    DEAD = "dead"
    CANCELLED = "cancelled"

    @property
    def has_ended(self) -> bool:
        """Nothing but a retry or a replay moves the job again."""
        return self in _ENDED


_ENDED = (Status.COMPLETED, Status.DEAD, Status.CANCELLED)


_StatusName = Annotated[Status, Field(strict=False)]  # Strictly, only an instance would do.


def _check_status(value: object) -> object:
    # A union would report one error for each of its members.
    if value not in (None, "claimed", *Status):
        raise ValueError(f"must be one of {', '.join(Status)}")
    return value


_StatusFilter = Annotated[_StatusName | Literal["claimed"] | None, BeforeValidator(_check_status)]
_AnyCaseId = Annotated[Id, AfterValidator(str.lower)]


class JobMatch(Request):
    """The filters that a listing and a bulk call share, so that both mean the same jobs."""

    status: _StatusFilter = None
    """Only jobs with this status. None is `claimed`, since a claim makes a job `running`."""
    waiting: bool | None = None
    """Only jobs that have a `waiting_for`, which are `scheduled`; if false, only the rest."""
    type: JobType | None = None
    """Only jobs of this type."""
    task: Name | None = None
    """Only this task's jobs."""
    tag: Name | None = None
    """Only jobs with this tag."""
    idempotency_key: Name | None = None
    """Only what submits with this key led to. Give `task` too, unless that is declared."""
    batch_id: _AnyCaseId | None = None
    """Only this batch's jobs."""
    scheduled_job_id: _AnyCaseId | None = None
    """Only jobs that this schedule made."""
    parent_id: _AnyCaseId | None = None
    """Only jobs whose `parent` is this job or batch."""
    task_or_flow: Name | None = None
    """Only jobs whose task or flow has this name."""
    has_task: bool | None = None
    """Only jobs that name a task; if false, only those that name none."""
    has_error: bool | None = None
    """Only jobs that have ever failed or died, whatever their status is now; if false, the rest."""

    def filters(self) -> dict[str, Any]:
        """Those of the above that are set."""
        values = {name: getattr(self, name) for name in JobMatch.model_fields}
        return {name: value for name, value in values.items() if value is not None}


class JobFilter(JobMatch, Query):
    since: Time | None = None
    """Only jobs that were made at or after this."""
    until: Time | None = None
    """Only jobs that were made at or before this."""
    cursor: Cursor | None = None
    """The `next_cursor` of the page before."""
    limit: Annotated[int, Field(ge=1, le=limits.MAX_JOB_PAGE)] = 20
    """The most to list. A page of large jobs may end sooner."""


class Retry(Request):
    """If what the caller expects of the job no longer holds, the retry is refused with 409."""

    from_step: Name | None = None
    """Forget this durable step and all after it, so that they run again."""
    from_index: Annotated[int, Field(ge=0), WHOLE] = 0
    """Which use of that name, from 0, for a step in a loop."""
    expected_status: _StatusName | None = None
    """The status that the job must have."""
    expected_execution_id: Id | None = None
    """The id that its latest execution must have, so that a job which has run again is refused."""


class JobWait(Query):
    wait_ms: Annotated[int, Field(ge=0, le=limits.MAX_WAIT_MS)] = 0
    """How long to wait for the job to end."""


class ExportRequest(Request):
    job_ids: Annotated[list[_AnyCaseId], Field(min_length=1, max_length=limits.MAX_PAGE)]
    """The jobs, of any queues."""
    with_logs: bool = True
    """Give each execution's logs too."""


class ExecutionInfo(Answer):
    id: str
    """Its id."""
    job_id: str
    """The job's id."""
    worker_id: str | None = None
    """The worker that ran it."""
    attempt_number: int
    """Which attempt it was, from 1."""
    status: ExecutionStatus
    """How it ended, or `running`."""
    started_at: datetime
    """When it was claimed."""
    finished_at: datetime | None = None
    """When it ended."""
    duration_ms: int | None = None
    """How long it ran."""
    error_message: str | None = None
    """Why it failed."""
    step: str | None = None
    """The flow step that it ran."""
    code: int | None = None
    """The code that it ended with, which steers a flow."""
    suspended: bool | None = None
    """It was `released` because a durable step had to wait."""


class LogLineInfo(Answer):
    logged_at: datetime
    """When the line was written."""
    level: str
    """How serious it is, such as `info` or `error`."""
    message: str
    """The line's text."""
    data: Any = None
    """Any JSON that came with the line."""


class StepInfo(Answer):
    name: str
    """The step's name in its flow."""
    options: dict[str, Any]
    """What the flow gives the step."""


class WaitInfo(Answer):
    kind: Literal["sleep", "signal", "children"]
    """What it waits for. `children` is also for a child that waits for its dependencies."""
    name: str
    """The step's name. For a signal, its key."""
    until: datetime | None = None
    """When the sleep ends, or the wait for a signal times out."""
    keys: list[str] | None = None
    """The keys on which a signal ends the wait."""


class ParentInfo(Answer):
    """The job or batch whose end or step made this job. A batch has counts, and no result."""

    json_fields = frozenset({"result"})

    id: str
    """The job's id, or the batch's."""
    step: str | None = None
    """The name of the job's durable step that started this child."""
    status: Status | None = None
    """How the job ended."""
    total: int | None = None
    """How many jobs the batch has."""
    completed: int | None = None
    """How many of its jobs have completed."""
    dead: int | None = None
    """How many of its jobs are dead."""
    cancelled: int | None = None
    """How many of its jobs were cancelled."""
    result: Any = None
    """The job's result."""


class OptionsInfo(Answer):
    """Options that are shown alike for a job, and for a schedule or a trigger that makes jobs."""

    on_complete: dict[str, Any] | None = None
    """A job made once this job has ended."""
    tags: list[str] | None = None
    """Text by which to find, count, cancel or replay jobs."""
    unique_key: str | None = None
    """While a job holds it, a submit of its task with the same key makes nothing."""
    unique_until: str | None = None
    """Whether it holds its `unique_key` until it has `started` or `ended`."""
    debounce: dict[str, Any] | None = None
    """Its `key`, `period_ms` and `max_wait_ms`."""
    fairness_key: str | None = None
    """Among a queue's jobs of one priority, these keys take turns."""
    fairness_weight: float | None = None
    """The key's share of the turns."""
    rate_limit: dict[str, Any] | None = None
    """Its `key`, `limit` and `period_ms`."""
    on_success: dict[str, Any] | None = None
    """A job made once this job has completed."""
    on_failure: dict[str, Any] | None = None
    """A job made once this job has died or been cancelled."""
    backoff: dict[str, Any] | None = None
    """The delays between attempts. A job shows its own or its policy's, if not the default."""


class _JobState(Answer):
    id: str
    """Its id."""
    queue_id: str
    """The queue's id."""
    type: JobType
    """How the job was submitted."""
    status: Status
    """Where the job stands."""
    task: str | None = None
    """The handler's name."""
    priority: int
    """Higher is claimed first."""
    attempts: int
    """How many attempts it has spent, a running one included."""
    max_attempts: int
    """How many attempts a job gets, the first included."""
    run: int = 1
    """Which run of the job this is, from 1. An operator's retry or replay starts the next."""
    timeout_ms: int
    """The longest one attempt may run."""
    run_at: datetime
    """When it falls due, or last fell due."""
    created_at: datetime
    """When it was made."""
    updated_at: datetime
    """When it last changed."""
    expires_at: datetime | None = None
    """No attempt starts after this."""
    retry_policy_id: str | None = None
    """The policy that spaces its retries."""
    idempotency_key: str | None = None
    """The key that it was submitted with."""
    concurrency_key: str | None = None
    """Jobs in one queue that share it are limited by `concurrency_limit`."""
    concurrency_limit: int | None = None
    """How many jobs with this key may run at once."""
    batch_id: str | None = None
    """The batch that it belongs to."""
    scheduled_job_id: str | None = None
    """The schedule that made it."""
    scheduled_for: datetime | None = None
    """The firing time that it was made for."""
    flow: str | None = None
    """The name of the flow that the job runs."""
    steps_taken: int | None = None
    """How many steps its flow has taken in this run."""
    reply_to: str | None = None
    """The id of a queue that gets the response as a job."""
    code: int | None = None
    """The code that its handler gave, which steers a flow."""
    last_error: str | None = None
    """Why its latest failed attempt failed."""
    duplicate: bool | None = None
    """The submit made no job: its idempotency, unique or debounce key led to this one."""
    truncated: bool | None = None
    """A large field is left out: get the job."""
    payload: Any = None
    """The handler's input: any JSON."""
    result: Any = None
    """What the handler gave back: any JSON."""
    progress: Any = None
    """What its handler last reported: any JSON."""
    metadata: dict[str, Any] | None = None
    """A JSON object of up to 4 KB, for your own use."""
    data: str | None = None
    """Bytes in base64, which the server never parses."""
    step: StepInfo | None = None
    """The flow step that it is at."""
    parent: ParentInfo | None = None
    """The job or batch whose end or step made it."""


# pydantic lists the fields of the last base first, and `id` should lead.
class JobInfo(OptionsInfo, _JobState):
    json_fields = frozenset({"payload", "result", "progress"})

    waits_for_id: str | None = None
    """The earlier job with its debounce key, which must end before this one starts."""
    waiting_for: WaitInfo | None = None
    """Set while it is suspended, and so `scheduled`."""
    step_log_length: int | None = None
    """How many entries the log of its durable steps has had, if any."""


class JobDetail(JobInfo):
    executions: list[ExecutionInfo]
    """Oldest first."""


class ExportedExecution(ExecutionInfo):
    logs: list[LogLineInfo] | None = None
    """Oldest first, if they were asked for."""


class ExportedJob(JobInfo):
    executions: list[ExportedExecution]
    """Oldest first."""


class ExportedJobs(Answer):
    jobs: list[ExportedJob]
    """In the order asked for, without any that is too large or doesn't exist."""
    too_large: list[str]
    """Ids of jobs with over 25 executions, or more than their share of 4 MiB. Get each alone."""


class JobPage(Answer):
    items: list[JobInfo]
    """Newest first."""
    next_cursor: str | None = None
    """Send it as `cursor` for the next page. The last page has none."""


class BatchInfo(Answer):
    id: str
    """Its id."""
    queue_id: str
    """The queue's id."""
    total: int
    """How many jobs the batch has."""
    completed: int
    """How many of its jobs have completed."""
    dead: int
    """How many of its jobs are dead."""
    cancelled: int
    """How many of its jobs were cancelled."""
    created_at: datetime
    """When it was made."""
    finished_at: datetime | None = None
    """When the last of its jobs ended."""
