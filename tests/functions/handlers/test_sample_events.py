"""Each file in events/ goes to its real handler."""

import importlib
import json
import logging
from pathlib import Path

import pytest

from runlane_core.records.base import replace
from runlane_core.records.counts import Counts
from runlane_core.records.projects import Queue
from runlane_core.rules import ids
from runlane_functions import catalog, runtime, telemetry
from tests.support.world import MINUTE, SECOND

EVENTS = Path(__file__).parents[3] / "events"
ORG_ID = "7c9e6679-7425-40de-944b-e07fc1f90ae7"
QUEUE_ID = "3f2b8c1e-5a47-4d09-9c6e-7b1d2a4e8f30"
JOB_ID = "b8a1f0d4-2c63-4e7a-8f15-90d3c6e2a741"
ENTRY_ID = "b8a1f0d4-2c63-4e7a-8f15-90d3c6e2a742"
LEASE_TOKEN = "9d1c7e52a0b34f68c2e1"
NO_FAILURES = {"batchItemFailures": []}


def sample(name, real=()):
    """The event, with real values for its placeholders."""
    text = (EVENTS / f"{name}.json").read_text()
    for placeholder, value in dict(real).items():
        text = text.replace(placeholder, value)
    return json.loads(text)


@pytest.fixture
def call(world, api, queue):
    def invoke(function, real=()):
        event = sample(function.name, {"<api key>": api.token, QUEUE_ID: queue.id, **dict(real)})
        assert event["routeKey"] in function.routes
        answer = world.stack.invoke(function, event)
        assert answer["headers"]["X-Request-ID"] == event["requestContext"]["requestId"]
        assert answer["statusCode"] in (200, 201), answer["body"]
        return json.loads(answer["body"])

    return invoke


def test_every_function_has_a_sample_event():
    assert {each.name for each in catalog.FUNCTIONS} <= {path.stem for path in EVENTS.iterdir()}


def test_the_http_samples_take_a_job_through_its_life(world, queue, call):
    [job] = call(catalog.SUBMIT)
    world.settle()
    assert call(catalog.API) == {"items": [job]}
    [claimed] = call(catalog.CLAIM)["jobs"]
    real = {JOB_ID: job["id"], LEASE_TOKEN: claimed["lease_token"]}
    assert call(catalog.COMPLETE, real)["result"] == "sent"
    assert call(catalog.RETRY, real)["status"] == "queued"
    queue.drain(outcome="rejected")
    assert call(catalog.REPLAY, {ENTRY_ID: queue.dlq()[0]["id"]})["status"] == "queued"


def test_the_tick_sample_fires_what_is_overdue(world, api, queue):
    job = queue.submit(delay_ms=10 * MINUTE)
    world.clock.advance(10 * MINUTE)
    assert world.stack.invoke(catalog.TICK, sample("tick")) == {"fired": 1, "armed": 0}
    assert api.job(job)["status"] == "queued"


def test_the_reap_sample_ends_an_expired_lease(world, api, queue):
    queue.submit()
    job = queue.claim_one()
    world.advance(2 * MINUTE)
    assert world.stack.invoke(catalog.REAP, sample("reap"))["ended_leases"] == 1
    assert api.job(job)["status"] == "failed"


def test_the_timer_sample_queues_a_delayed_job_but_not_early(world, api, queue):
    job = queue.submit(delay_ms=30 * SECOND)
    event = sample("timer", {ids.stem(JOB_ID): ids.stem(job["id"])})
    for ms, status in [(30 * SECOND - 1, "scheduled"), (1, "queued")]:
        world.clock.advance(ms)
        assert world.stack.invoke(catalog.TIMER, event) == NO_FAILURES
        assert api.job(job)["status"] == status


def test_one_bad_message_fails_alone(world):
    [good] = sample("timer")["Records"]
    event = {"Records": [good | {"messageId": "bad", "body": "{"}, good]}
    answer = world.stack.invoke(catalog.TIMER, event)
    assert answer == {"batchItemFailures": [{"itemIdentifier": "bad"}]}


def test_the_ingest_sample_makes_one_job_however_often_it_comes(world, api):
    queue = api.queue("thumbnails", api.project("photos"))
    for _ in range(2):
        assert world.stack.invoke(catalog.INGEST, sample("ingest")) == NO_FAILURES
    [job] = queue.claim()
    assert (job["task"], job["payload"]) == ("make_thumbnail", sample("s3-object-created"))


