"""A claim, from top to bottom: where it looks for jobs, in what order, and how it waits.

In each queue it tries the front (jobs with a priority or a turn, and jobs handed back), then SQS
tickets, and then the index of queued jobs. All three are only hints. The conditional write in
`leasing` decides who gets a job.
"""

import random
from collections.abc import Sequence
from contextlib import ExitStack
from typing import NamedTuple

from runlane_core.backend import INDEX_LAG_MS, Backend
from runlane_core.clock import Deadline
from runlane_core.errors import Unavailable
from runlane_core.models.jobs import Status
from runlane_core.models.limits import MAX_CLAIM
from runlane_core.models.workers import ClaimRequest, ClaimResult
from runlane_core.records.jobs import Job
from runlane_core.records.projects import Queue
from runlane_core.records.workers import Worker
from runlane_core.rules.roles import Caller
from runlane_core.services.accounts import access
from runlane_core.services.common import long_poll_cap
from runlane_core.services.engine import just_started, lease_expiry
from runlane_core.services.workers import admission, claimers, fleet, leasing, waiting
from runlane_core.services.workers.claim_history import ClaimHistory
from runlane_core.services.workers.claim_receipts import Receipt, Superseded
from runlane_core.services.workers.fair_order import FairOrder
from runlane_core.stores import layout
from runlane_core.stores.faults import BadRecord, Refused
from runlane_core.stores.reads import Entry, Found
from runlane_core.stores.recovery import best_effort, log_fault
from runlane_core.stores.sqs import BATCH

# How long a claim waits for a ticket before it looks for jobs that have lost theirs.
_TICKET_WAIT_S = 2
_STALE_TICKETS_MS = 3000
_TAKING_TURNS_MS = 3000
# How long it goes on once it has a job. Leases that outlast the request would reach no worker.
_FILLING_MS = 5000
_INDEX_ENTRIES_TRIED = 1000


def claim(backend: Backend, caller: Caller, request: ClaimRequest) -> ClaimResult:
    receipt = Receipt(backend, caller, request)
    this = _Claim(backend, caller, request, receipt)
    try:
        this.run()
    except Superseded:
        this.jobs = receipt.jobs_still_held()
    except (Unavailable, Refused, BadRecord) as fault:
        if not this.jobs:  # Jobs that are leased must reach their worker.
            raise
        log_fault("fill a claim", fault)
    may_wait = request.offer_wait and not this.jobs
    return ClaimResult(
        jobs=leasing.show(backend, this.jobs),
        is_retired=this.is_retired or None,
        wait=waiting.offer(backend, caller, request, this.blocked) if may_wait else None,
    )


class _OpenQueue(NamedTuple):
    queue: Queue
    room: int
    """How many of its jobs its limits and the claim allow."""


