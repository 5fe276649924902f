"""What holds on every route: errors, headers, bad input, storage faults, logs and CORS."""

import io
import itertools
import json
import threading
import uuid
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest

from runlane_core.records.jobs import Job
from runlane_core.services.common import health
from runlane_core.services.queues import projects
from runlane_functions.http import exchange
from runlane_functions.routes.table import ROUTES
from runlane_functions.telemetry import logger
from tests.support.world import PASSWORD

MIB = 1024 * 1024
APP = "https://app.example.com"
API_ROUTES = [route for route in ROUTES if route.path.startswith("/api/")]


@pytest.fixture
def log():
    stream, handler, level = io.StringIO(), logger.registered_handler, logger.log_level
    before, handler.stream = handler.stream, stream
    logger.setLevel("INFO")
    yield stream
    handler.stream = before
    logger.setLevel(level)


def test_health_checks_take_no_token_and_only_readiness_needs_storage(world):
    assert world.http.get("/readyz").text == '{"status":"ok"}'
    with world.storage.failing():
        alive = world.http.get("/healthz")
        assert world.http.get("/readyz").status_code == 503
    assert (alive.status_code, alive.text) == (200, "ok")
    assert alive.headers["content-type"].startswith("text/plain")


def test_answers_are_compact_with_a_jobs_status_before_anything_nested(api, queue):
    response = api.request("POST", f"{queue.path}/jobs", {"payload": {"status": "mine"}})
    [job] = response.json()
    assert response.text == json.dumps([job], separators=(",", ":"))
    assert response.text.index('"status":"queued"') < response.text.index("{", 2)
    assert uuid.UUID(job["id"]).version == 4
    assert job["created_at"] == "2030-03-17T18:00:00Z"


@pytest.mark.parametrize("prefix", [b"", b"\xef\xbb\xbf", b"\r\n"])
def test_a_body_is_json_whatever_its_content_type(world, api, prefix):
    headers = {
        "authorization": f"bearer {api.token}",
        "content-type": "application/x-www-form-urlencoded",
    }
    body = prefix + '{"name":"café & co"}'.encode()
    assert world.http.post("/api/projects", content=body, headers=headers).json()["name"] == (
        "café & co"
    )


def test_unknown_routes_and_malformed_ids_are_404_in_the_envelope(api):
    for method, path in [
        ("GET", "nothing"),
        ("PUT", "projects"),
        ("GET", "jobs/1"),
        ("GET", "jobs/%00%0A%E2%98%83"),
        ("GET", "queues/" + "a" * 5000),
        ("POST", "queues/a%2Fb/jobs"),
    ]:
        assert api.error(method, path)["code"] == "NOT_FOUND", path


def test_bad_input_names_its_cause_and_stores_nothing(world, api, queue):
    for body, status, cause in [
        (b"", 400, "empty"),
        (b'{"task":', 400, "not valid JSON"),
        (b'{"task":"\xff"}', 400, "UTF-8"),
        (b"[]", 400, "must be a JSON object"),
        (b'{"payload":NaN}', 400, "NaN"),
        (b'{"payload":1e999}', 400, "too large"),
        (b'{"payload":' + b"9" * 5000 + b"}", 400, "too many digits"),
        (b'{"payload":' + b"[" * 101 + b"]" * 101 + b"}", 400, "nesting"),
        (b"[" * 200_000, 400, "nesting"),
        (b'{"task":"\\ud800"}', 400, "task"),
        (b'{"\\ud800":1}', 400, "unicode"),
        ({"paylod": 1}, 400, "paylod: unknown field"),
        ({"delay_ms": "5"}, 400, "delay_ms"),
        ({"delay_ms": 1e18}, 400, "delay_ms"),
        ({"priority": True}, 400, "priority"),
        ({"run_at": "2030-04-01T09:00:00"}, 400, "no time zone"),
        ({"run_at": "9999-12-31T23:59:59-23:00"}, 400, "run_at"),
        ({"type": "recurring"}, 400, "type"),
        ({"type": "delayed"}, 400, "needs delay_ms"),
        ({"type": "scheduled"}, 400, "needs run_at"),
        ({"type": "batch", "batch_count": 1}, 400, "batch_count"),
        ({"task": "x" * 257}, 400, "256"),
        ({"items": [{}, {"data": "!"}]}, 400, "items[1].data"),
        ({"payload": "x" * MIB}, 413, "payload"),
        (b" " * (4 * MIB + 1), 413, "request"),
    ]:
        error = api.error("POST", f"{queue.path}/jobs", body)
        assert (error["status"], cause in error["message"]) == (status, True), error
    assert world.records(Job) == world.objects() == []


