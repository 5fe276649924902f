"""Reading what a claim names, which every kind of claim does afresh."""

from runlane_core.backend import Backend
from runlane_core.models.workers import ClaimRequest
from runlane_core.records.base import Record
from runlane_core.records.projects import Queue
from runlane_core.records.workers import Worker
from runlane_core.rules.roles import Caller
from runlane_core.services.accounts import access
from runlane_core.stores.layout import Key
from runlane_core.stores.reads import Found


def read(
    backend: Backend, caller: Caller, request: ClaimRequest, also: Key[Record] | None = None
) -> tuple[list[Queue], Worker | None, Found]:
    """Its queues and its worker, and one more item, in one call."""
    found = find(backend, caller, request, also)
    return *named_in(found, caller, request), found


def find(
    backend: Backend, caller: Caller, request: ClaimRequest, also: Key[Record] | None
) -> Found:
    """The call of `read`. Only `named_in` checks that the caller may see what it finds."""
    queue_keys, worker_key = _keys(caller, request)
    return backend.table.find(filter(None, [*queue_keys, worker_key, also]))


def named_in(
    found: Found, caller: Caller, request: ClaimRequest
) -> tuple[list[Queue], Worker | None]:
    queue_keys, worker_key = _keys(caller, request)
    queues = [access.visible_queue(caller, found.get_or_raise(key)) for key in queue_keys]
    return queues, access.visible_worker(caller, found.get(worker_key)) if worker_key else None


def _keys(caller: Caller, request: ClaimRequest) -> tuple[list[Key[Queue]], Key[Worker] | None]:
    queue_keys = dict.fromkeys(access.queue_key(caller, each) for each in request.queue_ids)
    worker_key = access.worker_key(caller, request.worker_id) if request.worker_id else None
    return list(queue_keys), worker_key
