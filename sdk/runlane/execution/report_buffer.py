"""An attempt's logs and progress, buffered until a heartbeat or its completion sends them."""

import os
import threading
from typing import Any

from runlane.tasks.entries import Entry, Progress
from runlane.tasks.metrics import Meter
from runlane_core.models import limits, wire
from runlane_core.models.workers import JobCompletion, LogLine

# A little over what the server keeps, so that it sees the overflow and says so in the log.
_MAX_LOG_BYTES = limits.MIB + 64 * limits.KIB


class ReportBuffer:
    """Metrics aren't sent to the server, so those entries go straight to the meter."""

    def __init__(self, meter: Meter) -> None:
        self._meter = meter
        self._unsent: dict[str, Any] = {}
        self.log_bytes = 0
        self._is_closed = False
        self._pid = os.getpid()
        self._lock = threading.Lock()

    @property
    def has_unsent(self) -> bool:
        return bool(self._unsent)

    def add(self, entry: Entry) -> None:
        if os.getpid() != self._pid:  # A forked child's copy is never sent, and may be locked.
            return
        with self._lock:
            if self._is_closed:
                return
            if isinstance(entry, Progress):
                self._unsent["progress"] = entry.value
            elif not isinstance(entry, LogLine):
                self._meter.add(entry)
            elif self.log_bytes < _MAX_LOG_BYTES:
                self.log_bytes += wire.size_of(entry)
                self._unsent.setdefault("logs", []).append(entry)

    def take(self) -> dict[str, Any]:
        """The `logs` and `progress` fields of the next report."""
        with self._lock:
            unsent, self._unsent = self._unsent, {}
        return unsent

    def attach_to(self, completion: JobCompletion) -> JobCompletion:
        """The completion, with whatever no heartbeat has sent."""
        unsent = self.take()
        return completion.model_copy(update=unsent) if unsent else completion

    def put_back(self, unsent: dict[str, Any]) -> None:
        """Restore what a failed heartbeat took, ahead of anything recorded since."""
        with self._lock:
            logs = unsent.get("logs", []) + self._unsent.get("logs", [])
            self._unsent = unsent | self._unsent | ({"logs": logs} if logs else {})

    def close(self) -> None:
        """Record nothing more: the attempt is over, even if its code runs on."""
        self._is_closed = True
