"""Runlane's handlers as Lambda would run and bill them, over a metered account.

Run as a module, it serves the API on one port and its meter on another.
"""

import json
import math
import sys
import threading
import time
from collections import Counter
from http.server import BaseHTTPRequestHandler, HTTPServer

import httpx

from benchmarks.testbed.instances import Instances
from runlane_core.clock import SystemClock
from runlane_core.stores.schema import KIND_ATTRIBUTE, STREAMED_KINDS
from runlane_functions import catalog, telemetry
from runlane_infra.local.external import RECORDS_PER_PAGE
from runlane_infra.local.server import Server
from runlane_infra.local.stack import Stack

_GATEWAY_REQUEST_BYTES = 512 * 1024
_GB_FOR_A_PROCESSOR = 1769 / 1024
_STREAM_POLL_S = 0.25
_INSTANCES = {each: 1 for each in catalog.FUNCTIONS if not each.runs_each_minute} | {
    catalog.SUBMIT: 4,
    catalog.CLAIM: 10,
    catalog.COMPLETE: 4,
    catalog.API: 4,
}


class MeteredStack(Stack):
    def __init__(self, aws_endpoint):
        super().__init__(
            clock=SystemClock(), aws_endpoint=aws_endpoint, environment={"BATCH_WRITES": "true"}
        )
        telemetry.logger.setLevel("WARNING")
        self._instances = {
            function: Instances(self, function, count, aws_endpoint)
            for function, count in _INSTANCES.items()
        }
        self.meter = Counter()
        self.stream = _Stream(self, aws_endpoint)
        self._busy = 0
        self._metering = threading.Lock()

    def invoke(self, function, event):
        if function.runs_each_minute:  # A fixed cost, not a job's or a worker's.
            return super().invoke(function, event)
        with self._metering:
            self._busy += 1
            self.meter["most_instances"] = max(self.meter["most_instances"], self._busy)
        try:
            answer, took_s, cpu_s = self._instances[function].invoke(event)
        finally:
            with self._metering:
                self._busy -= 1
        requests = math.ceil(len(event.get("body") or " ") / _GATEWAY_REQUEST_BYTES)
        waited_s = max(0, took_s - cpu_s)
        with self._metering:
            self.meter.update(
                invocations=1,
                logged_invocations=int(not function.routes),
                gateway_requests=requests if function.routes else 0,
                # Less memory is less of a processor, so computing costs the same at any size.
                gb_seconds=waited_s * function.memory_mb / 1024 + cpu_s * _GB_FOR_A_PROCESSOR,
            )
        return answer

    def deliver_stream(self, wait_s=0):
        records = self.stream.next_batch()
        self.invoke(catalog.STREAM, {"Records": records})
        return len(records)


class _Stream:
    """Lambda's poller: it gathers records until a batch is full or the window is over."""

    def __init__(self, stack, aws_endpoint):
        self.flushed = threading.Event()
        """Clear it to end windows at once. It is set again when no record is left."""
        self.flushed.set()
        self._http = httpx.Client(base_url=aws_endpoint, trust_env=False, timeout=60)
        name = stack.backend.settings.table_name
        table = stack.backend.aws.call("dynamodb", "describe_table", TableName=name)["Table"]
        arn = table["LatestStreamArn"]
        [shard] = self._call("DescribeStream", StreamArn=arn)["StreamDescription"]["Shards"]
        self._iterator = self._call(
            "GetShardIterator", StreamArn=arn, ShardId=shard["ShardId"], ShardIteratorType="LATEST"
        )["ShardIterator"]

    def next_batch(self):
        batch, ends_at = [], time.monotonic() + catalog.STREAM_WINDOW_S
        while room := min(catalog.STREAM_BATCH_SIZE - len(batch), RECORDS_PER_PAGE):
            is_flushing = not self.flushed.is_set()
            page = self._call("GetRecords", ShardIterator=self._iterator, Limit=room)
            self._iterator = page["NextShardIterator"]
            batch += filter(_is_streamed, page["Records"])
            if len(page["Records"]) < room:
                if batch and (is_flushing or time.monotonic() >= ends_at):
                    break
                if is_flushing:
                    self.flushed.set()
                time.sleep(_STREAM_POLL_S)
        return batch

    def _call(self, action, **parameters):
        target = {"X-Amz-Target": f"DynamoDBStreams_20120810.{action}"}
        return self._http.post("/", headers=target, json=parameters).raise_for_status().json()


def _is_streamed(record):
    image = record["dynamodb"].get("NewImage") or record["dynamodb"]["OldImage"]
    return image[KIND_ATTRIBUTE]["S"] in STREAMED_KINDS


def _serve(port, meter_port, aws_endpoint, tick_s):
    stack = MeteredStack(aws_endpoint)

    class Meter(BaseHTTPRequestHandler):
        def do_GET(self):
            """Read the meter, once the stream has been handled to its end."""
            stack.stream.flushed.clear()
            stack.stream.flushed.wait()
            self.send_response(200)
            self.end_headers()
            self.wfile.write(json.dumps(stack.meter).encode())

        def do_DELETE(self):
            self.do_GET()
            stack.meter.clear()

    meter = HTTPServer(("127.0.0.1", int(meter_port)), Meter)
    with Server(stack, port=int(port), tick_s=float(tick_s), stream_window_s=0):
        meter.serve_forever()


if __name__ == "__main__":
    _serve(*sys.argv[1:])
