import itertools
import json
from fnmatch import fnmatchcase

import pytest

from runlane_core.records.schedules import Trigger
from runlane_core.services.workers import claim_requests
from runlane_core.settings import Settings
from runlane_core.stores import internal_messages, layout
from runlane_core.stores.bodies import Bodies
from runlane_core.stores.placement import place
from runlane_functions import catalog
from runlane_infra import permissions
from tests.infra.cdk import iam
from tests.infra.cdk.templates import ACCOUNT, REGION
from tests.support.world import DAY, MINUTE, SECOND

LARGE = "x" * 10_000
LOG = {"level": "info", "message": "hello"}
FOLLOW_UP = {"payload": LARGE, "batch_count": 2, "concurrency_key": "next"}
RATE = {"key": "key", "limit": 1000, "period_ms": SECOND}
KEYS = {"concurrency_key": "key", "fairness_key": "tenant", "rate_limit": RATE}
AWKWARD = KEYS | {"on_complete": FOLLOW_UP}


def actions(statements):
    return {action for statement in statements for action in statement.actions}


def arns_in(template):
    return iam.arns_of(Settings.from_environment(template.variables("dispatch")))


@pytest.mark.parametrize("function", [*catalog.FUNCTIONS, catalog.CLEAN_UP], ids=lambda f: f.name)
def test_a_role_holds_what_is_declared_and_only_its_log_and_its_source_besides(dev, function):
    def grants(statements):
        return {
            (action, resource, json.dumps(each.conditions))
            for each in statements
            for action, resource in itertools.product(each.actions, each.resources)
        }

    declared = grants(permissions.statements(function, arns_in(dev)))
    deployed = grants(dev.statements(function.name))
    own_log = dev.function(function.name)["LoggingConfig"]["LogGroup"] + ".Arn"
    sources = {
        each["EventSourceArn"]
        for each in dev.all("Lambda::EventSourceMapping")
        if function.name.title() in each["FunctionName"]
    }

    assert declared <= deployed
    assert {
        resource for action, resource, _ in deployed - declared if action != "dynamodb:ListStreams"
    } == {own_log, *sources}
    assert not [role for role in dev.all("IAM::Role") if "ManagedPolicyArns" in role]


@pytest.mark.parametrize(
    ("action", "names"),
    [
        ("secretsmanager:GetSecretValue", "submit claim complete retry replay api"),
        ("sqs:CreateQueue", "api reap"),
        ("sqs:DeleteQueue", "api reap"),
        ("events:PutRule", "api"),
        ("events:PutEvents", "api stream"),
        ("lambda:InvokeFunction", "dispatch"),
        ("dynamodb:Scan", ""),
    ],
)
def test_few_functions_have_the_wider_powers(prod, action, names):
    able = [f.name for f in catalog.FUNCTIONS if action in actions(prod.statements(f.name))]

    assert able == names.split()


def test_only_allowed_functions_can_be_pushed_to(dev, prod):
    base = f"arn:aws:lambda:{REGION}:{ACCOUNT}:function"
    invoking = [s for s in prod.statements("dispatch") if "lambda:InvokeFunction" in s.actions]
    tasks = [each["Function"] for each in prod.all(catalog.APP_RESOURCE)]

    assert [arn for each in invoking for arn in each.resources] == [
        f"{base}:resize:live",
        f"{base}:mailer",
        *tasks,
    ]
    for name in ("api", "dispatch"):
        allowed = prod.variables(name)["ALLOWED_FUNCTIONS"].split(",")
        assert allowed == [f"{base}:resize:live", "mailer", *tasks]
    assert "lambda:InvokeFunction" not in actions(dev.statements("dispatch"))


@pytest.mark.parametrize("function", catalog.FUNCTIONS, ids=lambda f: f.name)
def test_each_function_is_told_that_a_body_is_missing(dev, function):
    """S3 says so only to those who may list the bucket, and a GetObject has no `s3:prefix`."""
    unconditional = [each for each in dev.statements(function.name) if not each.conditions]

    assert iam.allows(unconditional, iam.Need("s3:ListBucket", arns_in(dev).bucket))


