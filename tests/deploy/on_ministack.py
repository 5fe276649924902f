"""A real `cdk deploy`, driven from outside. `make deploy-test` runs it; `make test` doesn't.

The tests share one deployment, and the last one destroys it.
"""

import json
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.deploy.ministack import ACCOUNT, REGION, MiniStack, eventually
from tests.support.api import Api, ids

pytestmark = pytest.mark.timeout(900)

EMAIL = "owner@example.com"
PASSWORD = "long enough"
LARGE = "x" * 500_000
TARGET_FUNCTION = "doubler"
SCANNER = """
import botocore.session

def handler(*_):
    botocore.session.get_session().create_client("dynamodb").scan(TableName="runlane-dev")
"""


@pytest.fixture(scope="module")
def aws(tmp_path_factory):
    with MiniStack(tmp_path_factory.mktemp("ministack")).running() as aws:
        aws.cdk("bootstrap", f"aws://{ACCOUNT}/{REGION}")
        yield aws


@pytest.fixture(scope="module")
def api(aws):
    return deploy(aws, "dev", f"--context=allowed_functions={TARGET_FUNCTION}")


def deploy(aws, environment, *arguments):
    """The environment's first owner, logged in."""
    outputs = aws.folder / "outputs.json"
    aws.cdk(
        *("deploy", "-c", f"env={environment}", *arguments),
        *("--require-approval=never", "--outputs-file", outputs),
    )
    url = json.loads(outputs.read_text())[f"runlane-{environment}"]["Url"]
    said = aws.runlane(
        *("admin", "bootstrap", "--env", environment, "--organization", "Acme"),
        *("--email", EMAIL),
        stdin=PASSWORD,
    )
    assert url in said
    return log_in(aws.http(url), PASSWORD)


def log_in(http, password):
    session = Api(http, None).post("auth/login", {"email": EMAIL, "password": password})
    return Api(http, session["token"], session["user"])


def verify(aws, status=0):
    # MiniStack checks no signature, so it would take a wait URL that has been changed.
    arguments = ["verify", "--env", "dev", "--email", EMAIL, "--json", "--skip", "wait"]
    return json.loads(aws.runlane(*arguments, stdin=PASSWORD, status=status))["checks"]


def claim_next(queue, **fields):
    return eventually(lambda: queue.claim(max_jobs=1, wait_ms=5000, **fields))[0]


def reaches(api, job, status):
    return eventually(lambda: (now := api.job(job))["status"] == status and now, seconds=180)


def test_it_is_ready_and_closed_to_strangers(api):
    stranger = Api(api.http, None)
    body = {"organization_name": "Mine", "email": "a@example.com", "password": PASSWORD}

    assert stranger.get("/readyz") == {"status": "ok"}
    assert stranger.error("POST", "auth/register", body)["status"] == 403
    assert stranger.error("GET", "projects")["status"] == 401


def test_a_job_is_submitted_claimed_completed_and_counted(api, queue):
    job = queue.submit(task="send", payload={"order_id": 7})
    claimed = claim_next(queue)
    done = api.complete(claimed, result="sent")

    assert (claimed["id"], claimed["payload"]) == (job["id"], {"order_id": 7})
    assert (done["status"], done["result"]) == ("completed", "sent")
    eventually(lambda: queue.stats()["completed"] == 1)


def test_verify_passes_with_batched_writes_on(aws, api):
    variables = aws.client("lambda").get_function_configuration(FunctionName="runlane-dev-submit")
    before = api.get("projects")

    checks = verify(aws)

    assert "BATCH_WRITES" not in variables["Environment"]["Variables"]
    # Whether two requests meet depends on how busy this machine is.
    assert {check["check"] for check in checks if check["status"] != "passed"} <= {"bulk-update"}
    assert api.get("projects") == before


def test_verify_finds_a_grant_that_leaves_out_the_default_route(aws, api):
    with aws.granting_only("runlane-dev-api", f"arn:aws:execute-api:{REGION}:{ACCOUNT}:*/*/*/*"):
        first, *_ = verify(aws, status=1)

    assert (first["check"], first["status"]) == ("api", "failed")
    assert "may invoke runlane-dev-api" in first["remedy"]


def test_a_failed_job_is_retried_then_dies_and_is_replayed(api, queue):
    job = queue.submit(max_attempts=2)
    api.complete(claim_next(queue), outcome="failed", error="first", delay_ms=2000)
    second = claim_next(queue)
    api.complete(second, outcome="failed", error="second")
    [letter] = eventually(queue.dlq)
    api.post(f"dlq/{letter['id']}/replay")

    assert (second["attempts"], letter["final_error"]) == (2, "second")
    assert claim_next(queue)["id"] == job["id"]
    assert api.post(f"jobs/{job['id']}/cancel")["status"] == "cancelled"
    assert api.post(f"jobs/{job['id']}/retry")["status"] == "queued"


