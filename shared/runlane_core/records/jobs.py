"""A job, and what is kept beside it: earlier attempts, logs, dead letters and its batch."""

from typing import Literal, TypeAlias

from runlane_core.models import defaults
from runlane_core.models.choices import UniqueUntil
from runlane_core.models.jobs import ExecutionStatus, JobType, Status
from runlane_core.models.limits import DAY_MS, HOUR_MS
from runlane_core.records.base import Body, Record, Value
from runlane_core.records.flow_control import KeyKind, LineKind
from runlane_core.records.orders import HasOutbox, Origin, Parent
from runlane_core.records.projects import DEFAULT_BACKOFF, Backoff
from runlane_core.records.steps import Child, StepLog, Wait

DEFAULT_TIMEOUT_MS = HOUR_MS
DEFAULT_WEIGHT = 1.0
DEAD_RETENTION_DAYS = 30
# So one call to SQS carries the largest claim. More would only add to the jobs that a small claim
# reads and finds taken.
JOBS_PER_TICKET = 10

Start: TypeAlias = Literal["assumed", "unreported", "awaited", "reported"]
"""What is known of whether a leased job has started.

- assumed: its worker doesn't report starts, so the lease is one.
- unreported: it may have, since its worker needn't say so first.
- awaited: it hasn't, since its worker must say so first.
- reported: it has.
"""


class Lease(Value):
    token: str
    length_ms: int
    expires_at: int
    claim_id: str | None = None
    slots: tuple[str, ...] = ()
    """The names of the concurrency slots that it holds."""
    start: Start = "assumed"
    grace_ends_at: int | None = None
    """Set on an expired last attempt: how long its death waits for a late success."""
    in_place: bool = False
    """The job's index entry is still in the queued range. See `services/engine/just_started.py`."""


class SlotHold(Value):
    """A lease's concurrency slots, kept until its task has stopped or its worker is silent."""

    token: str
    slots: tuple[str, ...]
    length_ms: int
    expires_at: int


class Execution(Value):
    number: int
    """Counts every start of the job, through releases, flow steps and retries."""
    attempt: int
    status: ExecutionStatus = "running"
    worker_id: str | None = None
    started_at: int
    finished_at: int | None = None
    error: str | None = None
    step: str | None = None
    code: int | None = None
    log_bytes: int = 0
    suspended: bool = False


class FlowStep(Value):
    position: tuple[str, ...]
    name: str
    task: str
    options: Body


class FlowProgress(Value):
    name: str
    project_id: str
    registry_version: int
    first: FlowStep
    step: FlowStep
    steps_taken: int = 0


class Debounce(Value):
    key: str
    period_ms: int
    max_wait_ms: int | None = None


class KeyRate(Value):
    key: str
    limit: int
    period_ms: int


