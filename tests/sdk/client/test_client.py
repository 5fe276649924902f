import asyncio
import os
import re
import sys
from types import SimpleNamespace

import httpx
import pytest

from runlane import AsyncClient, Client
from runlane.client import clients
from runlane.client.api import Api
from runlane.client.clients import _pause_s
from runlane.errors import (
    BadRequest,
    ConfigurationError,
    Conflict,
    Forbidden,
    NotFound,
    PayloadTooLarge,
    RateLimited,
    ResultTimeout,
    RunlaneError,
    Throttled,
    Unavailable,
)
from runlane_core.models import wire
from runlane_functions.routes.table import ROUTES

URL = "http://localhost"


@pytest.fixture(autouse=True)
def no_pauses(monkeypatch):
    monkeypatch.setattr(clients, "_pause_s", lambda _: 0)


@pytest.fixture
def queue_id(engine):
    return engine.client.create_queue(engine.client.create_project(name="shop").id, name="q").id


def answering(handler, **options):
    return Client(URL, "key", transport=httpx.MockTransport(handler), **options)


def losing_first_answer(engine):
    seen = []

    def handler(request):
        response = engine.client.transport.handle_request(request)
        seen.append(request)
        if len(seen) == 1:
            raise httpx.ReadTimeout("lost")
        return response

    return Client(URL, engine.client.api_key, transport=httpx.MockTransport(handler))


def test_every_route_of_the_api_has_a_method():
    names = {
        route.endpoint.__name__.removesuffix("_by_path")
        for route in ROUTES
        if route.path.startswith("/api/")
    }
    renamed = {"submit_job": "submit", "submit_jobs": "submit_bulk", "claim_jobs": "claim"}
    renamed |= {
        "submit_job_for_ids": "submit_for_ids",
        "submit_jobs_for_ids": "submit_many_for_ids",
    }

    assert {renamed.get(name, name) for name in names} - vars(Api).keys() == set()


def test_no_cookie_is_kept_or_sent():
    sent = []

    def handler(request):
        sent.append(request.headers.get("cookie"))
        return httpx.Response(200, json=[], headers={"Set-Cookie": "session=secret"})

    first, second = answering(handler), answering(handler)
    for client in (first, first, second):
        client.list_projects()

    assert sent == [None] * 3


def test_every_method_names_a_real_route():
    real = {f"{route.method} {re.sub(r'{[a-z_]+}', '{}', route.path)}" for route in ROUTES}
    lines = {each.steps.__doc__ for each in vars(Api).values() if hasattr(each, "steps")}

    assert {line for line in lines if re.match("[A-Z]+ /", line)} - real == set()


@pytest.mark.parametrize(
    "submit",
    [
        lambda client, queue_id: client.submit(queue_id, payload=1),
        lambda client, queue_id: list(client.submit_many(queue_id, [{"payload": 1}])),
    ],
)
def test_a_submit_whose_answer_is_lost_makes_one_job(engine, queue_id, submit):
    [job] = submit(losing_first_answer(engine), queue_id)

    assert [each.id for each in engine.client.iter_jobs(queue_id)] == [job.id]


def test_an_acquire_whose_answer_is_lost_still_gets_the_lock(engine):
    assert losing_first_answer(engine).acquire_lock("nightly").state == "acquired"


def test_a_call_that_may_have_happened_is_not_repeated(engine):
    with pytest.raises(Unavailable):
        losing_first_answer(engine).create_api_key(name="ci", role="viewer")

    assert len(engine.client.list_api_keys()) == 1


def test_any_call_is_repeated_if_it_was_never_sent():
    tries = []

    def refuse(request):
        tries.append(request)
        raise httpx.ConnectError("refused")

    with pytest.raises(Unavailable, match="can't reach http://localhost"):
        answering(refuse, retries=2).create_project(name="shop")
    assert len(tries) == 3


