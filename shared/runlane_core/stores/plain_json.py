"""Encoding the busiest DynamoDB and SQS calls as plain JSON, through botocore's event hooks.

botocore walks each value of a request and an answer beside the service's model, in Python. In these
calls the JSON is the parameters as they are, but for bytes in base64. Endpoints, signing, retries,
checksums and errors stay with botocore.
"""

import json
from base64 import b64decode
from contextlib import suppress
from typing import Any

import msgspec
from botocore.validate import validate_parameters

# None has a timestamp, or a token that botocore fills in.
_OPERATIONS = {
    "dynamodb": (
        "BatchExecuteStatement",
        "BatchGetItem",
        "BatchWriteItem",
        "GetItem",
        "PutItem",
        "Query",
    ),
    "sqs": ("DeleteMessageBatch", "ReceiveMessage", "SendMessageBatch"),
}
_BODY = "runlane_body"

Fields = dict[str, Any]


def register(client: Any, *, check_calls: bool) -> None:
    """The client must not check parameters itself, since it no longer sees them all."""
    service, events = client.meta.service_model.service_name, client.meta.events
    if check_calls:
        events.register("provide-client-params", _check)
    for operation in _OPERATIONS.get(service, ()):
        events.register(f"provide-client-params.{service}.{operation}", _encode)
        events.register(f"before-call.{service}.{operation}", _put_body)
        events.register(f"before-parse.{service}.{operation}", _decode)


def _check(params: Fields, model: Any, **_: Any) -> None:
    validate_parameters(params, model.input_shape)


def _encode(params: Fields, context: Fields, **_: Any) -> Fields:
    """Returns what botocore is to see: only the names by which it chooses an endpoint."""
    if context.get("is_presign_request"):
        return params
    context[_BODY] = msgspec.json.encode(params)
    if "RequestItems" in params:
        return {"RequestItems": {table: {} for table in params["RequestItems"]}}
    return {name: params[name] for name in ("TableName", "QueueUrl") if name in params}


def _put_body(params: Fields, context: Fields, **_: Any) -> None:
    params["body"] = context[_BODY]


def _decode(response_dict: Fields, customized_response_dict: Fields, **_: Any) -> None:
    if response_dict["status_code"] == 200:
        with suppress(ValueError):  # botocore checks a damaged answer's checksum, and tries again.
            customized_response_dict |= json.loads(response_dict["body"], object_hook=_with_bytes)
            response_dict["body"] = b""


def _with_bytes(value: Fields) -> Fields:
    return {"B": b64decode(value["B"])} if isinstance(value.get("B"), str) else value
