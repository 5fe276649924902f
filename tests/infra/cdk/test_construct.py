import json
import re

import pytest
from aws_cdk import CfnDeletionPolicy, Duration, Stack
from aws_cdk.aws_sqs import Queue
from cfnlint.api import ManualArgs, lint

from runlane_core.errors import BadRequest
from runlane_core.settings import Settings
from runlane_core.stores import schema
from runlane_functions import catalog
from runlane_functions.telemetry import Metric
from runlane_infra.cdk import Runlane
from runlane_infra.cdk.app import add_stack
from runlane_infra.cdk.concurrency import Budget
from tests.infra.cdk.templates import ACCOUNT, CDK_JSON, REGION, Template, checked, new_app


def mapping_of(template, name):
    mappings = template.all("Lambda::EventSourceMapping")
    [found] = [each for each in mappings if name.title() in each["FunctionName"]]
    return found


def test_cfn_lint_finds_nothing(synthesised):
    # W3005: CDK itself has each function depend on a role that it also refers to.
    config = ManualArgs(regions=[REGION], ignore_checks=["W3005"])

    for template in synthesised.templates.values():
        assert lint(template.path.read_text(), config=config) == []


def test_cdk_nag_would_have_failed_the_shared_app_for_a_finding(tmp_path):
    app = checked(new_app(tmp_path))
    Queue(Stack(app, "Careless"), "Queue")

    with pytest.raises(RuntimeError, match="AwsSolutions-SQS"):
        app.synth()


def test_each_function_is_deployed_apart_on_arm(dev):
    functions = [dev.function(each.name) for each in catalog.FUNCTIONS]
    log_groups = dev.of("Logs::LogGroup")

    assert len({each["Role"] for each in functions}) == len(functions) == 12
    for declared, function in zip(catalog.FUNCTIONS, functions, strict=True):
        log_group = log_groups[function["LoggingConfig"]["LogGroup"]]["Properties"]
        assert function["Architectures"] == ["arm64"]
        assert function["Timeout"] == declared.timeout_s
        assert log_group["LogGroupName"] == f"/aws/lambda/runlane-dev-{declared.name}"
    assert {each["Properties"]["RetentionInDays"] for each in log_groups.values()} == {30}


def test_each_route_leads_to_its_function(dev):
    integrations = dev.of("ApiGatewayV2::Integration")
    functions = dev.of("Lambda::Function")

    def name_behind(route):
        integration = integrations[route["Target"].removeprefix("integrations/")]["Properties"]
        function = functions[integration["IntegrationUri"].removesuffix(".Arn")]
        return function["Properties"]["FunctionName"]

    assert {each["RouteKey"]: name_behind(each) for each in dev.all("ApiGatewayV2::Route")} == {
        key: f"runlane-dev-{each.name}" for each in catalog.FUNCTIONS for key in each.routes
    }


def test_the_table_is_the_one_that_the_tests_run_on(dev, world):
    deployed = dev.one("DynamoDB::Table")
    local = world.backend.aws.client("dynamodb").describe_table(TableName="runlane-local")["Table"]

    def shape(table):
        indexes = table["GlobalSecondaryIndexes"]
        return (
            table["KeySchema"],
            {each["IndexName"]: (each["KeySchema"], each["Projection"]) for each in indexes},
            sorted(table["AttributeDefinitions"], key=str),
            table["StreamSpecification"]["StreamViewType"],
        )

    assert shape(deployed) == shape(local)
    assert deployed["TimeToLiveSpecification"] == {"AttributeName": "ttl", "Enabled": True}


def test_the_functions_can_find_what_was_made(dev):
    settings = Settings.from_environment(dev.variables("submit"))

    assert settings.table_name == dev.one("DynamoDB::Table")["TableName"]
    assert settings.bucket_name == dev.one("S3::Bucket")["BucketName"]
    assert settings.event_bus_name == dev.one("Events::EventBus")["Name"]
    assert settings.queue_url_base == f"https://sqs.{REGION}.amazonaws.com/{ACCOUNT}"
    assert {each["QueueName"] for each in dev.all("SQS::Queue")} == {
        shape.name(settings.resource_prefix) for shape in schema.FIXED_QUEUES
    }


