"""An instance's copies of keys and queues, seen by the calls that requests make."""

import threading

import pytest

from runlane_core.errors import Unavailable
from tests.sdk.support import PATIENCE_S
from tests.support.instances import on_another_instance
from tests.support.quirks import EXACT_CALLS
from tests.support.world import SECOND

pytestmark = EXACT_CALLS


@pytest.fixture
def key(world, api):
    """A key that this instance has just read, at the start of a minute's budget of requests."""
    key = api.with_key("admin")
    world.clock.advance(60 * SECOND - world.clock.now() % (60 * SECOND))
    key.id = key.get("me")["id"]
    return key


def is_key_read(operation, parameters, key):
    return operation == "get_item" and key.id in str(parameters["Key"])


def test_steady_requests_never_wait_for_their_key_to_be_read(world, key):
    working, reads = threading.Event(), []

    def read_only_beside_the_work(operation, parameters, proceed):
        if is_key_read(operation, parameters, key):
            reads.append(working.wait(PATIENCE_S))
        else:
            working.set()
        return proceed()

    with world.storage.intercept(read_only_beside_the_work):
        for _ in range(40):
            working.clear()
            world.clock.advance(SECOND)
            key.get("projects")

    assert reads == [True] * 3


def test_a_renewal_that_fails_neither_fails_its_request_nor_prolongs_the_copy(world, key):

    def fail(operation, parameters, proceed):
        if is_key_read(operation, parameters, key):
            raise Unavailable("storage is unavailable")
        return proceed()

    with world.storage.intercept(fail):
        world.clock.advance(14 * SECOND)
        assert key.get("projects") == key.get("projects")
        world.clock.advance(SECOND)
        assert key.error("GET", "projects")["status"] == 503


def test_a_renewal_does_not_bring_back_a_key_that_is_revoked_meanwhile(world, api, key):
    revoked = []

    def revoke_after_the_read(operation, parameters, proceed):
        answer = proceed()
        if is_key_read(operation, parameters, key) and not revoked:
            revoked.append(True)
            api.delete(f"api-keys/{key.id}")
        return answer

    world.clock.advance(14 * SECOND)
    with world.storage.intercept(revoke_after_the_read):
        key.get("projects")

    assert revoked
    assert key.error("GET", "projects")["status"] == 401


def test_after_a_quiet_minute_a_submit_reads_its_key_and_its_queue_at_once(world, api, key):
    queue, both_begun, reads = api.queue(), threading.Barrier(2), []
    key.post(f"{queue.path}/jobs", {})
    world.clock.advance(60 * SECOND)

    def wait_for_the_other(operation, parameters, proceed):
        is_queue_read = operation == "get_item" and queue.id in str(parameters["Key"])
        if is_queue_read or is_key_read(operation, parameters, key):
            reads.append("queue" if is_queue_read else "key")
            both_begun.wait(PATIENCE_S)
        return proceed()

    with world.storage.intercept(wait_for_the_other):
        key.post(f"{queue.path}/jobs", {})

    assert sorted(reads) == ["key", "queue"]


def test_a_queue_that_is_no_longer_used_is_read_ahead_only_once(world, api, key):
    key.post(f"{api.queue().path}/jobs", {})

    def items_read_after_a_quiet_minute():
        world.clock.advance(60 * SECOND)
        with world.storage.calls() as calls:
            key.get("projects")
        return calls.count("get_item")

    first, second, third = (items_read_after_a_quiet_minute() for _ in range(3))

    assert first > second == third


def test_a_short_jobs_completion_reads_only_the_job(world, api, key):
    queue = api.queue()
    queue.submit()
    world.clock.advance(3 * SECOND)
    [job] = queue.claim()
    item = {"job_id": job["id"], "lease_token": job["lease_token"]}

    with world.storage.calls() as calls:
        assert key.post("complete", {"items": [item]})["items"][0]["status"] == "completed"

    assert calls == ["batch_get_item", "put_item"]


def test_a_claimed_job_of_a_deleted_queue_is_gone_everywhere_in_two_seconds(world, api):
    queue, elsewhere = api.queue(), on_another_instance(world, api)
    queue.submit()
    [job] = queue.claim()
    assert elsewhere.get(f"jobs/{job['id']}")["status"] == "running"

    api.delete(queue.path)

    assert api.error("GET", f"jobs/{job['id']}")["status"] == 404
    world.clock.advance(2 * SECOND)
    assert elsewhere.error("GET", f"jobs/{job['id']}")["status"] == 404