def test_a_finished_batch_makes_its_follow_up(queue):
    members = queue.submit_batch(batch_count=30, on_complete={"task": "report"})
    tasks = {}
    eventually(
        lambda: tasks.update({j["id"]: j.get("task") for j in queue.drain()}) or len(tasks) == 31
    )

    assert [task for key, task in tasks.items() if key not in ids(members)] == ["report"]


@pytest.mark.parametrize("bus", ["environment", "default"])
def test_an_event_becomes_a_job(aws, api, queue, bus):
    source = f"shop.{bus}"
    trigger = {"event_pattern": {"source": [source]}, "bus": bus, "task": "ship"}
    api.post(f"{queue.path}/triggers", trigger)
    if bus == "environment":
        api.post("events", {"source": source, "detail-type": "paid", "detail": {"id": 7}})
    else:
        entry = {"Source": source, "DetailType": "paid", "Detail": '{"id": 7}'}
        aws.client("events").put_events(Entries=[entry])
    job = claim_next(queue)

    assert (job["task"], job["payload"]["detail"]) == ("ship", {"id": 7})


def test_the_scheduled_tick_writes_its_metric(aws, api):
    eventually(lambda: any('"Ticks"' in line for line in aws.log_lines("runlane-dev-tick")))


def test_idle_workers_cant_use_up_a_quota_of_ten(api, queue):
    idle, stop = api.queue(), threading.Event()

    def is_answered_at_once():
        body = {"queue_ids": [idle.id], "wait_ms": 20_000}
        response = api.request("POST", "claim", body)
        return response.is_success and response.elapsed.total_seconds() < 15

    def poll():
        while not stop.wait(1):
            is_answered_at_once()

    with ThreadPoolExecutor() as workers:
        try:
            for _ in range(3):
                workers.submit(poll)
            eventually(is_answered_at_once, seconds=300)
            queue.submit()

            assert api.complete(claim_next(queue))["status"] == "completed"
        finally:
            stop.set()


def test_a_job_is_pushed_to_an_allowed_function(aws, api):
    aws.create_function(TARGET_FUNCTION, "def handler(job, _): return job['payload'] * 2")
    queue = api.queue(target={"function": TARGET_FUNCTION})

    assert reaches(api, queue.submit(payload=21), "completed")["result"] == 42


def test_an_operator_resets_a_password(aws, api):
    user = {"email": "forgetful@example.com", "password": PASSWORD}
    api.post("users", user)
    arguments = ["--env", "dev", "--email", user["email"]]
    aws.runlane("admin", "reset-password", *arguments, stdin="a new password\n")

    assert api.error("POST", "auth/login", user)["status"] == 401
    assert api.post("auth/login", user | {"password": "a new password"})["token"]


def test_no_function_was_refused_anything(aws, api):
    """The reaper makes up for most faults, so the tests above could pass in spite of one."""
    lines = aws.log_lines("runlane-dev")

    assert [line for line in lines if "AccessDenied" in line or '"level":"ERROR"' in line] == []
    for name in ("timer", "ingest", "dispatch", "stream"):
        assert aws.log_lines(f"runlane-dev-{name}"), f"{name} never ran"


def test_the_emulator_holds_a_function_to_its_role(aws, api):
    """Otherwise the tests above would say nothing about IAM."""
    role = aws.client("lambda").get_function_configuration(FunctionName="runlane-dev-tick")["Role"]
    aws.create_function("scanner", SCANNER, role=role)

    answer = aws.client("lambda").invoke(FunctionName="scanner")

    assert "AccessDenied" in answer["Payload"].read().decode()
    assert aws.log_lines("scanner") == []  # Nor may it make a log group.


def test_destroying_dev_leaves_nothing_of_it_and_all_of_its_neighbour(aws, api, queue):
    neighbour = deploy(aws, "staging")
    queues = [queue, neighbour.queue()]
    for each in queues:
        each.submit(payload=LARGE)
        for bus in ("environment", "default"):
            body = {"event_pattern": {"source": ["shop"]}, "bus": bus}
            each.api.post(f"{each.path}/triggers", body)
    before = aws.resource_names()

    aws.cdk("destroy", "-c", "env=dev", "--force")

    after = aws.resource_names()
    assert f"runlane-dev-q-{queue.id}" in before
    assert [name for name in after if "runlane-dev" in name] == []
    assert {name for name in before if "runlane-staging" in name} <= after
    assert claim_next(queues[1])["payload"] == LARGE
