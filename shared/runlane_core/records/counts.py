"""Figures about queues, and how far the background handlers have got."""

from typing import Literal, NamedTuple, TypeAlias

from msgspec import field

from runlane_core.models.choices import Window
from runlane_core.models.jobs import Status
from runlane_core.records.base import Record, Value
from runlane_core.records.packed import Fingerprints, Ids

Histogram: TypeAlias = dict[int, int]
"""How many durations fell in each bucket. See `rules/histograms.py`."""

Series: TypeAlias = Window | Literal["ever"]
"""The totals that serve one window, or those that count from the start."""


class Tally(NamedTuple):
    """One task's figures for some period. A tuple, since that is stored without its names."""

    completed: int
    failed: int
    dead: int
    waits: Histogram
    runs: Histogram


Tallies: TypeAlias = dict[str, Tally]
"""By task."""


class TicketSample(Value):
    """The tickets that claims have got since `began_at`."""

    began_at: int
    size: int = 0
    oldest_issued_at: int
    latest_issued_at: int = 0
    jobs_on_latest: int = 0
    """How many jobs the latest ticket is taken to have named so far."""


class Recount(Value):
    """How far the reaper has got in a recount: through the queue's batches, and then its jobs."""

    has_reset_batches: bool = False
    position: str | None = None
    has_stamped: bool = False
    """Whether this pass over the jobs has found any to stamp."""


class Counts(Record):
    """What the stream has added up for one queue."""

    org_id: str
    queue_id: str
    jobs: dict[Status, int] = field(default_factory=dict)
    suspended: int = 0
    """How many of the scheduled jobs are."""
    hours: dict[int, tuple[int, int]] = field(default_factory=dict)
    """(completed, failed) for each recent hour since the epoch."""
    last_created_at: int = 0
    served_ticket_at: int = 0
    """When the oldest ticket in the last full `served_sample` was issued."""
    served_sample: TicketSample | None = None
    counted_since: int = 0
    """After a recount, only jobs that were made after this time or stamped with it are counted."""
    recount: Recount | None = None
    tallies: dict[int, Tallies] = field(default_factory=dict)
    """Those that no chunk has yet, by when their five minutes began."""
    chunks: int = 0
    """How many chunks have been split off."""

    def of(self, *statuses: Status) -> int:
        return sum(self.jobs.get(status, 0) for status in statuses)


class TallyChunk(Record):
    """The tallies that a queue's counts had no more room for, until its totals have them."""

    queue_id: str
    number: int
    tallies: dict[int, Tallies]


class TaskTotals(Record):
    """A queue's tallies for one period of a series."""

    queue_id: str
    series: Series
    starts_at: int
    tallies: Tallies = field(default_factory=dict)
    last_chunk: int = 0
    """It includes every chunk up to this number."""


class LastClaim(Record):
    org_id: str
    queue_id: str
    at: int


class JustStarted(Record):
    """A queue's running jobs that the index lists as queued, as far as the stream has seen."""

    queue_id: str
    job_ids: Ids = field(default_factory=Ids)
    keep_until: int


class CountedChanges(Record):
    """Changes from one minute of the stream that have been counted."""

    latest_at: int
    fingerprints: Fingerprints


class StreamMarker(Record):
    """The stream's records from `first_id` to `last_id` have been counted. No longer written."""

    first_id: str
    last_id: str
    keep_until: int


class TicketSweep(Record):
    """How far the reaper got in reissuing a queue's tickets from before `lost_before`."""

    queue_id: str
    lost_before: int
    position: str


class TickMark(Record):
    """Everything on the agenda up to here has been given a timer."""

    armed_until: int
