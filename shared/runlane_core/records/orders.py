"""The outbox: jobs that a write has decided on, kept in that same write until they exist."""

from runlane_core.models.jobs import Status
from runlane_core.records.base import Body, Record, Value
from runlane_core.records.steps import Child

# The writer carries its own orders out. After this long, the tick assumes that it crashed.
WRITER_GRACE_MS = 10_000


class Parent(Value):
    """The job or batch whose end or step made a job."""

    id: str
    status: Status | None = None
    result: Body | None = None
    total: int | None = None
    completed: int | None = None
    dead: int | None = None
    cancelled: int | None = None


class Origin(Value):
    """What a new job takes from its cause instead of from its submit fields."""

    at: int
    parent: Parent | None = None
    payload: Body | None = None
    data: Body | None = None
    batch_id: str | None = None
    scheduled_job_id: str | None = None
    scheduled_for: int | None = None
    hops: int = 0
    """How many emitted events led here."""
    child: Child | None = None


class Order(Value):
    """Jobs to make. Their ids follow from the order's, so carrying it out twice makes them once."""

    id: str
    specs: Body
    """A list of submit bodies, each for the queue that it names, or else for `queue_id`."""
    queue_id: str
    origin: Origin
    first_child: int = 0
    """For a step's children, the number of the first. Their ids follow from their numbers."""


class HasOutbox(Record):
    """A record with an outbox."""

    id: str
    org_id: str
    queue_id: str
    created_at: int
    pending: tuple[Order, ...] = ()

    @property
    def wakes_at(self) -> int | None:
        """When a timer must act on it, to the second."""
        return None

    @property
    def check_at(self) -> int | None:
        """When it needs a check that isn't urgent, so that the next tick will do."""
        return None

    @property
    def due_at(self) -> int | None:
        """Its time on the agenda: the earliest at which anything about it is due."""
        overdue_at = self.pending[0].origin.at + WRITER_GRACE_MS if self.pending else None
        times = [time for time in (self.wakes_at, self.check_at, overdue_at) if time is not None]
        return min(times) if times else None