def test_a_deployment_is_closed_unless_it_is_opened(dev):
    settings = Settings.from_environment(dev.variables("api"))

    assert not settings.open_registration
    assert not settings.allow_loopback_targets
    assert (settings.cors_origins, settings.allowed_functions) == ((), ())
    assert settings.secret_value is None
    assert "GenerateSecretString" in dev.one("SecretsManager::Secret")


def test_queues_redrive_and_leave_time_to_retry_a_throttle(dev):
    dlq = f"arn:aws:sqs:{REGION}:{ACCOUNT}:runlane-dev-dlq"

    for function in (catalog.TIMER, catalog.INGEST, catalog.DISPATCH):
        name = function.queue.name("runlane-dev")
        queue, mapping = dev.one("SQS::Queue", QueueName=name), mapping_of(dev, function.name)
        assert queue["RedrivePolicy"]["deadLetterTargetArn"] == dlq
        assert queue["RedrivePolicy"]["maxReceiveCount"] >= 5
        assert queue["VisibilityTimeout"] >= 6 * function.timeout_s
        assert mapping["EventSourceArn"].endswith(name)
        assert mapping["FunctionResponseTypes"] == ["ReportBatchItemFailures"]
        assert "MaximumBatchingWindowInSeconds" not in mapping


def test_a_failed_batch_of_the_stream_is_halved_and_never_skipped(dev):
    mapping = mapping_of(dev, "stream")
    patterns = [json.loads(each["Pattern"]) for each in mapping["FilterCriteria"]["Filters"]]
    kinds = {"k": {"S": list(schema.STREAMED_KINDS)}}

    assert mapping["StartingPosition"] == "TRIM_HORIZON"
    assert mapping["BisectBatchOnFunctionError"] is True
    assert not {"MaximumRecordAgeInSeconds", "MaximumRetryAttempts"} & mapping.keys()
    assert mapping["MaximumBatchingWindowInSeconds"] == 15
    assert patterns == [{"dynamodb": {"NewImage": kinds}}, {"dynamodb": {"OldImage": kinds}}]


def test_a_success_is_not_logged_by_default(dev):
    assert dev.variables("submit")["LOG_LEVEL"] == "WARNING"


def test_lambda_logs_no_request_that_succeeds_unless_each_is_asked_for(dev, prod):
    def levels(template, name):
        config = template.function(name)["LoggingConfig"]
        return {option: value for option, value in config.items() if option != "LogGroup"}

    quiet = {"LogFormat": "JSON", "SystemLogLevel": "WARN", "ApplicationLogLevel": "INFO"}
    for function in catalog.FUNCTIONS:
        assert levels(dev, function.name) == (quiet if function.routes else {})
        assert levels(prod, function.name) == {}


def test_only_the_tick_and_the_reaper_are_scheduled(dev):
    schedules = {
        each["Name"]: each["ScheduleExpression"] for each in dev.all("Scheduler::Schedule")
    }

    assert schedules == dict.fromkeys(["runlane-dev-tick", "runlane-dev-reap"], "rate(1 minute)")


def test_lambdas_loop_guard_is_off_only_where_chains_are_meant(dev):
    unguarded = {f.name for f in catalog.FUNCTIONS if "RecursiveLoop" in dev.function(f.name)}

    assert unguarded == {"timer", "dispatch"}


def test_the_caps_leave_a_fifth_of_the_quota(dev, prod):
    def caps(template):
        waiting = Settings.from_environment(template.variables("claim")).max_waiting_requests
        mappings = [mapping_of(template, each.name) for each in catalog.FUNCTIONS if each.queue]
        return [waiting, *(each["ScalingConfig"]["MaximumConcurrency"] for each in mappings)]

    assert caps(dev) == [2, 2, 2, 2]
    assert caps(prod) == [20, 20, 20, 4]  # The dispatchers leave theirs to `add_tasks`.
    assert Settings.model_fields["max_waiting_requests"].default == caps(dev)[0]
    assert not [f for f in dev.all("Lambda::Function") if "ReservedConcurrentExecutions" in f]


