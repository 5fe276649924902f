"""Deleting projects and queues, and removing jobs that are past their retention."""

import pytest

from runlane_core.models.limits import DAY_MS
from runlane_core.records.accounts import (
    Organization,
    RequestBudget,
    UniqueName,
    User,
)
from runlane_core.records.counts import CountedChanges, TickMark
from runlane_core.records.jobs import Job, JobPart
from runlane_core.records.projects import Project, RetryPolicy, Tombstone
from tests.support.api import ids
from tests.support.world import DAY, HOUR

LARGE = "x" * 10_000


def fill(world, api, queue):
    """Put one of everything that a queue can hold into it."""
    api.patch(queue.path, {"concurrency_limit": 9, "rate_limit": {"limit": 9, "period_ms": HOUR}})
    queue.submit_batch(batch_count=3, payload=LARGE)
    done, dead, _running = queue.claim()
    api.complete(done, result=LARGE, logs=[{"message": "hello"}])
    api.complete(dead, outcome="rejected")
    api.post(f"dlq/{queue.dlq()[0]['id']}/replay")
    api.complete(queue.claim_one(), outcome="failed")
    queue.submit_bulk([{"rate_limit": {"key": "k", "limit": 1, "period_ms": DAY}}] * 2)
    queue.claim()
    queue.submit_bulk([{"concurrency_key": "k"}] * 2 + [{"delay_ms": DAY}, {"priority": 1}])
    schedule = {"name": "often", "cron_expression": "* * * * *", "payload_template": LARGE}
    api.post(f"{queue.path}/scheduled-jobs", schedule)
    api.post(f"{queue.path}/triggers", {"event_pattern": {"source": ["shop"]}, "data": LARGE})
    world.settle()


def leftovers(world):
    kept = (Organization, User, RetryPolicy, RequestBudget, CountedChanges, TickMark)
    names = (world.records(User)[0].email, "default")
    return [
        record
        for record in world.records()
        if not isinstance(record, kept)
        if not (isinstance(record, UniqueName) and record.name in names)
    ]


def rules(world):
    bus = world.backend.settings.event_bus_name
    return world.backend.aws.client("events").list_rules(EventBusName=bus)["Rules"]


def test_deleting_a_project_answers_at_once_and_then_removes_everything(world, api):
    fixed_queues = world.sqs_urls()
    project = api.project("shop")
    queues = [api.queue(project=project) for _ in range(2)]
    for queue in queues:
        fill(world, api, queue)
    job = queues[0].submit()
    key = api.with_key("worker", project_id=project["id"])
    flow = {"start": "a", "tasks": {"a": {"task": "t", "note": LARGE[:1000]}}}
    api.call("PUT", f"projects/{project['id']}/flows", {"jobs": dict.fromkeys("abcdef", flow)})

    api.delete(f"projects/{project['id']}")
    for path in (f"projects/{project['id']}", queues[0].path, f"jobs/{job['id']}"):
        assert api.error("GET", path)["status"] == 404
    assert not any(api.get("dashboard/overview").values())
    assert rules(world) == []

    world.minutes_pass(3)
    assert leftovers(world) == world.objects() == []
    assert world.sqs_urls() == fixed_queues
    assert key.error("GET", "me")["status"] == 401
    assert api.project("shop")["id"] != project["id"]


def test_deleting_a_queue_costs_the_same_however_full_and_spares_its_neighbour(world, api):
    project = api.project()
    empty, full, kept = (api.queue(project=project) for _ in range(3))
    full.submit_batch(batch_count=600)
    job = kept.submit(payload=LARGE)
    costs = []
    for queue in (empty, full):
        with world.storage.calls() as calls:
            api.delete(queue.path)
        costs.append(calls)
    assert costs[0] == costs[1]
    world.minutes_pass(3)
    assert [each.id for each in world.records(Job)] == [job["id"]]
    assert kept.claim_one()["payload"] == LARGE


def test_a_deletion_that_crashes_at_any_call_happens_wholly_or_not_at_all(world, api):
    for calls in range(100):
        queue = api.queue()
        queue.submit(payload=LARGE)
        api.post(f"{queue.path}/triggers", {"event_pattern": {"source": ["shop"]}})
        path = f"projects/{queue.project_id}"
        if not world.storage.crashes(lambda path=path: api.delete(path), after_calls=calls):
            break
    assert calls > 5
    world.minutes_pass(5)
    survivors = world.records(Project)
    assert len(survivors) == len(world.records(Job)) == len(world.objects()) == len(rules(world))
    assert 0 < len(survivors) < calls
    assert world.records(Tombstone) == []


@pytest.mark.settings(STALE_JOB_SEC=str(100 * 24 * 3600))
def test_retention_removes_only_jobs_that_have_ended(world, api):
    queue = api.queue(retention_days=1)
    queue.submit_bulk([{"payload": LARGE, "timeout_ms": 90 * DAY}] * 5)
    done, dead, cancelled, failed, _running = queue.claim()
    api.complete(done, logs=[{"message": "hello"}])
    api.complete(dead, outcome="rejected")
    api.post(f"jobs/{cancelled['id']}/cancel")
    api.complete(failed, outcome="failed", delay_ms=90 * DAY)
    queue.submit_bulk([{}, {"delay_ms": 90 * DAY}])

    def after(ms):
        world.advance(ms)
        world.minutes_pass()
        return {job["status"] for job in queue.jobs()}

    unended = {"queued", "scheduled", "running", "failed"}
    assert after(23 * HOUR) == unended | {"completed", "cancelled", "dead"}
    assert after(HOUR) == unended | {"dead"}
    assert after(29 * DAY) == unended
    assert len(world.objects()) == 2
    assert queue.dlq() == []
    assert queue.stats()["completed"] == queue.stats()["dead"] == 0


@pytest.mark.parametrize("changed", ["before its start", "while it runs"])
def test_a_job_is_kept_for_the_retention_that_its_queue_has_when_it_ends(world, api, changed):
    queue = api.queue(retention_days=1)
    queue.submit()
    if changed == "before its start":
        api.patch(queue.path, {"retention_days": 3})
    [job] = queue.claim()
    if changed == "while it runs":
        api.patch(queue.path, {"retention_days": 3})
        world.clock.advance(2000)

    api.complete(job)

    assert [each.purge_at - each.ended_at for each in world.records(Job)] == [3 * DAY]


def test_retention_starts_only_when_a_job_ends(world, api):
    queue, paused = api.queue(retention_days=1), api.queue(retention_days=1)
    payload = "x" * 10_000
    far = queue.submit(run_at=world.time(40 * DAY), payload=payload)
    held = paused.submit(payload=payload)
    api.post(f"{paused.path}/pause", {"until": world.time(20 * DAY)})

    ran = []
    for _ in range(2):
        world.clock.advance(20 * DAY_MS)  # Longer than SQS keeps a ticket.
        world.minutes_pass()
        ran += paused.drain(logs=[{"message": "ran"}]) + queue.drain()

    assert [(job["id"], job["payload"]) for job in ran] == [(i, payload) for i in ids([held, far])]
    assert [job.id for job in world.records(Job)] == [far["id"]]
    world.clock.advance(DAY)
    world.minutes_pass()
    assert world.records((Job, JobPart)) == world.objects() == []
