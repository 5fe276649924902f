"""The fleet: which workers there are, and whether they are alive."""

from collections import Counter
from collections.abc import Iterable, Sequence

from runlane_core.backend import Backend
from runlane_core.models.workers import HeartbeatInfo, NewWorker, WorkerInfo
from runlane_core.records.base import replace
from runlane_core.records.jobs import Job
from runlane_core.records.projects import Queue
from runlane_core.records.workers import Worker
from runlane_core.rules import ids
from runlane_core.rules.roles import Caller
from runlane_core.rules.times import to_time
from runlane_core.services.engine import lease_expiry
from runlane_core.stores import layout

_HEARTBEATS_KEPT = 50
_WORKERS_LISTED = 1000


def register(backend: Backend, caller: Caller, request: NewWorker) -> WorkerInfo:
    now = backend.clock.now()
    worker = Worker(
        id=ids.new_id(),
        org_id=caller.org_id,
        project_id=caller.project_id,
        hostname=request.hostname,
        started_at=now,
        last_heartbeat_at=now,
    )
    backend.table.save(worker)
    return _info(backend, worker, 0)


def note_heartbeat(backend: Backend, worker: Worker, job_count: int, *, is_draining: bool) -> None:
    now = backend.clock.now()

    def change(current: Worker) -> Worker:
        if current.left_at:
            return current
        history = (*current.heartbeats, (now, job_count))[-_HEARTBEATS_KEPT:]
        return replace(
            _alive(current, now), heartbeats=history, is_draining=is_draining or current.is_draining
        )

    backend.table.update(worker, change)


def note_claim(backend: Backend, worker: Worker, queues: Sequence[Queue]) -> None:
    """Remember where a worker takes jobs from. A claim is a sign of life too."""
    now = backend.clock.now()

    def change(current: Worker) -> Worker:
        queue_ids = tuple(dict.fromkeys([*current.queue_ids, *(queue.id for queue in queues)]))
        # Fresh enough to last through the longest wait that an empty claim offers.
        is_fresh = now - current.last_heartbeat_at < backend.settings.stale_ms // 4
        if current.left_at or (is_fresh and queue_ids == current.queue_ids):
            return current
        return replace(_alive(current, now), queue_ids=queue_ids)

    backend.table.update(worker, change)


def retire(backend: Backend, worker: Worker) -> None:
    """Take a worker offline for good, and hand its jobs back with no attempt spent.

    A lease that the index doesn't show yet is handed back by the reaper, in the same way.
    """
    now = backend.clock.now()
    worker = backend.table.update(
        worker, lambda current: replace(current, is_online=False, left_at=current.left_at or now)
    )
    running = _running_for(backend, [worker])
    lease_expiry.end_due(backend, [job for job in running if _holder(job) == worker.id])


def mark_stale(backend: Backend) -> int:
    """Take silent workers offline, and count them. Their next heartbeat or claim undoes it."""

    def change(_: int, worker: Worker) -> Worker:
        is_gone = worker.is_online and _is_stale(backend, worker)
        return replace(worker, is_online=False) if is_gone else worker

    online = list(backend.table.records_in(layout.ONLINE_WORKERS))
    return sum(update.changed for update in backend.table.update_all(online, change))


def list_workers(backend: Backend, caller: Caller) -> list[WorkerInfo]:
    """Online workers first, then by how lately each was heard from."""
    fleet = _fleet(backend, caller)
    fleet.sort(key=lambda worker: (not worker.is_online, -worker.last_heartbeat_at))
    fleet = fleet[:_WORKERS_LISTED]
    present = [worker for worker in fleet if not worker.left_at]
    held = Counter(map(_holder, _running_for(backend, present)))
    return [_info(backend, worker, held[worker.id]) for worker in fleet]


def count_online(backend: Backend, caller: Caller) -> int:
    return sum(each.is_online and not _is_stale(backend, each) for each in _fleet(backend, caller))


def have_gone_since(
    backend: Backend, workers: Iterable[Worker], queue: Queue, claimed_at: int
) -> bool:
    """Whether all of a queue's workers have stopped or gone silent, the last one after that claim.

    A later claim came from a worker that isn't registered, and nothing is known of those.
    """
    gone_at = [
        worker.left_at or worker.last_heartbeat_at + backend.settings.stale_ms + 1
        for worker in workers
        if queue.id in worker.queue_ids
    ]
    return bool(gone_at) and claimed_at <= max(gone_at) <= backend.clock.now()


def heartbeats_of(worker: Worker) -> list[HeartbeatInfo]:
    """The latest first."""
    return [
        HeartbeatInfo(reported_at=to_time(at), active_job_count=job_count)
        for at, job_count in reversed(worker.heartbeats)
    ]


def _fleet(backend: Backend, caller: Caller) -> list[Worker]:
    everyone = backend.table.browse(layout.workers(caller.org_id))
    return [worker for worker in everyone if caller.sees(worker.project_id)]


def _running_for(backend: Backend, fleet: Sequence[Worker]) -> list[Job]:
    queue_ids = {queue_id for worker in fleet for queue_id in worker.queue_ids}
    pages = backend.aws.each(lambda queue_id: lease_expiry.running_in(backend, queue_id), queue_ids)
    return [job for page in pages for job in page]


def _holder(job: Job) -> str | None:
    return job.execution.worker_id if job.execution else None


def _alive(worker: Worker, now: int) -> Worker:
    return replace(worker, is_online=True, last_heartbeat_at=now)


def _is_stale(backend: Backend, worker: Worker) -> bool:
    return backend.clock.now() - worker.last_heartbeat_at > backend.settings.stale_ms


def _info(backend: Backend, worker: Worker, job_count: int) -> WorkerInfo:
    return WorkerInfo(
        id=worker.id,
        hostname=worker.hostname,
        status="online" if worker.is_online else "offline",
        started_at=to_time(worker.started_at),
        last_heartbeat_at=to_time(worker.last_heartbeat_at),
        active_job_count=job_count,
        is_stale=worker.left_at is None and _is_stale(backend, worker),
    )