@pytest.mark.parametrize("quota", [10, 11, 14, 15, 1000, 20_000])
def test_any_quota_gives_caps_that_lambda_accepts(quota):
    budget = Budget(quota)

    assert 2 <= budget.instances_per_queue <= 1000
    assert budget.waiting_requests + 3 * budget.instances_per_queue <= 0.8 * quota


@pytest.mark.parametrize(
    ("environment", "retain_data", "retains"),
    [
        *((name, None, True) for name in ("live", "staging", "dev-2", "testing", "pr", "my-pr-1")),
        *((name, None, False) for name in ("dev", "test", "pr-123")),
        ("live", False, False),
        ("dev", True, True),
    ],
)
def test_data_is_retained_unless_it_is_known_to_be_disposable(
    tmp_path, environment, retain_data, retains
):
    stack = Stack(new_app(tmp_path))

    runlane = Runlane(stack, "Jobs", environment=environment, retain_data=retain_data)

    for resource in (runlane.table, runlane.bucket, runlane.event_bus):
        policy = resource.node.default_child.cfn_options.deletion_policy
        assert (policy is CfnDeletionPolicy.RETAIN) == runlane.retains_data == retains


def test_an_update_replaces_nothing_that_holds_data(dev):
    """CloudFormation makes a new, empty resource if its logical id or its name changes."""
    names = {
        logical_id: each["Properties"][name]
        for kind, name in [
            ("DynamoDB::Table", "TableName"),
            ("S3::Bucket", "BucketName"),
            ("SQS::Queue", "QueueName"),
            ("Events::EventBus", "Name"),
        ]
        for logical_id, each in dev.of(kind).items()
    }

    assert names == {
        "RunlaneStorageTable25560582": "runlane-dev",
        "RunlaneStorageBucketDEBCB929": f"runlane-dev-{ACCOUNT}-{REGION}",
        "RunlaneStorageDlqQueueC373E1E3": "runlane-dev-dlq",
        "RunlaneStorageTimersQueue23D3127E": "runlane-dev-timers",
        "RunlaneStorageIngestQueue7EB8CD6A": "runlane-dev-ingest",
        "RunlaneStorageDispatchQueue4D7681EC": "runlane-dev-dispatch",
        "RunlaneStorageBus2B89DA06": "runlane-dev",
    }
    # A replaced clean-up would run, and delete the ticket queues, the rules and the objects.
    assert list(dev.of("Custom::RunlaneCleanUp")) == ["RunlaneCleanUpdev32FA6E7F"]


def test_prod_keeps_its_data(prod):
    retained = {r["Type"] for r in prod.resources.values() if r.get("DeletionPolicy") == "Retain"}
    table = prod.one("DynamoDB::Table")

    assert retained == {
        "AWS::DynamoDB::Table",
        "AWS::S3::Bucket",
        "AWS::Events::EventBus",
        "Custom::RunlaneCleanUp",
    }
    assert table["DeletionProtectionEnabled"]
    assert table["PointInTimeRecoverySpecification"]["PointInTimeRecoveryEnabled"]
    assert prod.one("S3::Bucket")["VersioningConfiguration"] == {"Status": "Enabled"}
    assert {a for each in prod.statements("clean_up") for a in each.actions} == {
        "logs:CreateLogStream",
        "logs:PutLogEvents",
    }


def test_dev_is_cleaned_up_after_its_functions_go_and_before_its_storage_does(dev):
    [clean_up] = dev.of("Custom::RunlaneCleanUp")
    storage = {*dev.of("S3::Bucket"), *dev.of("Events::EventBus"), *dev.of("DynamoDB::Table")}
    running = [key for key in dev.of("Lambda::Function") if "CleanUp" not in key]

    assert {each.get("DeletionPolicy", "Delete") for each in dev.resources.values()} == {"Delete"}
    assert storage <= dev.depends_on(clean_up)
    assert [key for key in running if clean_up not in dev.depends_on(key)] == []


