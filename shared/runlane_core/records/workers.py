"""Workers and their claims."""

from msgspec import field

from runlane_core.records.base import Record
from runlane_core.records.packed import Ids


class Worker(Record):
    id: str
    org_id: str
    project_id: str | None = None
    """Set if a key limited to that project registered it."""
    hostname: str
    started_at: int
    last_heartbeat_at: int
    is_online: bool = True
    left_at: int | None = None
    """When it was retired. Unlike one that only stopped sending heartbeats, it never comes back."""
    is_draining: bool = False
    """It is shutting down: it keeps its leases, and gets no more."""
    queue_ids: tuple[str, ...] = ()
    """The queues that it has claimed from, and so may hold leases in."""
    heartbeats: tuple[tuple[int, int], ...] = ()
    """The latest, as (time, jobs held), oldest first."""

    @property
    def takes_jobs(self) -> bool:
        return self.left_at is None and not self.is_draining


class ClaimReceipt(Record):
    """The jobs that a `claim_id` takes, written before it leases them."""

    org_id: str
    claim_id: str
    job_ids: Ids = field(default_factory=Ids)
    keep_until: int
