"""Whether jobs survive `kill -9`, of their workers and of the server, again and again.

    python -m benchmarks.chaos [--jobs 10000] [--kills 45] [--seed 0]

Jobs are submitted and run while the killing goes on. It exits with 1 if one was lost or completed
twice, or if a count is off, and with 2 if all is well but some jobs hadn't finished when it stopped
waiting. A task may well run twice: that is reported, and is no failure.
"""

import os
import random
import sys
import tempfile
import threading
import time
import uuid
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from itertools import cycle
from pathlib import Path

import click
import tenacity

from benchmarks.testbed.processes import free_port, running, wait_for_port, wait_until
from runlane import App, Client, Job
from runlane.errors import TryAgain

WORKERS = 2
SUBMITTED_TOGETHER = 100
PATIENCE_S = 180
UNFINISHED = ("scheduled", "queued", "running", "failed")
STATUSES = (*UNFINISHED, "completed", "dead", "cancelled")

app = App("chaos", env="")
until_answered = tenacity.retry(
    retry=tenacity.retry_if_exception_type(TryAgain),
    wait=tenacity.wait_fixed(0.2),
    stop=tenacity.stop_after_delay(PATIENCE_S),
    reraise=True,
)


@app.task(queue="work")
def work(job: Job, number: int) -> str:
    run = note_run(number)
    if publishes(number):
        job.publish({"number": number}, queue="receipts")
    return run


def note_run(name: int | str) -> str:
    """Leaves a line for each run, and returns it."""
    run = uuid.uuid4().hex
    with Path(os.environ["CHAOS_RUNS"]).open("a") as runs:
        runs.write(f"{name} {run}\n")
    time.sleep(0.02)
    return run


def publishes(number):
    return number % 10 == 0


def submit_fields(number):
    """Most jobs are plain. The rest bring in timers, the front, slots and S3."""
    fields = {"task": "work", "payload": {"number": number}, "max_attempts": 100}
    extras = {
        1: {"delay_ms": 2000},
        2: {"priority": 5},
        3: {"concurrency_key": f"customer-{number % 7}"},
        4: {"data": "AAAA" * 2000},
    }
    return {**fields, **extras.get(number % 40, {}), "idempotency_key": str(number)}


@click.command(help=__doc__)
@click.option("--jobs", type=click.IntRange(1), default=10_000)
@click.option("--kills", type=click.IntRange(0), default=45, help="Every third is the server's.")
@click.option("--seed", default=0)
def main(jobs, kills, seed):
    began = time.monotonic()
    with tempfile.TemporaryDirectory() as folder, ExitStack() as stack:
        system = System(Path(folder), stack)
        with ThreadPoolExecutor(1) as pool:
            submitting = pool.submit(submit, system, jobs)
            seen_results = kill_repeatedly(system, jobs, kills, random.Random(seed))
            accepted = submitting.result()
        wait_for_the_end(system, jobs)
        problems, unfinished = audit(system, accepted, seen_results)
        repeats = len(system.runs) - system.count_jobs_run()

    click.echo(f"{jobs:,} jobs and {kills} kills in {time.monotonic() - began:.0f} s")
    click.echo(f"{repeats:>8,} runs were repeats")
    click.echo(f"{unfinished:>8,} jobs were still waiting or running")
    for problem, count in problems.items():
        click.echo(f"{count:>8,} {problem}")
    sys.exit(1 if any(problems.values()) else 2 if unfinished else 0)


class Victim:
    """A `runlane` command that is started again whenever it is killed."""

    def __init__(self, stack, *arguments, **environment):
        self._command = (sys.executable, "-c", "from runlane.cli import main; main()", *arguments)
        self._environment = environment
        self._life = stack.enter_context(ExitStack())
        self.restart()

    def kill(self):
        self._life.close()  # SIGKILL.

    def restart(self):
        self.kill()
        self._life.enter_context(running(*self._command, **self._environment))