def test_no_value_in_any_field_of_any_route_is_a_server_error(tenant):
    values = [None, -1, 10**30, "\ud800", "\0" * 300, [[]], {"\ud800": "\ud800"}]
    for route in API_ROUTES:
        if route.body_model and route.role and "password" not in route.body_model.model_fields:
            for name, field in route.body_model.model_fields.items():
                for value in values:
                    body = tenant.body(route) | {field.alias or name: value}
                    response = tenant.api.request(route.method, tenant.path(route), body)
                    assert response.status_code < 500, (route.key, name, value)


def test_a_bad_query_names_its_parameter(api, queue):
    for query in ({"limit": 501}, {"limit": "x"}, {"status": "done"}, {"staus": "dead"}):
        error = api.error("GET", f"{queue.path}/jobs", **query)
        assert (error["status"], error["message"].split(":")[0]) == (400, *query)


def test_a_storage_fault_is_a_503_on_every_route(world, tenant):
    world.clock.advance(60_000)  # Past whatever an instance remembers.
    with world.storage.failing():
        for route in API_ROUTES:
            response = tenant.request(route)
            assert response.json()["error"]["code"] == "UNAVAILABLE", route.key
            assert (response.status_code, response.headers["retry-after"]) == (503, "1")


def test_a_write_whose_reply_was_lost_is_not_a_conflict_with_itself(world):
    with world.storage.resending("transact_write_items", "put_item"):
        api = world.register()
        queue = api.queue()
        api.post(f"{queue.path}/scheduled-jobs", {"name": "n", "cron_expression": "@daily"})
        api.delete(queue.path)
    assert len(api.get("projects")) == 1


def test_the_request_id_is_in_the_header_the_error_and_the_log_line(api, log):
    response = api.request("GET", f"queues/{uuid.uuid4()}")
    request_id = response.headers["x-request-id"]
    error = {"code": "NOT_FOUND", "message": "queue not found", "request_id": request_id}
    assert response.json() == {"error": error}
    line = json.loads(log.getvalue())
    assert (line["request_id"], line["status"]) == (request_id, 404)
    assert line["route"] == "GET /api/queues/{queue_id}"


def test_an_unexpected_error_is_a_500_that_quotes_nothing(api, log, monkeypatch):
    def fail(_backend, _caller, request):
        raise KeyError(request.name)

    monkeypatch.setattr(projects, "create", fail)
    error = api.error("POST", "projects", {"name": "private words"})
    assert (error["status"], error["code"]) == (500, "INTERNAL")
    assert json.loads(log.getvalue())["error"] == "KeyError"
    assert "private words" not in log.getvalue() + error["message"]


def test_at_warning_only_requests_that_fail_or_are_slow_are_logged(log, api, queue, monkeypatch):
    job = queue.submit()
    logger.setLevel("WARNING")
    log.seek(0)
    log.truncate()

    def each_takes(seconds):
        clock = SimpleNamespace(perf_counter=itertools.count(0, seconds).__next__)
        monkeypatch.setattr(exchange, "time", clock)

    each_takes(1)
    api.job(job)
    api.error("GET", "nowhere")
    each_takes(4)
    queue.claim_one(wait_ms=2000)
    queue.stats()

    lines = map(json.loads, log.getvalue().splitlines())
    assert [(line.get("route"), line["status"]) for line in lines if "status" in line] == [
        (None, 404),
        ("GET /api/queues/{queue_id}/stats", 200),
    ]


