"""Claims and the reaper, where SQS answers with few tickets or none, out of order, and late."""

import pytest

from runlane_core.clock import ManualClock
from runlane_infra.local.emulator import Quirks
from tests.support.api import ids
from tests.support.world import MINUTE, SECOND, START, World


def world_with(**quirks):
    return World(ManualClock(START), quirks=Quirks(**quirks))


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("wait_ms", [0, 2000])
def test_claims_come_back_full(seed, wait_ms):
    with world_with(seed=seed) as world:
        queue = world.register().queue()
        queue.submit_bulk({} for _ in range(500))
        world.settle()

        sizes = [len(queue.claim(max_jobs=64, wait_ms=wait_ms)) for _ in range(8)]

    assert sizes == [64] * 7 + [52]


def test_two_empty_polls_do_not_send_a_claim_in_a_bulk_backlog_to_the_index():
    with world_with(empty_polls=0) as world:
        queue = world.register().queue()
        queue.submit_bulk({} for _ in range(500))
        world.settle()
        queue.claim(max_jobs=1)
        empty, indexes = [{}, {}], set()

        def poll(operation, parameters, proceed):
            indexes.add(parameters.get("IndexName"))
            return empty.pop() if operation == "receive_message" and empty else proceed()

        with world.storage.intercept(poll):
            assert len(queue.claim(max_jobs=5)) == 5

    assert not empty
    assert "listing" not in indexes


def test_an_extra_claim_that_ends_a_bulk_backlog_does_not_look_in_the_index_for_more():
    with world_with(empty_polls=0) as world:
        queue = world.register().queue()
        queue.submit_bulk({} for _ in range(130))
        world.settle()
        queue.claim()
        indexes = set()

        def note(operation, parameters, proceed):
            indexes.add(parameters.get("IndexName"))
            return proceed()

        with world.storage.intercept(note):
            assert len(queue.claim(is_extra=True)) == 30

    assert "listing" not in indexes


@pytest.mark.parametrize("queue_count", [1, 2])
def test_an_extra_claim_in_a_bulk_backlog_makes_one_long_poll_if_it_has_no_other_queue(queue_count):
    with world_with(empty_polls=0, out_of_order=0) as world:
        api = world.register()
        queue, *others = [api.queue() for _ in range(queue_count)]
        queue.submit_bulk({} for _ in range(500))
        world.settle()
        queue.claim()
        waits = []

        def note(operation, parameters, proceed):
            if operation == "receive_message":
                waits.append(parameters["WaitTimeSeconds"])
            return proceed()

        with world.storage.intercept(note):
            queue_ids = [each.id for each in (queue, *others)]
            answer = api.post("claim", {"queue_ids": queue_ids, "max_jobs": 100, "is_extra": True})

    assert len(answer["jobs"]) == 100
    assert waits == [1] if queue_count == 1 else set(waits) == {0}


def test_an_extra_claim_fills_up_after_a_long_poll_that_brings_one_ticket():
    with world_with(empty_polls=0) as world:
        queue = world.register().queue()
        queue.submit_bulk({} for _ in range(500))
        world.settle()
        queue.claim()

        def bring_one(operation, parameters, proceed):
            is_long_poll = operation == "receive_message" and parameters["WaitTimeSeconds"]
            return proceed(MaxNumberOfMessages=1) if is_long_poll else proceed()

        with world.storage.intercept(bring_one):
            assert len(queue.claim(is_extra=True)) == 100


@pytest.mark.parametrize("kind", ["extra", "woken"])
def test_a_claim_takes_no_job_that_came_after_its_queue_was_paused_during_its_poll(kind):
    with world_with(empty_polls=0) as world:
        api = world.register()
        queue = api.queue()
        queue.submit_bulk({} for _ in range(100))
        world.settle()
        assert len(queue.claim()) == 100
        late = []

        def pause_first(operation, parameters, proceed):
            if operation == "receive_message" and parameters["WaitTimeSeconds"] and not late:
                late.append(api.post(f"{queue.path}/pause"))
                late.append(queue.submit())
            return proceed()

        with world.storage.intercept(pause_first):
            how = {"is_extra": True} if kind == "extra" else {"woken_by": queue.id}
            assert queue.claim(**how) == []

        api.post(f"{queue.path}/resume")
        assert ids(queue.claim(wait_ms=2000)) == [late[1]["id"]]


def test_an_extra_claim_leaves_jobs_whose_tickets_it_missed_to_the_main_one():
    with world_with(empty_polls=1) as world:
        queue = world.register().queue()
        job = queue.submit()
        world.settle()

        assert queue.claim(is_extra=True) == []
        assert ids(queue.claim()) == [job["id"]]


@pytest.mark.parametrize("empty_polls", [0.15, 1])
def test_a_lower_queue_is_not_served_past_an_urgent_job(empty_polls):
    with world_with(empty_polls=empty_polls) as world:
        api = world.register()
        urgent, bulk = api.queue(priority=10), api.queue()
        bulk.submit_bulk({} for _ in range(30))
        urgent.submit_bulk({} for _ in range(40))
        world.settle()

        claim = {"queue_ids": [bulk.id, urgent.id], "max_jobs": 4}
        served = [job["queue_id"] for _ in range(11) for job in api.post("claim", claim)["jobs"]]

    assert served == [urgent.id] * 40 + [bulk.id] * 4


def test_a_lagging_index_does_not_upset_the_order_of_priorities():
    with world_with() as world:
        queue = world.register().queue()
        jobs = queue.submit_bulk({"priority": priority} for priority in range(40, 0, -1))
        world.settle()

        served = [job for _ in range(20) for job in queue.claim(max_jobs=2)]

    assert ids(served) == ids(jobs)


@pytest.mark.parametrize("seed", range(3))
def test_a_backlog_served_out_of_order_gets_no_second_tickets(seed):
    with world_with(seed=seed, empty_polls=0) as world:
        api = world.register()
        queue = api.queue()
        for _ in range(10):
            queue.submit_bulk({} for _ in range(100))
            world.advance(MINUTE)

        reissued = 0
        for _ in range(30):
            api.complete(queue.claim_one())
            world.advance(MINUTE)
            reissued += world.stack.reap()["reissued_tickets"]

    assert reissued == 0


def test_tickets_that_sqs_has_not_counted_yet_are_not_taken_for_lost():
    with world_with(count_lag_ms=5 * MINUTE) as world:
        queue = world.register().queue()
        world.minutes_pass()
        queue.submit_bulk({} for _ in range(20))
        world.advance(90 * SECOND)
        assert world.backend.tickets.of(queue.id).depth() == 0

        assert world.stack.reap()["reissued_tickets"] == 0
