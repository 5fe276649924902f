"""The table's keys: where to look for each kind of record."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Generic, NamedTuple, TypeVar

from runlane_core.models.jobs import Status
from runlane_core.models.limits import MINUTE_MS
from runlane_core.records.accounts import ApiKey, Organization, RequestBudget, UniqueName, User
from runlane_core.records.base import Record
from runlane_core.records.counts import (
    CountedChanges,
    Counts,
    JustStarted,
    LastClaim,
    Series,
    StreamMarker,
    TallyChunk,
    TaskTotals,
    TicketSweep,
    TickMark,
)
from runlane_core.records.flow_control import (
    KeyWindow,
    LastTurn,
    Lock,
    LongPollSlot,
    RateWindow,
    Slot,
    TurnClock,
    Waiter,
)
from runlane_core.records.jobs import (
    Batch,
    Job,
    JobPart,
    LogChunk,
    PastDeath,
    PastExecution,
    SearchEntry,
)
from runlane_core.records.projects import (
    FlowVersion,
    Project,
    Queue,
    RetryPolicy,
    SyncUndo,
    Tombstone,
)
from runlane_core.records.schedules import Schedule, StrayEvent, Trigger
from runlane_core.records.steps import Orphans, Signal, SignalMark, StepChunk, Watcher
from runlane_core.records.tasks import Declarations, KeyHolder, Releases
from runlane_core.records.workers import ClaimReceipt, Worker
from runlane_core.rules import ids
from runlane_core.stores.schema import AGENDA, LISTING, RANKING, TABLE, Index

R_co = TypeVar("R_co", bound=Record, covariant=True)

# An index partition takes 1,000 writes a second, and DynamoDB never splits one whose sort keys only
# increase. So busy index ranges are spread over this many.
SHARDS = 4
QUEUE_ROTATION = 60


@dataclass(frozen=True)
class Key(Generic[R_co]):
    """An item's key, and the kind of record that is expected there."""

    pk: str
    sk: str
    kind: type[R_co] = field(compare=False)


class KeyRange(NamedTuple, Generic[R_co]):
    """The items of one partition whose sort keys start alike. Read consistently."""

    pk: str
    kind: type[R_co]
    prefix: str = ""

    def key(self, name: str) -> Key[R_co]:
        return Key(self.pk, self.prefix + name, self.kind)


@dataclass(frozen=True)
class IndexRange(Generic[R_co]):
    """Sorted index entries, over one or more partitions. A position is an entry's sort key.

    Indexes lag, so an entry is only a hint.
    """

    index: Index
    name: str
    kind: type[R_co]
    shards: int = 1

    @property
    def partitions(self) -> list[str]:
        return [f"{self.name}#{shard}" for shard in range(self.shards)]

    def entry(self, record_id: str, position: str) -> dict[str, str]:
        partition = f"{self.name}#{int(record_id[:4], 16) % self.shards}"
        return {self.index.partition_key: partition, self.index.sort_key: position}


class Span(NamedTuple):
    """The entries of jobs that are strictly between two positions."""

    index_range: IndexRange[Job]
    after: str | None = None
    before: str | None = None


# Accounts and projects


def organization(org_id: str) -> Key[Organization]:
    return Key(f"org#{org_id}", "-", Organization)


def users(org_id: str) -> KeyRange[User]:
    return KeyRange(f"users#{org_id}", User)


def api_keys(org_id: str) -> KeyRange[ApiKey]:
    return KeyRange(f"keys#{org_id}", ApiKey)


def unique_name(scope: str, name: str) -> Key[UniqueName]:
    return Key(f"name#{ids.digest(scope, name)}", "-", UniqueName)


def request_budget(subject: str, minute: int) -> Key[RequestBudget]:
    return Key(f"budget#{subject}", str(minute), RequestBudget)


def projects(org_id: str) -> KeyRange[Project]:
    return KeyRange(f"projects#{org_id}", Project)


def retry_policies(org_id: str) -> KeyRange[RetryPolicy]:
    return KeyRange(f"policies#{org_id}", RetryPolicy)


def queues(org_id: str) -> KeyRange[Queue]:
    return KeyRange(f"queues#{org_id}", Queue)


