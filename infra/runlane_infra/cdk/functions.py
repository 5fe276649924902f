"""The Lambda functions, each with a role and a log group of its own."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from aws_cdk import CustomResource, Duration, RemovalPolicy
from aws_cdk import aws_iam as iam
from aws_cdk import aws_lambda as lambda_
from aws_cdk import aws_logs as logs
from constructs import Construct

from runlane_functions import catalog
from runlane_infra import permissions
from runlane_infra.cdk import bundle
from runlane_infra.cdk.findings import acknowledge, acknowledge_wildcard
from runlane_infra.cdk.storage import Storage


@dataclass(frozen=True, kw_only=True)
class Blueprint:
    """What all of an environment's functions have in common."""

    code: lambda_.Code
    variables: Mapping[str, str]
    arns: permissions.Arns
    log_retention: logs.RetentionDays

    @property
    def prefix(self) -> str:
        return self.arns.settings.resource_prefix

    def is_quiet(self, declared: catalog.Function) -> bool:
        """Whether Lambda is to leave out its own lines for each invocation that succeeds."""
        return bool(declared.routes) and self.arns.settings.log_level in ("WARNING", "ERROR")

    def log_group(self, scope: Construct, name: str) -> logs.LogGroup:
        return logs.LogGroup(
            scope,
            "Logs",
            log_group_name=name,
            retention=self.log_retention,
            removal_policy=RemovalPolicy.DESTROY,
        )


class Handler(Construct):
    def __init__(
        self, scope: Construct, id: str, declared: catalog.Function, blueprint: Blueprint
    ) -> None:
        super().__init__(scope, id)
        name = declared.deployed_name(blueprint.prefix)
        log_group = blueprint.log_group(self, f"/aws/lambda/{name}")
        # Not the managed basic role, which may write to any log group and make new ones.
        self._role = iam.Role(self, "Role", assumed_by=iam.ServicePrincipal("lambda.amazonaws.com"))
        log_group.grant_write(self._role)
        is_quiet = blueprint.is_quiet(declared)
        self.function = lambda_.Function(
            self,
            "Function",
            function_name=name,
            runtime=bundle.RUNTIME,
            architecture=lambda_.Architecture.ARM_64,
            code=blueprint.code,
            handler=f"{declared.module}.handler",
            memory_size=declared.memory_mb,
            timeout=Duration.seconds(declared.timeout_s),
            environment=dict(blueprint.variables),
            role=self._role,
            log_group=log_group,
            # Lambda filters only JSON logs. It takes a metric's line for INFO, so that must pass.
            logging_format=lambda_.LoggingFormat.JSON if is_quiet else None,
            system_log_level_v2=lambda_.SystemLogLevel.WARN if is_quiet else None,
            application_log_level_v2=lambda_.ApplicationLogLevel.INFO if is_quiet else None,
            recursive_loop=lambda_.RecursiveLoop.ALLOW if declared.wakes_itself else None,
        )
        acknowledge(self.function, "L1", "The dependencies are pinned and built for this runtime.")

    def allow(self, statements: Iterable[permissions.Statement]) -> None:
        for statement in statements:
            self._role.add_to_policy(
                iam.PolicyStatement(
                    actions=list(statement.actions),
                    resources=list(statement.resources),
                    conditions=dict(statement.conditions) or None,
                )
            )
            for resource in statement.resources:
                if resource.endswith("*"):
                    acknowledge_wildcard(self._role, resource, _why_a_wildcard(resource))


class Handlers(Construct):
    """The functions of the running system."""

    def __init__(self, scope: Construct, id: str, blueprint: Blueprint) -> None:
        super().__init__(scope, id)
        self._handlers: dict[catalog.Function, Handler] = {}
        for declared in catalog.FUNCTIONS:
            handler = Handler(self, declared.name.title(), declared, blueprint)
            handler.allow(permissions.statements(declared, blueprint.arns))
            self._handlers[declared] = handler

    def add_environment(self, name: str, value: str) -> None:
        for handler in self._handlers.values():
            handler.function.add_environment(name, value)

    def __getitem__(self, declared: catalog.Function) -> Handler:
        return self._handlers[declared]


class CleanUp(Construct):
    """Removes the queues, rules and objects that were made at run time, when it is deleted."""

    def __init__(self, scope: Construct, id: str, blueprint: Blueprint, storage: Storage) -> None:
        super().__init__(scope, id)
        handler = Handler(self, "Handler", catalog.CLEAN_UP, blueprint)
        if not storage.retains_data:
            handler.allow(permissions.statements(catalog.CLEAN_UP, blueprint.arns))
        # It exists even where data is retained. Otherwise, starting to retain data would take it
        # out of the stack, which is what sets it off.
        CustomResource(
            self,
            "Resource",
            resource_type="Custom::RunlaneCleanUp",
            service_token=handler.function.function_arn,
            service_timeout=Duration.seconds(catalog.CLEAN_UP.timeout_s + 60),
            removal_policy=storage.removal_policy,
        )
        # So that it runs while the bus and the bucket still exist. Also, a second stack for the
        # same environment fails on their names first, so its rollback can't delete the data.
        self.node.add_dependency(storage)


def _why_a_wildcard(resource: str) -> str:
    if resource.endswith(("-*", "/*")):
        return "These are named at run time, under a prefix that only this environment has."
    return "IAM can't narrow a listing to a prefix."