@pytest.mark.parametrize("neighbour", ["dev2", "dev-q", "dev-t", "dev-q-1", "dev-t-dev", "de"])
def test_no_role_reaches_another_environment(dev, neighbour):
    prefix = catalog.resource_prefix(neighbour)
    settings = arns_in(dev).settings.model_copy(
        update={
            **dict.fromkeys(["resource_prefix", "table_name", "event_bus_name"], prefix),
            "bucket_name": f"{prefix.replace('_', '-')}-{ACCOUNT}-{REGION}",
            "secret_arn": "another",
        }
    )
    functions = [*catalog.FUNCTIONS, catalog.CLEAN_UP]
    ours = [each for function in functions for each in dev.statements(function.name)]
    theirs = {
        iam.Need(action, resource.replace("*", "1f"))
        for function in functions
        for each in permissions.statements(function, iam.arns_of(settings))
        for action, resource in itertools.product(each.actions, each.resources)
        if resource != "*"
    }

    assert [need for need in theirs if iam.allows(ours, need)] == []


@pytest.mark.settings(PARALLEL_CALLS="4")
def test_a_forbidden_call_is_caught_even_from_a_handlers_thread(
    world, queue, handler_calls, monkeypatch
):
    def overreach(backend, *_):
        backend.aws.each(lambda _: backend.dlq.depth(), range(2))
        return {"jobs": []}

    monkeypatch.setattr(claim_requests, "answer", overreach)
    world.backend.dlq.receive(1)  # The test's own calls don't count.
    queue.claim()

    assert handler_calls.take_forbidden() == [
        f"claim may not call sqs:GetQueueAttributes on {world.backend.dlq.arn}"
    ]


# Each scenario must take one exact path: a claim that gets too many tickets, a reaper that sees a
# stuck message at once, and so on.
@pytest.mark.quirks(short_polls=0, empty_polls=0, out_of_order=0, count_lag_ms=0, index_lag_ms=0)
@pytest.mark.settings(ALLOWED_FUNCTIONS="mailer")
def test_the_rarer_paths_are_allowed_and_use_every_further_ability(world, api, handler_calls):
    """The plugin checks that each call is allowed. This also checks that no grant is idle."""
    scenarios = _awkward_jobs, _crashed_triggers, _events, _metrics, _pushes, _repairs, _rotation
    for scenario in scenarios:
        scenario(world, api)

    arns = iam.arns_of(world.backend.settings)
    used = handler_calls.by_function()
    shared = set.intersection(*(_grants(function, arns) for function in catalog.FUNCTIONS))

    def idle(grants, needs):
        return sorted(
            (action, pattern)
            for action, pattern in grants
            # The local stack has one bus, so no rule is ever on the account's.
            if pattern != arns.trigger_rules[1]
            if not any(n.action == action and fnmatchcase(n.resource, pattern) for n in needs)
        )

    assert idle(shared, set().union(*used.values())) == []
    further = {f.name: idle(_grants(f, arns) - shared, used[f]) for f in catalog.FUNCTIONS}
    assert {name: grants for name, grants in further.items() if grants} == {}


def _grants(function, arns):
    statements = permissions.statements(function, arns)
    return {grant for s in statements for grant in itertools.product(s.actions, s.resources)}


