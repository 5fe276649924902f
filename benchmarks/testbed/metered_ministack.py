"""Runs in MiniStack's own environment: serves it with added latency, and meters what AWS bills.

`GET /_meter` reads the counters and `DELETE /_meter` resets them. `PUT /_hold` keeps receives
waiting until `DELETE /_hold`, so that a drain can begin once its workers have started.
"""

import asyncio
import json
import math
import os
import time
from collections import Counter
from types import SimpleNamespace

import ministack.app
from mended_ministack import stream_partiql_writes
from ministack.services import dynamodb, sqs
from punctual_timers import make_timers_punctual
from quick_ministack import is_background_poll, speed_up

LATENCY_S = float(os.environ["LATENCY_MS"]) / 1000
KB = 1024

meter = Counter()
unbilled = []  # Added up only when asked for, so that metering doesn't slow a run.
may_receive = asyncio.Event()
may_receive.set()
current = SimpleNamespace(action=None)


def size(item):
    return dynamodb._item_size_bytes(item) if item else 0


def index_writes(table, old, new):
    """One to enter an index, one to leave it, and both if its key changes. All are keys-only."""
    writes = 0
    for index in table.get("GlobalSecondaryIndexes") or []:
        names = [key["AttributeName"] for key in index["KeySchema"]]
        before, after = (
            [item[name] for name in names] if item and names[0] in item else None
            for item in (old, new)
        )
        if before != after:
            writes += (before is not None) + (after is not None)
    return writes


def write_units(action, table, old, new):
    units = max(1, math.ceil(max(size(old), size(new)) / KB))
    return units * (2 if action == "TransactWriteItems" else 1) + index_writes(table, old, new)


def note_write(table, old, new):
    unbilled.append(("write_units", write_units, current.action, table, old, new))
    if new and "#completed#" in new.get("lp", {}).get("S", ""):
        note_progress("completed", 1)
    return old


def note_progress(name, count):
    meter[name] += count
    meter["last_progress_at"] = time.time()


def read_units(action, request, answer):
    request, answer = json.loads(request), json.loads(answer)

    def units(size_bytes, is_consistent):
        return max(1, math.ceil(size_bytes / (4 * KB))) * (1 if is_consistent else 0.5)

    if action == "GetItem":
        return units(size(answer.get("Item")), request.get("ConsistentRead"))
    if action == "Query":
        return units(sum(map(size, answer["Items"])), request.get("ConsistentRead"))
    total = 0
    for name, asked in request["RequestItems"].items():
        sizes = [size(item) for item in answer["Responses"].get(name, [])]
        sizes += [0] * (len(asked["Keys"]) - len(sizes))
        total += sum(units(each, asked.get("ConsistentRead")) for each in sizes)
    return total


async def handle_dynamodb(method, path, headers, body, query):
    action = current.action = headers.get("x-amz-target", "").split(".")[-1]
    status, answer_headers, answer = await stock.dynamodb(method, path, headers, body, query)
    meter["dynamodb_calls"] += 1
    if status == 200 and action in ("GetItem", "Query", "BatchGetItem"):
        unbilled.append(("read_units", read_units, action, body, answer))
    elif action.startswith(("Put", "Delete", "BatchExecute")):  # A failed condition is billed.
        meter["write_units"] += answer.count(
            b"ConditionalCheckFailed" if status != 200 else b'"Error"'
        )
    return status, answer_headers, answer


async def handle_sqs(method, path, headers, body, query):
    action = headers.get("x-amz-target", "").split(".")[-1]
    is_own_poll = action == "ReceiveMessage" and any(
        name in body for name in (b"-timers", b"-ingest", b"-dispatch")
    )
    is_background_poll.set(is_own_poll)
    if action == "ReceiveMessage" and not is_own_poll and not may_receive.is_set():
        meter["held_receives"] += 1
        await may_receive.wait()
    status, answer_headers, answer = await stock.sqs(method, path, headers, body, query)
    if not is_own_poll:  # Lambda's idle polling is a fixed cost, not a job's.
        meter["sqs_requests"] += math.ceil(max(len(body), len(answer), 1) / (64 * KB))
    if action.startswith("DeleteMessage"):
        note_progress("deleted", body.count(b"ReceiptHandle"))
    return status, answer_headers, answer


async def app(scope, receive, send):
    if scope["type"] == "http" and scope["path"] == "/_meter":
        while unbilled and scope["query_string"] != b"progress":
            name, units, *arguments = unbilled.pop()
            meter[name] += units(*arguments)
        body = json.dumps(meter).encode()
        if scope["method"] == "DELETE":
            meter.clear()
        await reply(send, body)
    elif scope["type"] == "http" and scope["path"] == "/_hold":
        (may_receive.clear if scope["method"] == "PUT" else may_receive.set)()
        await reply(send, b"")
    else:
        await asyncio.sleep(LATENCY_S)
        await stock.app(scope, receive, send)


async def reply(send, body):
    await send({"type": "http.response.start", "status": 200, "headers": []})
    await send({"type": "http.response.body", "body": body})


make_timers_punctual()
stream_partiql_writes()
speed_up(short_polls=os.environ["SHORT_POLLS"] == "1")
stock = SimpleNamespace(
    app=ministack.app.app,
    dynamodb=dynamodb.handle_request,
    sqs=sqs.handle_request,
    set_item=dynamodb._set_item,
    remove_item=dynamodb._remove_item,
)
dynamodb._set_item = lambda table, pk, sk, new: note_write(
    table, stock.set_item(table, pk, sk, new), new
)
dynamodb._remove_item = lambda table, pk, sk: note_write(
    table, stock.remove_item(table, pk, sk), None
)
dynamodb.handle_request = handle_dynamodb
sqs.handle_request = handle_sqs
ministack.app.app = app
ministack.app.main()