class System:
    def __init__(self, folder, stack, app_module=__spec__.name):
        self.port = free_port()
        self.server = Victim(stack, "dev", "--port", self.port, "--data", folder / "data")
        wait_for_port(self.port)
        url = f"http://127.0.0.1:{self.port}"
        login = {"organization_name": "Chaos", "email": "a@example.com", "password": "long enough"}
        self.client = client = Client(url, Client(url, "").register(**login).token)
        project = client.create_project(name=app.name)
        # A killed worker's jobs come back as failed attempts, and shouldn't wait long for that.
        policy = client.create_retry_policy(
            name="soon", strategy="fixed", base_delay_ms=500, max_delay_ms=500, max_attempts=100
        )
        self.work = client.create_queue(project.id, name="work", retry_policy_id=policy.id).id
        self.receipts = client.create_queue(project.id, name="receipts").id

        self.runs_file = runs = folder / "runs"
        runs.touch()
        self._run_lines = stack.enter_context(runs.open("rb"))
        self._reading, self._unended = threading.Lock(), b""
        self._jobs_run = set()
        self.runs = set()
        command = ("worker", f"{app_module}:app", "--concurrency", 32, "--lease", 20)
        environment = {"RUNLANE_URL": url, "RUNLANE_API_KEY": client.api_key}
        self.workers = [
            Victim(stack, *command, **environment, CHAOS_RUNS=str(runs)) for _ in range(WORKERS)
        ]

    def count_jobs_run(self):
        with self._reading:
            # A worker may be half way through writing the last line.
            *lines, self._unended = (self._unended + self._run_lines.read()).split(b"\n")
            for line in lines:
                number, run = line.decode().split()
                self._jobs_run.add(number)
                self.runs.add(run)
            return len(self._jobs_run)

    @until_answered
    def counts(self, queue_id):
        stats = self.client.get_queue_stats(queue_id)
        return Counter({status: getattr(stats, status) for status in STATUSES})


def submit(system, jobs):
    """Keeps a little ahead of the workers, so that kills land on submits too. Returns the ids."""
    accepted = []
    for first in range(0, jobs, SUBMITTED_TOGETHER):
        wait_for_progress(system, first - 5 * SUBMITTED_TOGETHER)
        numbers = range(first, min(jobs, first + SUBMITTED_TOGETHER))
        send = until_answered(system.client.submit_bulk)
        accepted += [job.id for job in send(system.work, items=list(map(submit_fields, numbers)))]
    return accepted


def kill_repeatedly(system, jobs, kills, chance):
    """Kills by progress, not by time. Returns results that were seen just before the server's."""
    seen_results = {}
    victims = cycle([*system.workers, system.server])
    for number, jobs_run in enumerate(sorted(chance.randrange(jobs) for _ in range(kills)), 1):
        wait_for_progress(system, jobs_run)
        victim = next(victims)
        if victim is system.server:
            page = until_answered(system.client.list_jobs)(
                system.work, status="completed", limit=99
            )
            seen_results = {job.id: job.result for job in page.items} | seen_results
        victim.restart()
        name = "the server" if victim is system.server else "a worker"
        click.echo(
            f"kill {number} of {kills}: {name}, after {system.count_jobs_run():,} jobs", err=True
        )
    return seen_results


def wait_for_progress(system, jobs_run):
    """However slow the machine, it gives up only when nothing new runs for a long time."""
    while (before := system.count_jobs_run()) < jobs_run:
        wait_until(lambda: system.count_jobs_run() > before, timeout_s=PATIENCE_S, pause_s=0.01)


def wait_for_the_end(system, jobs):
    """If the counts never get there, the audit says what is wrong."""
    receipts = sum(map(publishes, range(jobs)))

    def is_over():
        is_worked = system.counts(system.work) == Counter(completed=jobs)
        return is_worked and system.counts(system.receipts) == Counter(queued=receipts)

    with suppress(TimeoutError):
        wait_for_progress(system, jobs)
        # Every job has run, but many may have to run again. Wait while they are getting done.
        while not is_over():
            before = system.counts(system.work)
            wait_until(
                lambda before=before: is_over() or system.counts(system.work) != before,
                timeout_s=PATIENCE_S,
                pause_s=1,
            )


def audit(system, accepted, seen_results):
    """How many there are of each thing that must never happen, and of unfinished jobs."""
    for worker in system.workers:  # Or jobs would change between one reading and the next.
        worker.kill()
    system.count_jobs_run()
    client, runs = system.client, system.runs
    stored = {job.id: job for job in client.iter_jobs(system.work)}
    receipts = list(client.iter_jobs(system.receipts))
    completed = [job for job in stored.values() if job.status == "completed" and job.result in runs]
    successes = [
        sum(execution.status == "succeeded" for execution in client.get_job(job.id).executions)
        for job in completed
        if job.attempts > 1
    ]
    made = Counter(job.payload["number"] for job in receipts)
    wanted = Counter(filter(publishes, (job.payload["number"] for job in completed)))
    unfinished = {job.id for job in stored.values() if job.status in UNFINISHED}
    problems = {
        "jobs were lost": len(set(accepted) - {job.id for job in completed} - unfinished),
        "jobs were made twice": len(stored.keys() - set(accepted)),
        "jobs were completed twice": sum(count > 1 for count in successes),
        "results changed after they were seen": sum(
            job.result != seen_results.get(job.id, job.result) for job in stored.values()
        ),
        "published jobs were lost": (wanted - made).total(),
        "published jobs were made twice": (made - wanted).total(),
        "counts were off": sum(
            system.counts(queue_id) != Counter(str(job.status) for job in jobs)
            for queue_id, jobs in ((system.work, stored.values()), (system.receipts, receipts))
        ),
    }
    return problems, len(unfinished)


if __name__ == "__main__":
    main()