def declarations(queue_id: str) -> Key[Declarations]:
    return Key(f"tasks#{queue_id}", "-", Declarations)


def releases(project_id: str) -> KeyRange[Releases]:
    return KeyRange(f"releases#{project_id}", Releases)


def sync_undo(sync_id: str) -> Key[SyncUndo]:
    return Key(f"undo#{sync_id}", "-", SyncUndo)


def flow_versions(project_id: str) -> KeyRange[FlowVersion]:
    return KeyRange(f"flows#{project_id}", FlowVersion)


def flow_version(project_id: str, number: int) -> Key[FlowVersion]:
    return flow_versions(project_id).key(f"{number:010}")


def queue_rotation(turn: int) -> IndexRange[Queue]:
    """A sixtieth of the deployment's queues. The reaper visits one such group each minute."""
    return IndexRange(LISTING, f"queues#{turn % QUEUE_ROTATION}", Queue)


def queue_rotation_of(queue_id: str) -> IndexRange[Queue]:
    return queue_rotation(int(queue_id[:8], 16))


ORGANIZATIONS = IndexRange(LISTING, "orgs", Organization)
TOMBSTONES = KeyRange("tombstones", Tombstone)

# Jobs


def job(any_id: str) -> Key[Job]:
    """The key of the job with that id, or with an execution or a dead letter of that id."""
    return Key(f"job#{ids.stem(any_id)}", "-", Job)


def batch(batch_id: str) -> Key[Batch]:
    """Batches share the jobs' keys, so that an idempotency key can't make one of each."""
    return Key(job(batch_id).pk, "-", Batch)


def at_job_id(job_id: str) -> Key[Record]:
    """The key of whatever stands at a job's id, such as the marker of one that was discarded."""
    return Key(job(job_id).pk, "-", Record)


def key_holder(digest: str) -> Key[KeyHolder]:
    return Key(f"holder#{digest}", "-", KeyHolder)


def job_parts(job_id: str, created_at: int) -> KeyRange[JobPart]:
    return KeyRange(job(job_id).pk, JobPart, f"{created_at}#")


def past_executions(job_id: str, created_at: int) -> KeyRange[PastExecution]:
    return KeyRange(job(job_id).pk, PastExecution, f"{created_at}#execution#")


def past_death(job_id: str, created_at: int, number: int) -> Key[PastDeath]:
    return Key(job(job_id).pk, f"{created_at}#death#{number:010}", PastDeath)


def log_chunks(job_id: str, created_at: int, execution: int) -> KeyRange[LogChunk]:
    return KeyRange(job(job_id).pk, LogChunk, f"{created_at}#log#{execution:010}#")


@lru_cache(maxsize=1024)  # Each write of a job asks.
def jobs_in(queue_id: str, status: Status) -> IndexRange[Job]:
    """By when they were made.

    The queued range leaves out those in `parked_jobs`, and keeps those that have just started.
    The scheduled range leaves out those in `suspended_jobs`.
    """
    return IndexRange(LISTING, f"{queue_id}#{status}", Job, SHARDS)


def parked_jobs(queue_id: str) -> IndexRange[Job]:
    """Queued jobs that claims don't take by age: those that are parked or have a turn."""
    return IndexRange(LISTING, f"{queue_id}#parked", Job, SHARDS)


def suspended_jobs(queue_id: str) -> IndexRange[Job]:
    return IndexRange(LISTING, f"{queue_id}#suspended", Job, SHARDS)


def job_ranges(
    queue_id: str, statuses: Iterable[Status] = Status, suspended: bool | None = None
) -> list[IndexRange[Job]]:
    """The index ranges of those statuses, in the order that jobs move through them.

    `suspended` keeps only the range of suspended jobs, or if false only the others.
    """
    index_ranges = []
    for status in statuses:
        if status is Status.SCHEDULED and suspended is not False:
            index_ranges.append(suspended_jobs(queue_id))
        if suspended:
            continue
        if status is Status.QUEUED:
            index_ranges.append(parked_jobs(queue_id))
        index_ranges.append(jobs_in(queue_id, status))
    return index_ranges


def job_position(of: Job) -> str:
    return made_at(of.created_at, of.serial, of.id)