def test_every_alarm_reaches_the_topic(dev):
    [topic] = dev.of("SNS::Topic")
    alarms = dev.all("CloudWatch::Alarm")
    statements = dev.one("SNS::TopicPolicy")["PolicyDocument"]["Statement"]

    assert {tuple(each["AlarmActions"]) for each in alarms} == {(topic,)}
    assert {each["MetricName"] for each in alarms} >= {*Metric, "IteratorAge", "5xx", "Throttles"}
    assert [each["Principal"] for each in statements if each["Effect"] == "Allow"] == [
        {"Service": "cloudwatch.amazonaws.com"}
    ]


def test_alarms_watch_the_metrics_that_the_functions_write(dev):
    settings = Settings.from_environment(dev.variables("tick"))

    for metric in Metric:
        alarm = dev.one("CloudWatch::Alarm", MetricName=metric.value)
        assert alarm["Namespace"] == settings.metrics_namespace
        assert alarm["Dimensions"] == [{"Name": "Environment", "Value": settings.resource_prefix}]
        # A zero is never written, so silence is bad only for the tick.
        assert (alarm["TreatMissingData"] == "breaching") == (metric is Metric.TICKS)


def test_each_alarm_has_advice_in_the_docs(dev, pytestconfig):
    page = (pytestconfig.rootpath / "docs" / "operating.md").read_text()
    names = {
        each["AlarmName"].removeprefix("runlane-dev-") for each in dev.all("CloudWatch::Alarm")
    }

    assert names == set(re.findall(r"^### `([a-z-]+)`$", page, re.MULTILINE))


def test_the_dashboard_is_made_only_on_request(dev, prod):
    assert dev.all("CloudWatch::Dashboard") == []
    assert "oldest-waiting-job" in prod.one("CloudWatch::Dashboard")["DashboardBody"]


def test_options_reach_the_functions_and_the_alarms(prod):
    settings = Settings.from_environment(prod.variables("claim"))

    assert settings.cors_origins == ("https://app.example.com", "http://localhost:3000")
    assert (settings.open_registration, settings.stale_job_sec) == (True, 120)
    assert settings.max_waiting_requests == 20
    assert mapping_of(prod, "ingest")["ScalingConfig"] == {"MaximumConcurrency": 20}
    assert prod.variables("claim")["LOG_LEVEL"] == "INFO"
    assert mapping_of(prod, "stream")["MaximumBatchingWindowInSeconds"] == 3
    assert prod.one("CloudWatch::Alarm", MetricName="LongestWait")["Threshold"] == 3600
    assert prod.one("SNS::Subscription")["Endpoint"] == "ops@example.com"


def test_a_custom_domain_gets_a_certificate_a_mapping_and_a_record(prod, synthesised):
    [domain] = prod.of("ApiGatewayV2::DomainName")

    assert synthesised.runlane.url == "https://jobs.example.com"
    assert prod.one("CertificateManager::Certificate")["DomainName"] == "jobs.example.com"
    assert prod.one("ApiGatewayV2::ApiMapping")["DomainName"] == domain
    assert prod.one("Route53::RecordSet")["Name"] == "jobs.example.com."


def test_a_users_rule_in_another_stack_makes_jobs(synthesised, world, api):
    queue = api.queue("orders", api.project("shop"))
    [target] = synthesised.templates["Rules"].one("Events::Rule")["Targets"]
    bus, rule = world.backend.aws.client("events"), {"EventBusName": "runlane-local"}
    bus.put_rule(Name="paid", EventPattern='{"source": ["shop"]}', **rule)
    ingest = {"Arn": world.backend.ingest.arn, "InputTransformer": target["InputTransformer"]}
    bus.put_targets(Rule="paid", Targets=[{"Id": "jobs", **ingest}], **rule)
    world.advance(60_000)  # A new rule misses events for a moment.

    api.post("events", {"source": "shop", "detail-type": "paid", "detail": {"order_id": 7}})
    world.settle()

    job = queue.claim_one()
    assert (job["task"], job["metadata"]) == ("ship", {"from": "<till>"})
    assert job["payload"]["detail"] == {"order_id": 7}
    assert re.findall("<.*?>", target["InputTransformer"]["InputTemplate"]) == [
        "<aws.events.event.json>"
    ]
    assert "Dlq" in target["DeadLetterConfig"]["Arn"]["Fn::ImportValue"]