@pytest.mark.parametrize(
    ("status", "error"),
    [
        (200, RunlaneError),
        (302, RunlaneError),
        (403, Forbidden),
        (409, Conflict),
        (413, PayloadTooLarge),
        (429, RateLimited),
        (500, Unavailable),
        (504, Unavailable),
    ],
)
def test_an_answer_without_the_envelope_is_still_a_typed_error(status, error):
    with pytest.raises(RunlaneError) as raised:
        answering(lambda _: httpx.Response(status, text="<html>")).list_projects()

    assert type(raised.value) is error


def from_the_gateway(status, message):
    return httpx.Response(status, json={"message": message}, headers={"apigw-requestid": "r1"})


@pytest.mark.parametrize(
    ("status", "error", "tries_to_read", "tries_to_create"),
    [
        (413, PayloadTooLarge, 1, 1),
        (429, RateLimited, 3, 3),
        (500, Unavailable, 3, 1),
        (503, Throttled, 3, 3),
    ],
)
def test_the_gateways_errors_are_resent_when_that_is_safe(
    status, error, tries_to_read, tries_to_create
):
    methods = []

    def refuse(request):
        methods.append(request.method)
        return from_the_gateway(status, "its own words")

    client = answering(refuse, retries=2)
    for call in (client.list_projects, lambda: client.create_project(name="shop")):
        with pytest.raises(error, match=f"{status} its own words") as raised:
            call()
        assert (type(raised.value), raised.value.request_id) == (error, "r1")
    assert methods == ["GET"] * tries_to_read + ["POST"] * tries_to_create


def test_the_gateways_timeout_is_not_taken_for_a_throttle(monkeypatch):
    clock = SimpleNamespace(now=0, monotonic=lambda: clock.now)
    monkeypatch.setattr(clients, "time", clock)

    def time_out(_request):
        clock.now += 30
        return from_the_gateway(503, "Service Unavailable")

    with pytest.raises(Unavailable):
        answering(time_out).create_project(name="shop")
    assert clock.now == 30


