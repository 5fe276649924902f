"""Polling SQS for enough tickets in few rounds, going by how each queue's last polls went.

A short poll asks only some of SQS's servers, so in a small queue it brings three tickets at most,
however many there are.
"""

import math
import threading
import time
from collections.abc import Callable
from typing import NamedTuple

from cachetools import LRUCache

from runlane_core.clock import Clock
from runlane_core.stores.aws import Aws
from runlane_core.stores.sqs import BATCH, Message, SqsQueue

_LONE_TICKETS_WHEN_QUIET = 3
# A ticket that has waited for longer may have others behind it.
_PROMPT_MS = 1000
_FEWEST_POLLS_JUDGED = 3


class _Lately(NamedTuple):
    jobs_per_ticket: int = 1
    polls: int = 0
    """How many polls to begin with, if the last receive got all that it wanted."""
    lone_tickets: int = 0
    """How many receives in a row have found just one job, soon after its ticket was sent."""


class TicketPolls:
    def __init__(self, aws: Aws, clock: Clock) -> None:
        self._aws = aws
        self._clock = clock
        self._lately: LRUCache[str, _Lately] = LRUCache(10_000)
        self._lock = threading.Lock()

    def is_quiet(self, queue: SqsQueue) -> bool:
        """Whether its jobs have been coming one at a time, so that a look for more won't pay."""
        return self._of(queue).lone_tickets >= _LONE_TICKETS_WHEN_QUIET

    def is_in_bulk(self, queue: SqsQueue) -> bool:
        """Whether its latest tickets named several jobs each."""
        return self._of(queue).jobs_per_ticket > 1

    def receive(
        self, queue: SqsQueue, job_count: int, wait_s: int, jobs_left_in: Callable[[Message], int]
    ) -> list[Message]:
        """Tickets for about so many jobs. It polls on, in parallel, while most polls bring some."""
        size, polls, lone_tickets = self._of(queue)
        wanted = _tickets_for(job_count, size)
        polls = 1 if wait_s or not polls else max(polls, math.ceil(wanted / BATCH))
        answers = self._poll(queue, wanted, polls, wait_s)
        first_round = len(answers)
        messages = [message for answer in answers for message in answer]
        # A long poll asks every server, so no more are likely.
        is_lone = self._is_lone(messages)
        is_enough = (wait_s and not messages) or (is_lone and (wait_s or self.is_quiet(queue)))
        while not is_enough:
            size = max(map(_size, messages), default=size)
            missing = job_count - sum(map(jobs_left_in, messages))
            if missing <= 0 or _has_run_dry(answers[-max(polls, _FEWEST_POLLS_JUDGED) :], size):
                break
            wanted = _tickets_for(missing, size)
            polls = min(len(messages), math.ceil(wanted / max(1, *map(len, answers)))) or 1
            answers += self._poll(queue, wanted, polls)
            messages = [message for answer in answers for message in answer]

        if messages and not self._is_lone(messages):
            lone_tickets = 0
        elif messages and (wait_s or job_count > 1):
            lone_tickets += 1
        is_full = sum(map(jobs_left_in, messages)) >= job_count
        polls = max(1, len(answers) - (len(answers) == first_round)) if is_full else 0
        with self._lock:
            self._lately[queue.name] = _Lately(size if messages else 1, polls, lone_tickets)
        return messages

    def _poll(
        self, queue: SqsQueue, count: int, polls: int, wait_s: int = 0
    ) -> list[list[Message]]:
        shares = filter(None, ((count + n) // polls for n in range(polls)))
        answers = self._aws.each(lambda share: queue.receive(share, wait_s=wait_s), shares)
        if None in answers:  # The queue is missing, and its caller mustn't spin until it is remade.
            time.sleep(wait_s)
        return [answer or [] for answer in answers]

    def _is_lone(self, messages: list[Message]) -> bool:
        is_one_job = sum(map(_size, messages)) == 1
        return is_one_job and self._clock.now() - messages[0].sent_at < _PROMPT_MS

    def _of(self, queue: SqsQueue) -> _Lately:
        with self._lock:
            return self._lately.get(queue.name, _Lately())


def _has_run_dry(latest: list[list[Message]], jobs_per_ticket: int) -> bool:
    """Be surer in a bulk backlog, or claims race in the index for jobs that others hold."""
    if jobs_per_ticket > 1:
        return len(latest) >= _FEWEST_POLLS_JUDGED and not any(latest)
    return 2 * sum(map(bool, latest)) <= len(latest)


def _tickets_for(job_count: int, size: int) -> int:
    """Claims that don't take whole tickets leave some partly used, so those get one to spare."""
    return math.ceil(job_count / size) + (job_count > 1 and job_count % size > 0)


def _size(message: Message) -> int:
    return message.body.count(" ") + 1
