"""Every job that the worker holds, which is the only state that its threads share.

A claim adds a job, a slot runs it, and it is removed once the server has its completion. Each
thread blocks here until there is work for it.
"""

import threading
from collections import deque
from collections.abc import Collection, Iterable

from runlane.execution.attempt import completion_of
from runlane.worker.clock import Clock
from runlane.worker.lease import Lease, Stage
from runlane_core.models import limits
from runlane_core.models.workers import JobCompletion

# With a backlog, prefetch as many jobs as the slots can finish in this long.
_PREFETCH_S = 0.25
# Beyond one for each slot. A crash holds up every job that is asked for, waiting or unreported.
_MAX_HELD = 1600
_LATE_OUTCOME_S = 2
_LINGER_S = 0.05  # How long a completion waits for others to share its request.


class HeldJobs:
    def __init__(self, slots: int, clock: Clock) -> None:
        self.parallel_claims = 1
        """How many threads claim. Each may fetch one full request ahead."""
        self.has_reported = False
        """Set when the server has had an outcome, which may have made room under a limit."""
        self.changed = threading.Event()
        """Set along with `has_reported` or `is_draining`."""
        self._clock = clock
        self._slots = slots
        self._held: dict[str, Lease] = {}  # By token, in the order taken.
        self._waiting: deque[Lease] = deque()
        self._unreported: list[Lease] = []  # Starting, with no request on its way yet.
        self._running: set[Lease] = set()
        self._at_risk: set[Lease] = set()  # From getting a slot until the server has the outcome.
        self._suspects: set[Lease] = set()  # Those of them that were held during a crash.
        self._unsent: list[Lease] = []
        self._has_unsent_last_attempt = False
        self._is_claim_next = False  # The last claim was full, so another follows a free slot.
        self._idle_slots = 0
        self._asked_for = 0
        self._has_backlog = False
        self._extra_claims_earned = 0
        self._average_run_s = 1.0  # A moving average. It starts high, so nothing is prefetched.
        self._is_draining = False
        self._is_closed = False

        self._lock = threading.Lock()
        self._for_slots = threading.Condition(self._lock)
        self._for_starts = threading.Condition(self._lock)
        self._for_starting_slots = threading.Condition(self._lock)
        self._for_main_claim = threading.Condition(self._lock)
        self._for_extra_claims = threading.Condition(self._lock)
        self._for_outcomes = threading.Condition(self._lock)
        self._for_completions = threading.Condition(self._lock)
        self._for_full_batch = threading.Condition(self._lock)
        self._is_empty = threading.Event()
        self._is_empty.set()

    # Claiming

    def reserve(self, *, is_extra: bool) -> int:
        """Wait for room, and reserve it for a claim. Returns how many jobs, or 0 at shutdown.

        An extra claim runs beside the main one, and only when there is room for a full request.
        A full answer earns two of them and a short one at most one, so few find a backlog ended.
        """
        with self._lock:
            room = self._for_extra_claims if is_extra else self._for_main_claim
            room.wait_for(lambda: self._is_draining or self._claim_size(is_extra))
            count = 0 if self._is_draining else self._claim_size(is_extra)
            self._asked_for += count
            self._extra_claims_earned -= bool(is_extra and count)
            self._wake_claims()
            return count

    def wait_for_late_outcomes(self) -> None:
        """Hold a claim back while completions aren't getting through.

        Their leases may have expired, and claiming one of those jobs would void its late success.
        """

        def may_claim() -> bool:
            late_before = self._clock.now() - _LATE_OUTCOME_S
            return self._is_draining or all(x.finished_at > late_before for x in self._at_risk)

        with self._lock:
            self._for_outcomes.wait_for(may_claim)

    def add(self, leases: list[Lease], *, asked_for: int, may_start: bool = True) -> None:
        with self._lock:
            self._asked_for -= asked_for
            self._is_claim_next = len(leases) == asked_for and not self._is_draining
            self._has_backlog = len(leases) >= min(asked_for, 10)
            earned = self._extra_claims_earned + (2 if len(leases) >= asked_for else 1)
            self._extra_claims_earned = earned if self._has_backlog else 0
            for lease in leases:
                self._held[lease.token] = lease
                self._is_empty.clear()
                if self._is_draining or not may_start:
                    self._release(lease, "the worker is shutting down")
                else:
                    self._waiting.append(lease)
            self._for_slots.notify(len(leases))
            self._wake_claims()

    # Running

    def next_job(self) -> Lease | None:
        """Wait for a job for this slot to run. None at shutdown."""
        with self._lock:
            while lease := self._take_next():
                if not lease.must_report_start or self._await_start_report(lease):
                    lease.start(self._clock.now())
                    self._running.add(lease)
                    return lease
            return None

    def next_starts(self) -> list[Lease]:
        """Wait for jobs whose starts must be reported before they run. Empty at shutdown."""
        with self._lock:
            self._for_starts.wait_for(lambda: self._unreported or self._is_closed)
            batch, self._unreported = self._unreported, []
            return [] if self._is_closed else batch

    def allow_starts(self, leases: Iterable[Lease], *, lost_tokens: Collection[str]) -> None:
        """Let jobs run once the server has their starts, and forget those that it has refused."""
        with self._lock:
            for lease in leases:
                if lease.token in lost_tokens and lease.stage is Stage.STARTING:
                    lease.is_lost = True
                    self._forget(lease)
                lease.is_start_answered = True
            self._for_starting_slots.notify_all()

    def finish(self, lease: Lease, completion: JobCompletion) -> bool:
        """End a running attempt. False if its timeout or the shutdown has ended it already."""
        with self._lock:
            if lease not in self._running:
                return False
            took_s = self._clock.now() - lease.got_slot_at
            self._average_run_s += (min(took_s, 1) - self._average_run_s) * 0.2
            self._finish(lease, completion)
            return True

    def overdue(self) -> list[Lease]:
        """Hand back the jobs that no slot has started in time, and return those that timed out."""
        now = self._clock.now()
        with self._lock:
            for lease in list(self._waiting)[self._next_in_line() :]:
                if now >= lease.start_by:
                    self._average_run_s = 1.0
                    self._release(lease, "no slot was free in time")
            self._wake_slots()  # Time alone can end a wait for other jobs.
            return [lease for lease in self._running if now >= lease.times_out_at]

    # Reporting

    def held(self) -> list[Lease]:
        with self._lock:
            return list(self._held.values())

    def begin_report(self, lease: Lease) -> bool:
        """True if a running job has logs or progress to send. Its completion then waits."""
        with self._lock:
            lease.is_reporting = lease.stage is Stage.RUNNING and lease.report_buffer.has_unsent
            return lease.is_reporting

    def end_reports(self, leases: Iterable[Lease]) -> None:
        with self._lock:
            for lease in leases:
                lease.is_reporting = False
            self._for_completions.notify()

    def mark_lost(self, lease: Lease) -> bool:
        """Forget a lease that the server has ended. A running task keeps its slot meanwhile."""
        with self._lock:
            if lease.stage is Stage.FINISHED:  # Most likely, its own completion ended it.
                return False
            if lease.stage is Stage.WAITING:
                self._waiting.remove(lease)
                self._wake_claims()
            lease.is_lost = True
            lease.report_buffer.close()
            self._forget(lease)
            self._for_starting_slots.notify_all()
            return True

    def next_completions(self) -> list[Lease]:
        """Wait for finished jobs, and briefly for more to batch with them. Empty at shutdown."""
        with self._lock:
            while not (self._is_closed and not self._unsent):
                if self._sendable():
                    self._for_full_batch.wait_for(self._has_full_batch, _LINGER_S)
                    if batch := self._sendable()[: limits.MAX_BATCH]:
                        return self._take_unsent(batch)
                else:
                    self._for_completions.wait()
            return []

    def completions_for_claim(self) -> list[Lease]:
        """Finished jobs for a claim to carry. Quick ones go better in large batches of their own.

        A job that is handed back never does, since the same request would take it again.
        """
        with self._lock:
            self._is_claim_next = False
            if self._prefetch_count():
                return []
            ended = [
                x for x in self._sendable() if x.completion and x.completion.outcome != "released"
            ]
            return self._take_unsent(ended[: limits.MAX_CLAIM])

    def put_back(self, leases: list[Lease]) -> None:
        """Leave completions that a claim couldn't deliver to be sent by themselves."""
        with self._lock:
            for lease in leases:
                self._add_unsent(lease)

    def remove(self, leases: Iterable[Lease], *, with_claim: bool = False) -> None:
        """Forget jobs whose completions the server has answered."""
        with self._lock:
            for lease in leases:
                self._forget(lease)
            self._wake_slots()
            self._for_outcomes.notify_all()
            if not with_claim:
                self.has_reported = True
                self.changed.set()

    # Shutting down

    @property
    def is_draining(self) -> bool:
        return self._is_draining

    def drain(self) -> None:
        """Claim nothing more. What an open claim still brings is handed straight back."""
        with self._lock:
            self._is_draining, self._is_claim_next = True, False
            self.changed.set()
            self._for_main_claim.notify_all()
            self._for_extra_claims.notify_all()
            self._for_outcomes.notify_all()

    def wait_until_empty(self, timeout_s: float) -> None:
        self._clock.wait(self._is_empty, timeout_s)

    def close(self) -> list[Lease]:
        """Start nothing more, and hand back every unfinished job in the order taken.

        Returns those, and any task that is still running after losing its lease.
        """
        with self._lock:
            unfinished = [each for each in self._held.values() if each.stage is not Stage.FINISHED]
            unfinished += (lease for lease in self._running if lease.is_lost)
            for lease in unfinished:
                self._release(lease, "the worker shut down before the job had finished")
            self._is_closed = True
            self._for_slots.notify_all()
            self._for_starts.notify_all()
            self._for_starting_slots.notify_all()
            self._for_completions.notify_all()
            return unfinished

    # With the lock held

    def _take_next(self) -> Lease | None:
        self._idle_slots += 1
        self._wake_claims()
        self._for_slots.wait_for(lambda: self._is_closed or self._has_job_to_start())
        self._idle_slots -= 1
        if self._is_closed:
            return None
        lease = self._waiting.popleft()
        lease.got_slot_at = self._clock.now()
        self._at_risk.add(lease)
        if lease.is_suspect:
            self._suspects.add(lease)
        if self._has_job_to_start():  # Slots that woke while the line was held up are asleep again.
            self._for_slots.notify()
        return lease

    def _await_start_report(self, lease: Lease) -> bool:
        """False if the job was lost or handed back meanwhile."""
        lease.stage = Stage.STARTING
        self._unreported.append(lease)
        self._for_starts.notify()
        self._for_starting_slots.wait_for(
            lambda: lease.is_start_answered or lease.is_lost or self._is_closed
        )
        return not (lease.is_lost or self._is_closed)

    def _has_job_to_start(self) -> bool:
        return bool(self._waiting) and not self._is_held_up()

    def _is_held_up(self) -> bool:
        """Whether the next job must wait for others to end. So that it gets its turn, all do."""
        if not self._waiting:
            return self._has_job_alone()
        first, now = self._waiting[0], self._clock.now()
        others = self._at_risk if first.is_suspect else self._suspects
        return any(first.must_wait_for(other, now) for other in others)

    def _has_job_alone(self) -> bool:
        return any(lease.runs_alone for lease in self._suspects)

    def _next_in_line(self) -> int:
        """How many of the waiting jobs to keep, however long they have waited."""
        if self._has_job_alone():
            return 0
        return 1 if self._is_held_up() else self._idle_slots

    def _wake_slots(self) -> None:
        if self._has_job_to_start():
            self._for_slots.notify()
        self._wake_claims()

    def _prefetch_count(self) -> int:
        if not self._has_backlog or self._average_run_s >= _PREFETCH_S:
            return 0
        in_time = int(self._slots * _PREFETCH_S / max(self._average_run_s, 1e-6))
        return min(in_time, self.parallel_claims * limits.MAX_CLAIM)

    def _claim_size(self, is_extra: bool) -> int:
        """How many jobs to ask for, or 0 if there is too little room to be worth a request."""
        prefetch = self._prefetch_count()
        wanted = self._idle_slots + prefetch - len(self._waiting)
        room = min(wanted, self._slots + _MAX_HELD - len(self._held)) - self._asked_for
        least = limits.MAX_CLAIM if is_extra else min(max(1, prefetch // 2), limits.MAX_CLAIM)
        if room < least or (is_extra and not (prefetch and self._extra_claims_earned)):
            return 0
        return 0 if self._is_held_up() else min(room, limits.MAX_CLAIM)

    def _wake_claims(self) -> None:
        if self._claim_size(is_extra=False):
            self._for_main_claim.notify()
            if self._claim_size(is_extra=True):
                self._for_extra_claims.notify()

    def _sendable(self) -> list[Lease]:
        return [lease for lease in self._unsent if self._is_closed or not lease.is_reporting]

    def _has_full_batch(self) -> bool:
        # A crash would kill a last attempt that has finished, so its completion doesn't linger.
        if self._has_unsent_last_attempt or len(self._unsent) >= limits.MAX_BATCH:
            return True
        return not (self._running or self._waiting or self._is_claim_next)

    def _add_unsent(self, lease: Lease) -> None:
        self._unsent.append(lease)
        self._has_unsent_last_attempt |= lease.is_last_attempt
        self._for_completions.notify()
        if self._has_full_batch():
            self._for_full_batch.notify_all()

    def _take_unsent(self, leases: list[Lease]) -> list[Lease]:
        taken = set(leases)
        self._unsent = [lease for lease in self._unsent if lease not in taken]
        self._has_unsent_last_attempt = any(lease.is_last_attempt for lease in self._unsent)
        return leases

    def _release(self, lease: Lease, reason: str) -> None:
        if lease in self._waiting:
            self._waiting.remove(lease)
        self._finish(lease, completion_of(lease.job.info, outcome="released", error=reason))

    def _finish(self, lease: Lease, completion: JobCompletion) -> None:
        self._running.discard(lease)
        lease.stage, lease.completion = Stage.FINISHED, completion
        lease.finished_at = self._clock.now()
        lease.report_buffer.close()
        if not lease.is_lost:
            self._add_unsent(lease)

    def _forget(self, lease: Lease) -> None:
        self._held.pop(lease.token, None)
        self._at_risk.discard(lease)
        self._suspects.discard(lease)
        if not self._held:
            self._is_empty.set()
