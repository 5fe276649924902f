import threading

import pytest

from runlane_core.records.accounts import RequestBudget
from runlane_core.records.base import replace
from tests.sdk.support import PATIENCE_S
from tests.support.instances import on_another_instance
from tests.support.world import MINUTE, SECOND


def statuses(api, count):
    return [api.request("GET", "me").status_code for _ in range(count)]


@pytest.mark.settings(RATE_LIMIT_PER_MIN="300")
def test_the_limit_holds_across_instances(world, api):
    instances = [on_another_instance(world, api) for _ in range(3)]
    answers = [status for _ in range(11) for each in instances for status in statuses(each, 10)]
    assert (answers.count(200), answers.count(429)) == (300, 30)


@pytest.mark.settings(RATE_LIMIT_PER_MIN="3")
def test_a_refusal_says_when_to_come_back_and_spares_other_organizations(world, api):
    world.clock.advance(15 * SECOND)
    responses = [api.request("GET", "me") for _ in range(4)]
    assert [each.headers["x-ratelimit-remaining"] for each in responses] == ["2", "1", "0", "0"]
    assert responses[-1].json()["error"]["code"] == "RATE_LIMITED"
    assert responses[-1].headers["retry-after"] == "45"
    assert statuses(world.register(), 1) == [200]
    world.clock.advance(45 * SECOND)
    assert statuses(api, 4) == [200, 200, 200, 429]


@pytest.mark.settings(RATE_LIMIT_PER_MIN="4")
def test_heartbeats_and_completions_are_never_refused(api, queue):
    queue.submit()
    job = queue.claim_one()
    assert statuses(api, 1) == [429]
    assert api.heartbeat(job) == []
    assert api.complete(job)["status"] == "completed"


@pytest.mark.settings(LOGIN_RATE_LIMIT_PER_MIN="3")
def test_logins_are_limited_by_address(world, api):
    wrong = {"email": api.user["email"], "password": "a guess"}
    answers = [world.anonymous.error("POST", "auth/login", wrong)["status"] for _ in range(3)]
    assert answers == [401, 401, 429]  # Registering took the first.
    assert statuses(api, 1) == [200]
    assert world.http.get("/healthz").status_code == 200
    world.clock.advance(MINUTE)
    assert world.anonymous.error("POST", "auth/login", wrong)["status"] == 401


@pytest.mark.settings(RATE_LIMIT_PER_MIN="2")
def test_requests_pass_when_the_counter_cannot_be_reached(world, api):
    with world.storage.failing("put_item"):
        assert statuses(api, 5) == [200] * 5


def test_most_requests_cost_the_counter_no_write(world, api):
    with world.storage.calls() as calls:
        statuses(api, 200)
    assert calls.count("put_item") <= 3


@pytest.mark.parametrize("earlier", [0, 60], ids=["first", "second"])
def test_a_chunk_is_taken_while_the_request_that_needs_it_is_served(world, api, earlier):
    world.clock.advance(MINUTE)
    statuses(api, earlier)
    working, overlaps = threading.Event(), []

    def count_only_beside_the_work(operation, _parameters, proceed):
        if operation == "put_item":
            overlaps.append(working.wait(PATIENCE_S))
        elif operation == "query":
            working.set()
        return proceed()

    with world.storage.intercept(count_only_beside_the_work):
        response = api.request("GET", "projects")

    assert overlaps == [True]
    assert response.headers["x-ratelimit-remaining"] == str(59_999 - earlier)


def test_a_large_limit_that_is_used_up_lets_one_request_through_on_each_instance(world, api):
    api.get("me")
    [budget] = (each for each in world.records(RequestBudget) if each.subject == api.user["org_id"])
    world.backend.table.save(replace(budget, taken=60_000))

    assert statuses(on_another_instance(world, api), 3) == [200, 429, 429]


def test_a_large_limit_that_runs_out_lets_one_more_through_after_an_instances_chunk(world, api):
    world.clock.advance(MINUTE)
    api.get("me")
    budgets = (each for each in world.records(RequestBudget) if each.subject == api.user["org_id"])
    world.backend.table.save(replace(max(budgets, key=lambda each: each.minute), taken=60_000))

    assert statuses(api, 62) == [200] * 60 + [429] * 2


def test_every_kind_of_response_has_the_headers(world, api, queue):
    for response, limit in [
        (api.request("GET", "projects"), "60000"),
        (api.request("POST", "claim", b"{"), "60000"),
        (api.request("DELETE", queue.path), "60000"),
        (world.http.get("/api/projects"), "1000"),
        (world.http.get("/api/nothing"), "1000"),
        (world.http.get("/healthz"), "1000"),
    ]:
        assert response.headers["x-ratelimit-limit"] == limit
        assert 0 < int(response.headers["x-ratelimit-remaining"]) <= int(limit)
        assert response.headers["x-request-id"]