def _awkward_jobs(world, api):
    """Large, keyed jobs with follow-ups, in a queue with limits, ended in every way."""
    queue = api.queue(concurrency_limit=5, rate_limit={"limit": 1000, "period_ms": 1000})
    api.post(
        f"{queue.path}/scheduled-jobs",
        {"cron_expression": "* * * * *", "payload_template": LARGE, **AWKWARD},
    )
    queue.submit_batch(batch_count=3, payload=LARGE, max_attempts=1, **AWKWARD)
    queue.submit(payload=LARGE, delay_ms=SECOND, expires_at=world.time(2 * SECOND), **AWKWARD)
    world.backend.bodies = Bodies(world.backend.aws, "runlane-local")  # With nothing cached.
    api.complete(queue.claim_one(), result=LARGE, publish=[FOLLOW_UP | {"queue_id": queue.id}])
    rejected = api.complete(queue.claim_one(), outcome="rejected", error="no", logs=[LOG])
    api.post("jobs/export", {"job_ids": [rejected["id"]]})
    api.post(f"{queue.path}/dlq/replay")
    api.post(f"{queue.path}/dlq/replay", {"status": "cancelled", "dry_run": True})
    api.complete(queue.claim_one(), outcome="rejected", error="no")
    api.post(f"{queue.path}/dlq/discard")
    queue.claim(lease_ms=SECOND)
    world.minutes_pass(2)
    queue.claim(lease_ms=SECOND)
    world.clock.advance(10 * MINUTE)
    world.stack.tick()
    queue.claim()
    api.post(f"{queue.path}/jobs/cancel")
    queue.dlq()
    api.delete(queue.path)

    crowded = api.queue()
    _overfill(crowded)
    crowded.drain()
    world.advance(8 * DAY)
    world.minutes_pass()


def _rotation(world, api):
    """The minute of the hour in which the reaper visits an idle queue."""
    turn = layout.queue_rotation_of(api.queue().id)
    while layout.queue_rotation(world.clock.now() // MINUTE) != turn:
        world.clock.advance(MINUTE)
    world.stack.reap()
    api.post("reap")


def _overfill(queue):
    """With more than one claim's answer holds, so that it hands tickets back."""
    queue.submit_batch(batch_count=6, payload="x" * 1_000_000)


def _crashed_triggers(world, api):
    """Left unconfirmed, for each function that can come upon one."""
    queue = api.queue()

    def leave_one():
        with world.storage.failing("put_targets", "remove_targets"):
            api.error("POST", f"{queue.path}/triggers", {"event_pattern": {"source": ["x"]}})

    world.minutes_pass(4)
    for tick in (world.stack.tick, lambda: api.post("tick")):
        leave_one()
        world.clock.advance(2 * MINUTE)
        tick()
    leave_one()
    world.backend.timers.send([_timer_for_triggers(world)])
    world.advance(2 * MINUTE)
    leave_one()
    with world.storage.failing("remove_targets"):
        api.delete(queue.path)
    world.stack.reap()


def _timer_for_triggers(world):
    keys = [place(trigger).key for trigger in world.records(Trigger)]
    return internal_messages.Timer(world.clock.now() + MINUTE, keys).dumps()


def _events(world, api):
    queue = api.queue("orders", api.project("shop"), emit_events=True)
    api.post(f"{queue.path}/triggers", {"event_pattern": {"source": ["shop"]}, **AWKWARD})
    for path in ("events/match", "events"):
        api.post(path, {"source": "shop", "detail-type": "paid", "detail": {"note": LARGE}})
    by_name = {"runlane": {"project": "shop", "queue": "orders"}, "event": {"id": "1"}}
    world.backend.ingest.send([json.dumps(by_name), LARGE])
    world.settle()
    queue.drain()
    world.settle()


def _metrics(world, api):
    api.queue("video", api.project("measured")).submit(fairness_key="a")
    series = {"metric": "Backlog", "project": "measured", "queues": ["video"]}
    world.stack.invoke(catalog.REAP, {"metrics": [series]})


def _pushes(world, api):
    def as_lambda(operation, _parameters, proceed):
        return {"Payload": json.dumps(LARGE).encode()} if operation == "invoke" else proceed()

    queue = api.queue(target={"function": "mailer"})
    with world.storage.intercept(as_lambda):
        queue.submit(payload=LARGE, priority=1, **AWKWARD)
        _overfill(queue)
        world.settle()
        world.minutes_pass()
    assert queue.stats()["completed"] == 9


def _repairs(world, api):
    """By the reaper, and by the api function on an admin's request."""
    api.get("/readyz")
    for reap in (world.stack.reap, lambda: api.post("reap")):
        queue, doomed = api.queue(), api.queue()
        job = queue.submit()
        doomed.submit(payload=LARGE)
        world.advance(MINUTE)
        api.delete(doomed.path)
        world.backend.tickets.of(queue.id).destroy()
        world.backend.dlq.send([job["id"], "not an event"])
        reap()