def made_at(created_at: int, serial: int, job_id: str) -> str:
    """A job's position among those that are listed by when they were made."""
    return f"{moment(created_at)}{serial:04}{job_id}"


def search_entries(queue_id: str) -> IndexRange[SearchEntry]:
    """By their terms, and then by when their jobs were made."""
    return IndexRange(TABLE, f"search#{queue_id}", SearchEntry, SHARDS)


def search_entry(of: SearchEntry) -> Key[SearchEntry]:
    keys = search_entries(of.queue_id).entry(id_at(of.position), of.term + of.position)
    return Key(keys[TABLE.partition_key], keys[TABLE.sort_key], SearchEntry)


def front(queue_id: str) -> IndexRange[Job]:
    """Jobs with a priority or a turn, and jobs handed back."""
    return IndexRange(RANKING, f"{queue_id}#front", Job)


def front_position(of: Job) -> str:
    """Its rank. Within a priority, jobs with a turn come between those handed back and the rest."""
    if not of.has_turn:
        return of.rank
    return f"{turn_positions(of.priority)[0]}{of.turn:022}{moment(of.run_at)}{of.serial:04}{of.id}"


def turn_positions(priority: int) -> tuple[str, str]:
    """The positions in the front between which a priority's jobs with a turn are."""
    return f"{1000 - priority:04}0t", f"{1000 - priority:04}0u"


def priority_of_turn(position: str) -> int | None:
    """The priority of the job at a position in the front, if that job has a turn."""
    return 1000 - int(position[:4]) if position[4:6] == "0t" else None


def plain_jobs(queue_id: str, priority: int) -> Span:
    """A priority's claimable jobs that have no turn, oldest first."""
    if not priority:
        return Span(jobs_in(queue_id, Status.QUEUED))
    return Span(front(queue_id), turn_positions(priority)[1], f"{1000 - priority:04}2")


def dead_jobs(queue_id: str) -> IndexRange[Job]:
    """By when they died."""
    return IndexRange(RANKING, f"{queue_id}#dead", Job, SHARDS)


def replayed_deaths(queue_id: str) -> IndexRange[PastDeath]:
    return IndexRange(RANKING, f"{queue_id}#replayed", PastDeath, SHARDS)


def death_position(failed_at: int, job_id: str, number: int) -> str:
    return f"{moment(failed_at)}{job_id}{number:010}"


def death_at(position: str) -> tuple[str, int]:
    """The job's id and the death's number."""
    return position[13:-10], int(position[-10:])


def batches(queue_id: str) -> IndexRange[Batch]:
    return IndexRange(LISTING, f"{queue_id}#batches", Batch)


# Durable steps


def step_chunks(family_id: str) -> KeyRange[StepChunk]:
    return KeyRange(f"steps#{family_id}", StepChunk)


def chunk_name(end: int) -> str:
    """By the number after its last entry, so that a read can start at the chunk of any entry."""
    return f"{end:016}"


def step_bodies(queue_id: str, family_id: str) -> str:
    """What owns the large results in a job's log, in the bucket."""
    return f"{queue_id}/steps/{family_id}"


def watchers(topic: str, subject: str) -> KeyRange[Watcher]:
    return KeyRange(f"watchers#{topic}", Watcher, f"{subject}#")


def signal_watchers(topic: str) -> KeyRange[Watcher]:
    """A signal's key has its topic to itself, so a read can start anywhere."""
    return KeyRange(f"watchers#{topic}", Watcher)


def orphans(family_id: str) -> Key[Orphans]:
    return Key(f"orphans#{family_id}", "-", Orphans)


def signals(project_id: str, key: str) -> KeyRange[Signal]:
    return KeyRange(f"signals#{ids.digest(project_id, key)}", Signal)


def signal_name(number: int) -> str:
    return f"{number:016}"


def signal_mark(project_id: str, key: str, idempotency_key: str | None = None) -> Key[SignalMark]:
    return Key(f"signal#{ids.digest(project_id, key, idempotency_key)}", "-", SignalMark)


# Limits and workers


def slots(queue_id: str, pool: str | None = None) -> KeyRange[Slot]:
    return KeyRange(f"slots#{queue_id}", Slot, f"{pool}#" if pool else "")