class _Claim:
    def __init__(
        self, backend: Backend, caller: Caller, request: ClaimRequest, receipt: Receipt
    ) -> None:
        self.jobs: list[Job] = []
        self.is_retired = False
        self.blocked: dict[str, admission.Capacity] = {}
        """By id, the queues that had no room in the latest round."""
        self._backend = backend
        self._caller = caller
        self._request = request
        self._receipt = receipt
        self._history = backend.memory(ClaimHistory)
        self._deadline = Deadline(request.wait_ms)
        self._worker_key = (
            access.worker_key(caller, request.worker_id) if request.worker_id else None
        )
        self._filling: Deadline | None = None
        self._has_just_waited = False
        self._has_long_poll_slot: bool | None = None
        self._on_exit = ExitStack()

    def run(self) -> None:
        """Go round the queues, waiting in between, until there are jobs or time is up."""
        with self._on_exit:
            no_ticket_came = False
            while True:
                queues, worker = self._read_queues_and_worker()
                if worker and not worker.takes_jobs:
                    self.is_retired = worker.left_at is not None
                    return
                if worker:
                    fleet.note_claim(self._backend, worker, queues)
                self._history.note_claim(self._backend, queues)

                open_queues, recheck_in_s = self._take_from_each(queues)
                if self.jobs:
                    return

                may_wait = self._may_wait()
                if (no_ticket_came or not may_wait) and not self._request.is_extra:
                    self._take_without_tickets(open_queues)
                if self.jobs or not may_wait:
                    return

                no_ticket_came = not self._wait_for_ticket(open_queues, recheck_in_s)
                if self.jobs:
                    return

    def _may_wait(self) -> bool:
        if self._has_long_poll_slot is None and not self._deadline.has_passed:
            self._has_long_poll_slot = self._on_exit.enter_context(
                long_poll_cap.slot(self._backend)
            )
        return bool(self._has_long_poll_slot) and not self._deadline.has_passed

    def _read_queues_and_worker(self) -> tuple[list[Queue], Worker | None]:
        """One call, which also shows whether this claim is a repeat."""
        queues, worker, found = claimers.read(
            self._backend, self._caller, self._request, self._receipt.key
        )
        self._has_just_waited = False
        self._receipt.check(found)
        return queues, worker

    def _take_from_each(self, queues: list[Queue]) -> tuple[list[_OpenQueue], float]:
        """Go through the queues once. Returns those that aren't blocked, and when to look again."""
        open_queues, recheck_in_s = [], float(_TICKET_WAIT_S)
        self.blocked.clear()
        lowest_priority = min(queue.priority for queue in queues)
        for queue in self._history.in_serving_order(queues):
            if self._must_answer or not (wanted := self._request.max_jobs - len(self.jobs)):
                break
            # Check before receiving: each receive counts towards SQS's redrive limit.
            capacity = admission.reclaim_capacity(self._backend, queue)
            if not capacity.room:
                self.blocked[queue.id] = capacity
                recheck_in_s = min(recheck_in_s, capacity.recheck_in_ms / 1000)
                continue
            room, before = min(capacity.room, wanted), len(self.jobs)
            open_queues.append(_OpenQueue(queue, room))
            room = self._take_from_front(queue, room)
            if len(queues) == 1 and self._will_long_poll(queue):
                break
            room = self._take_by_tickets(queue, room, wait_s=int(self._expects_tickets(queue)))
            # Short polls can miss any ticket. Only the index can say that a queue has no more
            # jobs, which matters if it is busy, or if a lower queue would be served in its place.
            is_busy = len(self.jobs) > before and self._should_fill_up(queue)
            if is_busy or queue.priority > lowest_priority:
                self._take_from_index(queue, _queued(queue), room)
        return open_queues, recheck_in_s

    def _expects_tickets(self, queue: Queue) -> bool:
        """If so a long poll will end at once, and miss none of SQS's servers as short ones do."""
        request = self._request
        # If the backlog has ended, the poll holds up no other queue, and not the main claim.
        is_draining_backlog = (
            request.is_extra
            and len(request.queue_ids) == 1
            and self._backend.tickets.is_in_bulk(queue.id)
        )
        return not self.jobs and (queue.id == request.woken_by or is_draining_backlog)

    def _should_fill_up(self, queue: Queue) -> bool:
        tickets = self._backend.tickets
        # As a bulk backlog ends, the index shows only jobs that the worker's other claims hold.
        would_race = self._request.is_extra and tickets.is_in_bulk(queue.id)
        return not (would_race or tickets.is_quiet(queue.id))

    def _will_long_poll(self, queue: Queue) -> bool:
        """Whether to go straight to the wait, since a short poll would most likely be empty."""
        is_idle = self._has_long_poll_slot or self._backend.tickets.is_quiet(queue.id)
        return (
            not self.jobs
            and is_idle
            and self._deadline.left_s > _TICKET_WAIT_S
            and self._may_wait()
        )

    def _take_without_tickets(self, open_queues: list[_OpenQueue]) -> None:
        """With nothing else to do, end expired leases and take jobs whose tickets are missing."""
        for queue, room in open_queues:
            if self._history.is_time_to_check_leases(queue, self._backend.clock.now()):
                lease_expiry.end_oldest_if_expired(self._backend, queue.id)
            self._take_from_index(queue, _queued(queue), room)
            if self.jobs:
                return

    def _wait_for_ticket(self, open_queues: list[_OpenQueue], at_most_s: float) -> bool:
        """Wait for a ticket, and say whether one came. Only tickets are tried then, for speed."""
        seconds = min(at_most_s, self._deadline.left_s)
        self._has_just_waited = True
        if len(open_queues) == 1 and seconds >= 1:  # No other queue can end the wait, so no peek.
            self._take_awaited(*open_queues[0], wait_s=int(seconds))
            return bool(self.jobs)
        with_tickets = self._backend.tickets.watch([each.queue.id for each in open_queues], seconds)
        for queue, room in open_queues:
            if queue.id in with_tickets and not self.jobs:
                # A short poll could miss the ticket that was just seen.
                self._take_awaited(queue, room, wait_s=int(self._deadline.left_s >= 1))
        return bool(with_tickets)

    def _take_awaited(self, queue: Queue, room: int, *, wait_s: int) -> None:
        room = self._take_by_tickets(queue, room, wait_s=wait_s)
        if len(self.jobs) > 1:  # After a single job, answer at once.
            self._take_from_index(queue, _queued(queue), room)

    def _take_by_tickets(self, queue: Queue, room: int, *, wait_s: int = 0) -> int:
        """Lease the jobs that tickets name. Returns the room left, or 0 if no more will fit."""
        store, deadline, count = self._backend.tickets, Deadline(_STALE_TICKETS_MS), room
        while room and not deadline.has_passed:
            asked_at = self._backend.clock.now()
            if not (tickets := store.receive(queue.id, count, wait_s=wait_s)):
                break
            self._has_just_waited |= bool(wait_s) and tickets[-1].message.sent_at >= asked_at
            named = list(dict.fromkeys(each for ticket in tickets for each in ticket.job_ids))
            tried = named if any(ticket.is_shared for ticket in tickets) else named[:count]
            left, missing = set(named), set()  # All are left, if leasing fails.
            try:
                queue, jobs, room = self._read(queue, list(map(layout.job, tried)), room)
                result = self._lease_jobs(queue, jobs, room)
                left = set(named[len(tried) :]) | result.left_over
                missing = set(tried) - {job.id for job in jobs}
            finally:
                with best_effort("hand back or delete tickets"):
                    store.settle(queue.id, tickets, left=left, missing=missing)
            room = self._room_after(result, room)
            if len(result.jobs) == len(tried) >= len(tickets):
                break
            # If all were stale there may be thousands more, so ask for more each time.
            count = room if result.jobs else min(MAX_CLAIM, max(BATCH, count * 4))
            wait_s = 0
        return room

    def _take_from_front(self, queue: Queue, room: int) -> int:
        """Lease jobs by priority. Returns the room left, or 0 if no more will fit."""
        span = layout.Span(layout.front(queue.id))
        while True:
            room, priority = self._take_up_to_turns(queue, span, room)
            if not room or priority is None:
                return room
            room = self._take_turns(queue, priority, room)
            span = span._replace(after=layout.turn_positions(priority)[1])

    def _take_turns(self, queue: Queue, priority: int, room: int) -> int:
        """Lease one priority's jobs in turn, for as long as some have a fairness key."""
        order, deadline = FairOrder(self._backend, queue, priority), Deadline(_TAKING_TURNS_MS)
        first = len(self.jobs)
        turns: dict[str, int] = {}
        while room and not deadline.has_passed and (keyed := order.next_jobs(room)):
            dealt, before = order.deal(keyed), len(self.jobs)
            # Plain jobs go first, since their turns are spent whether or not they fit the answer.
            if dealt.plain and self._take_from_index(queue, order.plain_jobs, len(dealt.plain)):
                order.has_plain_jobs = False
            turns.update(zip((job.id for job in self.jobs[before:]), dealt.plain, strict=False))
            room -= len(self.jobs) - before
            if keyed := keyed[: len(dealt.keyed)]:
                result = self._lease_jobs(queue, keyed, room)
                order.note_tried(keyed, result)
                room = self._room_after(result, room)
            elif order.has_plain_jobs and len(self.jobs) - before < len(dealt.plain):
                room = 0  # The queue's limits or the answer's size allow no more.
        self.jobs[first:] = sorted(self.jobs[first:], key=lambda j: turns.get(j.id, j.turn or 0))
        if not room:  # Otherwise the claim goes on to the tickets anyway.
            with best_effort("drop unused tickets"):
                self._drop_tickets(
                    queue, self._history.tickets_to_drop(queue, len(self.jobs) - first)
                )
        return room

    def _drop_tickets(self, queue: Queue, count: int) -> None:
        """Keep the tickets of jobs that were taken in turn from piling up in front of new ones."""
        store, indexed_by = self._backend.tickets, self._backend.clock.now() - INDEX_LAG_MS
        tickets = store.receive(queue.id, count) if count else []
        named = {each for ticket in tickets for each in ticket.job_ids}
        jobs = self._backend.table.get_all(map(layout.job, sorted(named)))
        needed = {
            job.id
            for job in jobs
            if job.is_claimable and not (job.has_turn and job.updated_at <= indexed_by)
        }
        store.settle(queue.id, tickets, left=needed, missing=named - {job.id for job in jobs})

    def _take_from_index(self, queue: Queue, span: layout.Span, room: int) -> int:
        """Lease jobs in an index's order. Returns the room left, or 0 if no more will fit."""
        return self._take_up_to_turns(queue, span, room)[0]

    def _take_up_to_turns(
        self, queue: Queue, span: layout.Span, room: int
    ) -> tuple[int, int | None]:
        """Like `_take_from_index`. It stops at jobs that have a turn, and gives their priority."""
        priority = None
        tried = {layout.job(job.id) for job in self.jobs}  # The index may still show them.
        limit, count, is_contested = room + len(tried), room, False
        while room:
            page = just_started.seek_past(self._backend, span, limit=limit)
            entries, priority = _before_turns(page)
            untried = [entry.key for entry in entries if entry.key not in tried]
            # After losing a race for the first entries, pick at random to avoid other claims.
            if not (keys := _some_at_random(untried, count) if is_contested else untried[:count]):
                break
            queue, jobs, room = self._read(queue, keys, room)
            result = self._lease_jobs(queue, jobs, room)
            room = self._room_after(result, room)
            is_last_page = len(entries) < limit or limit == _INDEX_ENTRIES_TRIED
            if is_last_page and keys == untried:
                break
            # Some entries were stale, and a lagging index may have many more, so try more.
            tried.update(keys)
            limit, count = _INDEX_ENTRIES_TRIED, max(BATCH, count * 2)
            is_contested = is_contested or result.lost_a_race
        return room, priority

    def _read(
        self, queue: Queue, keys: Sequence[layout.Key[Job]], room: int
    ) -> tuple[Queue, list[Job], int]:
        """Read these jobs, and give the queue and the room as they are now."""
        table, queue_key = self._backend.table, layout.queues(queue.org_id).key(queue.id)
        if self._has_just_waited:
            # The queue may have been paused meanwhile, or the worker begun to shut down.
            found = table.find(filter(None, [*keys, queue_key, self._worker_key]))
            room = room if self._is_still_open(found, queue_key) else 0
            queue = found.get(queue_key) or queue
        else:
            found = table.find(keys)
        return queue, [job for key in dict.fromkeys(keys) if (job := found.get(key))], room

    def _lease_jobs(self, queue: Queue, jobs: Sequence[Job], room: int) -> leasing.Result:
        claimant = leasing.Claimant(self._request, self._receipt, leased=self.jobs)
        result = leasing.lease(self._backend, queue, jobs, claimant, at_most=room)
        self.jobs += result.jobs
        if self.jobs and self._filling is None:
            self._filling = Deadline(_FILLING_MS)
        if result.jobs:
            self._history.note_served(queue)
        if result.fault:
            raise result.fault
        return result

    def _room_after(self, result: leasing.Result, room: int) -> int:
        return 0 if result.left_over or self._must_answer else room - len(result.jobs)

    @property
    def _must_answer(self) -> bool:
        return self._filling is not None and self._filling.has_passed

    def _is_still_open(self, found: Found, queue_key: layout.Key[Queue]) -> bool:
        queue = found.get(queue_key)
        worker = found.get(self._worker_key) if self._worker_key else None
        is_leaving = worker is not None and not worker.takes_jobs
        return queue is not None and not (queue.is_paused(self._backend.clock.now()) or is_leaving)


def _queued(queue: Queue) -> layout.Span:
    return layout.Span(layout.jobs_in(queue.id, Status.QUEUED))


def _before_turns(page: list[Entry[Job]]) -> tuple[list[Entry[Job]], int | None]:
    """The entries before the first job that has a turn, and that job's priority."""
    for n, entry in enumerate(page):
        if (priority := layout.priority_of_turn(entry.position)) is not None:
            return page[:n], priority
    return page, None


def _some_at_random(keys: list[layout.Key[Job]], count: int) -> list[layout.Key[Job]]:
    """A random sample of the keys, in their original order."""
    return [keys[n] for n in sorted(random.sample(range(len(keys)), min(count, len(keys))))]
