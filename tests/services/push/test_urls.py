import gzip
import itertools
import logging
import threading
from email.utils import formatdate

import pytest
from standardwebhooks import Webhook

from runlane_core.models.limits import MIB
from tests.services.push.endpoint import PATIENCE_S, until
from tests.support.numbers import TEXT, VALUE
from tests.support.world import MINUTE, SECOND, START

FLOW = {
    "Checkout": {
        "start": "charge",
        "tasks": {"charge": {"task": "charge", "on": {"402": "refuse"}}, "refuse": {"task": "no"}},
    }
}


@pytest.fixture
def deliver(world, api, pushed):
    def deliver(**fields):
        job = pushed.submit(**fields)
        world.settle()
        return api.job(job)

    return deliver


def test_the_endpoint_gets_the_job_signed_and_without_its_lease(pushed, endpoint, deliver):
    payload = {"text": "é\u0000\ud800", "n": 10**40}
    job = deliver(task="send", payload=payload)

    [request] = endpoint.received
    sent = Webhook(pushed.info["signing_secret"]).verify(request.body, dict(request.headers))
    assert (sent["id"], sent["task"], sent["payload"]) == (job["id"], "send", payload)
    assert request.headers["Content-Type"] == "application/json"
    assert b"lease" not in request.body
    assert (job["status"], job["attempts"], job["timeout_ms"]) == ("completed", 1, 30_000)


def test_the_path_query_and_headers_arrive_as_given(world, api, endpoint):
    headers = {"Authorization": " Bearer abc ", "user-agent": "mine"}
    api.queue(target={"url": f"{endpoint.url}/é%2F?a=1&b=%20#x", "headers": headers}).submit()
    world.settle()

    [request] = endpoint.received
    assert request.path == "/hook/%C3%A9%2F?a=1&b=%20"
    assert request.headers["Authorization"] == "Bearer abc"
    assert request.headers.get_all("User-Agent") == ["mine"]


@pytest.mark.parametrize(
    ("body", "headers", "result"),
    [
        (b'{"sent": [1.5, null]}', {}, {"sent": [1.5, None]}),
        (b"null", {}, None),
        (b"OK \xff", {}, "OK \ufffd"),
        (b"", {}, "none"),
        (gzip.compress(b"[1]"), {"Content-Encoding": "gzip"}, [1]),
        (b'"' + b"x" * (MIB - 2) + b'"', {}, "x" * (MIB - 2)),
    ],
    ids=["json", "null", "text", "empty", "gzip", "largest"],
)
def test_the_answer_is_the_result(endpoint, deliver, body, headers, result):
    endpoint.answers(200, body, headers)
    job = deliver()
    assert (job["status"], job.get("result", "none")) == ("completed", result)


@pytest.mark.parametrize("status", [404, 429, 500])
def test_other_statuses_fail_the_attempt(endpoint, deliver, status):
    endpoint.answers(status)
    job = deliver()
    assert (job["status"], job["attempts"]) == ("failed", 1)
    assert job["last_error"].startswith(f"the endpoint answered {status} ")


def test_a_redirect_is_not_followed(new_endpoint, endpoint, deliver):
    elsewhere = new_endpoint()
    endpoint.answers(307, headers={"Location": elsewhere.url})
    assert "redirects are not followed" in deliver()["last_error"]
    assert not elsewhere.received


def test_a_proxy_in_the_environment_is_ignored(monkeypatch, new_endpoint, endpoint, deliver):
    proxy = new_endpoint()
    for name in ("HTTP_PROXY", "http_proxy", "ALL_PROXY"):
        monkeypatch.setenv(name, f"http://127.0.0.1:{proxy.port}")
    for name in ("NO_PROXY", "no_proxy"):
        monkeypatch.delenv(name, raising=False)
    deliver()
    assert (len(endpoint.received), proxy.received) == (1, [])


