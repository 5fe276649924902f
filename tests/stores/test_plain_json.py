"""The calls that skip botocore's encoding send and return what it would have."""

import json
from urllib.parse import parse_qs, urlsplit

import pytest
from botocore.awsrequest import AWSResponse
from moto.core.botocore_stubber import MockRawResponse

from runlane_core.stores import plain_json
from runlane_core.stores.aws import Aws
from runlane_core.stores.faults import Refused
from runlane_infra.local.emulator.session import private_session

ITEM = {"pk": {"S": 'é"\n'}, "d": {"B": b"\x00\xfb\xff"}, "f": {"N": "1"}, "B": {"S": "a name"}}
SENT_ITEM = ITEM | {"d": {"B": "APv/"}}
URL = "https://sqs.us-east-1.amazonaws.com/123456789012/q"
FAILED = {"Failed": [{"Id": "0", "SenderFault": False, "Code": "InternalError"}]}

CALLS = {
    "batch_execute_statement": (
        {"Statements": [{"Statement": "INSERT", "Parameters": list(ITEM.values())}]},
        {"Responses": [{}, {"Error": {"Code": "DuplicateItem", "Message": "no"}}]},
    ),
    "batch_get_item": (
        {"RequestItems": {"table": {"Keys": [ITEM], "ConsistentRead": True}}},
        {"Responses": {"table": [SENT_ITEM]}, "UnprocessedKeys": {"table": {"Keys": [SENT_ITEM]}}},
    ),
    "batch_write_item": (
        {"RequestItems": {"table": [{"PutRequest": {"Item": ITEM}}]}},
        {"UnprocessedItems": {"table": [{"PutRequest": {"Item": SENT_ITEM}}]}},
    ),
    "get_item": ({"TableName": "table", "Key": ITEM}, {"Item": SENT_ITEM}),
    "put_item": ({"TableName": "table", "Item": ITEM, "ConditionExpression": "v = :v"}, {}),
    "query": ({"TableName": "table", "Limit": 2}, {"Items": [SENT_ITEM], "Count": 1}),
    "delete_message_batch": (
        {"QueueUrl": URL, "Entries": [{"Id": "0", "ReceiptHandle": "r"}]},
        FAILED,
    ),
    "receive_message": (
        {"QueueUrl": URL, "MaxNumberOfMessages": 10},
        {"Messages": [{"Body": '{"B":"text"}', "Attributes": {"ApproximateReceiveCount": "1"}}]},
    ),
    "send_message_batch": ({"QueueUrl": URL, "Entries": [{"Id": "0", "MessageBody": "é"}]}, FAILED),
}


def answering(client, *replies):
    """Have a client get these replies in turn. Returns the requests that it sends."""
    requests = []

    def answer(request, **_):
        headers, body = replies[len(requests)]
        requests.append(request)
        return AWSResponse(request.url, 200, headers, MockRawResponse(body))

    client.meta.events.register("before-send", answer)
    return requests


@pytest.fixture(scope="module")
def session():
    return private_session()


@pytest.fixture
def aws(session):
    return Aws(session, parallel_calls=1)


def test_every_such_call_has_an_example():
    names = {name.lower() for names in plain_json._OPERATIONS.values() for name in names}
    assert names == {name.replace("_", "") for name in CALLS}


@pytest.mark.parametrize("operation", CALLS)
def test_a_call_is_sent_and_read_as_botocore_would(session, aws, operation):
    parameters, reply = CALLS[operation]
    service = "sqs" if "message" in operation else "dynamodb"

    def call(client):
        requests = answering(client, ({}, json.dumps(reply).encode()))
        answer = getattr(client, operation)(**parameters)
        [request] = requests
        assert int(request.headers["Content-Length"]) == len(request.body)
        return request.url, sorted(request.headers), json.loads(request.body), answer

    assert call(aws.client(service)) == call(session.client(service))


def test_a_damaged_answer_is_asked_for_again(aws, monkeypatch):
    monkeypatch.setattr("botocore.endpoint.time.sleep", lambda _: None)
    whole = json.dumps({"Item": SENT_ITEM}).encode()
    answering(aws.client("dynamodb"), ({"x-amz-crc32": "1"}, whole[:-5]), ({}, whole))

    answer = aws.call("dynamodb", "get_item", TableName="table", Key=ITEM)

    assert (answer["Item"], answer["ResponseMetadata"]["RetryAttempts"]) == (ITEM, 1)


def test_a_call_is_still_checked_against_its_model(aws):
    answering(aws.client("dynamodb"), ({}, b"{}"))

    with pytest.raises(Refused, match="ParamValidationError"):
        aws.call("dynamodb", "get_item", TableName="table", Key=ITEM, Consistent=True)


def test_a_presigned_call_keeps_its_parameters(session, aws):
    parameters = {"QueueUrl": URL, "WaitTimeSeconds": 20}

    ours, theirs = (
        parse_qs(urlsplit(client.generate_presigned_url("receive_message", parameters)).query)
        for client in (aws.client("sqs"), session.client("sqs"))
    )

    assert ours.keys() == theirs.keys()
