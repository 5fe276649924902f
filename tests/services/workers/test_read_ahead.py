"""A direct claim begins its reads while its key is read again, and is judged by that key."""

import threading

import pytest

from runlane.client.peeks import ticket_in
from runlane_core.errors import Unavailable
from runlane_core.records.base import replace
from runlane_core.services.accounts import authentication
from runlane_core.stores import layout
from tests.sdk.support import PATIENCE_S
from tests.support.api import Api, Queue, ids
from tests.support.instances import on_another_instance
from tests.support.quirks import EXACT_CALLS
from tests.support.world import MINUTE

pytestmark = pytest.mark.settings(PARALLEL_CALLS="4")


@pytest.fixture
def worker(api, queue):
    return api.with_key("worker", project_id=queue.info["project_id"])


@pytest.fixture
def elsewhere(world, api, queue):
    """The queue, through an instance whose requests don't renew this one's copy of the key."""
    return Queue(on_another_instance(world, api), queue.info)


@pytest.fixture
def claim(world, queue, elsewhere, worker):
    """The body of a direct claim, by a worker that has waited for a minute."""
    wait = worker.post("claim", {"queue_ids": [queue.id], "offer_wait": True})["wait"]
    world.clock.advance(MINUTE)
    elsewhere.submit()
    ticket = ticket_in(world.http.get(wait["urls"][0]["url"]).content).direct
    return {"queue_ids": [queue.id], "ticket": {"queue_id": queue.id, **ticket}}


def key_on_another_instance(world, worker):
    table, (org_id, key_id) = world.other_instance().table, authentication.ids_in(worker.token)
    return table, table.get(layout.api_keys(org_id).key(key_id))


def assert_untouched(world, queue, claim):
    assert queue.api.job({"id": claim["ticket"]["job_id"]})["status"] == "queued"
    assert world.exact(world.backend.tickets.of(queue.id)).depth() == 1


@EXACT_CALLS
def test_the_job_is_read_beside_the_key_and_only_once(world, worker, claim):
    job_was_read, overlaps = threading.Event(), []
    _, key_id = authentication.ids_in(worker.token)

    def read_the_key_only_beside_the_job(operation, parameters, proceed):
        if operation == "get_item" and key_id in str(parameters):
            overlaps.append(job_was_read.wait(PATIENCE_S))
        elif operation == "batch_get_item":
            job_was_read.set()
        return proceed()

    with world.storage.intercept(read_the_key_only_beside_the_job), world.storage.calls() as calls:
        jobs = worker.post("claim", claim)["jobs"]

    assert (ids(jobs), overlaps) == ([claim["ticket"]["job_id"]], [True])
    assert (calls.count("batch_get_item"), calls.count("query")) == (1, 1)


def test_a_revoked_key_gets_nothing_and_causes_no_more_reads(world, queue, worker, claim):
    table, key = key_on_another_instance(world, worker)
    table.delete(key)

    assert worker.error("POST", "claim", claim)["status"] == 401
    with world.storage.calls() as calls:
        assert worker.error("POST", "claim", claim)["status"] == 401

    assert calls == ["get_item"]
    assert_untouched(world, queue, claim)


@pytest.mark.parametrize(("change", "status"), [("role", 403), ("project_id", 404)])
def test_a_changed_key_is_judged_as_it_is_now(world, elsewhere, worker, claim, change, status):
    table, key = key_on_another_instance(world, worker)
    value = {"role": "producer", "project_id": elsewhere.api.project()["id"]}[change]
    table.save(replace(key, **{change: value}))

    assert worker.error("POST", "claim", claim)["status"] == status
    assert_untouched(world, elsewhere, claim)


def test_nothing_is_read_ahead_for_a_keys_ids_with_another_secret(world, worker, claim):
    guess = Api(worker.http, authentication.new_key(*authentication.ids_in(worker.token)))

    with world.storage.calls() as calls:
        assert guess.error("POST", "claim", claim)["status"] == 401

    assert calls == ["get_item"]


def test_a_bad_body_is_refused_as_it_always_is(worker, claim):
    assert worker.error("POST", "claim", claim | {"max_jobs": 0})["message"].startswith("max_jobs")


def test_a_fault_in_the_read_ahead_is_only_read_again(world, worker, claim):
    failed = []

    def fail_once(operation, _parameters, proceed):
        if operation == "batch_get_item" and not failed:
            failed.append(operation)
            raise Unavailable("storage is unavailable")
        return proceed()

    with world.storage.intercept(fail_once):
        jobs = worker.post("claim", claim)["jobs"]

    assert (ids(jobs), len(failed)) == ([claim["ticket"]["job_id"]], 1)


@pytest.mark.quirks(index_lag_ms=0)
def test_the_claims_own_completions_come_before_its_reads(elsewhere, worker, claim):
    elsewhere.submit(priority=1)
    urgent = elsewhere.claim_one()
    assert urgent["priority"] == 1
    handed_back = {
        "job_id": urgent["id"],
        "lease_token": urgent["lease_token"],
        "outcome": "released",
        "delay_ms": 0,
    }

    answer = worker.post("claim", claim | {"completions": [handed_back]})

    assert (answer["completions"][0]["status"], answer["jobs"]) == ("queued", [])