@pytest.mark.parametrize("retry_after", ["120", formatdate(START / 1000 + 120, usegmt=True)])
def test_429_with_retry_after_spends_no_attempt(world, api, endpoint, deliver, retry_after):
    endpoint.answers(429, headers={"Retry-After": retry_after})
    job = deliver(max_attempts=1)
    assert (job["status"], job["attempts"]) == ("scheduled", 0)
    assert job["run_at"] == world.time(2 * MINUTE)

    endpoint.answers(200)
    world.advance(2 * MINUTE)
    assert api.job(job)["status"] == "completed"


def test_an_endpoint_that_keeps_asking_for_no_wait_gets_a_growing_one(world, endpoint, deliver):
    endpoint.answers(429, headers={"Retry-After": "0"})
    deliver(max_attempts=1)

    for _ in range(30):
        world.advance(SECOND)

    assert 4 <= len(endpoint.received) <= 9  # Three at once, and then after 1, 2, 4, 8 and 16 s.


def test_a_job_retried_thirty_times_is_delivered_each_time(world, api, endpoint):
    delays = {"base_delay_ms": 0, "max_delay_ms": 0, "max_attempts": 31}
    policy = api.post("retry-policies", {"name": "eager", "strategy": "fixed", **delays})
    statuses = iter([500] * 30 + [200])
    endpoint.respond = lambda exchange: exchange.answer(next(statuses))
    job = api.queue(target={"url": endpoint.url}, retry_policy_id=policy["id"]).submit()
    world.settle()

    assert api.job(job)["status"] == "completed"
    assert [each.job["attempts"] for each in endpoint.received] == list(range(1, 32))
    assert {each.headers["webhook-id"] for each in endpoint.received} == {job["id"]}
    assert world.exact(world.backend.dlq).depth() == 0


def test_a_failed_job_is_delivered_again_when_its_retry_is_due(world, api, endpoint, deliver):
    endpoint.answers(503)
    job = deliver(max_attempts=2)
    world.advance(5 * SECOND - 1)
    assert len(endpoint.received) == 1
    world.advance(1)
    assert (api.job(job)["status"], len(endpoint.received)) == ("dead", 2)


def test_a_replay_and_each_turn_of_a_loop_get_a_webhook_id_of_their_own(
    world, api, pushed, endpoint
):
    loop = {"Poll": {"start": "ask", "tasks": {"ask": {"task": "ask", "on": {"202": "ask"}}}}}
    api.call("PUT", f"projects/{pushed.project_id}/flows", {"jobs": loop})
    statuses = iter([202, 202, 200, 200, 200])
    endpoint.respond = lambda exchange: exchange.answer(next(statuses))
    pushed.submit(flow="Poll")
    world.settle()
    plain = pushed.submit()
    world.settle()
    api.post(f"jobs/{plain['id']}/retry")
    world.settle()

    assert len({each.headers["webhook-id"] for each in endpoint.received}) == 5


def test_in_a_flow_a_status_below_500_is_the_code(api, pushed, endpoint, deliver):
    api.call("PUT", f"projects/{pushed.project_id}/flows", {"jobs": FLOW})
    statuses = {"charge": 402, "no": 403}
    endpoint.respond = lambda e: e.answer(statuses[e.received.job["task"]], b'"sorry"')
    job = deliver(flow="Checkout")

    assert (job["status"], job["code"], job["result"]) == ("completed", 403, "sorry")
    assert len({each.headers["webhook-id"] for each in endpoint.received}) == 2

    endpoint.answers(500)
    assert deliver(flow="Checkout")["status"] == "failed"


@pytest.mark.parametrize(
    "start", [b"HTTP/1.1 200 OK\r\nSlow: ", b"HTTP/1.1 200 OK\r\n\r\n"], ids=["headers", "body"]
)
def test_an_answer_that_trickles_is_cut_off_at_the_timeout(
    world, api, pushed, endpoint, one_invocation, start
):
    chunks_sent, hung_up = [], threading.Event()

    def trickle(exchange):
        try:
            for chunk in itertools.chain([start], itertools.repeat(b"x")):
                exchange.wfile.write(chunk)
                chunks_sent.append(chunk)
                if endpoint.let_go.wait(0.01):
                    return
        except OSError:
            hung_up.set()

    endpoint.respond = trickle
    job = pushed.submit(timeout_ms=MINUTE)
    invocation = one_invocation()
    until(lambda: len(chunks_sent) > 2)
    assert not hung_up.is_set()

    world.timing.advance(MINUTE)
    invocation.result(PATIENCE_S)
    assert api.job(job)["last_error"] == "timed out: it ran past timeout_ms (60000)"
    assert hung_up.wait(PATIENCE_S)


