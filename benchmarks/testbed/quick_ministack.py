"""Runs in MiniStack's own environment: removes the work that it does and AWS doesn't.

As it comes, each SQS call goes through the whole queue, a long poll looks ten times a second, each
PartiQL statement of a batch is parsed twice, a query's condition once for every item of its
partition, and every service stops while Python's collector walks all that is stored. That weighs
on some systems more than others.
"""

import asyncio
import gc
import random
import time
from contextlib import suppress
from contextvars import ContextVar
from itertools import islice
from types import SimpleNamespace

from ministack.services import dynamodb, dynamodb_streams, sqs

is_background_poll = ContextVar("is_background_poll", default=False)
"""Set for the polls that stand for Lambda's own, which no job of a benchmark waits for."""

_SMALL_QUEUE = 1000
_EMPTY_POLLS = 0.15
_KEY_RANGE = "#p = :p AND #s BETWEEN :low AND :high"


def speed_up(*, short_polls):
    _stop_at_the_first_messages()
    _wake_long_polls()
    _parse_statements_once()
    _compare_key_ranges_unparsed()
    gc.set_threshold(*gc.get_threshold()[:2], 2**31 - 1)  # Only young objects are collected.
    dynamodb_streams._cap_page_bytes = lambda page: page  # It encodes each record to measure it.
    if short_polls:
        _give_short_polls()


def _stop_at_the_first_messages():
    """Messages that are in flight come first in a queue's list, so depth costs nothing."""
    collect = sqs._collect_msgs

    def collect_first(queue, count, hide_s):
        now = time.time()
        visible = (each for each in queue["messages"] if each["visible_at"] <= now)
        return collect(queue | {"messages": list(islice(visible, count))}, count, hide_s)

    def remove(request, url, receipt):
        messages = sqs._get_q(request.get("QueueUrl", url))["messages"]
        for place, message in enumerate(messages):
            if message["receipt_handle"] == receipt:
                del messages[place]
                return

    def delete(request, url):
        remove(request, url, request["ReceiptHandle"])
        return {}

    def delete_batch(request, url):
        for entry in request["Entries"]:
            remove(request, url, entry["ReceiptHandle"])
        return {"Successful": [{"Id": entry["Id"]} for entry in request["Entries"]], "Failed": []}

    sqs._collect_msgs = collect_first
    sqs._HANDLERS |= {"DeleteMessage": delete, "DeleteMessageBatch": delete_batch}
    # No run lasts long enough for a message to expire, or to be received too often.
    sqs._expire_retained = sqs._dlq_sweep = lambda queue: None


def _wake_long_polls():
    dispatch, changed = sqs._dispatch, asyncio.Event()

    async def dispatch_and_wake(action, request, url):
        answer = await dispatch(action, request, url)
        if action.startswith(("SendMessage", "ChangeMessageVisibility")):
            changed.set()
            changed.clear()
        return answer

    async def pause(seconds):
        if is_background_poll.get():
            await asyncio.sleep(seconds)
        else:
            with suppress(TimeoutError):
                await asyncio.wait_for(changed.wait(), seconds)

    sqs._dispatch = dispatch_and_wake
    sqs.asyncio = SimpleNamespace(**vars(asyncio) | {"sleep": pause})


def _parse_statements_once():
    parse, last = dynamodb._parse_partiql, SimpleNamespace(parameters=None, parsed=None)

    def parse_once(statement, parameters):
        if parameters is not last.parameters:
            last.parsed, last.parameters = parse(statement, parameters), parameters
        return last.parsed

    dynamodb._parse_partiql = parse_once


def _compare_key_ranges_unparsed():
    """A query has already chosen the partition when it tests an item."""
    evaluate = dynamodb._evaluate_condition

    def evaluate_quickly(expression, item, values, names, slot="ConditionExpression"):
        if expression != _KEY_RANGE:
            return evaluate(expression, item, values, names, slot)
        return values[":low"]["S"] <= item[names["#s"]]["S"] <= values[":high"]["S"]

    dynamodb._evaluate_condition = evaluate_quickly


def _give_short_polls():
    """As in Runlane's own emulator: a short poll of a small queue brings one to three, or none."""
    receive, chance = sqs._HANDLERS["ReceiveMessage"], random.Random(0)

    async def receive_few(request, url):
        depth = len(sqs._get_q(request.get("QueueUrl", url))["messages"])
        if request.get("WaitTimeSeconds") or depth >= _SMALL_QUEUE:
            return await receive(request, url)
        if chance.random() < _EMPTY_POLLS:
            return {}
        count = min(request.get("MaxNumberOfMessages", 1), chance.randint(1, 3))
        return await receive(request | {"MaxNumberOfMessages": count}, url)

    sqs._HANDLERS["ReceiveMessage"] = receive_few