def test_the_dispatch_sample_invokes_the_queues_function(world, api):
    queue = api.queue(target={"function": "resize"})
    job = queue.submit()

    def be_the_function(operation, _parameters, proceed):
        return {"StatusCode": 200, "Payload": b'"done"'} if operation == "invoke" else proceed()

    event = sample("dispatch", {ORG_ID: api.user["org_id"], QUEUE_ID: queue.id})
    with world.storage.intercept(be_the_function):
        assert world.stack.invoke(catalog.DISPATCH, event) == NO_FAILURES
    assert api.job(job)["result"] == "done"


@pytest.mark.usefixtures("queue")
def test_the_stream_sample_is_counted_once(world):
    # Its ids are inside a compressed document, so the queue takes them instead.
    [queue] = world.records(Queue)
    world.backend.table.save(replace(queue, id=QUEUE_ID, org_id=ORG_ID, version=""))
    for _ in range(2):
        world.stack.invoke(catalog.STREAM, sample("stream"))
    assert [counts.jobs for counts in world.records(Counts)] == [{"cancelled": 1}]


@pytest.mark.parametrize(
    ("name", "detail"),
    [
        ("s3-object-created", {"object": {"key": [{"suffix": ".jpg"}]}}),
        ("order-placed", {"total_cents": [{"numeric": [">", 1000]}]}),
    ],
)
def test_the_eventbridge_samples_match_a_trigger(world, api, queue, name, detail):
    event = sample(name)
    pattern = {"source": [event["source"]], "detail": detail}
    api.post(f"{queue.path}/triggers", {"event_pattern": pattern, "bus": "default"})
    entry = {
        "EventBusName": world.backend.settings.default_bus_name,
        "Source": event["source"],
        "DetailType": event["detail-type"],
        "Resources": event["resources"],
        "Detail": json.dumps(event["detail"]),
    }
    world.backend.aws.client("events").put_events(Entries=[entry])
    world.settle()
    assert queue.claim_one()["payload"]["detail"] == event["detail"]


@pytest.fixture
def on_lambda(world, monkeypatch):
    """A module's own `handler`, on a cold start, with only the environment to go by."""
    settings = world.backend.settings.model_dump(exclude_defaults=True)
    for name, value in (settings | {"metrics_namespace": "Runlane"}).items():
        monkeypatch.setenv(name.upper(), ",".join(value) if type(value) is tuple else str(value))
    monkeypatch.setattr(runtime.boto3, "Session", lambda: world.stack.session)
    # It would keep the engine's logs from the tests that run after this one.
    monkeypatch.setattr(telemetry, "send_engine_logs_to_logger", lambda _: None)
    levels = {each: each.level for each in map(logging.getLogger, (None, telemetry.logger.name))}
    yield lambda function: importlib.reload(importlib.import_module(function.module)).handler
    for logger, level in levels.items():
        logger.setLevel(level)


@pytest.mark.quirks(empty_polls=0, index_lag_ms=0)  # Its one claim must find the job.
def test_lambdas_handlers_configure_themselves_from_the_environment(api, queue, on_lambda):
    real = {"<api key>": api.with_key("worker").token, QUEUE_ID: queue.id}
    answer = on_lambda(catalog.SUBMIT)(sample("submit", real), None)
    [job] = json.loads(answer["body"])
    answer = on_lambda(catalog.CLAIM)(sample("claim", real), None)
    assert [each["id"] for each in json.loads(answer["body"])["jobs"]] == [job["id"]]


@pytest.mark.parametrize("level", ["INFO", "WARNING"])
def test_the_level_of_lambdas_filter_is_not_taken_for_the_deployments(
    on_lambda, monkeypatch, level
):
    monkeypatch.setenv("LOG_LEVEL", level)
    monkeypatch.setenv("AWS_LAMBDA_LOG_LEVEL", "INFO")
    logging.getLogger().setLevel("INFO")  # As Lambda's runtime does.

    on_lambda(catalog.TICK)(sample("tick"), None)

    assert logging.getLevelName(telemetry.logger.log_level) == level
    assert not logging.getLogger("botocore").isEnabledFor(logging.INFO)


def test_on_lambda_the_tick_writes_its_metric(on_lambda, capsys):
    assert on_lambda(catalog.TICK)(sample("tick"), None) == {"fired": 0, "armed": 0}
    metric = json.loads(capsys.readouterr().out.splitlines()[-1])
    assert metric["_aws"]["CloudWatchMetrics"][0]["Namespace"] == "Runlane"
    assert metric["Ticks"] == [1]


def test_a_missing_setting_is_named(on_lambda, monkeypatch):
    monkeypatch.delenv("TABLE_NAME")
    with pytest.raises(ValueError, match="table_name"):
        on_lambda(catalog.TICK)(sample("tick"), None)
