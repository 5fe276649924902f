"""One attempt at a job: find its task, call it, and turn what happens into a completion."""

import asyncio
import decimal
import inspect
import logging
import traceback
from collections.abc import Callable, Coroutine
from contextlib import closing
from contextvars import copy_context
from typing import Any, TypeAlias

from runlane.app import App
from runlane.durations import to_ms
from runlane.errors import (
    InvalidStep,
    PayloadTooLarge,
    RunlaneError,
    SignalTimeout,
    StepFailed,
    TaskInterrupted,
)
from runlane.execution import django_connections, forks
from runlane.execution.report_buffer import ReportBuffer
from runlane.execution.steps.durable import DurableSteps
from runlane.outcomes import Outcome, Reject, Requeue, Response, Retry
from runlane.tasks.arguments import UnknownArgument
from runlane.tasks.attempts import Attempt
from runlane.tasks.entries import Recorder, log_line, stack_of
from runlane.tasks.job import Job, as_current
from runlane.tasks.metrics import Meter
from runlane.tasks.task import Task
from runlane_core.models import limits, wire
from runlane_core.models.fields import cut
from runlane_core.models.workers import ClaimedJob, JobCompletion

Awaiter: TypeAlias = Callable[[Coroutine[Any, Any, Any]], Any]
"""Runs an async task to its end, from sync code."""

UNKNOWN_TASK_DELAY_MS = 10 * limits.SECOND_MS
UNKNOWN_TASK_TIMEOUT_MS = limits.HOUR_MS

_UNKNOWN_TASK = "unknown task"
_UNKNOWN_ARGUMENT = "unknown argument"
_MAX_OUTCOME_BYTES = limits.MAX_REQUEST_BYTES - 5 * limits.MIB // 4  # The rest is for logs.

_log = logging.getLogger("runlane.worker")


def execute(app: App, claimed: ClaimedJob, *, awaiter: Awaiter = asyncio.run) -> JobCompletion:
    """Run a job outside a worker. With no heartbeats, the completion has its logs and progress."""
    meter = Meter()
    buffer = ReportBuffer(meter)
    completion = run(app, Job(app, claimed, buffer.add), buffer.add, awaiter)
    if totals := meter.take():
        app.on_metrics.notify(totals)
    return buffer.attach_to(completion)


def run(app: App, job: Job, record: Recorder, awaiter: Awaiter) -> JobCompletion:
    """Call the job's task. Whatever it returns or raises becomes a valid completion."""
    # In a context of its own, so that what one attempt sets, such as a tenant, no other sees.
    return copy_context().run(_run_in_hooks, app, Attempt(job), record, awaiter)


def completion_of(claimed: ClaimedJob, **fields: Any) -> JobCompletion:
    return JobCompletion.parse({"job_id": claimed.id, "lease_token": claimed.lease_token, **fields})


def describe(error: BaseException) -> str:
    return cut(f"{type(error).__name__}: {text_of(error)}".removesuffix(": "))


def text_of(error: BaseException) -> str:
    """The error's message, short enough to store, even if its own `__str__` is broken."""
    return cut(str(traceback.TracebackException(type(error), error, None, compact=True)))


def _run_in_hooks(app: App, attempt: Attempt, record: Recorder, awaiter: Awaiter) -> JobCompletion:
    job = attempt.job
    decimal.setcontext(decimal.getcontext().copy())  # Tasks change this variable's value in place.
    with as_current(job), django_connections.recycled():
        try:
            with app.around_attempt.entered(attempt):
                attempt.completion = _run_task(app, attempt, record, awaiter)
        except Exception as error:  # noqa: BLE001 - It must not stop the worker.
            _log.exception("an around_attempt hook failed")
            return attempt.completion or _failure(job, error)
    return attempt.completion


