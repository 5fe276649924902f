"""OpenTelemetry: one trace from the code that enqueues a job through all that follows from it.

Spans follow the semantic conventions for messaging, and the context travels in the job's metadata.
"""

import threading
from collections.abc import Iterator, Mapping
from contextlib import ExitStack
from typing import Any
from weakref import WeakSet

from opentelemetry import context, propagate, trace
from opentelemetry.trace import Link, Span, SpanKind, StatusCode, TracerProvider

from runlane.app import App
from runlane.enqueueing.drafts import Draft
from runlane.errors import ProcessDied, TaskTimeout
from runlane.execution.attempt import describe
from runlane.outcomes import Outcome, Requeue
from runlane.tasks.attempts import Attempt
from runlane.tasks.job import Job
from runlane_core import __version__
from runlane_core.models import limits, wire

__all__ = ["instrument"]

_FLUSH_TIMEOUT_MS = 2 * limits.SECOND_MS

_instrumented: WeakSet[App] = WeakSet()


def instrument(app: App, *, tracer_provider: TracerProvider | None = None) -> None:
    """Trace an app's jobs, by default with the global provider. A second call does nothing."""
    if app not in _instrumented:
        _instrumented.add(app)
        tracing = _Tracing(app, tracer_provider)
        app.around_enqueue(tracing.enqueue)
        app.around_attempt(tracing.process)
        app.on_error(tracing.child_ended)


class _Tracing:
    def __init__(self, app: App, provider: TracerProvider | None) -> None:
        self._app = app
        self._provider = provider
        self._tracer = trace.get_tracer("runlane", __version__, provider)
        self._run_here: WeakSet[Job] = WeakSet()

    def enqueue(self, drafts: list[Draft[Any]]) -> Iterator[None]:
        """A `send` span for the request, or a `create` span for each job that is made later."""
        with ExitStack() as stack:
            if drafts[0].is_follow_up:
                spans = [self._producer_span("create", [draft]) for draft in drafts]
            else:
                spans = [self._producer_span("send", drafts)]
                stack.callback(context.detach, context.attach(trace.set_span_in_context(spans[0])))
            for span in spans:
                stack.callback(span.end)
            try:
                yield
            except Exception as error:
                for span in spans:
                    _mark_failed(span, error)
                raise
            if len(drafts) == 1 and drafts[0].job_id:
                spans[0].set_attribute("messaging.message.id", drafts[0].job_id)

    def process(self, attempt: Attempt) -> Iterator[None]:
        job = attempt.job
        self._run_here.add(job)
        creation = _creation_context(job.metadata)
        span = self._consumer_span(job, creation)
        once = threading.Lock()

        def end(outcome: str | None, error: BaseException | None) -> None:
            if once.acquire(blocking=False):
                _end(span, outcome, error)

        def end_interrupted() -> None:
            end("failed" if job.interrupted_by else "cancelled", job.interrupted_by)

        job.on_cancel(end_interrupted)  # A task that has timed out may never return.
        token = context.attach(trace.set_span_in_context(span, creation))
        try:
            yield
        finally:
            context.detach(token)
            if job.cancelled:
                end_interrupted()
            else:
                end(attempt.completion.outcome if attempt.completion else None, attempt.error)
            if job.worker_id is None:  # Lambda freezes the process as soon as it has answered.
                self._flush()

    def child_ended(self, job: Job, error: BaseException) -> None:
        """A child process that is killed takes its span with it, so the worker writes one."""
        if isinstance(error, TaskTimeout | ProcessDied) and job not in self._run_here:
            claimed_at_ns = round(job.info.updated_at.timestamp() * 1e9)
            span = self._consumer_span(job, _creation_context(job.metadata), claimed_at_ns)
            _end(span, "failed", error)

    def _producer_span(self, operation: str, drafts: list[Draft[Any]]) -> Span:
        """Start a span, and make it the parent of each job that wasn't given one."""
        given = [_links(_creation_context(draft.options.get("metadata") or {})) for draft in drafts]
        queues = {draft.queue for draft in drafts}
        tasks = {draft.options.get("task") for draft in drafts}
        span = self._start(
            operation,
            queues.pop() if len(queues) == 1 else None,
            {
                "messaging.batch.message_count": len(drafts) if len(drafts) > 1 else None,
                "messaging.runlane.task": tasks.pop() if len(tasks) == 1 else None,
            },
            kind=SpanKind.CLIENT if all(given) and operation == "send" else SpanKind.PRODUCER,
            links=[link for links in given for link in links],
        )
        carrier: dict[str, str] = {}
        propagate.inject(carrier, trace.set_span_in_context(span))
        for draft, links in zip(drafts, given, strict=True):
            if not links:
                _add_what_fits(draft, carrier)
        return span

    def _consumer_span(self, job: Job, creation: context.Context, at_ns: int | None = None) -> Span:
        # Whatever span is current, such as a Lambda invocation's, is linked and is not the parent.
        links = _links(creation) + _links(context.get_current())
        attributes = {
            "messaging.message.id": job.id,
            "messaging.client.id": job.worker_id,
            "messaging.runlane.task": job.task,
            "messaging.runlane.attempt": job.attempt,
            "messaging.runlane.step": job.flow_step,
        }
        options = {"kind": SpanKind.CONSUMER, "context": creation, "start_time": at_ns}
        return self._start("process", job.queue_if_known, attributes, links=links, **options)

    def _start(
        self, operation: str, queue: str | None, attributes: Mapping[str, Any], **options: Any
    ) -> Span:
        destination = queue and self._app.full_name(queue)
        attributes = {
            "messaging.system": "runlane",
            "messaging.operation.name": operation,
            "messaging.operation.type": operation,
            "messaging.destination.name": destination,
            **attributes,
        }
        return self._tracer.start_span(
            f"{operation} {destination}" if destination else operation,
            attributes={name: value for name, value in attributes.items() if value is not None},
            **options,
        )

    def _flush(self) -> None:
        provider = self._provider or trace.get_tracer_provider()
        if force_flush := getattr(provider, "force_flush", None):  # Only the SDK's has one.
            force_flush(_FLUSH_TIMEOUT_MS)


def _creation_context(metadata: Mapping[str, Any]) -> context.Context:
    carrier = {name: value for name, value in metadata.items() if isinstance(value, str)}
    return propagate.extract(carrier, context.Context())


def _links(within: context.Context) -> list[Link]:
    span_context = trace.get_current_span(within).get_span_context()
    return [Link(span_context)] if span_context.is_valid else []


def _add_what_fits(draft: Draft[Any], carrier: dict[str, str]) -> None:
    """Tracing must neither replace the caller's metadata nor push it over its limit."""
    given = draft.options.get("metadata") or {}
    for entries in (carrier, {name: text for name, text in carrier.items() if name != "baggage"}):
        if entries and wire.size_of(entries | given) <= limits.MAX_SMALL_JSON_BYTES:
            draft.add_metadata(**entries | given)
            return


def _end(span: Span, outcome: str | None, error: BaseException | None) -> None:
    span.set_attribute("messaging.runlane.outcome", outcome or "failed")
    if error and not isinstance(error, Requeue):
        _mark_failed(span, error)
    span.end()


def _mark_failed(span: Span, error: BaseException) -> None:
    kind = type(error)
    name = f"{kind.__module__}.{kind.__qualname__}".removeprefix("builtins.")
    span.set_attribute("error.type", name)
    span.set_status(StatusCode.ERROR, describe(error))
    if not isinstance(error, Outcome):
        span.record_exception(error)
