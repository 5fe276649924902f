"""The one exception to One holder."""

import pytest

from tests.support.world import MINUTE, SECOND


def refusal(api, job, **fields):
    body = {"lease_token": job["lease_token"], **fields}
    return api.error("POST", f"jobs/{job['id']}/complete", body)["code"]


def expire(world, *, then_ms=0):
    world.advance(MINUTE)
    world.stack.reap()
    world.advance(then_ms)


@pytest.mark.parametrize("fields", [{}, {"timeout_ms": SECOND}, {"concurrency_key": "k"}])
@pytest.mark.parametrize("status", ["running", "failed", "queued"])
def test_a_late_success_counts_once(world, api, queue, fields, status):
    follow_ups = api.queue()
    queue.submit(on_complete={"queue_id": follow_ups.id}, **fields)
    job = queue.claim_one()
    if status == "running":
        world.advance(MINUTE)
    else:
        expire(world, then_ms=10 * SECOND if status == "queued" else 0)
    assert api.job(job)["status"] == status

    late = {"result": 7, "logs": [{"message": "done"}], "publish": [{"queue_id": follow_ups.id}]}
    for _ in range(2):
        api.complete(job, **late)
    world.minutes_pass(2)

    done = api.job(job)
    assert (done["status"], done["result"], done["attempts"]) == ("completed", 7, 1)
    [execution] = done["executions"]
    assert execution["status"] == "succeeded"
    assert (done.get("last_error"), execution.get("error_message")) == (None, None)
    assert [line["message"] for line in api.get(f"executions/{execution['id']}/logs")] == ["done"]
    assert (len(queue.drain()), len(follow_ups.drain())) == (0, 2)


def test_a_parked_jobs_late_success_leaves_its_key_to_the_others(world, api, queue):
    queue.submit_bulk([{"concurrency_key": "k"}] * 3)
    first = queue.claim_one()
    expire(world)
    second = queue.claim_one()
    world.advance(10 * SECOND)

    assert api.complete(first)["status"] == "completed"

    assert queue.claim() == []
    api.complete(second)
    assert len(queue.drain()) == 1


def test_a_last_attempts_late_success_counts_until_the_job_is_dead(world, api, queue):
    queue.submit_bulk([{"max_attempts": 1}] * 2)
    early, late = queue.claim()
    world.advance(MINUTE)

    assert api.complete(early)["status"] == "completed"
    world.stack.reap()
    assert refusal(api, late) == "LEASE_LOST"
    assert api.job(late)["status"] == "dead"


@pytest.mark.parametrize("since", ["claim", "claim and expiry", "cancel", "retry"])
def test_a_late_success_is_refused_once_the_job_has_moved_on(world, api, queue, since):
    queue.submit()
    job = queue.claim_one()
    expire(world, then_ms=10 * SECOND)
    if since.startswith("claim"):
        queue.claim_one()
    else:
        api.post(f"jobs/{job['id']}/{since}")
    if since.endswith("expiry"):
        expire(world)
    before = api.job(job)

    assert refusal(api, job) == "LEASE_LOST"
    assert api.job(job) == before


@pytest.mark.parametrize("outcome", ["succeeded", "failed", "rejected"])
@pytest.mark.parametrize("later_releases", [0, 1])
def test_after_a_hand_back_only_that_may_be_sent_again(api, queue, outcome, later_releases):
    queue.submit()
    job = queue.claim_one()
    api.complete(job, outcome="released")
    for _ in range(later_releases):
        api.complete(queue.claim_one(), outcome="released")
    before = api.job(job)

    assert refusal(api, job, outcome=outcome) == "LEASE_LOST"
    assert api.complete(job, outcome="released")["status"] == "queued"
    assert api.job(job) == before


def test_a_success_is_refused_after_its_worker_has_left(api, queue):
    worker = api.post("workers", {"hostname": "h"})
    queue.submit()
    job = queue.claim_one(worker_id=worker["id"])

    api.delete(f"workers/{worker['id']}")

    assert refusal(api, job) == "LEASE_LOST"


@pytest.mark.parametrize("outcome", ["failed", "rejected", "released"])
def test_no_other_late_outcome_counts(world, api, queue, outcome):
    queue.submit()
    job = queue.claim_one()
    expire(world)
    before = api.job(job)

    assert refusal(api, job, outcome=outcome) == "LEASE_LOST"
    assert api.job(job) == before