def test_logs_never_hold_tokens_passwords_or_payloads(log, world, tenant, caplog, capsys):
    api, queue, secret = tenant.api, tenant.queue, "card 4242"
    key = api.with_key("admin")
    for route in API_ROUTES:
        if route.method != "DELETE":
            key.request(route.method, tenant.path(route), {secret: secret})
    queue.submit(payload=secret)
    job = queue.claim_one()
    key.complete(job, outcome="failed", error=secret, logs=[{"message": secret}])
    key.request("GET", f"jobs/{secret}", token=key.token)
    key.request("POST", f"{queue.path}/jobs", f'{{"payload":"{secret}'.encode())
    world.anonymous.error("POST", "auth/login", {"email": secret, "password": PASSWORD})
    key.post("events", {"source": "shop", "detail-type": secret, "detail": {"a": secret}})
    with world.storage.failing("put_item"):
        key.error("POST", f"{queue.path}/jobs", {"payload": secret})
        world.settle()

    written = log.getvalue() + caplog.text + "".join(capsys.readouterr())
    assert "request failed" in written
    assert "message failed" in written
    for each in (secret, PASSWORD, api.token, key.token, job["lease_token"], api.user["email"]):
        assert each not in written


def test_cors_is_off_by_default(world):
    for method in ("OPTIONS", "GET"):
        headers = world.http.request(method, "/api/projects", headers={"origin": APP}).headers
        assert "access-control-allow-origin" not in headers


@pytest.mark.settings(CORS_ORIGINS=f"https://other.example.com, {APP}")
def test_a_named_origin_may_call_every_route_and_read_its_errors(world, tenant):
    for route in API_ROUTES:
        asked = {"origin": APP, "access-control-request-method": route.method}
        preflight = world.http.options(tenant.path(route), headers=asked)
        assert preflight.status_code == 204, route.key
        assert preflight.headers["access-control-allow-origin"] == APP
        assert route.method in preflight.headers["access-control-allow-methods"]
        assert "Authorization" in preflight.headers["access-control-allow-headers"]
    for path in ("/api/claim", "/api/projects", "/api/nothing"):
        headers = world.http.post(path, headers={"origin": APP}).headers
        assert headers["access-control-allow-origin"] == APP
        assert "X-Request-ID" in headers["access-control-expose-headers"]
    foreign = world.http.get("/healthz", headers={"origin": APP + ".example.org"})
    assert "access-control-allow-origin" not in foreign.headers


@pytest.mark.settings(CORS_ORIGINS=APP)
@pytest.mark.parametrize(
    ("accepted", "encoding"),
    [("br, GZIP;q=0.5", "gzip"), ("gzip;q=0", None), ("gzip; q=0.0, br", None), ("br", None)],
)
def test_the_page_varies_by_origin_and_by_accepted_encoding(world, accepted, encoding):
    headers = world.http.get("/", headers={"origin": APP, "accept-encoding": accepted}).headers

    assert headers.get("content-encoding") == encoding
    assert headers["vary"] == "Accept-Encoding, Origin"


@pytest.mark.settings(CORS_ORIGINS=f"https://other.example.com, {APP}")
def test_requests_that_overlap_each_get_their_own_headers(world, monkeypatch):
    origins = [APP, "https://other.example.com"]
    both_have_started = threading.Barrier(len(origins), timeout=10)
    monkeypatch.setattr(health, "check", lambda _: both_have_started.wait())

    with ThreadPoolExecutor() as pool:
        answers = list(
            pool.map(lambda o: world.http.get("/readyz", headers={"origin": o}), origins)
        )

    assert [each.status_code for each in answers] == [200, 200]
    assert [each.headers["access-control-allow-origin"] for each in answers] == origins
