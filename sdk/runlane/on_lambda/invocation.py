"""One invocation's jobs, run in turn.

Quick jobs make no request: their outcomes are the invocation's answer. Once a job has proved slow,
the others' outcomes go to the API instead, and those that haven't started are handed back.
"""

import logging
import threading
import time
from collections import deque
from collections.abc import Iterable

from runlane.app import App
from runlane.client import Client
from runlane.execution.attempt import Awaiter, completion_of
from runlane.execution.completions import send_completions
from runlane.on_lambda.running_job import RunningJob
from runlane_core.models import limits, wire
from runlane_core.models.deployments import SHARED_START_MS
from runlane_core.models.workers import JobCompletion, LeaseReport

HEARTBEAT_S = 5
_RETRY_S = 1
_REQUEST_TIMEOUT_S = 5
_ANSWER_BYTES = 128 * limits.KIB  # No job starts past this, so that the answer has room for any.

_log = logging.getLogger("runlane.worker")


class Invocation:
    def __init__(self, app: App, jobs: Iterable[RunningJob]) -> None:
        self._app = app
        self._waiting = deque(jobs)
        self._current: RunningJob | None = None
        self._ended: list[tuple[RunningJob, JobCompletion]] = []
        self._lock = threading.Lock()
        self._is_over = threading.Event()

    def run(self, awaiter: Awaiter) -> list[JobCompletion]:
        """Returns the completions that the API hasn't been sent."""
        last_start, size = time.monotonic() + SHARED_START_MS / 1000, 0
        job = self._next()
        reporter = threading.Thread(target=self._report_until_over, daemon=True)
        reporter.start()
        try:
            while job:
                if completion := job.run(awaiter):
                    size += wire.size_of(completion) + job.reports.log_bytes
                    with self._lock:
                        self._ended.append((job, completion))
                has_room = time.monotonic() < last_start and size < _ANSWER_BYTES
                job = self._next() if has_room else None
        finally:
            self._is_over.set()
            reporter.join()  # Lambda freezes the instance on return, and any request with it.
        self._hand_back()
        return [job.reports.attach_to(completion) for job, completion in self._ended]

    def _next(self) -> RunningJob | None:
        with self._lock:
            self._current = self._waiting.popleft() if self._waiting else None
            return self._current

    def _hand_back(self) -> None:
        with self._lock:
            while self._waiting:
                job = self._waiting.popleft()
                self._ended.append((job, completion_of(job.claimed, outcome="released")))

    def _report_until_over(self) -> None:
        pause_s: float = SHARED_START_MS / 1000
        while not self._is_over.wait(pause_s):
            self._hand_back()
            try:
                own = self._app.client
                with Client(
                    own.url,
                    own.api_key,
                    transport=own.transport,
                    timeout=_REQUEST_TIMEOUT_S,
                    retries=0,
                ) as client:
                    self._send_ended(client)
                    self._heartbeat(client)
                pause_s = HEARTBEAT_S
            except Exception as error:  # noqa: BLE001 - The dispatcher still holds the leases.
                _log.warning("could not report on a running job: %s", error)
                pause_s = _RETRY_S

    def _send_ended(self, client: Client) -> None:
        with self._lock:
            self._ended = [(job, job.reports.attach_to(each)) for job, each in self._ended]
            sending = [each for _, each in self._ended]
        send_completions(lambda items: client.complete_jobs(items=items), sending)
        with self._lock:
            del self._ended[: len(sending)]

    def _heartbeat(self, client: Client) -> None:
        if not (job := self._current):
            return
        unsent = job.reports.take()
        report = LeaseReport(job_id=job.claimed.id, lease_token=job.claimed.lease_token, **unsent)
        try:
            is_lost = client.heartbeat(leases=[report]).lost_tokens
        except Exception:
            job.reports.put_back(unsent)
            raise
        if is_lost:
            job.cancel()