def waiters(queue_id: str, pool: str | None = None) -> KeyRange[Waiter]:
    return KeyRange(f"waiters#{queue_id}", Waiter, f"{pool}#" if pool else "")


def rate_window(queue_id: str) -> Key[RateWindow]:
    return Key(f"rate#{queue_id}", "-", RateWindow)


def turns(queue_id: str) -> KeyRange[Record]:
    """All that a queue keeps for fairness."""
    return KeyRange(f"turns#{queue_id}", Record)


def turn_clock(queue_id: str, priority: int) -> Key[TurnClock]:
    return Key(turns(queue_id).pk, f"clock#{priority}", TurnClock)


def last_turn(queue_id: str, priority: int, key: str) -> Key[LastTurn]:
    return Key(turns(queue_id).pk, ids.digest(priority, key), LastTurn)


def key_windows(queue_id: str) -> KeyRange[KeyWindow]:
    return KeyRange(f"rates#{queue_id}", KeyWindow)


def locks(org_id: str) -> KeyRange[Lock]:
    return KeyRange(f"locks#{org_id}", Lock)


def workers(org_id: str) -> KeyRange[Worker]:
    return KeyRange(f"workers#{org_id}", Worker)


def claim_receipt(org_id: str, claim_id: str) -> Key[ClaimReceipt]:
    return Key(f"claim#{ids.digest(org_id, claim_id)}", "-", ClaimReceipt)


LONG_POLL_SLOTS = KeyRange("seats", LongPollSlot)
ONLINE_WORKERS = IndexRange(LISTING, "workers", Worker)

# Schedules and events


def schedule(schedule_id: str) -> Key[Schedule]:
    return Key(f"schedule#{schedule_id}", "-", Schedule)


def schedules(queue_id: str) -> IndexRange[Schedule]:
    return IndexRange(LISTING, f"{queue_id}#schedules", Schedule)


def schedule_position(of: Schedule) -> str:
    return moment(of.created_at) + of.id


def overdue_schedules(org_id: str) -> IndexRange[Schedule]:
    """A position is the queue's id and then the schedule's."""
    return IndexRange(RANKING, f"{org_id}#overdue", Schedule)


def triggers(org_id: str) -> KeyRange[Trigger]:
    return KeyRange(f"triggers#{org_id}", Trigger)


STRAY_EVENTS = KeyRange("strays", StrayEvent)
DUE: IndexRange[Record] = IndexRange(AGENDA, "due", Record, SHARDS)

# Counts, and the progress of background work


def counts(org_id: str) -> KeyRange[Counts]:
    return KeyRange(f"counts#{org_id}", Counts)


def tally_chunks(queue_id: str) -> KeyRange[TallyChunk]:
    return KeyRange(f"tallies#{queue_id}", TallyChunk)


def task_totals(queue_id: str, series: Series) -> KeyRange[TaskTotals]:
    """By when their periods began."""
    return KeyRange(f"totals#{queue_id}#{series}", TaskTotals)


def last_claims(org_id: str) -> KeyRange[LastClaim]:
    return KeyRange(f"claims#{org_id}", LastClaim)


def counted_changes(at: int) -> KeyRange[CountedChanges]:
    """The records of counted changes in this time's minute, ordered by their latest change."""
    return KeyRange(f"changes#{at // MINUTE_MS}", CountedChanges)


def stream_marker(first_id: str) -> Key[StreamMarker]:
    return Key(f"counted#{first_id}", "-", StreamMarker)


def just_started(queue_id: str) -> Key[JustStarted]:
    return Key(f"started#{queue_id}", "-", JustStarted)


def ticket_sweep(queue_id: str) -> Key[TicketSweep]:
    return Key(f"sweep#{queue_id}", "-", TicketSweep)


LIVE_COUNTS = IndexRange(LISTING, "live", Counts)
TICK_MARK = Key("tick", "-", TickMark)


def moment(ms: int) -> str:
    """A time as the start of a position. It sorts before every position at that time."""
    return f"{ms:013}"


def id_at(position: str) -> str:
    """The id that ends a position, in every index range but those of dead letters."""
    return position[-36:]


def moment_of(position: str) -> int:
    """The time that starts a position."""
    return int(position[:13])
