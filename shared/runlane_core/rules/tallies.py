"""Adding changes to jobs into each task's figures."""

from collections import defaultdict
from collections.abc import Container, Iterable, Iterator, Sequence
from typing import NamedTuple

from runlane_core.models.jobs import Status
from runlane_core.models.limits import HOUR_MS, MINUTE_MS
from runlane_core.records.base import replace
from runlane_core.records.counts import Counts, Series, Tallies, Tally, TallyChunk, TaskTotals
from runlane_core.records.jobs import Execution, Job
from runlane_core.rules import histograms
from runlane_core.rules.counting import JobEvent

NO_TASK = "(no task)"
OTHER = "(other)"
NOTHING = Tally(completed=0, failed=0, dead=0, waits={}, runs={})

# Together these keep a period's totals within DynamoDB's largest item.
MAX_DECLARED = 250
MAX_UNDECLARED = 50


class Periods(NamedTuple):
    length_ms: int
    in_window: int


PERIODS: dict[Series, Periods] = {
    "hour": Periods(5 * MINUTE_MS, 12),
    "day": Periods(HOUR_MS, 24),
    "week": Periods(6 * HOUR_MS, 28),
}


def period_of(series: Series, time: int) -> int:
    """When the period began that a time is in."""
    return 0 if series == "ever" else time - time % PERIODS[series].length_ms


def current_periods(series: Series, now: int) -> Sequence[int]:
    """This period so far and the others of its window, oldest first."""
    if series == "ever":
        return [0]
    length_ms, in_window = PERIODS[series]
    return [period_of(series, now) - n * length_ms for n in reversed(range(in_window))]


def expires_at(totals: TaskTotals) -> int | None:
    periods = PERIODS.get(totals.series)
    return totals.starts_at + (periods.in_window + 1) * periods.length_ms if periods else None


def add_changes(counts: Counts, events: Sequence[JobEvent]) -> Counts:
    added: defaultdict[tuple[int, str], list[Tally]] = defaultdict(list)
    for event in events:
        for job, tally in _tallies_of(event):
            added[period_of("hour", event.job.updated_at), job.task or NO_TASK].append(tally)
    by_period = {start: dict(tallies) for start, tallies in counts.tallies.items()}
    for (start, task), tallies in added.items():
        _add_to(by_period.setdefault(start, {}), task, total(tallies))
    return replace(counts, tallies=by_period)


def next_chunk(counts: Counts) -> TallyChunk:
    return TallyChunk(queue_id=counts.queue_id, number=counts.chunks + 1, tallies=counts.tallies)


def add_chunks(totals: TaskTotals, chunks: Sequence[TallyChunk]) -> TaskTotals:
    """Add those that the totals lack. `chunks` are in order, and leave none of those out."""
    added = [
        tallies
        for chunk in chunks
        if chunk.number > totals.last_chunk
        for start, tallies in chunk.tallies.items()
        if period_of(totals.series, start) == totals.starts_at
    ]
    if not added:
        return totals
    return replace(totals, tallies=merged([totals.tallies, *added]), last_chunk=chunks[-1].number)


def merged(several: Iterable[Tallies]) -> Tallies:
    result: Tallies = {}
    for tallies in several:
        for task, tally in tallies.items():
            _add_to(result, task, tally)
    return result


def total(tallies: Iterable[Tally]) -> Tally:
    completed, failed, dead, waits, runs = zip(NOTHING, *tallies, strict=True)
    return Tally(
        sum(completed), sum(failed), sum(dead), histograms.total(waits), histograms.total(runs)
    )


def limited(tallies: Tallies, series: Series, declared: Container[str]) -> Tallies:
    """Keep so many tasks, and add up the rest as one. Declared tasks have their own allowance.

    The busiest stay, except in the totals since the start. There the first stay, since a counter
    that was dropped and came back would have gone down.
    """
    names = [name for name in tallies if name != OTHER]
    if series != "ever":
        names.sort(key=lambda name: -(tallies[name].completed + tallies[name].failed))
    kept = {
        NO_TASK,
        *[name for name in names if name in declared][:MAX_DECLARED],
        *[name for name in names if name not in declared][:MAX_UNDECLARED],
    }
    return merged({name if name in kept else OTHER: tally} for name, tally in tallies.items())


def _tallies_of(event: JobEvent) -> Iterator[tuple[Job, Tally]]:
    """What a change adds, each with the job as it was when it had the task in question."""
    old, new = event.old, event.new
    if new and event.is_failure:
        yield new, NOTHING._replace(failed=1, dead=int(new.status is Status.DEAD))
    if old is None or new is None:
        return
    if event.moves and new.status is Status.RUNNING and new.execution:
        # A job that is handed back keeps its `run_at`, but didn't wait while a worker had it.
        since = max(old.due_since, (old.execution and old.execution.finished_at) or 0)
        yield new, NOTHING._replace(waits=histograms.of(new.execution.started_at - since))
    if event.is_success:
        yield old, NOTHING._replace(completed=1)
    # An attempt that a late success ends again may have been timed when its lease expired.
    was_timed = _run_ms(old.execution) is not None
    if (run_ms := _run_ms(event.ended_execution)) is not None and not was_timed:
        yield old, NOTHING._replace(runs=histograms.of(run_ms))


def _run_ms(execution: Execution | None) -> int | None:
    """None also for one that was handed back, since it may never have begun."""
    if execution is None or execution.finished_at is None:
        return None
    is_handed_back = execution.status == "released" and not execution.suspended
    return None if is_handed_back else execution.finished_at - execution.started_at


def _add_to(tallies: Tallies, task: str, tally: Tally) -> None:
    tallies[task] = total([tallies[task], tally]) if task in tallies else tally
