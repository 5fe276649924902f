"""Keeping leases alive while a task stops every thread of the worker.

A C extension can hold the GIL for longer than a lease, and then the heartbeat thread can't run. So
the worker keeps a small process informed of its leases, which renews them when the updates stop.
This is the worker's side; `backup_heartbeat_process` is the program.
"""

import json
import os
import signal
import subprocess
import sys
import threading
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import IO

from runlane.worker import backup_heartbeat_process
from runlane.worker.lease import Lease
from runlane.worker.logs import log


class BackupHeartbeat:
    def __init__(self) -> None:
        self._process: subprocess.Popen[bytes] | None = None
        self._is_closed = self._has_ended = False
        self._lock = threading.Lock()

    def start(self, url: str, api_key: str) -> None:
        """Does nothing without /proc, the only way to tell a busy worker from a suspended one."""
        if not Path("/proc/self/stat").exists():
            return
        self._process = subprocess.Popen(
            [sys.executable, "-I", "-S", backup_heartbeat_process.__file__, str(os.getpid())],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
            start_new_session=True,
        )
        self._process.wait()  # It forks at once, and its child does the work.
        threading.Thread(
            target=self._log_errors,
            args=(self._process.stderr,),
            name="runlane-backup",
            daemon=True,
        ).start()
        self._send(json.dumps([url, api_key]))

    def update(self, leases: Iterable[Lease]) -> None:
        """Name leases that the worker holds. Each update also shows that it isn't blocked."""
        self._send(f"[{','.join([lease.for_backup for lease in leases])}]")

    def close(self) -> None:
        self._is_closed = True
        if process := self._process:
            # Before taking the lock, which a thread blocked on the pipe may hold.
            if not self._has_ended:
                with suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)
            with self._lock, suppress(BrokenPipeError):
                self._process = None
                if process.stdin:
                    process.stdin.close()

    def _send(self, line: str) -> None:
        # The pipe breaks only when the process has ended, which `_log_errors` reports.
        with self._lock, suppress(BrokenPipeError):
            if self._process and (pipe := self._process.stdin):
                pipe.write(line.encode() + b"\n")
                pipe.flush()

    def _log_errors(self, stderr: IO[bytes]) -> None:
        with stderr:
            for line in stderr:
                log.warning("backup heartbeat: %s", line.decode(errors="replace").rstrip())
        self._has_ended = True
        if not self._is_closed:
            log.error(
                "the backup heartbeat has ended; a task that holds the GIL may lose its lease"
            )
