"""Runlane, Celery and Dramatiq on the same metered emulator: enqueue, drain and cost.

Each round runs every system once in each of its settings, so that a change in the machine's speed
falls on all alike. A figure is the median of the rounds, in the settings that make it best. Name
systems to run only those.
"""

import statistics
import sys
import time
from collections import defaultdict
from contextlib import ExitStack
from functools import partial
from typing import NamedTuple

import click
from rich.console import Console
from rich.table import Table

from benchmarks.testbed import prices
from benchmarks.testbed.account import metered_account
from benchmarks.testbed.deployment import deployment
from benchmarks.testbed.processes import (
    cpu_seconds,
    environment_with,
    output_of,
    running,
    wait_until,
    wait_until_idle,
)
from benchmarks.testbed.targets import Figure, print_figures

SINGLE_JOBS = 1000
WARM_UP_JOBS = 4000
THREADS = 16
RUNLANE_APP = "benchmarks.peers.runlane_app"

# Each is how many workers to start, and their options.
RUNLANE_SETTINGS = [(1, "--concurrency 64"), (2, "--concurrency 32")]
CELERY_SETTINGS = [
    (1, "--pool gevent --concurrency 64 --prefetch-multiplier 4"),
    (2, "--pool gevent --concurrency 64 --prefetch-multiplier 4"),
]
DRAMATIQ_SETTINGS = [
    (1, "--processes 4 --threads 16"),
    (1, "--processes 8 --threads 8"),
    (1, "--processes 16 --threads 4"),
]


class Result(NamedTuple):
    single_per_s: float
    enqueue_per_s: float
    drain_per_s: float
    worker_cpu_ms: float
    write_units: float
    dollars: float
    dollars_in_all: float


@click.command(help=__doc__)
@click.argument("names", nargs=-1, type=click.Choice(["runlane", "celery", "dramatiq"]))
@click.option("--jobs", default=10_000, show_default=True)
@click.option("--rounds", default=5, show_default=True)
def main(names, jobs, rounds):
    systems = {"runlane": runlane, "dramatiq": dramatiq, "celery": celery}
    runs = {key: run for name in names or systems for key, run in systems[name]().items()}
    measured = defaultdict(lambda: defaultdict(list))
    for _ in range(rounds):
        for (name, settings), run in runs.items():
            measured[name][settings].append(result := run(jobs))
            rates = ", ".join(f"{rate:,.0f}" for rate in result[:3])
            print(f"{name}, {settings}: {rates} a second", file=sys.stderr)
    results = {name: _best(by_settings) for name, by_settings in measured.items()}
    table = Table(
        "System",
        "Enqueue/s, singly",
        f"In bulk, or {THREADS} threads",
        "Drain/s",
        "Worker's CPU, ms a job",
        "Write units a job",
        "DynamoDB and SQS, $ a million",
        "Every service",
    )
    for name, (result, settings) in results.items():
        rates, rest = result[:3], result[3:]
        table.add_row(name, *(f"{r:,.0f}" for r in rates), *(f"{r:.2f}" for r in rest))
        print(f"{name}: {settings}")
    Console(width=170).print(table)
    if "runlane" in results:
        print_figures(_figures({name: result for name, (result, _) in results.items()}))


def runlane():
    return {
        (name, f"{count} x {options}"): partial(_run_runlane, options, count, short_polls)
        for name, short_polls in (("runlane", False), ("runlane, short polls", True))
        for count, options in RUNLANE_SETTINGS
    }


def celery():
    module = "benchmarks.peers.celery_app"
    command = f"-m celery -A {module} worker --without-gossip --without-mingle --without-heartbeat"
    return _peer("celery", module, command, CELERY_SETTINGS)


def dramatiq():
    module = "benchmarks.peers.dramatiq_app"
    return _peer("dramatiq", module, f"-m dramatiq {module}", DRAMATIQ_SETTINGS)


