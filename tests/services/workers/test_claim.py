import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from runlane_core.errors import Unavailable
from runlane_core.models.limits import MIB
from runlane_core.services.workers import claim
from runlane_core.stores import schema
from tests.support.api import ids
from tests.support.world import MINUTE, SECOND

LAMBDA_LIMIT = 6 * 10**6


@pytest.fixture
def waiting_claim(world, api):
    """Start a claim in the background, and return its future once it is waiting."""
    with ThreadPoolExecutor() as pool:

        def start(*queues, **fields):
            is_waiting = threading.Event()
            watch, receive = world.backend.tickets.watch, world.backend.tickets.receive

            def note_watch(*arguments):
                is_waiting.set()
                return watch(*arguments)

            def note_receive(*arguments, wait_s=0):
                if wait_s:
                    is_waiting.set()
                return receive(*arguments, wait_s=wait_s)

            world.backend.tickets.watch, world.backend.tickets.receive = note_watch, note_receive
            body = {"queue_ids": [queue.id for queue in queues], "wait_ms": 20_000, **fields}
            future = pool.submit(lambda: api.post("claim", body)["jobs"])
            assert is_waiting.wait(30)
            return future

        yield start


def test_racing_claims_give_each_job_one_holder(queue):
    jobs = queue.submit_bulk({} for _ in range(300))

    def claim_all(_):
        claimed = []
        while batch := queue.claim(max_jobs=7):
            claimed += batch
        return ids(claimed)

    with ThreadPoolExecutor(8) as pool:
        claimed = [job_id for each in pool.map(claim_all, range(8)) for job_id in each]

    assert sorted(claimed) == sorted(ids(jobs))


def test_duplicate_and_stale_tickets_spend_no_attempt(world, api, queue):
    first = queue.submit()
    api.complete(queue.claim_one())
    second = queue.submit()
    tickets = world.backend.tickets.of(queue.id)
    tickets.send([first["id"]] * 500 + [second["id"]] * 5 + ["not an id"])

    claimed = queue.claim()

    assert [(job["id"], job["attempts"]) for job in claimed] == [(second["id"], 1)]
    for _ in range(500):
        assert queue.claim() == []
        if not world.exact(tickets).depth():
            break
    assert world.exact(tickets).depth() == 0


def test_a_waiting_claim_is_woken_by_any_of_its_queues(api, waiting_claim):
    queues = [api.queue() for _ in range(3)]
    future = waiting_claim(*queues)

    job = queues[2].submit()

    assert ids(future.result(10)) == [job["id"]]


def test_polls_left_open_by_a_claim_hide_no_ticket(world, api, waiting_claim):
    served, other = api.queue(), api.queue()
    future = waiting_claim(served, other)
    served.submit()
    future.result(10)

    job = other.submit()

    [ticket] = world.exact(world.backend.tickets.of(other.id)).receive(1)
    assert ticket.body == job["id"]


def test_a_claim_with_nothing_to_take_waits_as_long_as_asked(queue):
    started = time.monotonic()

    assert queue.claim(wait_ms=300) == []
    assert time.monotonic() - started >= 0.3


@pytest.mark.settings(MAX_WAITING_REQUESTS="1")
def test_past_the_cap_a_claim_answers_without_waiting(world, api, queue, waiting_claim):
    future = waiting_claim(queue)
    started = time.monotonic()

    assert api.queue().claim(wait_ms=20_000) == []
    assert time.monotonic() - started < 20
    queue.submit()
    assert len(future.result(10)) == 1


def test_a_pause_holds_back_a_waiting_claim_and_every_way_of_becoming_ready(
    world, api, queue, waiting_claim
):
    dead = queue.submit()
    api.complete(queue.claim_one(), outcome="rejected")
    expiring = queue.submit()
    queue.claim_one(lease_ms=SECOND)
    delayed = queue.submit(delay_ms=SECOND)
    future = waiting_claim(queue, wait_ms=1500)

    api.post(f"{queue.path}/pause")
    api.post(f"dlq/{queue.dlq()[0]['id']}/replay")
    world.minutes_pass(2)

    assert future.result(10) == queue.claim() == []
    api.post(f"{queue.path}/resume")
    assert sorted(ids(queue.drain())) == sorted(ids([dead, expiring, delayed]))


def test_a_paused_queue_wears_out_no_tickets(world, api, queue):
    queue.submit()
    api.post(f"{queue.path}/pause")
    queue.claim()

    with world.storage.calls() as calls:
        assert queue.claim() == []

    assert calls == ["batch_get_item"]


def test_a_pause_ends_by_itself_at_until(world, api, queue):
    job = queue.submit()
    api.post(f"{queue.path}/pause", {"until": world.time(MINUTE)})

    world.advance(MINUTE - 1)
    assert queue.claim() == []
    world.advance(1)
    assert ids(queue.claim()) == [job["id"]]
    assert api.get(queue.path)["is_paused"] is False


