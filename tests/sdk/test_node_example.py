"""The TypeScript example against `runlane dev`, and the OpenAPI document under Node's tools."""

import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import httpx
import pytest

from runlane import App, Client
from tests.sdk.support import PATIENCE_S, RUNLANE, WorkerProcess, eventually

EXAMPLE = Path(__file__).parents[2] / "examples" / "node"
OFFLINE = {"REDOCLY_TELEMETRY": "off", "REDOCLY_SUPPRESS_UPDATE_NOTICE": "true"}

# The compiler fails on a line under `@ts-expect-error` that has no error.
TYPE_CHECKS = """
import type { Schemas } from "./api.js";

const change: Schemas["QueueChange"] = { concurrency_limit: null };
const job: Schemas["Submission"] = {};
const claim: Schemas["ClaimRequest"] = { queue_ids: [] };
// @ts-expect-error
const nameless: Schemas["NewQueue"] = {};
// @ts-expect-error
const task: Schemas["JobInfo"]["task"] = null;
"""


class Project:
    """A copy of the example, and a server of its own."""

    def __init__(self, folder, url):
        self.folder = folder
        session = Client(url, "").register(
            organization_name="Acme", email="a@example.com", password="long enough"
        )
        self.client = Client(url, session.token)
        key = self.client.create_api_key(name="node", role="worker").key
        self.env = os.environ | OFFLINE | {"RUNLANE_URL": url, "RUNLANE_API_KEY": key}
        self.app = App("node-shop", client=self.client)

    def run(self, *command, status=0):
        ran = subprocess.run(command, cwd=self.folder, env=self.env, capture_output=True, text=True)
        assert ran.returncode == status, ran.stdout + ran.stderr
        return ran

    def enqueue(self, task, payload, **options):
        return self.app.enqueue(payload, task=task, queue="emails", max_attempts=1, **options)

    def start(self, worker, seconds):
        job = self.enqueue("build_report", {"seconds": seconds})
        printed(worker, f"{job.id}: started")  # The server has the lease sooner.
        return job


def printed(process, pattern):
    return eventually(lambda: re.search(pattern, process.log.read_text()))[0]


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    assert (EXAMPLE / "node_modules").is_dir(), "run `make examples/node/node_modules`"
    folder = tmp_path_factory.mktemp("node")
    generated = shutil.ignore_patterns("node_modules", "dist", "schema.d.ts")
    shutil.copytree(EXAMPLE, folder, ignore=generated, dirs_exist_ok=True)
    (folder / "node_modules").symlink_to(EXAMPLE / "node_modules")
    (folder / "src" / "type_checks.ts").write_text(TYPE_CHECKS)
    command = [RUNLANE, "dev", "--ephemeral", "--port", "0"]
    server = WorkerProcess(command, folder, os.environ, folder / "dev.log")
    try:
        project = Project(folder, printed(server, r"http://\S+(?=\n)"))
        project.run("npm", "run", "generate")
        project.run("npm", "run", "build")
        yield project
    finally:
        server.kill()


@pytest.fixture
def work(project, tmp_path):
    started = []

    def start(**env):
        command = ["node", "dist/work.js"]
        started.append(WorkerProcess(command, project.folder, project.env | env, tmp_path / "log"))
        printed(started[-1], "worker started")
        return started[-1]

    yield start
    for worker in started:
        assert worker.process.poll() == 0 or worker.stop() == 0, worker.log.read_text()


def test_redoclys_default_lint_finds_nothing(project):
    document = httpx.get(f"{project.client.url}/openapi.json", trust_env=False)
    (project.folder / "openapi.json").write_bytes(document.content)

    ran = project.run("node_modules/.bin/redocly", "lint", "openapi.json", "--format", "json")

    assert json.loads(ran.stdout)["problems"] == []


def test_the_lock_file_names_no_registry():
    packages = json.loads((EXAMPLE / "package-lock.json").read_text())["packages"]

    assert [name for name, package in packages.items() if "resolved" in package] == []


def test_it_enqueues_and_waits_for_a_result_or_an_error(project, work):
    work()

    assert project.run("node", "dist/enqueue.js").stdout == '"sent receipt 7"\n'
    rejected = project.run("node", "dist/enqueue.js", "send_receipt", "{}", status=1)
    assert "dead" in rejected.stderr
    assert "order_id must be a number" in rejected.stderr


def test_a_failure_is_reported_with_its_cause(project, work):
    work()
    jobs = {
        "timed out": project.enqueue("build_report", {"seconds": 600}, timeout=0.2),
        "no task toString": project.enqueue("toString", {}),
    }

    for cause, job in jobs.items():
        ended = project.client.wait_for_job(job.id, timeout=PATIENCE_S)
        assert ended.status == "dead"
        assert cause in ended.last_error


def test_heartbeats_keep_a_job_past_its_lease_and_bring_a_cancel(project, work):
    worker = work(RUNLANE_LEASE="4")
    long, cancelled = project.start(worker, seconds=6), project.start(worker, seconds=600)

    cancelled.cancel()

    printed(worker, f"{cancelled.id}: its lease has ended")
    assert long.result(PATIENCE_S) == {"pages": 3}


def test_a_shutdown_waits_for_short_jobs_and_hands_back_the_rest(project, work):
    worker = work(RUNLANE_SHUTDOWN_TIMEOUT="4")
    long, short = project.start(worker, seconds=600), project.start(worker, seconds=1)

    assert worker.stop() == 0

    assert short.get().status == "completed"
    assert (long.get().status, long.get().attempts) == ("queued", 0)
    long.cancel()
