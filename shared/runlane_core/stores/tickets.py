"""Tickets: SQS messages that hold only jobs' ids, in one SQS queue for each Runlane queue.

A ticket may be duplicated, stale or missing. The table alone decides who gets a job.
"""

import math
import threading
import time
from collections.abc import Callable, Collection, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from functools import partial
from operator import call
from typing import NamedTuple

from cachetools import LRUCache

from runlane_core.clock import Clock
from runlane_core.errors import Unavailable
from runlane_core.models.choices import DIRECT_ATTRIBUTE
from runlane_core.records.jobs import JOBS_PER_TICKET, Job
from runlane_core.rules import ids
from runlane_core.settings import Settings
from runlane_core.stores.aws import Aws, chunks
from runlane_core.stores.faults import Refused
from runlane_core.stores.schema import TICKETS
from runlane_core.stores.sqs import BATCH, Message, SqsQueue
from runlane_core.stores.ticket_polls import TicketPolls

YOUNG_MS = 10_000
"""For this long a ticket is kept although its job isn't stored, since the two are sent together."""

# A ticket received this often is replaced when handed back, so it never reaches the redrive limit.
_MAX_RECEIVES = 20
# A job's write usually lands within this many looks. After that, claims look once a second.
_QUICK_LOOKS = 10
_LONG_POLL_S = 20
_PAUSE_AFTER_FAULT_S = 1


class Ticket(NamedTuple):
    message: Message
    job_ids: list[str]
    """Without those that this instance dealt with when it last had the ticket."""
    is_shared: bool
    """Another instance may have taken some of them."""


class _HandedBack(NamedTuple):
    job_ids: list[str]
    receives: int


def job_ids_in(body: str) -> list[str]:
    """No ids, for a message that isn't a ticket."""
    words = body.split(" ")
    return words if all(map(ids.is_id, words)) else []


class Tickets:
    def __init__(self, aws: Aws, settings: Settings, clock: Clock) -> None:
        self._aws = aws
        self._settings = settings
        self._clock = clock
        self._polls = TicketPolls(aws, clock)
        self._handed_back: LRUCache[str, _HandedBack] = LRUCache(1000)
        self._watches: dict[str, Future[bool]] = {}
        self._lock = threading.Lock()

    def of(self, queue_id: str) -> SqsQueue:
        # Named by id, since SQS restricts names and bars a deleted queue's name for a minute.
        return SqsQueue(self._aws, self._settings, TICKETS, f"-{queue_id}")

    def send(self, queue_id: str, job_ids: Sequence[str]) -> None:
        """Jobs share tickets only as far as that saves calls, so that many claims can have one."""
        size = max(1, min(JOBS_PER_TICKET, math.ceil(len(job_ids) / BATCH)))
        self.of(queue_id).send([" ".join(chunk) for chunk in chunks(job_ids, size)])

    def send_for(self, queue_id: str, jobs: Sequence[Job]) -> None:
        """Like `send`, but a lone job's ticket says how a direct claim can take it."""
        if len(jobs) == 1 and (execution := jobs[0].direct_execution):
            self.of(queue_id).send([jobs[0].id], attributes={DIRECT_ATTRIBUTE: str(execution)})
        else:
            self.send(queue_id, [job.id for job in jobs])

    def receive(self, queue_id: str, job_count: int, *, wait_s: int = 0) -> list[Ticket]:
        """Tickets for about so many jobs, oldest first. Each must then be given to `settle`."""
        messages = self._polls.receive(
            self.of(queue_id), job_count, wait_s, lambda each: len(self._read(each).job_ids)
        )
        return [self._read(each) for each in sorted(messages, key=lambda each: each.sent_at)]

    def is_quiet(self, queue_id: str) -> bool:
        return self._polls.is_quiet(self.of(queue_id))

    def is_in_bulk(self, queue_id: str) -> bool:
        return self._polls.is_in_bulk(self.of(queue_id))

    def settle(
        self,
        queue_id: str,
        tickets: Sequence[Ticket],
        *,
        left: Collection[str],
        missing: Collection[str] = (),
    ) -> None:
        """Delete tickets, but hand back any with jobs that are left, or may yet be stored.

        A ticket that is partly used goes back whole, since a new one would lose its place.
        """
        now = self._clock.now()
        done, at_once, later, replacements = [], [], [], []
        for message, job_ids, _ in tickets:
            awaited = missing if now - message.sent_at < YOUNG_MS else ()
            kept = [each for each in job_ids if each in left or each in awaited]
            if not kept:
                done.append(message)
            elif message.receives >= _QUICK_LOOKS and all(each in awaited for each in kept):
                later.append(message)
            elif message.receives >= _MAX_RECEIVES:
                replacements.append(" ".join(kept))
                done.append(message)
            else:
                at_once.append(message)
                with self._lock:
                    self._handed_back[message.id] = _HandedBack(kept, message.receives)
        queue = self.of(queue_id)
        queue.send(replacements)
        steps: list[tuple[Callable[[list[Message]], None], list[Message]]] = [
            (queue.make_visible, at_once),
            (partial(queue.make_visible, in_s=1), later),
            (queue.delete, done),
        ]
        self._aws.each(call, [partial(step, messages) for step, messages in steps if messages])

    def watch(self, queue_ids: Sequence[str], seconds: float) -> set[str]:
        """Wait for a ticket in any of these queues, and say which have one.

        The long polls only peek. So one that is still open when this returns hides no ticket from
        anyone, and the next caller waits on that same poll.
        """
        if not queue_ids:
            time.sleep(seconds)
            return set()
        watches = {self._watch(queue_id): queue_id for queue_id in queue_ids}
        done, _ = wait(watches, timeout=seconds, return_when=FIRST_COMPLETED)
        return {watches[watch] for watch in done if watch.result()}

    def _read(self, message: Message) -> Ticket:
        with self._lock:
            known = self._handed_back.get(message.id)
        job_ids, receives = known or (job_ids_in(message.body), 0)
        return Ticket(message, job_ids, is_shared=message.receives > receives + 1)

    def _watch(self, queue_id: str) -> Future[bool]:
        with self._lock:
            if queue_id not in self._watches:
                self._watches[queue_id] = Future()
                threading.Thread(target=self._peek, args=(queue_id,), daemon=True).start()
            return self._watches[queue_id]

    def _peek(self, queue_id: str) -> None:
        tickets = None
        try:
            tickets = self.of(queue_id).receive(1, wait_s=_LONG_POLL_S, peek=True)
        except (Unavailable, Refused):
            pass  # If the fault is permanent, the claim's own receive reports it.
        finally:
            if tickets is None:
                time.sleep(_PAUSE_AFTER_FAULT_S)
            with self._lock:
                self._watches.pop(queue_id).set_result(bool(tickets))