def test_a_ticket_handed_back_again_and_again_never_dead_letters(world, queue):
    job = queue.submit()
    tickets = world.backend.tickets

    for _ in range(schema.TICKETS.max_receives + 1):
        [ticket] = tickets.receive(queue.id, 1, wait_s=1)
        tickets.settle(queue.id, [ticket], left=ticket.job_ids)

    assert (ticket.job_ids, world.exact(world.backend.dlq).depth()) == ([job["id"]], 0)


def test_a_repeated_claim_returns_the_jobs_that_it_took(queue):
    queue.submit_bulk({} for _ in range(5))

    first = queue.claim(max_jobs=2, claim_id="c")

    assert queue.claim(max_jobs=2, claim_id="c") == first
    assert len(queue.claim(claim_id="d")) == 3


def test_two_claims_with_one_id_at_once_take_one_set_of_jobs(world, queue):
    queue.submit_bulk({} for _ in range(4))
    queue.claim(claim_id="warm", max_jobs=1)
    rival = []

    with world.storage.meanwhile("put_item", lambda: rival.extend(queue.claim(1, claim_id="c"))):
        jobs = queue.claim(1, claim_id="c")

    assert jobs == rival != []
    assert len(queue.claim()) == 2


def test_large_payloads_make_a_shorter_answer_and_no_job_is_left_out(world, api, queue):
    jobs = queue.submit_batch(batch_count=12, payload='"' * (MIB // 2 - 1))
    sizes = []
    invoke = world.stack.invoke

    def measure(function, event):
        answer = invoke(function, event)
        sizes.append(len(repr(answer)))
        return answer

    world.stack.invoke = measure
    first = queue.claim()
    running = queue.jobs(status="running")
    rest = queue.drain(outcome="rejected")

    assert 1 <= len(first) < 12
    assert sorted(ids(running)) == sorted(ids(first))
    assert sorted(ids(first + rest)) == sorted(ids(jobs))
    assert all(len(job["payload"]) == MIB // 2 - 1 for job in first + rest)
    assert all(each["truncated"] for each in jobs + queue.jobs() + queue.dlq(limit=100))
    assert max(sizes) < LAMBDA_LIMIT


def test_jobs_already_leased_are_answered_despite_a_later_fault(world, api):
    first, second = api.queue(priority=1), api.queue()
    job = first.submit()
    second.submit()

    def fail_for_second(_operation, parameters, proceed):
        if second.id in parameters.get("QueueUrl", ""):
            raise Unavailable("injected")
        return proceed()

    with world.storage.intercept(fail_for_second):
        claimed = api.post("claim", {"queue_ids": [first.id, second.id], "max_jobs": 2})["jobs"]

    assert ids(claimed) == [job["id"]]


def test_a_worker_that_leaves_hands_its_jobs_back_and_its_open_claim_takes_nothing(
    api, queue, waiting_claim
):
    worker = api.post("workers", {"hostname": "w"})
    jobs = queue.submit_bulk({} for _ in range(3))
    held = queue.claim(worker_id=worker["id"])
    future = waiting_claim(queue, worker_id=worker["id"])

    api.delete(f"workers/{worker['id']}")

    assert future.result(10) == []
    assert api.heartbeat(*held) == ids(held)
    assert [(job["id"], job["attempts"]) for job in queue.claim()] == [(i, 1) for i in ids(jobs)]


def test_a_lease_taken_just_as_its_worker_left_is_released_by_the_reaper(world, api, queue):
    worker = api.post("workers", {"hostname": "w"})
    queue.claim(worker_id=worker["id"])
    job = queue.submit()

    with world.storage.meanwhile("put_item", lambda: api.delete(f"workers/{worker['id']}")):
        queue.claim_one(worker_id=worker["id"])
    world.minutes_pass(2)

    after = api.job(job)
    assert (after["status"], after["attempts"]) == ("queued", 0)


def test_a_job_that_is_retried_during_its_claim_is_handed_out_once(world, api, queue):
    job = queue.submit(priority=1)

    with world.storage.meanwhile("receive_message", lambda: api.post(f"jobs/{job['id']}/retry")):
        [claimed] = queue.claim(5)

    assert claimed["id"] == job["id"]


def test_a_slow_claim_answers_with_what_it_has_and_passes_no_urgent_job(api, monkeypatch):
    monkeypatch.setattr(claim, "_FILLING_MS", 0)
    high, low = api.queue(priority=5), api.queue()
    jobs = [high.submit(priority=1), high.submit(), low.submit()]
    body = {"queue_ids": [low.id, high.id], "max_jobs": 10}

    answers = [ids(api.post("claim", body)["jobs"]) for _ in jobs]

    assert answers == [[job["id"]] for job in jobs]
