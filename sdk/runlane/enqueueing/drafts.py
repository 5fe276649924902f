"""Jobs that are described but not yet sent, and the sending of them."""

from __future__ import annotations

import asyncio
from collections import defaultdict, deque
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import contextmanager
from contextvars import copy_context
from dataclasses import dataclass, field, replace
from functools import cache, cached_property, partial
from itertools import islice
from typing import Any, Generic, Protocol, TypeVar, Unpack
from uuid import uuid4

from runlane.client.compound import in_requests
from runlane.enqueueing import transactions
from runlane.enqueueing.declared_options import DeclaredOptions
from runlane.enqueueing.handles import BatchHandle, HasClient, JobHandle
from runlane.enqueueing.name_resolver import NameResolver
from runlane.enqueueing.options import DEFAULT_QUEUE, RawOptions, check_names, to_fields
from runlane.errors import BadRequest, NotFound, UnknownQueue
from runlane.hooks import Around
from runlane_core.models import wire
from runlane_core.models.submissions import FOLLOW_UPS, SubmittedJob

R = TypeVar("R")
R_co = TypeVar("R_co", covariant=True)

_REQUESTS_IN_FLIGHT = 4


class Destination(HasClient, Protocol):
    """An app, as a draft needs it in order to be sent."""

    name: str
    around_enqueue: Around[list[Draft[Any]]]

    @property
    def env(self) -> str: ...

    @property
    def resolver(self) -> NameResolver: ...


@dataclass
class Draft(Generic[R_co]):
    """A job with its arguments checked. Enqueue it, publish it, or give it as `on_complete`."""

    app: Destination = field(repr=False)
    payload: Any
    options: RawOptions
    decode: Callable[[Any, Any], Any] | None = field(default=None, repr=False)
    declared: DeclaredOptions | None = field(default=None, repr=False)
    """Its task's options, until `with_declared` puts them among its own. Hooks see them there."""
    given: Any = field(default=None, repr=False, compare=False)
    """What the payload was made from. Unlike JSON, it tells a set from a list."""
    is_follow_up: bool = field(default=False, init=False, repr=False)
    """For `around_enqueue`: the job is published or follows another, so it is made later."""
    job_id: str | None = field(default=None, init=False, repr=False)
    """For `around_enqueue`: the job that was made, once the hook has yielded."""

    @property
    def queue(self) -> str:
        return self.options.get("queue") or DEFAULT_QUEUE

    def add_metadata(self, **entries: Any) -> None:
        self.options["metadata"] = (self.options.get("metadata") or {}) | entries

    def with_options(self, **options: Unpack[RawOptions]) -> Draft[R_co]:
        check_names(options, RawOptions)
        return replace(self, options=self.options | options)

    def with_declared(self, *, may_merge: bool = True, fixed: Collection[str] = ()) -> Draft[R_co]:
        """A copy with each declared option that it leaves out, other than the `fixed` ones.

        A job that something waits for must be made, so it may not merge into another by a key.
        """
        options: Any = dict(self.options)
        if self.declared and self.declared.options:
            own = [*fixed, *_given_in(options)]
            options |= self.declared.for_job(self.payload, own, may_merge=may_merge)
        return replace(self, options=options, declared=None)

    def enqueue(self) -> JobHandle[R_co]:
        with through_hooks(self.app, [self]) as [draft]:
            submit = self.app.client.submit_for_ids
            [job] = _with_queue(
                self.app, draft.queue, lambda queue_id: submit(queue_id, **draft.submit_fields())
            )
            return draft.handle(job)

    async def aenqueue(self) -> JobHandle[R_co]:
        return await asyncio.to_thread(self.enqueue)

    def enqueue_on_commit(
        self, session: Any = None, *, using: Any = None, outbox: bool = True
    ) -> None:
        """Enqueue once a SQLAlchemy session commits or, with none, Django's transaction.

        The job is a row of that transaction until Runlane has it, unless `outbox` is false.
        `using` picks the database: an alias for Django, an engine for SQLAlchemy.
        """
        transactions.enqueue_on_commit(self, session, using, outbox)

    def fields(self) -> dict[str, Any]:
        """The API's submit fields."""
        options = self.with_declared().options if self.declared else self.options
        return {"payload": self.payload, **to_fields(options, self.app.resolver)}

    def submit_fields(self) -> dict[str, Any]:
        """The same with an idempotency key, by which the server knows a submit that is resent."""
        return {"idempotency_key": self._resend_key, **self.fields()}

    def follow_up_fields(self) -> dict[str, Any]:
        """The same with the queue's id, for a job that the server makes when another ends."""
        fields = self.with_declared(may_merge=False).fields()
        return {"queue_id": self.app.resolver.queue_id(self.queue), **fields}

    def handle(self, job: SubmittedJob) -> JobHandle[R_co]:
        self.job_id = job.id
        # A resent submit is answered with the job that it made itself, which is no duplicate.
        is_duplicate = bool(job.duplicate) and job.idempotency_key != self._resend_key
        return JobHandle(job.id, self.app, is_duplicate, self.decode)

    def to_wire(self) -> dict[str, Any]:
        return self.fields()

    @cached_property
    def _resend_key(self) -> str:
        return uuid4().hex


@contextmanager
def through_hooks(
    app: Destination, drafts: Iterable[Draft[R]], *, are_follow_ups: bool = False
) -> Iterator[list[Draft[R]]]:
    """Copies of drafts, to be sent inside the app's `around_enqueue` hooks.

    The hooks change the copies, so a draft that is used again carries nothing of this time.
    """
    copies = [draft.with_declared() for draft in drafts]
    for draft in copies:
        draft.is_follow_up = are_follow_ups
    with (
        app.around_enqueue.entered(copies),
        _follow_ups_through_hooks(app, [draft.options for draft in copies]),
    ):
        yield copies