class Job(HasOutbox):
    # What was asked for.
    type: JobType = "immediate"
    task: str | None = None
    payload: Body
    metadata: Body | None = None
    data: Body | None = None
    priority: int = 0
    max_attempts: int
    backoff: Backoff = DEFAULT_BACKOFF
    retry_policy_id: str | None = None
    timeout_ms: int = DEFAULT_TIMEOUT_MS
    expires_at: int | None = None
    idempotency_key: str | None = None
    concurrency_key: str | None = None
    concurrency_limit: int = 1
    tags: tuple[str, ...] = ()
    unique_key: str | None = None
    unique_until: UniqueUntil = "started"
    debounce: Debounce | None = None
    fairness_key: str | None = None
    fairness_weight: float = DEFAULT_WEIGHT
    rate_limit: KeyRate | None = None
    on_complete: Body | None = None
    on_success: Body | None = None
    on_failure: Body | None = None
    reply_to: str | None = None
    own_options: tuple[str, ...] | None = None
    """The options that its submit had, which no declaration overrides."""

    # Where it came from.
    batch_id: str | None = None
    scheduled_job_id: str | None = None
    scheduled_for: int | None = None
    parent: Parent | None = None
    child: Child | None = None
    hops: int = 0
    serial: int = 0
    """Its place in the request that made it, which orders jobs made in the same millisecond."""

    # Where it stands.
    status: Status
    run_at: int
    updated_at: int
    run: int = 1
    """An operator's retry or replay starts the next run."""
    attempts: int = 0
    ticketed_at: int | None = None
    """When it was last queued, unparked or given a new ticket."""
    returned: tuple[int, int] | None = None
    """When it was handed back to the front, and its place in that call."""
    turn: int | None = None
    """Its place among the fairness keys, as of when it last joined its key's line."""
    parked_until: int | None = None
    """Set while it waits behind a key: when to check that it hasn't missed a free slot."""
    refused_by: KeyKind | None = None
    """Which of its two keys it waits for, once it is ahead of the other jobs that have both."""
    has_key_to_itself: bool = False
    """No other job has come for its concurrency key, so its completion needn't look at the line."""
    lease: Lease | None = None
    slot_holds: tuple[SlotHold, ...] = ()
    execution: Execution | None = None
    """The latest. Earlier ones have items of their own."""
    settled_tokens: tuple[str, ...] = ()
    """The tokens of its last few completed leases, to recognize a completion that is resent."""
    released_tokens: tuple[str, ...] = ()
    """Those of the last few that were handed back, after which any other outcome is refused."""
    expired_token: str | None = None
    """The token of its expired lease, for as long as a late success would count."""
    crashes: int = 0
    """How many workers that report starts have gone silent while it may have been running."""
    releases_in_a_row: int = 0
    merged_submits: int = 0
    """How many later submits have replaced a debounced job's payload."""
    merged_at: int | None = None
    """When the submit that its payload came from was made, if not at `created_at`."""
    waits_for_id: str | None = None
    """The job of its debounce key that had started when this one was made, until that ends."""
    successor_id: str | None = None
    """The job that waits for this one in that way."""
    flow: FlowProgress | None = None
    progress: Body | None = None
    steps: StepLog | None = None
    wait: Wait | None = None

    # How it ended.
    result: Body | None = None
    code: int | None = None
    last_error: str | None = None
    ended_at: int | None = None
    deaths: int = 0
    retention_days: int = defaults.RETENTION_DAYS

    recounted_at: int = 0
    """The `counted_since` of the latest recount that has counted it."""

    @property
    def is_waiting(self) -> bool:
        return self.status in (Status.SCHEDULED, Status.FAILED)

    @property
    def suspension(self) -> Wait | None:
        return self.wait if self.status is Status.SCHEDULED else None

    @property
    def is_starting_children(self) -> bool:
        return any(order.origin.child for order in self.pending)

    @property
    def is_parked(self) -> bool:
        return self.parked_until is not None

    @property
    def line(self) -> LineKind | None:
        """The kind of line that it waits in while it is queued. See `rules/lines.py`."""
        if self.concurrency_key is None:
            return "rate" if self.rate_limit else None
        return (self.refused_by or "both") if self.rate_limit else "concurrency"

    @property
    def is_on_its_own(self) -> bool:
        """No slot, line, turn, search entry or debounced job has to follow its changes."""
        holds_slots = self.slot_holds or (self.lease and self.lease.slots)
        waits_in_line = self.concurrency_key or self.rate_limit or self.fairness_key
        is_listed = self.tags or self.scheduled_job_id or self.parent
        is_debounced = self.successor_id or self.waits_for_id
        return not (holds_slots or waits_in_line or is_listed or is_debounced)

    @property
    def is_claimable(self) -> bool:
        return self.status is Status.QUEUED and not self.is_parked

    @property
    def is_just_started(self) -> bool:
        return self.lease is not None and self.lease.in_place

    @property
    def takes_turns(self) -> bool:
        """A job that was handed back has had its turn, and goes first."""
        return self.fairness_key is not None and self.is_claimable and self.returned is None

    @property
    def has_turn(self) -> bool:
        return self.turn is not None and self.takes_turns

    @property
    def is_at_front(self) -> bool:
        goes_first = self.priority > 0 or self.returned is not None
        return self.has_turn or (self.is_claimable and goes_first)

    @property
    def next_execution(self) -> int:
        return self.execution.number + 1 if self.execution else 1

    @property
    def direct_execution(self) -> int | None:
        """The one that a direct claim would start. None if the job has a place of its own."""
        return self.next_execution if self.is_claimable and not self.is_at_front else None

    @property
    def due_since(self) -> int:
        return max(self.run_at, self.created_at)

    @property
    def rank(self) -> str:
        """Sorts queued jobs: by priority, then those handed back, then by when they fell due."""
        since, place = self.returned or (self.run_at, self.serial)
        return f"{1000 - self.priority:04}{0 if self.returned else 1}{since:013}{place:04}{self.id}"

    @property
    def is_stale_retry(self) -> bool:
        """It failed, and a later job of its debounce key has newer data."""
        has_failed = self.attempts and self.execution and self.execution.status == "failed"
        return bool(self.successor_id and has_failed and not self.status.has_ended)

    @property
    def wakes_at(self) -> int | None:
        if self.successor_id and self.is_stale_retry:
            return self.updated_at
        if self.suspension:
            return self.suspension.until or self.expires_at
        if self.is_waiting and self.waits_for_id:
            return self.expires_at
        if self.is_waiting:
            return self.run_at if self.expires_at is None else min(self.run_at, self.expires_at)
        return self.expires_at if self.status is Status.QUEUED else None

    @property
    def check_at(self) -> int | None:
        if self.is_waiting and self.waits_for_id:
            return self.updated_at + HOUR_MS
        # A rate key's window has one check for its whole line.
        return self.parked_until if self.line == "concurrency" else None

    @property
    def purge_at(self) -> int | None:
        if self.ended_at is None or self.pending or (self.child and self.child.is_kept):
            return None
        least_days = DEAD_RETENTION_DAYS if self.status is Status.DEAD else 0
        return self.ended_at + max(self.retention_days, least_days) * DAY_MS


