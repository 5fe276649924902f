import itertools

import pytest

from runlane_core.models.limits import MIB
from runlane_core.records.jobs import Batch
from tests.support.api import ids
from tests.support.world import DAY, HOUR


def progress(api, member):
    batch = api.get(f"batches/{member['batch_id']}")
    return batch["completed"], batch["dead"], batch["cancelled"], "finished_at" in batch


def test_items_take_from_the_batch_what_they_leave_out(world, queue):
    items = [{}, {"task": "own", "payload": None, "run_at": world.time(DAY)}]

    first, second = queue.submit_batch(items=items, task="common", payload=1, delay_ms=HOUR)

    assert (first["task"], first["payload"], first["run_at"]) == ("common", 1, world.time(HOUR))
    assert (second["task"], second["payload"], second["run_at"]) == ("own", None, world.time(DAY))
    assert first["type"] == second["type"] == "batch"
    assert first["batch_id"] == second["batch_id"]


def test_an_items_delay_of_zero_overrides_the_batchs_time(world, queue):
    later, now = queue.submit_batch(items=[{}, {"delay_ms": 0}], run_at=world.time(DAY))

    assert (later["status"], now["status"]) == ("scheduled", "queued")


def test_on_complete_runs_once_every_member_has_ended(world, api, queue):
    after = api.queue()
    members = queue.submit_batch(batch_count=3, on_complete={"queue_id": after.id})
    good, bad, unwanted = queue.claim()
    api.complete(good)
    api.complete(bad, outcome="rejected")
    world.settle()
    assert (progress(api, good), after.jobs()) == ((1, 1, 0, False), [])

    api.post(f"jobs/{unwanted['id']}/cancel")
    world.settle()

    assert progress(api, good) == (1, 1, 1, True)
    counts = {"total": 3, "completed": 1, "dead": 1, "cancelled": 1}
    assert after.claim_one()["parent"] == {"id": members[0]["batch_id"], **counts}


def test_a_member_that_is_replayed_is_counted_as_it_is_now_and_the_batch_stays_finished(
    world, api, queue
):
    after = api.queue()
    queue.submit_batch(batch_count=2, on_complete={"queue_id": after.id})
    good, bad = queue.claim()
    api.complete(good)
    api.complete(good)
    api.complete(bad, outcome="rejected")
    world.settle()

    api.post(f"dlq/{queue.dlq()[0]['id']}/replay")
    queue.drain()
    world.settle()

    assert progress(api, good) == (2, 0, 0, True)
    assert (queue.stats()["completed"], queue.stats()["dead"]) == (2, 0)
    assert len(after.jobs()) == 1


@pytest.mark.quirks(cut_batches=0)  # The retry must meet the batch that would finish the count.
def test_a_batch_does_not_finish_on_a_count_that_a_retry_has_outdated(world, api, queue):
    members = queue.submit_batch(batch_count=2, on_complete={"task": "after"})
    queue.drain()

    def retry():
        api.post(f"jobs/{members[0]['id']}/retry")

    with world.storage.meanwhile("transact_write_items", retry):
        world.stack.deliver_stream()
    assert progress(api, members[0]) == (2, 0, 0, False)

    assert ids(queue.drain()) == [members[0]["id"]]
    world.settle()
    assert queue.claim_one()["task"] == "after"


def test_a_discarded_member_does_not_keep_its_batch_open(world, api, queue):
    queue.submit_batch(batch_count=2)
    bad, good = queue.claim()
    api.complete(bad, outcome="rejected")
    api.post(f"{queue.path}/dlq/discard")

    api.complete(good)
    world.settle()

    assert progress(api, good) == (1, 1, 0, True)


def test_a_batch_is_accepted_whole_or_not_at_all_wherever_its_submit_crashes(world, api):
    sizes = set()
    for calls in itertools.count():
        queue = api.queue()

        def submit(queue=queue):
            queue.submit_batch(items=[{"payload": "x" * 100}] * 60)

        crashed = world.storage.crashes(submit, after_calls=calls)
        world.minutes_pass()

        sizes.add(len(queue.drain()))
        if not crashed:
            break
    assert sizes == {0, 60}


def test_a_batch_that_is_stored_is_answered_even_if_its_members_must_wait(world, queue):
    with world.storage.failing("batch_execute_statement"):
        members = queue.submit_batch(batch_count=3)
    world.minutes_pass()

    assert sorted(ids(queue.claim())) == sorted(ids(members))


def test_a_resubmitted_key_finishes_a_batch_that_a_crash_left(world, queue):
    with world.storage.failing("batch_execute_statement"):
        members = queue.submit_batch(batch_count=3, idempotency_key="k")

    again = queue.submit_batch(batch_count=3, idempotency_key="k")

    assert ids(again) == ids(members)
    assert sorted(ids(queue.claim())) == sorted(ids(members))
    assert all(job["duplicate"] for job in again)


def test_members_share_one_large_payload_which_lasts_as_long_as_any_of_them(world, api, queue):
    payload = "x" * (MIB - 2)
    members = queue.submit_batch(batch_count=3, payload=payload)
    queue.drain()
    world.settle()
    api.post(f"jobs/{members[0]['id']}/retry")

    world.clock.advance(20 * DAY)
    world.minutes_pass()
    assert len(world.objects()) == 1
    assert [job["payload"] for job in queue.drain()] == [payload]

    for _ in range(2):
        world.clock.advance(8 * DAY)
        world.minutes_pass()
    assert world.records(Batch) == world.objects() == []


def test_a_job_can_publish_a_batch_with_its_own_on_complete(world, api, queue):
    queue.submit()
    fan_out = {"task": "part", "batch_count": 3, "on_complete": {"task": "join"}}

    api.complete(queue.claim_one(), publish=[fan_out])

    assert [job["task"] for job in queue.drain()] == ["part"] * 3
    world.settle()
    assert queue.claim_one()["parent"]["completed"] == 3
