"""A queue's counts, and why it isn't moving."""

import pytest

from tests.services.queues.support import one_in_each_status
from tests.support.world import HOUR, MINUTE


def test_stats_count_each_status(world, api, queue):
    assert not any(value for name, value in queue.stats().items() if name != "queue_id")
    one_in_each_status(world, api, queue)
    statuses = ("scheduled", "queued", "running", "failed", "completed", "dead", "cancelled")
    times = dict.fromkeys(("oldest_queued_at", "last_claim_at"), world.time())
    assert queue.stats() == {
        "queue_id": queue.id,
        **dict.fromkeys(statuses, 1),
        "claimed": 0,
        "waiting": 0,
        **times,
    }
    assert queue.api.get(f"{queue.path}/jobs", status="claimed") == {"items": []}
    assert api.get("dashboard/queues")[0]["stats"] == queue.stats()


@pytest.mark.parametrize(
    ("settings", "fields", "blocker"),
    [
        ({}, {}, None),
        ({"concurrency_limit": 1}, {}, "concurrency"),
        ({}, {"concurrency_key": "k"}, "concurrency"),
        ({"rate_limit": {"limit": 1, "period_ms": HOUR}}, {}, "rate"),
        ({}, {"rate_limit": {"key": "k", "limit": 1, "period_ms": HOUR}}, "rate"),
    ],
)
def test_stats_say_why_a_queue_is_not_moving(api, settings, fields, blocker):
    queue = api.queue(**settings)
    queue.submit_bulk([fields] * 2)
    assert queue.stats()["blocked_by"] == "no_workers"
    queue.claim_one()
    assert queue.stats().get("blocked_by") == blocker
    assert ("blocking_keys" in queue.stats()) == bool(fields)
    api.post(f"{queue.path}/pause")
    assert queue.stats()["blocked_by"] == "paused"


def test_stats_name_the_keys_that_jobs_wait_for_whatever_the_backlog_of_one(world, queue):
    rate = {"key": "api", "limit": 1, "period_ms": HOUR}
    queue.submit_bulk(
        [{"rate_limit": rate}] * 320
        + [{"concurrency_key": "long"}] * 3
        + [{"concurrency_key": "short"}] * 2
        + [{"concurrency_key": "free"}]
    )
    assert len(queue.claim(10)) == 4
    world.advance(MINUTE)
    queue.submit(concurrency_key="idle")

    assert queue.stats()["blocking_keys"] == [
        {"kind": "rate", **rate},
        {"kind": "concurrency", "key": "long", "limit": 1},
        {"kind": "concurrency", "key": "short", "limit": 1},
    ]


def test_a_queue_whose_workers_have_gone_says_so(world, queue):
    queue.claim()
    queue.submit()
    assert "blocked_by" not in queue.stats()
    world.advance(3 * MINUTE)
    assert queue.stats()["blocked_by"] == "no_workers"


def test_a_queue_whose_workers_are_busy_with_long_jobs_does_not_lack_them(world, api, queue):
    queue.submit_bulk([{}] * 2)
    job = queue.claim_one(lease_ms=4 * MINUTE)
    world.advance(3 * MINUTE)
    assert "blocked_by" not in queue.stats()
    world.advance(2 * MINUTE)
    assert queue.stats()["blocked_by"] == "no_workers"
    assert api.heartbeat(job) == [job["id"]]


@pytest.mark.parametrize("has_workers", [False, True])
def test_the_list_of_queues_reads_only_the_first_jobs_of_each_backlog(world, api, has_workers):
    queues = [api.queue() for _ in range(20)]
    worker_id = api.post("workers", {"hostname": "a"})["id"]
    for queue in queues:
        if has_workers:
            queue.claim(worker_id=worker_id)
        queue.submit()
    world.settle()

    with world.storage.calls() as calls:
        blockers = {each["stats"].get("blocked_by") for each in api.get("dashboard/queues")}

    assert blockers == {None if has_workers else "no_workers"}
    assert calls.count("query") == 8 * len(queues) + 4 + has_workers


def test_a_queue_lacks_workers_as_soon_as_its_last_one_has_stopped(world, api, queue):
    first, last = [api.post("workers", {"hostname": name})["id"] for name in "ab"]
    queue.claim(worker_id=first)
    queue.claim(worker_id=last)
    queue.submit()

    api.delete(f"workers/{first}")
    assert "blocked_by" not in queue.stats()
    api.delete(f"workers/{last}")
    assert queue.stats()["blocked_by"] == "no_workers"

    world.advance(MINUTE)
    queue.drain()  # A worker needn't register.
    queue.submit()
    assert "blocked_by" not in queue.stats()
