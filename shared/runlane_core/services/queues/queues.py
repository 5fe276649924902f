"""Making, changing, pausing and deleting queues."""

import base64
import secrets
from collections.abc import Callable
from typing import Any

from runlane_core.backend import Backend
from runlane_core.errors import BadRequest
from runlane_core.models import defaults
from runlane_core.models.queues import (
    NewQueue,
    Pause,
    QueueChange,
    QueueInfo,
    QueueSettings,
    RateLimitInfo,
)
from runlane_core.records.base import fields_of, replace
from runlane_core.records.projects import Project, Queue, Rate, Tombstone
from runlane_core.rules import ids
from runlane_core.rules.roles import Caller
from runlane_core.rules.times import to_ms, to_time
from runlane_core.services.accounts import access
from runlane_core.services.common import unique_names
from runlane_core.services.engine import notify
from runlane_core.services.events import triggers
from runlane_core.services.queues import targets
from runlane_core.services.workers import admission
from runlane_core.stores import layout
from runlane_core.stores.recovery import best_effort

_QUEUE_CACHE_S = access.QUEUE_AGE_MS // 1000 + 1


def create(backend: Backend, caller: Caller, project: Project, request: NewQueue) -> QueueInfo:
    queue = Queue(
        id=ids.new_id(),
        org_id=project.org_id,
        project_id=project.id,
        name=request.name,
        created_at=backend.clock.now(),
        id_salt=ids.new_token(),
        signing_secret=_new_signing_secret(),
        default_policy_id=access.organization(backend, caller).default_policy_id,
        **_settings(backend, caller, request),
    )
    unique_names.create(backend, queue)
    with best_effort("create an SQS queue"):
        backend.tickets.of(queue.id).create()
    return show(backend, caller, queue)


def visible(
    backend: Backend, caller: Caller, *, project_id: str | None = None, name: str | None = None
) -> list[Queue]:
    """Oldest first."""
    found = [
        queue
        for queue in backend.table.browse(layout.queues(caller.org_id))
        if caller.sees(queue.project_id)
        if project_id in (None, queue.project_id) and name in (None, queue.name)
    ]
    return sorted(found, key=lambda queue: (queue.created_at, queue.name))


def change(backend: Backend, caller: Caller, queue: Queue, request: QueueChange) -> QueueInfo:
    settings = _settings(backend, caller, request)
    unique_names.change(
        backend,
        queue,
        lambda current: unique_names.Plan(
            replace(current, name=request.name or current.name, **settings)
        ),
    )
    changed = access.queue(backend, caller, queue.id)
    if request.concurrency_limit:
        caught_up = backend.index_wait()
        admission.count_running_jobs(backend, changed)
        if not queue.concurrency_limit:  # The index may not show the latest starts yet.
            caught_up.wait()
            admission.count_running_jobs(backend, changed)
    (announce_target if request.target else notify.wake_dispatcher)(backend, changed)
    return show(backend, caller, changed)


def announce_target(backend: Backend, queue: Queue) -> None:
    notify.wake_dispatcher(backend, queue)
    # An instance that has cached the queue without a target sends no wake for its jobs.
    notify.wake_dispatcher(backend, queue, delay_s=_QUEUE_CACHE_S)


def pause(backend: Backend, caller: Caller, queue: Queue, request: Pause) -> QueueInfo:
    until = to_ms(request.until)
    if until is not None and until <= backend.clock.now():
        raise BadRequest("until: is not in the future")
    return _update(backend, caller, queue, lambda q: replace(q, paused=True, paused_until=until))


def resume(backend: Backend, caller: Caller, queue: Queue) -> QueueInfo:
    return _update(backend, caller, queue, lambda q: replace(q, paused=False, paused_until=None))


def rotate_secret(backend: Backend, caller: Caller, queue: Queue) -> QueueInfo:
    secret = _new_signing_secret()
    return _update(backend, caller, queue, lambda each: replace(each, signing_secret=secret))


def delete(backend: Backend, queue: Queue) -> None:
    """Remove a queue at once. The reaper sweeps what was in it."""
    tombstone = Tombstone(
        id=queue.id, org_id=queue.org_id, of="queue", deleted_at=backend.clock.now()
    )
    unique_names.change(backend, queue, lambda _: unique_names.Plan(None, [tombstone]))
    with best_effort("remove a queue's rules"):
        triggers.delete_all(backend, queue.org_id, queue.id)


def show(backend: Backend, caller: Caller, queue: Queue) -> QueueInfo:
    is_paused = queue.is_paused(backend.clock.now())
    is_admin = caller.has("admin")
    return QueueInfo(
        id=queue.id,
        project_id=queue.project_id,
        name=queue.name,
        priority=queue.priority,
        is_paused=is_paused,
        paused_until=to_time(queue.paused_until) if is_paused else None,
        concurrency_limit=queue.concurrency_limit,
        retry_policy_id=queue.retry_policy_id,
        retention_days=queue.retention_days,
        emit_events=queue.emit_events,
        created_at=to_time(queue.created_at),
        signing_secret=queue.signing_secret if is_admin and queue.target else None,
        rate_limit=RateLimitInfo(**fields_of(queue.rate_limit)) if queue.rate_limit else None,
        target=targets.show(queue.target, with_secrets=is_admin) if queue.target else None,
    )


def _settings(backend: Backend, caller: Caller, request: QueueSettings) -> dict[str, Any]:
    """The fields of a queue that a request sets."""
    given = request.model_fields_set
    if "target" in given:
        caller.require("admin", to="set a target")
    if request.emit_events:
        access.require_trust(backend, caller, to="emit events")
    policy_id = request.retry_policy_id
    settings = {
        "priority": request.priority,
        "concurrency_limit": request.concurrency_limit,
        "rate_limit": request.rate_limit and Rate(**dict(request.rate_limit)),
        "retry_policy_id": policy_id and access.retry_policy(backend, caller, policy_id).id,
        "retention_days": request.retention_days,
        "target": request.target and targets.accept(backend, caller, request.target),
        "emit_events": request.emit_events,
    }
    return {
        name: defaults.QUEUE.get(name) if value is None else value
        for name, value in settings.items()
        if name in given
    }


def _update(
    backend: Backend, caller: Caller, queue: Queue, update: Callable[[Queue], Queue]
) -> QueueInfo:
    queue = backend.table.update(queue, update)
    notify.wake_dispatcher(backend, queue)
    return show(backend, caller, queue)


def _new_signing_secret() -> str:
    """In the form that Standard Webhooks libraries take."""
    return "whsec_" + base64.b64encode(secrets.token_bytes(32)).decode()
