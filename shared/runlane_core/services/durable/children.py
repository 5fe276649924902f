"""Starting a job's children, and collecting their outcomes into its log."""

from collections.abc import Iterator, Sequence
from typing import Any

from runlane_core.backend import Backend
from runlane_core.errors import BadRequest
from runlane_core.models import wire
from runlane_core.models.jobs import JobInfo, Status
from runlane_core.models.limits import MAX_BATCH, MIB
from runlane_core.models.steps import ChildRange, CollectChildren, StartChildren, StepPage
from runlane_core.records.base import Body, replace
from runlane_core.records.jobs import Job
from runlane_core.records.steps import Child, Wait
from runlane_core.rules import follow_ups, ranges, step_log, waits
from runlane_core.rules.roles import Caller
from runlane_core.services.accounts import access
from runlane_core.services.common import job_views
from runlane_core.services.durable import recording
from runlane_core.services.durable.recording import Addition
from runlane_core.services.engine.families import ChildReader
from runlane_core.services.engine.job_builder import JobBuilder
from runlane_core.stores.aws import chunks
from runlane_core.stores.bodies import lost_body

_OUTCOMES_BYTES = 3 * MIB
"""For one entry, which must fit in an answer."""
_OUTCOME_BYTES = 60


def start(backend: Backend, caller: Caller, job: Job, request: StartChildren) -> StepPage:
    def decide() -> Addition:
        _check_numbers(backend, job, request.after, field="after")
        JobBuilder(backend, caller).check_all(request.jobs, job.queue_id, field="jobs")
        now, first = backend.clock.now(), step_log.of(job).children
        entry = replace(
            recording.entry_for(request, now),
            kind=request.kind,
            status="started",
            children=((first, first + len(request.jobs)),),
            after=ranges.of(request.after),
        )
        child = Child(family=step_log.family_of(job), step=request.name, after=entry.after)
        specs = Body.of(request.jobs)
        return Addition(
            [entry], None, lambda new: follow_ups.with_children(new, specs, child, first, now)
        )

    return recording.add(backend, job, request, decide)


def collect(backend: Backend, job: Job, request: CollectChildren) -> StepPage:
    """Record as many outcomes as fit in an entry, or else a wait for those that haven't ended."""

    def decide() -> Addition:
        _check_numbers(backend, job, request.children, field="children")
        entry = replace(recording.entry_for(request, backend.clock.now()), kind=request.kind)
        numbers, family = sorted(set(request.children)), step_log.family_of(job)
        finished: dict[int, Job | None] = {}
        size = 0
        for number, child in _read(backend, job, numbers):
            if waits.is_unfinished(child, family):
                wait = Wait(
                    kind="children",
                    number=request.position,
                    name=request.name,
                    family=family,
                    children=ranges.of(each for each in numbers if each >= number),
                )
                return Addition(
                    [replace(entry, status="waiting", children=ranges.of(numbers))], wait
                )
            size += _outcome_bytes(child)
            if finished and size > _OUTCOMES_BYTES:
                break
            finished[number] = child
        outcomes = _outcomes(backend, finished)
        errors = [each["error"] for each in outcomes if "error" in each]
        is_last = len(finished) == len(numbers)
        collected = replace(
            entry,
            status=("failed" if errors else "completed") if is_last else "collected",
            result=Body.of(outcomes),
            error=errors[0] if errors else None,
            children=ranges.of(finished),
            has_failure=bool(errors),
        )
        return Addition([collected])

    return recording.add(backend, job, request, decide)


def show(backend: Backend, caller: Caller, job: Job, query: ChildRange) -> list[JobInfo]:
    """Leaves out those that aren't stored, or are in a project that the caller can't see."""
    numbers = range(query.first, min(query.first + query.limit, step_log.of(job).children))
    family_id = step_log.family_of(job).id
    found = access.jobs(backend, caller, (step_log.child_id(family_id, each) for each in numbers))
    return job_views.show_briefly(list(found.values()))


def _check_numbers(backend: Backend, job: Job, numbers: Sequence[int], *, field: str) -> None:
    """Make sure that these children have been made, so that one which is missing has gone."""
    if numbers and max(numbers) >= step_log.of(job).children:
        raise BadRequest(f"{field}: the job has started no child number {max(numbers)}")
    if numbers and job.is_starting_children:
        recording.finish_orders(backend, job)


def _read(backend: Backend, job: Job, numbers: list[int]) -> Iterator[tuple[int, Job | None]]:
    # The first alone often shows that the job must wait.
    for page in (numbers[:1], *chunks(numbers[1:], MAX_BATCH)):
        yield from ChildReader(backend).read(step_log.family_of(job), page).items()


def _outcome_bytes(child: Job | None) -> int:
    if child and child.status is Status.COMPLETED:
        return _OUTCOME_BYTES + (child.result.size if child.result else 0)
    return _OUTCOME_BYTES + wire.size_of(waits.cause_of(child))


def _outcomes(backend: Backend, children: dict[int, Job | None]) -> list[dict[str, Any]]:
    loaded = backend.bodies.load_all(c.result for c in children.values() if c and c.result)

    def outcome_of(child: Job | None) -> dict[str, Any]:
        if child is None or child.status is not Status.COMPLETED:
            status = child.status if child else Status.CANCELLED
            return {"status": status, "error": waits.cause_of(child)}
        result = child.result and loaded.get(child.result, child.result)
        if result and result.text is None:
            return {"status": Status.DEAD, "error": lost_body(result.key).message}
        return {"status": child.status, "result": result and result.verbatim()}

    return [{"child": number, **outcome_of(child)} for number, child in children.items()]
