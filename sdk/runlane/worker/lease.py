"""One job that this worker holds, from its claim until the server has its outcome."""

import json
from enum import Enum, auto
from math import inf

from runlane.app import App
from runlane.execution.report_buffer import ReportBuffer
from runlane.tasks.job import Job
from runlane.tasks.metrics import Meter
from runlane_core.models.workers import ClaimedJob, JobCompletion

_MAX_WAIT_FOR_SLOT_S = 0.8
_MAX_WAIT_FOR_OTHERS_S = 30
_MIN_HEARTBEAT_S = 0.25
_MAX_HEARTBEAT_S = 10


class Stage(Enum):
    WAITING = auto()  # For a slot. Ends with a start, or by being handed back.
    STARTING = auto()  # It has a slot, and waits for the server to record its start.
    RUNNING = auto()  # Ends when the task does, or at its timeout or the shutdown's.
    FINISHED = auto()  # Its completion is still to be accepted.


class Lease:
    """Times are seconds on the worker's monotonic clock, so a wrong system date harms nothing."""

    def __init__(
        self, app: App, claimed: ClaimedJob, meter: Meter, *, now: float, was_resent: bool
    ) -> None:
        """A resent claim may bring a lease that its first try began, so that is due at once."""
        self.report_buffer = ReportBuffer(meter)
        self.job = Job(app, claimed, self.report_buffer.add)
        self.stage = Stage.WAITING
        self.completion: JobCompletion | None = None
        self.is_lost = False
        self.is_task_running = False
        """It can be, even after the attempt has ended."""
        self.is_start_answered = False
        self.is_reporting = False
        """A heartbeat with its logs is in flight. The completion waits, to keep them in order."""

        self.must_report_start = bool(claimed.must_report_start)
        self.is_suspect = bool(claimed.crashes)
        """A worker has gone silent while this job may have been running."""
        self.runs_alone = bool(claimed.run_alone)
        self.is_last_attempt = claimed.attempts >= claimed.max_attempts

        self._timeout_s = timeout_s = claimed.timeout_ms / 1000
        self.got_slot_at = inf
        self.started_at: float | None = None
        self.finished_at = inf
        if self.must_report_start:
            wait_s = _MAX_WAIT_FOR_OTHERS_S if self.is_suspect else _MAX_WAIT_FOR_SLOT_S
            self.start_by, self.times_out_at = now + wait_s, inf
        else:
            # The timeout runs from the claim, so at most a quarter of it may go on waiting.
            self.start_by = now + min(_MAX_WAIT_FOR_SLOT_S, timeout_s / 4)
            self.times_out_at = now + timeout_s

        length_s = (claimed.lease_expires_at - claimed.updated_at).total_seconds()
        self.heartbeat_s = min(
            max(min(length_s, timeout_s) / 4, _MIN_HEARTBEAT_S), _MAX_HEARTBEAT_S
        )
        self.renewed_at = now - self.heartbeat_s if was_resent else now
        self.for_backup = json.dumps([claimed.id, claimed.lease_token, self.heartbeat_s])
        """What the backup heartbeat is told, ten times a second."""

    @property
    def token(self) -> str:
        return self.job.info.lease_token

    def start(self, now: float) -> None:
        self.stage, self.started_at = Stage.RUNNING, now
        if self.must_report_start:
            self.times_out_at = now + self._timeout_s

    def must_wait_for(self, other: "Lease", now: float) -> bool:
        """Whether starting beside a job that already has a slot could let a crash kill either."""
        if self.runs_alone or other.runs_alone:
            return True
        is_risky = (self.is_suspect and other.is_last_attempt) or (
            other.is_suspect and self.is_last_attempt
        )
        # One crash is too little evidence to hold up the worker for as long as a job may take.
        return is_risky and now - other.got_slot_at < _MAX_WAIT_FOR_OTHERS_S