def _run_runlane(options, worker_count, short_polls, jobs):
    def enqueue_per_s(count, how):
        seconds = output_of(sys.executable, "-m", RUNLANE_APP, count, how, **ours.environment)
        return count / float(seconds)

    def workers():
        return [ours.worker(f"{RUNLANE_APP}:app", *options.split()) for _ in range(worker_count)]

    with metered_account(short_polls=short_polls) as account, deployment(account) as ours:
        ours.command("sync", f"{RUNLANE_APP}:app")
        enqueue_per_s(WARM_UP_JOBS, "bulk")  # So that no instance starts cold.
        _drain(account, workers(), "completed", WARM_UP_JOBS)
        time.sleep(1.5)  # Or a killed worker's last long poll takes a job, and keeps it a minute.
        ours.reset_meter()
        bulk_per_s = enqueue_per_s(jobs, "bulk")
        drain = _drain(account, workers(), "completed", jobs)
        meter = ours.meter()
        print(f"Runlane: {prices.itemize(meter, jobs)}", file=sys.stderr)
        costs = _costs(meter, jobs, prices.every_service)
        return Result(enqueue_per_s(SINGLE_JOBS, 1), bulk_per_s, *drain, *costs)


def _peer(name, module, command, settings):
    python = environment_with(
        "peers", "celery[sqs,dynamodb]==5.7.0", "gevent", "dramatiq==2.2.1", "dramatiq-sqs==0.4.4"
    )
    return {
        (name, f"{count} x {options}"): partial(
            _run_peer, python, module, f"{command} {options}", count
        )
        for count, options in settings
    }


def _best(by_settings):
    """The settings with the fastest drain, and the fastest enqueues of any settings."""
    results = {
        settings: Result(*map(statistics.median, zip(*rounds, strict=True)))
        for settings, rounds in by_settings.items()
    }
    name = max(results, key=lambda name: results[name].drain_per_s)
    best = results[name]._replace(
        single_per_s=max(each.single_per_s for each in results.values()),
        enqueue_per_s=max(each.enqueue_per_s for each in results.values()),
    )
    return best, name


def _run_peer(python, module, command, worker_count, jobs):
    def enqueue_per_s(count, threads):
        return count / float(output_of(python, "-m", module, count, threads, **endpoint))

    with metered_account() as account:
        endpoint = {"AWS_ENDPOINT_URL": account.url}
        threads_per_s = enqueue_per_s(jobs, THREADS)
        workers = [running(python, *command.split(), **endpoint) for _ in range(worker_count)]
        drain = _drain(account, workers, "deleted", jobs)
        costs = _costs(account.meter(), jobs, prices.dynamodb_and_sqs)
        return Result(enqueue_per_s(SINGLE_JOBS, 1), threads_per_s, *drain, *costs)


def _drain(account, workers, ended, jobs):
    """Jobs a second, and the workers' milliseconds of CPU for each. Start-up is left out."""
    account.hold_receives()
    with ExitStack() as stack:
        processes = list(map(stack.enter_context, workers))
        wait_until(lambda: account.progress()["held_receives"])
        wait_until_idle(processes)
        cpu_before_s, began = cpu_seconds(processes), time.time()
        account.let_receives_go()
        wait_until(lambda: account.progress()[ended] >= jobs, pause_s=0.25)
        cpu_s = cpu_seconds(processes) - cpu_before_s
        return jobs / (account.progress()["last_progress_at"] - began), 1000 * cpu_s / jobs


def _costs(meter, jobs, in_all):
    return meter["write_units"] / jobs, prices.dynamodb_and_sqs(meter, jobs), in_all(meter, jobs)


def _figures(results):
    ours, short_polled = results["runlane"], results["runlane, short polls"]
    if peer := results.get("dramatiq"):
        yield Figure("Drain, times Dramatiq's", ours.drain_per_s / peer.drain_per_s, at_least=1)
        in_bulk = ours.enqueue_per_s / peer.enqueue_per_s
        yield Figure(f"enqueue_many, times Dramatiq's {THREADS} threads", in_bulk, at_least=4)
        singly = ours.single_per_s / peer.single_per_s
        yield Figure("A single enqueue, times Dramatiq's send", singly, at_least=0.75)
    yield Figure("Write units a job", ours.write_units, at_most=6.1)
    yield Figure("DynamoDB and SQS, $ a million", ours.dollars, at_most=4.1)
    yield Figure("Every service, $ a million", ours.dollars_in_all, at_most=4.5)
    slower = ours.drain_per_s / short_polled.drain_per_s
    yield Figure("A drain under short polls, times as long", slower, at_most=1.3)


if __name__ == "__main__":
    main()