def _run_task(app: App, attempt: Attempt, record: Recorder, awaiter: Awaiter) -> JobCompletion:
    job, task = attempt.job, None

    def judge(error: BaseException) -> JobCompletion:
        return _completion_for_error(app, job, task, record, error)

    steps = job.steps = DurableSteps(job, judge)
    try:
        with closing(steps):
            task = _task_for(app, job)
            value = _call_task(app, job, task, steps, awaiter)
        if not steps.run.ending:
            return _completion_for_result(job, task, value)
    except BaseException as error:  # noqa: BLE001 - SystemExit too ends only this attempt.
        if not steps.run.ending:
            attempt.error = failure = _failed_step_in(error) or error
            if isinstance(failure, StepFailed) and failure in steps.run.explained:
                return completion_of(job.info, outcome="rejected", error=text_of(failure))
            return judge(failure)
    completion, attempt.error = steps.run.ending
    return completion


def _completion_for_error(
    app: App, job: Job, task: Task[..., Any] | None, record: Recorder, error: BaseException
) -> JobCompletion:
    if isinstance(error, Outcome):
        try:
            return _completion_for_outcome(job, error)
        except Exception as failure:  # noqa: BLE001 - It fails the attempt in the outcome's place.
            error = failure
    if not job.cancelled:
        record(log_line("error", stack_of(error)))
        # The hooks go first: an error tracker that also reads the log keeps its first report.
        app.on_error.notify(job, error)
        _log.error("%s raised", job.task or "the handler", exc_info=error)
    # After a timeout or a lost lease, whatever the task raises comes of being interrupted.
    if job.cancelled or isinstance(error, TaskInterrupted):
        return _failure(job, error)
    if isinstance(error, StepFailed | SignalTimeout | InvalidStep):  # A retry would meet the same.
        return completion_of(job.info, outcome="rejected", error=text_of(error))
    if task and not task.retries(error):
        return completion_of(job.info, outcome="rejected", error=describe(error))
    return _failure(job, error)


def _failed_step_in(error: BaseException) -> BaseException | None:
    """A TaskGroup wraps it in a group."""
    if isinstance(error, BaseExceptionGroup):
        return next(filter(None, map(_failed_step_in, error.exceptions)), None)
    return error if isinstance(error, StepFailed | SignalTimeout) else None


def _failure(job: Job, error: BaseException) -> JobCompletion:
    return completion_of(job.info, outcome="failed", error=describe(error))


def _call_task(
    app: App, job: Job, task: Task[..., Any], steps: DurableSteps, awaiter: Awaiter
) -> Any:
    try:
        # Every step of a flow gets the same payload, and takes from it what it needs.
        arguments = task.arguments.from_payload(
            job.payload,
            ignore_unknown=job.flow_step is not None,
            source=job.info.source_of("payload"),
        )
    except UnknownArgument as unknown:
        raise _for_newer_worker(job, _UNKNOWN_ARGUMENT, unknown.message) from None
    if job.info.step_log_length:
        steps.run.read_log()
    value = None  # The result, if a hook swallows the task's exception.
    with app.around_run.entered(job):
        with forks.contained():
            value = _as_value_or_coroutine(task.arguments.call(arguments, job))
        if inspect.iscoroutine(value):
            with closing(value):  # It may be cancelled before it starts.
                value = awaiter(django_connections.with_own_connections(_awaited(value, steps)))
        if isinstance(value, Outcome):
            raise value
    return value


async def _awaited(task: Coroutine[Any, Any, Any], steps: DurableSteps) -> Any:
    try:
        with forks.contained():
            return await task
    finally:
        await steps.finish_running()


def _as_value_or_coroutine(returned: Any) -> Any:
    """A generator's code has yet to run, so it is run to its end, and gives a list."""

    async def finish() -> Any:
        return [each async for each in returned] if inspect.isasyncgen(returned) else await returned

    if inspect.isgenerator(returned):
        return list(returned)
    is_pending = inspect.isasyncgen(returned) or inspect.isawaitable(returned)
    return finish() if is_pending and not inspect.iscoroutine(returned) else returned