@pytest.mark.parametrize(
    ("route", "cause"),
    [
        ({"queue": "orders"}, "either project and queue, or queue_id"),
        ({"queue_id": "orders"}, "queue_id"),
        ({"project": "shop", "queue": "orders", "tusk": "ship"}, "tusk: unknown field"),
        ({"project": "shop", "queue": "orders", "priority": 5000}, "priority"),
        ({"project": "shop", "queue": "orders", "data": "A" * 9000}, "8,192 characters"),
    ],
)
def test_a_rule_target_that_could_make_no_job_is_refused(synthesised, route, cause):
    with pytest.raises(BadRequest, match=cause):
        synthesised.runlane.event_target(**route)


@pytest.mark.parametrize("function", ["*", "a,b", "mailer-*", ""])
def test_functions_are_allowed_one_by_one(synthesised, function):
    with pytest.raises(BadRequest, match="is not a function's name or ARN"):
        synthesised.runlane.allow_function(function)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"environment": "Prod"}, "lower-case"),
        ({"environment": "a_b"}, "lower-case"),
        ({"environment": "x" * 21}, "up to 20"),
        ({"cors_origins": "https://app.example.com"}, "must be a list"),
        ({"cors_origins": ["https://app.example.com/"]}, "no path"),
        ({"lambda_concurrency": 5}, "at least 10"),
        ({"log_level": "loud"}, "log_level"),
        ({"stream_window": Duration.minutes(1)}, "stream_window: must be 1 to 30"),
        ({"settings": {"STALE_JOB_SECS": 5}}, "can't set STALE_JOB_SECS; use .*STALE_JOB_SEC"),
        ({"settings": {"ALLOW_LOOPBACK_TARGETS": True}}, "can't set ALLOW_LOOPBACK_TARGETS"),
        ({"settings": {"STALE_JOB_SEC": "soon"}}, "STALE_JOB_SEC: .*integer"),
        ({"domain_name": "jobs.example.com"}, "give a certificate"),
    ],
)
def test_a_bad_option_is_refused_by_name(tmp_path, options, cause):
    with pytest.raises(BadRequest, match=cause):
        Runlane(Stack(new_app(tmp_path)), "Jobs", **{"environment": "dev"} | options)


def test_the_checkouts_app_takes_options_from_cdk_json_and_the_command_line(tmp_path):
    certificate = f"arn:aws:acm:{REGION}:{ACCOUNT}:certificate/abc"
    topic = f"arn:aws:sns:{REGION}:{ACCOUNT}:pager"
    prod = {"domain_name": "jobs.example.com", "certificate_arn": certificate, "dashboard": True}
    app = new_app(
        tmp_path,
        env="prod",
        environments={"prod": prod | {"alarm_topic_arn": topic}},
        dashboard="false",
        allowed_functions="mailer,resize",
        settings='{"STALE_JOB_SEC": 90}',
    )

    stack = add_stack(app)

    template = Template(app.synth(), "runlane-prod")
    assert stack.termination_protection
    assert template.all("CloudWatch::Dashboard") == template.all("SNS::Topic") == []
    assert template.variables("api")["ALLOWED_FUNCTIONS"] == "mailer,resize"
    assert template.variables("api")["STALE_JOB_SEC"] == "90"
    assert template.raw["Outputs"]["Url"]["Value"] == "https://jobs.example.com"
    assert template.all("CloudWatch::Alarm")[0]["AlarmActions"] == [topic]


@pytest.mark.parametrize(
    ("context", "cause"),
    [
        ({"env": "prdo"}, "'prdo' is not one of .*dev"),
        ({"environments": {"dev": {"dashbord": True}}}, "dashbord: unknown field"),
        ({"hosted_zone_id": "Z1"}, "both hosted_zone_id and hosted_zone_name"),
        ({"settings": "STALE_JOB_SEC=5"}, "settings"),
    ],
)
def test_a_typo_in_the_context_deploys_nothing(tmp_path, context, cause):
    with pytest.raises(BadRequest, match=cause):
        add_stack(new_app(tmp_path, **CDK_JSON["context"] | context))
