"""Runs in MiniStack's own environment: serves it, mended where it differs from AWS."""

import json
from contextvars import ContextVar
from fnmatch import fnmatchcase
from functools import wraps
from inspect import signature

import ministack.app
from ministack.services import apigateway, cloudwatch_logs, dynamodb, iam, lambda_svc


def stream_partiql_writes():
    """As it comes, MiniStack leaves them out of the table's stream."""
    handle_request, set_item = dynamodb.handle_request, dynamodb._set_item
    is_partiql = ContextVar("is_partiql", default=False)

    async def handle(method, path, headers, body, query):
        is_partiql.set(headers.get("x-amz-target", "").endswith(".BatchExecuteStatement"))
        return await handle_request(method, path, headers, body, query)

    def set_and_stream(table, pk, sk, new):
        old = set_item(table, pk, sk, new)
        if is_partiql.get():
            dynamodb._emit_stream_event(table["TableName"], "MODIFY" if old else "INSERT", old, new)
        return old

    dynamodb.handle_request, dynamodb._set_item = handle, set_and_stream


def check_gateway_permissions():
    """As it comes, MiniStack lets an HTTP API invoke any function, whatever its policy says."""
    invoke = apigateway._invoke_lambda_proxy

    @wraps(invoke)
    async def invoke_if_allowed(*arguments, **options):
        call = signature(invoke).bind(*arguments, **options)
        call.apply_defaults()
        if _may_invoke(**call.arguments):
            return await invoke(*arguments, **options)
        return 500, {"Content-Type": "application/json"}, b'{"message":"Internal Server Error"}'

    apigateway._invoke_lambda_proxy = invoke_if_allowed


def send_empty_answers():
    """As it comes, MiniStack fails on a function's answer whose body is null, as a 204's is."""
    invoke = apigateway._invoke_lambda_proxy

    @wraps(invoke)
    async def invoke_and_fill(*arguments, **options):
        status, headers, body = await invoke(*arguments, **options)
        return status, headers, body or b""

    apigateway._invoke_lambda_proxy = invoke_and_fill


def check_who_makes_log_groups():
    """As it comes, an invocation that outlasts its stack makes its log group again, in any role.

    Here only a role with a managed policy may, since Lambda's basic one is what allows it.
    """
    emit = lambda_svc._emit_lambda_logs

    def emit_if_allowed(function, *arguments, **options):
        config = function.get("config") or function
        group = (config.get("LoggingConfig") or {}).get("LogGroup")
        role = iam._roles.get(config["Role"].rpartition("/")[2], {})
        if group in cloudwatch_logs._log_groups or role.get("AttachedPolicies"):
            emit(function, *arguments, **options)

    lambda_svc._emit_lambda_logs = emit_if_allowed


def _may_invoke(*, integration, api_id, stage, route_key, **_):
    function = apigateway._extract_lambda_ref_from_integration_uri(integration["integrationUri"])
    region, account = function.split(":")[3:5]
    route = route_key.replace(" ", "")  # `POST/api/jobs/{job_id}/retry`, or `$default`.
    source = f"arn:aws:execute-api:{region}:{account}:{api_id}/{stage}/{route}"
    status, _, answer = lambda_svc._get_policy(function.split(":")[6])
    statements = json.loads(json.loads(answer)["Policy"])["Statement"] if status == 200 else []
    return any(
        fnmatchcase(source, each.get("Condition", {}).get("ArnLike", {}).get("AWS:SourceArn", "*"))
        for each in statements
        if each["Principal"] == {"Service": "apigateway.amazonaws.com"}
        if each["Action"] == "lambda:InvokeFunction"
    )


def mend():
    stream_partiql_writes()
    check_gateway_permissions()
    send_empty_answers()
    check_who_makes_log_groups()


if __name__ == "__main__":
    mend()
    ministack.app.main()