class DiscardedJob(Record):
    """Takes a discarded job's place, so that an order that is carried out again can't remake it."""

    id: str
    job_created_at: int
    keep_until: int


class JobPart(Record):
    """An item kept under a job, and removed with it."""

    job_id: str
    job_created_at: int
    """An idempotency key can be used again once its job is purged. This tells the two apart."""


class PastExecution(JobPart):
    execution: Execution


class LogChunk(JobPart):
    execution_number: int
    offset: int
    lines: str
    """A JSON list."""


class PastDeath(JobPart):
    """The dead letter of a job that has been replayed. Until then the job's item holds it."""

    queue_id: str
    number: int
    task: str | None
    error: str
    failed_at: int


class SearchEntry(Record):
    """Lists a job under one of its tags, its schedule or its parent. It is only a hint."""

    queue_id: str
    term: str
    """A digest of what the job is listed under."""
    position: str
    """The job's, which ends with its id."""


class Batch(HasOutbox):
    """Outlives its members, which share the bodies in its `origin`."""

    total: int
    origin: Origin
    on_complete: Body | None = None
    on_success: Body | None = None
    on_failure: Body | None = None
    completed: int = 0
    dead: int = 0
    cancelled: int = 0
    finished_at: int | None = None
    keep_until: int | None = None
    counted_since: int = 0
    """Like `Counts.counted_since`."""

    @property
    def is_making_members(self) -> bool:
        return any(order.origin.batch_id for order in self.pending)

    @property
    def check_at(self) -> int | None:
        return self.keep_until

    @property
    def all_counted(self) -> bool:
        return self.completed + self.dead + self.cancelled >= self.total