@pytest.mark.parametrize("character", ['"', "\\", "é", "🔒", "\x7f"])
def test_the_largest_requests_and_answers_pass_whatever_their_characters(
    engine, queue_id, character
):
    client = engine.client
    text = character * (1_040_000 // (len(wire.encode(character)) - 2))

    assert len(client.submit_bulk(queue_id, items=[{"payload": text}] * 4)) == 4
    jobs = [job for _ in range(2) for job in client.claim(queue_ids=[queue_id], max_jobs=4).jobs]
    assert [job.payload == text for job in jobs] == [True] * 4
    items = [{"job_id": job.id, "lease_token": job.lease_token, "result": text} for job in jobs]
    assert [each.status for each in client.complete_jobs(items=items).items] == ["completed"] * 4
    assert client.get_job(jobs[0].id).result == text


@pytest.mark.parametrize("status", [429, 500, 503])
def test_a_submit_outlasts_a_throttle_of_several_seconds(monkeypatch, status):
    pauses = []
    monkeypatch.setattr(clients, "_pause_s", _pause_s)
    monkeypatch.setattr(clients.time, "sleep", pauses.append)
    gateway = answering(lambda _: httpx.Response(status, json={"message": "Service Unavailable"}))

    with pytest.raises((RateLimited, Unavailable)):
        gateway.submit("q", payload=1)

    assert sum(pauses) >= 4


def test_errors_carry_the_servers_message_and_request_id(engine):
    with pytest.raises(NotFound, match="job not found") as raised:
        engine.client.get_job("5853ae43-2696-4b4f-9918-e16b6338c8dc")

    assert raised.value.request_id


def test_a_wrong_field_is_refused_before_anything_is_sent():
    with pytest.raises(BadRequest, match="priorty: unknown field"):
        answering(pytest.fail).submit("q", priorty=1)


def test_each_call_acts_on_the_lock_that_it_names(engine):
    client = engine.client
    names = ["a", "a?b", "a?", "a#b", "%61", "%2561", "a%3Fb", ".", "..", "a+b", "a b", "a\n", "é"]
    for name in names:
        token = client.acquire_lock(name).lease_token
        client.extend_lock(name, lease_token=token)
        assert client.release_lock(name, lease_token=token).name == name
        assert client.acquire_lock(name).state == "acquired"

    while names:
        client.force_lock(names.pop())
        assert {lock.name for lock in client.list_locks() if lock.is_held} == set(names)


@pytest.mark.parametrize("rest", ["?", "/retry?", "#", "/..", "%3F", "\n"])
def test_an_id_cannot_choose_another_route(rest):
    with pytest.raises(NotFound, match="is not an id"):
        answering(pytest.fail).cancel_job("5853ae43-2696-4b4f-9918-e16b6338c8dc" + rest)


@pytest.mark.parametrize(
    ("url", "key", "message"),
    [(None, "k", "RUNLANE_URL"), ("localhost:8080", "k", "must start"), (URL, "a\nb", "API key")],
)
def test_bad_settings_name_their_fix(url, key, message):
    with pytest.raises(ConfigurationError, match=message):
        Client(url, key)


def test_payloads_come_back_equal(engine, queue_id):
    payload = {"": None, "big": 10**40, "nul": "\0", "lone": "\ud800", "float": 0.1}

    [job] = engine.client.submit(queue_id, payload=payload)

    assert engine.client.get_job(job.id).payload == payload


def test_iterators_cross_pages_and_request_sizes(engine, queue_id):
    client = engine.client
    large = [{"payload": "x" * 1_000_000}] * 5

    assert len(list(client.submit_many(queue_id, large))) == 5
    assert len({job.id for job in client.iter_jobs(queue_id, limit=2)}) == 5
    for job in (job for _ in range(3) for job in client.claim(queue_ids=[queue_id]).jobs):
        client.complete_job(job.id, lease_token=job.lease_token, outcome="rejected")
    assert len(list(client.iter_dead_letters(queue_id, limit=2))) == 3
    assert sum(client.iter_replay_dead_jobs(queue_id)) == 3
    assert sum(client.iter_cancel_jobs(queue_id)) == 5


def test_a_long_listing_goes_on_in_larger_pages(engine, queue_id):
    made = [job.id for job in engine.client.submit_many_for_ids(queue_id, [{}] * 650)]
    limits = []

    def note(request):
        limits.append(request.url.params["limit"])
        return engine.client.transport.handle_request(request)

    client = Client(URL, engine.client.api_key, transport=httpx.MockTransport(note))
    listed = [job.id for job in client.iter_jobs(queue_id)]

    assert (listed, limits) == (made[::-1], ["100", "500", "500"])


def test_the_async_client_has_the_same_methods(site):
    queue_id = site.app.resolver.queue_id("default")

    async def use():
        async with AsyncClient(site.deployment.url, site.key) as client:
            made = [job.id async for job in client.submit_many(queue_id, [{}, {}, {}])]
            site.deployment.stack.catch_up_indexes()
            listed = [job.id async for job in client.iter_jobs(queue_id, limit=2)]
            with pytest.raises(ResultTimeout, match="still queued"):
                await client.wait_for_job(made[0], timeout=0.05)
            return made, listed

    made, listed = asyncio.run(use())

    assert sorted(made) == sorted(listed)


FORKING = """
import os
from fleet import echo

def check(who):
    return all(echo.enqueue(f"{who}{n}").get().payload == {"value": f"{who}{n}"} for n in range(10))

check("before")
before = echo.app.client._http
if not (child := os.fork()):
    os._exit(0 if check("child") and echo.app.client._http is not before else 1)
print(check("parent"), os.waitpid(child, 0)[1])
"""


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_parent_and_its_forked_child_share_no_connection(site):
    assert site.run(sys.executable, "-c", FORKING).stdout == "True 0\n"


def test_importing_the_package_loads_nothing_heavy(site):
    code = "import sys, runlane.cli.worker; print({'pydantic', 'httpx'} & sys.modules.keys())"

    assert site.run(sys.executable, "-c", code).stdout == "set()\n"