def enqueue_many(app: Destination, drafts: Iterable[Draft[R]]) -> list[JobHandle[R]]:
    """Send drafts in chunks, reading the next chunk while earlier requests are in flight."""
    handles: list[JobHandle[R]] = []
    sending: deque[Future[list[JobHandle[R]]]] = deque()
    debounced_on = cache(partial(_debounced_tasks, app))
    with ThreadPoolExecutor(_REQUESTS_IN_FLIGHT, "runlane-enqueue") as pool:
        for chunk in _staggered(in_requests(drafts, lambda d: wire.size_of(d.payload))):
            # Resolve on this thread, so that an unknown queue raises before the chunk is sent.
            for queue in {draft.queue for draft in chunk}:
                app.resolver.queue_id(queue)
            if sending and any(_is_debounced(draft, debounced_on) for draft in chunk):
                wait(sending)  # The last payload wins, so it must be the last to arrive.
            if len(sending) == _REQUESTS_IN_FLIGHT:
                handles += sending.popleft().result()
            sending.append(pool.submit(copy_context().run, _enqueue_chunk, app, chunk))
    return handles + [handle for each in sending for handle in each.result()]


def enqueue_batch(
    app: Destination, drafts: Sequence[Draft[R]], options: RawOptions
) -> BatchHandle[R]:
    queues = {options.get("queue") or draft.queue for draft in drafts}
    if len(queues) != 1:
        raise BadRequest("a batch needs at least one job, and all of its jobs in one queue")

    queue, options = queues.pop(), options.copy()

    fixed = _given_in(options)
    members = [each.with_declared(may_merge=False, fixed=fixed) for each in drafts]

    def fields() -> dict[str, Any]:
        return {"items": [item.fields() for item in items], **to_fields(options, app.resolver)}

    with (
        through_hooks(app, (draft.with_options(queue=queue) for draft in members)) as items,
        _follow_ups_through_hooks(app, [options]),
    ):
        for draft, item in zip(members, items, strict=True):
            # An item's metadata replaces the batch's, which a hook that adds some doesn't mean.
            if draft.options.get("metadata") is None and (added := item.options.get("metadata")):
                item.options["metadata"] = (options.get("metadata") or {}) | added
        jobs = _with_queue(app, queue, lambda queue_id: app.client.submit(queue_id, **fields()))
        # A repeated key answers with the original batch, which may be of another size.
        made = (SubmittedJob(id=job.id) for job in jobs)
        handles = (items[min(n, len(items) - 1)].handle(job) for n, job in enumerate(made))
        return BatchHandle(str(jobs[0].batch_id), app, tuple(handles))


@contextmanager
def _follow_ups_through_hooks(app: Destination, owners: list[RawOptions]) -> Iterator[None]:
    """Replace each follow-up among these options with a copy that the hooks have seen."""
    found: list[tuple[Any, str]] = [
        (x, name) for x in owners for name in FOLLOW_UPS if isinstance(x.get(name), Draft)
    ]
    if not found:
        yield
        return
    drafts = [options[name].with_declared(may_merge=False) for options, name in found]
    with through_hooks(app, drafts, are_follow_ups=True) as copies:
        for (options, name), copy in zip(found, copies, strict=True):
            options[name] = copy
        yield


def _given_in(options: RawOptions) -> list[str]:
    return [name for name, value in options.items() if value is not None]


def _staggered(chunks: Iterator[list[Draft[R]]]) -> Iterator[list[Draft[R]]]:
    """If there are several chunks, cut the first into three of growing size.

    Requests of one size that start together stay in step, so the server is either building all of
    their jobs or waiting for all of their writes.
    """
    first = list(islice(chunks, 2))
    if len(first) > 1:
        whole, eighth = first[0], len(first[0]) // 8
        first[:1] = whole[:eighth], whole[eighth : 3 * eighth], whole[3 * eighth :]
    yield from filter(None, first)
    yield from chunks


def _is_debounced(draft: Draft[Any], debounced_on: Callable[[str], set[str | None]]) -> bool:
    if draft.options.get("debounce"):
        return True
    if draft.declared:
        return "debounce" in draft.declared.options
    return draft.options.get("task") in debounced_on(draft.queue)


def _debounced_tasks(app: Destination, queue: str) -> set[str | None]:
    """Those that the server debounces on a queue, with None for jobs that name no task."""
    names: set[str | None] = set()
    for each in _with_queue(app, queue, app.client.list_tasks):
        if each.declaration and "debounce" in each.declaration.options:
            names |= {each.task, None} if each.declaration.takes_unnamed_jobs else {each.task}
    return names


def _enqueue_chunk(app: Destination, chunk: list[Draft[R]]) -> list[JobHandle[R]]:
    def submit_all(queue: str, group: list[Draft[R]]) -> list[SubmittedJob]:
        return _with_queue(
            app,
            queue,
            lambda id_: list(app.client.submit_many_for_ids(id_, map(Draft.submit_fields, group))),
        )

    with through_hooks(app, chunk) as drafts:
        by_queue: defaultdict[str, list[Draft[R]]] = defaultdict(list)
        for draft in drafts:
            by_queue[draft.queue].append(draft)
        jobs = {queue: iter(submit_all(queue, group)) for queue, group in by_queue.items()}
        return [draft.handle(next(jobs[draft.queue])) for draft in drafts]


def _with_queue(app: Destination, queue: str, send: Callable[[str], R]) -> R:
    try:
        return send(app.resolver.queue_id(queue))
    except UnknownQueue:
        raise
    except NotFound:  # A cached id is stale. No job was made, so it is safe to send again.
        app.resolver.forget()
        return send(app.resolver.queue_id(queue))