def _task_for(app: App, job: Job) -> Task[..., Any]:
    if job.task and job.task not in app.tasks:
        app.on_unknown_task.notify(job.task)
    if job.task in app.tasks:
        return app.tasks[job.task]
    if job.task is None:
        if task := app.task_for_unnamed_jobs(job.queue):
            return task
        problem = f"the job names no task, and the queue {job.queue!r} has no single handler"
    else:
        problem = f"the app {app.name!r} has no task named {job.task!r}"
    raise _for_newer_worker(job, _UNKNOWN_TASK, problem)


def _for_newer_worker(job: Job, kind: str, problem: str) -> Exception:
    """In the middle of a deploy, another worker may have the task, or take the argument."""
    if _unknown_for_ms(job, kind) >= UNKNOWN_TASK_TIMEOUT_MS:
        return LookupError(f"{kind}: {problem}")
    _log.warning("%s; leaving the job for another worker", problem)
    return Requeue(f"{kind}: {problem}", delay=UNKNOWN_TASK_DELAY_MS / 1000)


def _unknown_for_ms(job: Job, kind: str) -> int:
    """How long workers have been releasing the job for this reason, by the server's clock."""
    info = job.info
    if (to_ms(info.updated_at - info.created_at) or 0) < UNKNOWN_TASK_TIMEOUT_MS:
        return 0
    # An old job may have spent that time waiting for its `run_at`, or behind a backlog.
    executions = job.app.client.get_job(job.id).executions
    refusals = (each for each in executions if kind in (each.error_message or ""))
    since = min((each.started_at for each in refusals), default=info.updated_at)
    return to_ms(info.updated_at - since) or 0


def _completion_for_result(job: Job, task: Task[..., Any], value: Any) -> JobCompletion:
    fields: dict[str, Any] = {"outcome": "succeeded"}
    if isinstance(value, Response):
        fields["code"], value = value.code, value.result
    if job.published:
        fields["publish"] = job.published
    result = task.arguments.to_result(value)
    try:
        completion = completion_of(job.info, result=result, **fields)
    except RunlaneError as error:
        raise error.at("what the task returned can't be stored") from None
    if job.published and (size := wire.size_of(completion)) > _MAX_OUTCOME_BYTES:
        raise PayloadTooLarge(
            f"the result and the published jobs are {size:,} bytes;"
            f" the limit is {_MAX_OUTCOME_BYTES:,}"
        )
    return completion


def _completion_for_outcome(job: Job, outcome: Outcome) -> JobCompletion:
    cause = describe(outcome.__cause__) if outcome.__cause__ else type(outcome).__name__
    reason = cut(str(outcome)) or cause
    if isinstance(outcome, Retry | Requeue):
        name = "failed" if isinstance(outcome, Retry) else "released"
        return completion_of(job.info, outcome=name, error=reason, delay_ms=outcome.delay_ms)
    if isinstance(outcome, Reject) and outcome.queue and not job.cancelled:
        _forward(job, outcome.queue, outcome.task)
        reason = f"{reason} (passed to {outcome.queue})"
    return completion_of(job.info, outcome="rejected", error=reason)


def _forward(job: Job, queue: str, task: str | None) -> None:
    if queue == job.queue and task in (None, job.task):
        raise ValueError("a job can't be rejected to itself; raise Requeue or Retry instead")
    # Enqueue before rejecting, so that a crash between the two loses nothing. If the job then
    # runs again, the idempotency key prevents a second copy. A replay gets a key of its own.
    metadata = wire.with_digits(job.metadata, job.info.source_of("metadata"))
    draft = job.app.prepare(
        queue=queue,
        task=task,
        data=job.data,
        metadata={k: v for k, v in metadata.items() if k != "jobType"} or None,
        idempotency_key=f"rejected:{job.id}" + (f":{job.info.run}" if job.info.run > 1 else ""),
    )
    draft.payload = wire.with_digits(job.payload, job.info.source_of("payload"))
    draft.enqueue()
