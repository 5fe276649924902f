"""Finding a record for a caller. Every id from outside comes through here.

What belongs to another organization, or to another project than a key is limited to, is not
found, exactly as if it didn't exist.
"""

from collections.abc import Callable, Iterable
from functools import cache, partial
from typing import TypeVar

from runlane_core.backend import Backend
from runlane_core.errors import Forbidden, NotFound
from runlane_core.models.limits import DAY_MS
from runlane_core.records.accounts import ApiKey, Organization, User
from runlane_core.records.base import R
from runlane_core.records.jobs import Batch, Job
from runlane_core.records.orders import HasOutbox
from runlane_core.records.projects import Project, Queue, RetryPolicy
from runlane_core.records.schedules import Schedule, Trigger
from runlane_core.records.tasks import MergedSubmit
from runlane_core.records.workers import Worker
from runlane_core.rules import ids
from runlane_core.rules.roles import Caller
from runlane_core.stores import layout
from runlane_core.stores.faults import BadRecord
from runlane_core.stores.recovery import log_fault

_InQueue = TypeVar("_InQueue", bound=HasOutbox)

# How long a change to a queue can take to reach instances that only submit to it.
QUEUE_AGE_MS = 2000


def organization(backend: Backend, caller: Caller) -> Organization:
    return _or_not_found(backend.table.get(layout.organization(caller.org_id)), "organization")


def project(backend: Backend, caller: Caller, project_id: str, *, max_age_ms: int = 0) -> Project:
    key = layout.projects(caller.org_id).key(as_id(project_id, "project"))
    found = backend.table.recent.get(key, max_age_ms=max_age_ms)
    return _or_not_found(found if found and caller.sees(found.id) else None, "project")


def recent_project(backend: Backend, caller: Caller, project_id: str) -> Project:
    """Like `project`, but as old as `recent_queue`'s queue may be."""
    return project(backend, caller, project_id, max_age_ms=QUEUE_AGE_MS)


def queue(backend: Backend, caller: Caller, queue_id: str) -> Queue:
    return visible_queue(caller, backend.table.get(queue_key(caller, queue_id)))


def recent_queue(backend: Backend, caller: Caller, queue_id: str) -> Queue:
    """Like `queue`, but possibly two seconds old, which spares most requests a read."""
    return visible_queue(caller, queue_of(backend, caller.org_id, as_id(queue_id, "queue")))


def queue_of(
    backend: Backend, org_id: str, queue_id: str, *, max_age_ms: int = QUEUE_AGE_MS
) -> Queue | None:
    """A stored record's queue, possibly two seconds old. None once it has been deleted."""
    return backend.table.recent.get(layout.queues(org_id).key(queue_id), max_age_ms=max_age_ms)


def was_just_claimed(backend: Backend, job: Job) -> bool:
    """If so, what its claim read of its queue is as recent as what `queue_of` would give."""
    now = backend.clock.now()
    return job.execution is not None and now - job.execution.started_at < QUEUE_AGE_MS


def queue_key(caller: Caller, queue_id: str) -> layout.Key[Queue]:
    return layout.queues(caller.org_id).key(as_id(queue_id, "queue"))


def visible_queue(caller: Caller, found: Queue | None) -> Queue:
    return _or_not_found(found if found and caller.sees(found.project_id) else None, "queue")


def retry_policy(backend: Backend, caller: Caller, policy_id: str) -> RetryPolicy:
    key = layout.retry_policies(caller.org_id).key(as_id(policy_id, "retry policy"))
    return _or_not_found(backend.table.recent.get(key, max_age_ms=DAY_MS), "retry policy")


def job(backend: Backend, caller: Caller, job_id: str) -> Job:
    """A firing that was merged into another job, by a unique or debounce key, leads to that one."""
    stored = backend.table.get(layout.at_job_id(as_id(job_id, "job")))
    if isinstance(stored, MergedSubmit) and stored.id == job_id.lower():
        job_id = stored.job_id
        stored = backend.table.get(layout.job(job_id))
    found = stored if isinstance(stored, Job) else None
    return _or_not_found(_if_visible(backend, caller, found, job_id), "job")


def jobs(backend: Backend, caller: Caller, job_ids: Iterable[str]) -> dict[str, Job]:
    """Those of the jobs that the caller can see, by their ids as given."""
    keys = {given: layout.job(given.lower()) for given in job_ids if ids.is_id(given.lower())}
    found = backend.table.find(keys.values())
    seen, sees = {}, cache(partial(_sees, backend, caller))
    for given, key in keys.items():
        try:
            if each := _if_visible(backend, caller, found.get(key), given, sees):
                seen[given] = each
        except BadRecord as fault:  # One unreadable queue must not cost other jobs their leases.
            log_fault("look up a job's queue", fault)
    return seen


