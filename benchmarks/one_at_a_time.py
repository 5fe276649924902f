"""Workers that wait: how soon a lone job starts, what it costs, and what the waiting costs."""

import statistics
import sys
import time
from contextlib import contextmanager

import click

from benchmarks.peers.runlane_app import app, clock
from benchmarks.side_by_side import RUNLANE_APP
from benchmarks.testbed import prices
from benchmarks.testbed.account import metered_account
from benchmarks.testbed.deployment import deployment
from benchmarks.testbed.processes import running, wait_until
from benchmarks.testbed.targets import Figure, print_figures

WORKER = (f"{RUNLANE_APP}:app", "--concurrency", "64")
MONTH_S = 730 * 3600


@click.command(help=__doc__)
@click.option("--jobs", default=60, show_default=True, help="Sent one a second.")
@click.option("--workers", default=100, show_default=True, help="How many then wait at once.")
@click.option("--seconds", default=40, show_default=True, help="How long they wait.")
def main(jobs, workers, seconds):
    steady = [*one_a_second(jobs), *after_an_idle_hour(jobs // 2)]
    print_figures([*steady, *after_quiet_minutes(3), *waiting(workers, seconds)])


def one_a_second(jobs):
    with _deployed() as ours, ours.worker(*WORKER):
        _warm_up()
        ours.reset_meter()
        handles = _enqueue_each_second(jobs)
        meter = ours.meter()
        p95_ms = _p95_ms("One a second", handles)
    print(f"A job: {prices.itemize(meter, jobs)}")
    yield Figure("Submit to start, p95, ms", p95_ms, at_most=70)
    yield Figure("DynamoDB and SQS, $ a million", prices.dynamodb_and_sqs(meter, jobs), at_most=6.5)
    yield Figure("Every service, $ a million", prices.every_service(meter, jobs), at_most=11)


def after_an_idle_hour(jobs):
    """Only `idle_after` makes a worker act on how long it has had no job. At 0, that is always."""
    with _deployed() as ours, ours.worker(*WORKER, RUNLANE_IDLE_AFTER="0"):
        _warm_up()
        p95_ms = _p95_ms("An idle worker", _enqueue_each_second(jobs))
    yield Figure("Submit to start on a worker idle for an hour, p95, ms", p95_ms, at_most=70)


def after_quiet_minutes(jobs):
    """By then the instances' copies of the key and the queue have expired, as after an hour."""
    with _deployed() as ours, ours.worker(*WORKER):
        _warm_up()
        handles = []
        for _ in range(jobs):
            time.sleep(61)
            handles.append(clock.enqueue(time.time()))
        time.sleep(1)
        median_ms = statistics.median(1000 * handle.result(timeout=60) for handle in handles)
    yield Figure("Submit to start after a quiet minute, median, ms", median_ms, at_most=70)


def waiting(workers, seconds):
    fleet = (sys.executable, "-m", "benchmarks.peers.runlane_fleet", workers)
    # The tick and the reaper cost the same with no worker, so they don't run here.
    with _deployed(tick_s=3600) as ours, running(*fleet, **ours.environment):
        wait_until(lambda: len(app.client.list_workers()) == workers, pause_s=2)
        time.sleep(1)
        ours.reset_meter()
        time.sleep(seconds)
        meter = ours.meter()
        start_ms = 1000 * clock.enqueue(time.time()).result(timeout=60)
    monthly = prices.by_service(meter, workers * seconds / MONTH_S * 1e6)
    print("A waiting worker, a month:", ", ".join(f"{k} ${v:.2f}" for k, v in monthly.items()))
    print(f"With {workers} waiting, a job started after {start_ms:.0f} ms")
    yield Figure("A waiting worker, $ a month", sum(monthly.values()), at_most=1)
    most = meter["most_instances"]
    yield Figure(f"Most Lambda instances in use while {workers} workers wait", most, at_most=10)


@contextmanager
def _deployed(**options):
    with metered_account() as account, deployment(account, **options) as ours:
        app.connect(ours.client())
        yield ours


def _warm_up():
    clock.enqueue(time.time()).result(timeout=60)
    time.sleep(2)


def _enqueue_each_second(jobs):
    began, handles = time.monotonic(), []
    for number in range(1, jobs + 1):
        handles.append(clock.enqueue(time.time()))
        time.sleep(max(0, began + number - time.monotonic()))
    return handles


def _p95_ms(name, handles):
    waits_ms = [1000 * handle.result(timeout=60) for handle in handles]
    print(f"{name}: submit to start takes a median of {statistics.median(waits_ms):.0f} ms")
    return statistics.quantiles(waits_ms, n=20, method="inclusive")[-1]


if __name__ == "__main__":
    main()
