"""Asking for jobs whenever the worker has room for them."""

import threading
from collections.abc import Callable
from contextlib import nullcontext, suppress
from functools import partial
from typing import Any
from uuid import uuid4

from runlane.app import App
from runlane.durations import to_ms
from runlane.errors import BadRequest, NotFound, Unauthorized, WorkerStopped
from runlane.tasks.metrics import Meter
from runlane.worker.backup_heartbeat import BackupHeartbeat
from runlane.worker.clock import Clock
from runlane.worker.completions import claim_with_completions
from runlane.worker.held_jobs import HeldJobs
from runlane.worker.lease import Lease
from runlane.worker.retries import Stopped
from runlane.worker.scale_in_protection import ScaleInProtection
from runlane.worker.session import Session
from runlane.worker.settings import Settings
from runlane.worker.slot_holds import SlotHolds
from runlane.worker.waits import Waits
from runlane_core.models.workers import ClaimResult

_MOST_PARALLEL_CLAIMS = 8
_FATAL = (BadRequest, NotFound, Unauthorized, WorkerStopped)


class Claims:
    def __init__(
        self,
        app: App,
        settings: Settings,
        session: Session,
        held_jobs: HeldJobs,
        slot_holds: SlotHolds,
        backup: BackupHeartbeat,
        meter: Meter,
        clock: Clock,
        stopping: threading.Event,
        protection: ScaleInProtection | None,
    ) -> None:
        self._app = app
        self._settings = settings
        self._session = session
        self._held_jobs = held_jobs
        self._slot_holds = slot_holds
        self._backup = backup
        self._meter = meter
        self._clock = clock
        self._stopping = stopping
        self._protection = protection

    def run(self, spawn: Callable[[Callable[[], None]], object]) -> None:
        """Claim and wait in turn. `spawn` starts a thread for each further claim that may run."""
        session, held_jobs = self._session, self._held_jobs
        waits = Waits(self._settings, session, held_jobs, self._clock, self._stopping)
        while count := held_jobs.reserve(is_extra=False):
            try:
                answer = self._claim(count, waits.before_claim())
            except NotFound:
                session.retrier.call(session.recover, until=self._stopping)
                answer = ClaimResult(jobs=[])
            allowed = min(answer.parallel_claims or 1, _MOST_PARALLEL_CLAIMS)
            while held_jobs.parallel_claims < allowed:
                held_jobs.parallel_claims += 1
                spawn(self._run_extra)
            waits.after_claim(answer, asked_for=count)

    def _run_extra(self) -> None:
        """Claim beside the main loop, to keep up with a backlog of quick jobs."""
        while count := self._held_jobs.reserve(is_extra=True):
            with suppress(NotFound):  # `run` gets the same error, and recovers.
                self._claim(count, {"wait_ms": 0, "is_extra": True})

    def _claim(self, count: int, how_to_wait: dict[str, Any]) -> ClaimResult:
        session, tries = self._session, 0
        leases: list[Lease] = []
        send = partial(
            session.client.claim,
            queue_ids=session.queue_ids,
            worker_id=session.worker_id,
            claim_id=uuid4().hex,
            max_jobs=count,
            lease_ms=to_ms(self._settings.lease),
            hold_slots=True,
            reports_starts=True,
            knows_steps=True,
            **how_to_wait,
        )

        def ask() -> ClaimResult:
            nonlocal tries
            tries += 1
            if self._protection:
                self._protection.wait_until_wanted(self._stopping)
            self._held_jobs.wait_for_late_outcomes()
            if self._stopping.is_set():
                raise Stopped
            if tries > 1 or how_to_wait["wait_ms"]:
                return send()
            return claim_with_completions(send, self._held_jobs)

        try:
            answer = session.retrier.call(ask, until=self._stopping, fatal=_FATAL)
            session.check_online(answer)
            leases = self._leases_in(answer, was_resent=tries > 1)
            if leases:  # Before a task starts: it might hold the GIL from then on.
                self._backup.update(leases)
        finally:
            protection = self._protection if leases else None
            with protection.starting() if protection else nullcontext(True) as may_start:
                self._held_jobs.add(leases, asked_for=count, may_start=may_start)
        return answer

    def _leases_in(self, answer: ClaimResult, *, was_resent: bool) -> list[Lease]:
        now = self._clock.now()
        leases = [
            Lease(self._app, job, self._meter, now=now, was_resent=was_resent)
            for job in answer.jobs
        ]
        for lease in leases:
            lease.job.queue = self._session.queue_names[lease.job.info.queue_id]
            lease.job.worker_id = self._session.worker_id
            self._slot_holds.watch(lease)
        return leases