def execution(backend: Backend, caller: Caller, execution_id: str) -> tuple[Job, int]:
    """The job that an execution belongs to, and the execution's number."""
    return _job_part(backend, caller, ids.Part.EXECUTION, execution_id, "execution")


def dead_letter(backend: Backend, caller: Caller, entry_id: str) -> tuple[Job, int]:
    """The job that a dead letter belongs to, and which of its deaths that was."""
    return _job_part(backend, caller, ids.Part.DEATH, entry_id, "dead letter")


def batch(backend: Backend, caller: Caller, batch_id: str) -> Batch:
    found = backend.table.get(layout.batch(as_id(batch_id, "batch")))
    return _or_not_found(_if_visible(backend, caller, found, batch_id), "batch")


def schedule(backend: Backend, caller: Caller, schedule_id: str) -> Schedule:
    found = backend.table.get(layout.schedule(as_id(schedule_id, "scheduled job")))
    return _or_not_found(_if_visible(backend, caller, found, schedule_id), "scheduled job")


def trigger(backend: Backend, caller: Caller, trigger_id: str) -> Trigger:
    found = backend.table.get(layout.triggers(caller.org_id).key(as_id(trigger_id, "trigger")))
    return _or_not_found(
        found if found and _sees(backend, caller, found.queue_id) else None, "trigger"
    )


def worker(backend: Backend, caller: Caller, worker_id: str) -> Worker:
    return visible_worker(caller, backend.table.get(worker_key(caller, worker_id)))


def worker_key(caller: Caller, worker_id: str) -> layout.Key[Worker]:
    return layout.workers(caller.org_id).key(as_id(worker_id, "worker"))


def visible_worker(caller: Caller, found: Worker | None) -> Worker:
    return _or_not_found(found if found and caller.sees(found.project_id) else None, "worker")


def user(backend: Backend, caller: Caller, user_id: str) -> User:
    return _or_not_found(
        backend.table.get(layout.users(caller.org_id).key(as_id(user_id, "user"))), "user"
    )


def api_key(backend: Backend, caller: Caller, key_id: str) -> ApiKey:
    key = layout.api_keys(caller.org_id).key(as_id(key_id, "API key"))
    return _or_not_found(backend.table.get(key), "API key")


def require_trust(backend: Backend, caller: Caller, *, to: str) -> None:
    """Guard what reaches beyond one organization."""
    if not backend.settings.trusts(caller.org_id):
        raise Forbidden(
            f"this organization may not {to}: registration is open, "
            "and the deployment's TRUSTED_ORG_IDS doesn't name it"
        )


def as_id(text: str, what: str) -> str:
    if not ids.is_id(text.lower()):
        raise NotFound(f"{what} not found")
    return text.lower()


def _job_part(
    backend: Backend, caller: Caller, part: ids.Part, part_id: str, what: str
) -> tuple[Job, int]:
    found = _or_not_found(backend.table.get(layout.job(as_id(part_id, what))), what)
    owner = _or_not_found(_if_visible(backend, caller, found, found.id), what)
    number = ids.part_number(owner.id, part, part_id)
    executions = owner.execution.number if owner.execution else 0
    if number is None or number > (executions if part is ids.Part.EXECUTION else owner.deaths):
        raise NotFound(f"{what} not found")
    return owner, number


def _if_visible(
    backend: Backend,
    caller: Caller,
    found: _InQueue | None,
    wanted_id: str,
    sees: Callable[[str, int], bool] | None = None,
) -> _InQueue | None:
    if found is None or found.id != wanted_id.lower() or found.org_id != caller.org_id:
        return None
    # A queue never changes its project, so it is read again only to see that it still exists.
    has_queue = isinstance(found, Job) and was_just_claimed(backend, found)
    max_age_ms = DAY_MS if has_queue else QUEUE_AGE_MS
    sees = sees or partial(_sees, backend, caller)
    return found if sees(found.queue_id, max_age_ms) else None


def _sees(backend: Backend, caller: Caller, queue_id: str, max_age_ms: int = QUEUE_AGE_MS) -> bool:
    found = queue_of(backend, caller.org_id, queue_id, max_age_ms=max_age_ms)
    return found is not None and caller.sees(found.project_id)


def _or_not_found(found: R | None, what: str) -> R:
    if found is None:
        raise NotFound(f"{what} not found")
    return found