def test_an_endless_answer_is_cut_off_at_the_size_limit(endpoint, deliver):
    def flood(exchange):
        exchange.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
        while True:
            exchange.wfile.write(b"x" * 65_536)

    endpoint.respond = flood
    assert deliver()["last_error"] == "the answer was cut off at 1,048,576 bytes"


@pytest.mark.parametrize(
    ("body", "encoding", "cause"),
    [
        (gzip.compress(bytes(8 * MIB)), "gzip", "cut off at 1,048,576 bytes"),
        (gzip.compress(b"[1, 2, 3]")[:-9], "gzip", "Content-Encoding"),
        (b"anything", "br", "Content-Encoding"),
    ],
    ids=["inflates", "truncated", "unknown"],
)
def test_an_answer_that_cannot_be_kept_fails_with_the_cause(
    endpoint, deliver, body, encoding, cause
):
    endpoint.answers(200, body, {"Content-Encoding": encoding})
    assert cause in deliver()["last_error"]


@pytest.mark.parametrize(
    "body",
    [
        b"[1e999]",
        b"NaN",
        b"9" * 5000,
        b"[" * 110 + b"]" * 110,
        bytes(MIB),
        bytes(range(256)) * 4096,
    ],
    ids=["infinite", "nan", "long", "deep", "zeros", "binary"],
)
def test_an_answer_that_is_no_storable_json_completes_the_job_as_text(endpoint, deliver, body):
    endpoint.answers(200, body)
    job = deliver()
    assert (job["status"], len(endpoint.received)) == ("completed", 1)
    assert job["result"][:1000] == body.decode(errors="replace")[:1000]


def test_numbers_keep_their_digits_there_and_back(api, endpoint, deliver):
    endpoint.answers(200, TEXT.encode())
    job = deliver(payload=VALUE)
    assert f'"payload":{TEXT}'.encode() in endpoint.received[0].body
    assert f'"result":{TEXT}' in api.request("GET", f"jobs/{job['id']}").text


def test_an_endpoint_that_is_down_fails_the_attempt(world, api, dns):
    dns.names["down.test"] = ["127.0.0.2"]
    job = api.queue(target={"url": "http://down.test/"}).submit()
    world.settle()
    assert api.job(job)["last_error"] == "the connection failed: Connection refused"


@pytest.mark.parametrize("start", [b"HTTP/1.1 500 hush\r\n\r\n", b"hush\r\n\r\n", b""])
def test_secrets_reach_neither_errors_nor_logs(world, api, endpoint, caplog, start):
    def echo(exchange):
        exchange.wfile.write(start + f"{exchange.path} {exchange.headers}".encode())
        exchange.close_connection = True

    endpoint.respond = echo
    caplog.set_level(logging.INFO)
    queue = api.queue(target={"url": f"{endpoint.url}/hush?k=hush", "headers": {"Key": "hush"}})
    job = queue.submit()
    world.settle()

    job = api.job(job)
    assert job["status"] == "failed"
    said = f"{job} {[vars(record) for record in caplog.records]}"
    assert "hush" not in said
    assert queue.info["signing_secret"] not in said


def test_a_rotated_secret_signs_the_next_delivery(api, pushed, endpoint, deliver):
    deliver()
    secret = api.post(f"{pushed.path}/rotate-secret")["signing_secret"]
    job = deliver()
    request = endpoint.received[-1]
    assert Webhook(secret).verify(request.body, dict(request.headers))["id"] == job["id"]
