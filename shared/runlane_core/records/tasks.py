"""What code has declared, and what unique and debounce keys are kept with."""

from msgspec import field

from runlane_core.records.base import Body, Record


class Declarations(Record):
    """A queue's declared tasks. The queue has their number, so a cached copy needs no read."""

    queue_id: str
    number: int = 0
    tasks: Body
    """By name: each one's declaration, less its schemas, which no job needs."""
    schemas: Body


class Releases(Record):
    """The digests of what one app has declared in a project."""

    project_id: str
    managed_by: str
    current: str
    replaced: tuple[str, ...] = ()
    latest: dict[str, str] = field(default_factory=dict)
    """By owner: the release that it began last, which is the only one of its that may write."""


class KeyHolder(Record):
    """The latest job of a unique or debounce key. That job's state says if the key is taken."""

    digest: str
    job_id: str
    previous_id: str | None = None
    """The job that this one was made to wait for, in case this one ends or goes first."""


class MergedSubmit(Record):
    """Stands at the id of a job that wasn't made, so that its submit can be resent safely."""

    id: str
    job_id: str
    """The job that it was merged into."""
    keep_until: int
    replaced_ids: tuple[str, ...] = ()
    """The submits before it in its call, whose own markers a crash may have lost."""
