"""Looking up what submit fields refer to, and building the jobs that they ask for."""

from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import Any

from runlane_core.backend import Backend
from runlane_core.errors import BadRequest, NotFound
from runlane_core.models import limits
from runlane_core.models.submissions import BatchItem, FollowUp, JobOptions, Submission
from runlane_core.models.task_options import MERGING, TaskOptions
from runlane_core.records.base import map_bodies
from runlane_core.records.jobs import Batch, FlowProgress, Job
from runlane_core.records.orders import Order, Origin
from runlane_core.records.projects import Queue, RetryPolicy
from runlane_core.rules import job_options, new_jobs, transitions
from runlane_core.rules.job_options import Declaration
from runlane_core.rules.roles import Caller
from runlane_core.rules.times import to_ms
from runlane_core.services.accounts import access
from runlane_core.services.engine import declared_options
from runlane_core.services.flows import registries
from runlane_core.stores import layout
from runlane_core.stores.faults import LostBody


class JobBuilder:
    """Serves one request, for one caller, and looks up each project and policy once."""

    def __init__(self, backend: Backend, caller: Caller) -> None:
        self._backend = backend
        self._caller = caller
        self._registry_versions: dict[str, int] = {}
        self._policies: dict[tuple[str, str | None], RetryPolicy] = {}

    def check(self, spec: JobOptions, queue: Queue, *, has_payload: bool = True) -> None:
        """Refuse now whatever would keep this job, or any that follows it, from being made.

        Without `has_payload`, the templates that its task declares are left for when it is built.
        """
        new_jobs.check_count([spec])
        self._check(spec, queue, may_merge=True, payload_from=spec if has_payload else None)

    def check_all(self, specs: Sequence[FollowUp], queue_id: str, *, field: str) -> None:
        """Check the jobs that a job in that queue asks for, in a field of its request."""
        new_jobs.check_count(specs)
        for index, spec in enumerate(specs):
            try:
                self.check(spec, access.recent_queue(self._backend, self._caller, queue_id))
            except (BadRequest, NotFound) as error:
                raise error.at(f"{field}[{index}]") from error

    def _check(
        self, spec: JobOptions, queue: Queue, *, may_merge: bool, payload_from: JobOptions | None
    ) -> None:
        backend, caller = self._backend, self._caller
        if isinstance(spec, FollowUp) and spec.queue_id:
            queue = access.recent_queue(backend, caller, spec.queue_id)
        if spec.retry_policy_id:
            access.retry_policy(backend, caller, spec.retry_policy_id)
        if spec.reply_to:
            access.recent_queue(backend, caller, spec.reply_to)
        for follow_up in spec.follow_ups:
            self._check(follow_up, queue, may_merge=False, payload_from=follow_up)
        if isinstance(spec, Submission) and spec.batch_size:
            for member in new_jobs.members_of(spec)[: None if spec.items else 1]:
                source = member if "payload" in member.model_fields_set else spec
                self._check(member, queue, may_merge=False, payload_from=source)
            return
        flow = self._flow(spec, queue)
        declared = self._declared(spec, queue, flow, may_merge=may_merge)
        if isinstance(payload_from, BatchItem):
            job_options.combined(spec, declared, lambda: payload_from.payload)
        if spec.concurrency_limit and not (
            spec.concurrency_key or "concurrency_key" in declared.options
        ):
            raise BadRequest("concurrency_limit needs a concurrency_key")
        _check_fields(spec, is_flow=flow is not None, now=backend.clock.now())

    def build_all(
        self,
        wanted: Sequence[tuple[BatchItem, Queue | None]],
        origin: Origin,
        new_id: Callable[[int], str],
    ) -> list[Job | Batch]:
        """Build those whose queues exist. `new_id` gets the index of each one that has no key."""
        keyed_ids = self._ids_from_keys(wanted)
        built: list[Job | Batch] = []
        for n, (spec, queue) in enumerate(wanted):
            record_id = keyed_ids.get(n) or new_id(n)
            if queue and isinstance(spec, Submission) and spec.batch_size:
                batch = new_jobs.new_batch(spec, batch_id=record_id, queue=queue, origin=origin)
                built.append(batch)
            elif queue:
                built.append(self.build_job(spec, queue, job_id=record_id, origin=origin, serial=n))
        return built

    def build_job(
        self, spec: BatchItem, queue: Queue, *, job_id: str, origin: Origin, serial: int = 0
    ) -> Job:
        def payload() -> Any:
            return self._backend.bodies.load(new_jobs.payload_of(spec, origin)).value()

        # Something waits for a batch's member, a follow-up job or a reply, so each is always made.
        may_merge = not (origin.batch_id or origin.parent or origin.payload)
        flow, problem = None, None
        options: TaskOptions = spec
        try:
            flow = self._flow(spec, queue)
            declared = self._declared(spec, queue, flow, may_merge=may_merge)
            options = job_options.combined(spec, declared, payload)
        except (BadRequest, LostBody) as error:
            # Its flow or its task has changed since the job was asked for, or nobody could check.
            problem = error.message
            options = spec.model_copy(update=dict.fromkeys(MERGING))
        job = new_jobs.new_job(
            spec,
            options,
            job_id=job_id,
            serial=serial,
            queue=queue,
            policy=self._policy(queue, options.retry_policy_id),
            flow=flow,
            origin=origin,
        )
        return transitions.die(job, error=problem, now=origin.at) if problem else job

    def expand(self, order: Order) -> list[Job | Batch]:
        """Build what an order asks for, leaving out what is for a queue that has been deleted."""
        bodies = self._backend.bodies
        try:
            specs = [FollowUp.parse(spec) for spec in bodies.load(order.specs).value()]
        except LostBody as lost:
            return self._dead_letter_for(order, lost)
        origin = order.origin
        if origin.batch_id:
            wanted = [(member, order.queue_id) for member in new_jobs.members_of(specs[0])]
        else:
            wanted = [(spec, (spec.queue_id or order.queue_id).lower()) for spec in specs]
            # The new job may outlive the one that ordered it, so it gets copies of its own.
            # One that is lost stays as it is, and the job dies of that when it is claimed.
            origin = map_bodies(origin, bodies.try_to_load)
        queue_of = cache(partial(access.queue_of, self._backend, self._caller.org_id))
        with_queues = [(spec, queue_of(queue_id)) for spec, queue_id in wanted]
        return self.build_all(with_queues, origin, partial(new_jobs.id_for, order))

    def _ids_from_keys(self, wanted: Sequence[tuple[BatchItem, Queue | None]]) -> dict[int, str]:
        """The ids of those with an idempotency key, which is scoped to the task or the flow."""
        keyed: dict[int, str] = {}
        of_flows: dict[int, tuple[str, str]] = {}
        for n, (spec, queue) in enumerate(wanted):
            if queue and (without_flow := new_jobs.id_from_key(spec, queue)):
                keyed[n] = without_flow
                if flow := self._flow_name(spec, queue):
                    of_flows[n] = flow, new_jobs.id_from_key(spec, queue, flow=flow) or without_flow
        # A stored job of the same flow may have the id that leaves the flow out, as format 1 did.
        found = self._backend.table.find(layout.job(keyed[n]) for n in of_flows)
        for n, (flow, record_id) in of_flows.items():
            job = found.get(layout.job(keyed[n]))
            if not (
                found.get(layout.batch(keyed[n])) or (job and job.flow and job.flow.name == flow)
            ):
                keyed[n] = record_id
        return keyed

    def _dead_letter_for(self, order: Order, lost: LostBody) -> list[Job | Batch]:
        """One dead job stands for whatever an order asked for, once nobody can tell what it was."""
        if not (queue := access.queue_of(self._backend, self._caller.org_id, order.queue_id)):
            return []
        cause = order.origin
        origin = Origin(at=cause.at, payload=order.specs, scheduled_job_id=cause.scheduled_job_id)
        job = self.build_job(
            FollowUp(), queue, job_id=new_jobs.id_from_order(order.id, 0), origin=origin
        )
        error = f"the jobs that were to be made here are unknown: {lost.message}"
        return [transitions.die(job, error=error, now=cause.at)]

    def _declared(
        self, spec: JobOptions, queue: Queue, flow: FlowProgress | None, *, may_merge: bool
    ) -> Declaration:
        """What a job takes from the declaration of its task, or of its flow's first step."""
        task = flow.step.task if flow else spec.task
        declaration = declared_options.declaration_of(self._backend, queue, task)
        if not declaration.options:
            return declaration
        closed = {*job_options.given_in(spec), *(() if may_merge else MERGING)}
        return job_options.less(declaration, closed)

    def _policy(self, queue: Queue, policy_id: str | None) -> RetryPolicy:
        key = queue.id, policy_id
        if key not in self._policies:
            self._policies[key] = declared_options.policy_of(self._backend, queue, policy_id)
        return self._policies[key]

    def _flow_name(self, spec: JobOptions, queue: Queue) -> str | None:
        job_type = (spec.metadata or {}).get("jobType") if spec.task is None else None
        # Without a registry, jobType is metadata like any other.
        if spec.flow is None and isinstance(job_type, str) and self._registry_version(queue):
            return job_type
        return spec.flow

    def _registry_version(self, queue: Queue) -> int:
        if queue.project_id not in self._registry_versions:
            project = access.project(self._backend, self._caller, queue.project_id)
            self._registry_versions[project.id] = project.registry_version
        return self._registry_versions[queue.project_id]

    def _flow(self, spec: JobOptions, queue: Queue) -> FlowProgress | None:
        if (name := self._flow_name(spec, queue)) is None:
            return None
        version = self._registry_version(queue)
        if not version:
            raise BadRequest("flow: this project has no flows; push a registry first")
        registry = registries.registry(self._backend, queue.project_id, version)
        if not registry.has(name):
            raise BadRequest(f"flow: this project's registry has no job named {name[:256]!r}")
        step = new_jobs.flow_step(registry.first_step(name))
        return FlowProgress(
            name=name, project_id=queue.project_id, registry_version=version, first=step, step=step
        )


def _check_fields(spec: JobOptions, *, is_flow: bool, now: int) -> None:
    if spec.flow and spec.task:
        raise BadRequest("give either task or flow: a flow's steps name their own tasks")
    if isinstance(spec, BatchItem) and (to_ms(spec.run_at) or 0) > now + limits.MAX_DELAY_MS:
        raise BadRequest("run_at: is more than ten years away")
    response_id = (spec.metadata or {}).get("responseId", "")
    is_name = isinstance(response_id, str) and len(response_id) <= limits.MAX_NAME_CHARS
    if (is_flow or spec.reply_to) and not is_name:
        raise BadRequest("metadata.responseId: must be text of at most 256 characters")
