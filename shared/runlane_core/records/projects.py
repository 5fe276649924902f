"""Projects, and what an organization sets up in and beside them."""

from typing import Literal

from runlane_core.models import defaults
from runlane_core.models.choices import Strategy
from runlane_core.records.base import Body, Record, Value


class Project(Record):
    id: str
    org_id: str
    owner_id: str
    name: str
    created_at: int
    registry_version: int = 0


class Backoff(Value):
    strategy: Strategy = "exponential"
    base_delay_ms: int = 5_000
    max_delay_ms: int = 3_600_000
    multiplier: float = 2
    jitter: float = 0


DEFAULT_BACKOFF = Backoff()


class RetryPolicy(Record):
    """Never changed or removed once made."""

    id: str
    org_id: str
    name: str
    backoff: Backoff
    max_attempts: int
    created_at: int


class Rate(Value):
    limit: int
    period_ms: int


class PushTarget(Value):
    url: str | None = None
    headers: tuple[tuple[str, str], ...] = ()
    function: str | None = None
    is_deployed: bool = False
    """The function is one that `add_tasks` has deployed, so it takes several jobs at once."""


class Queue(Record):
    id: str
    org_id: str
    project_id: str
    name: str
    created_at: int
    id_salt: str
    """Keys the hash from an idempotency key to a job's id, so that the id reveals nothing."""
    signing_secret: str
    default_policy_id: str
    retry_policy_id: str | None = None
    priority: int = defaults.QUEUE_PRIORITY
    concurrency_limit: int | None = None
    rate_limit: Rate | None = None
    retention_days: int = defaults.RETENTION_DAYS
    target: PushTarget | None = None
    earlier_targets: tuple[PushTarget, ...] = ()
    """Those that a deployment has displaced, oldest first."""
    emit_events: bool = defaults.EMIT_EVENTS
    paused: bool = False
    paused_until: int | None = None
    declarations_number: int = 0
    """Counts the changes to its tasks' declarations."""

    def is_paused(self, now: int) -> bool:
        return self.paused and (self.paused_until is None or now < self.paused_until)


class FlowVersion(Record):
    """One state of a project's registries. Never changed, since running jobs refer to it."""

    project_id: str
    number: int
    registries: Body
    created_at: int


class ChangedSetting(Value):
    queue_id: str
    name: str
    before: str
    """As JSON text, like `after`."""
    after: str


class SyncUndo(Record):
    """What a deployment's sync has done, kept for a week in case that is rolled back."""

    id: str
    org_id: str
    project_id: str
    began_at: int
    ended_at: int
    settings: tuple[ChangedSetting, ...] = ()


class Tombstone(Record):
    """Stands for a deleted project or queue until all that was under it has been swept."""

    id: str
    org_id: str
    of: Literal["project", "queue"]
    deleted_at: int
