"""`runlane dev MODULE:APP` as a real process, in a project that `runlane init` wrote."""

import os
import re
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from runlane import App, Client
from runlane.errors import ConfigurationError
from tests.sdk.support import PATIENCE_S, RUNLANE, WorkerProcess, eventually

SLOW_TASK = """
import os, pathlib, re, time
from runlane import App

app = App("shop")

@app.task(max_attempts=1)
def slow():
    pathlib.Path("started").write_text(str(os.getpid()))
    {body}
"""
SLEEPS = SLOW_TASK.format(body="time.sleep(600)")
HOLDS_THE_GIL = SLOW_TASK.format(body="re.match('(a*)*b', 'a' * 99)")
RETURNS = SLOW_TASK.format(body="return 'done'")
SCHEDULE = "\n@app.cron('@yearly')\ndef report(): ...\n"


class Dev(WorkerProcess):
    def __init__(self, log, **env):
        command = [RUNLANE, "dev", "tasks:app", "--port", "0"]
        super().__init__(command, Path.cwd(), os.environ | env, log)

    def wait_for(self, text, times=1):
        eventually(lambda: self.log.read_text().count(text) >= times)


@pytest.fixture
def dev(tmp_path):
    started = []

    def start(**env):
        started.append(Dev(tmp_path / f"{len(started)}.log", **env))
        return started[-1]

    yield start
    for each in started:
        each.kill()
        print(each.log.read_text())


def save(text):
    Path("draft").write_text(text)
    Path("draft").replace("tasks.py")


def started_worker_pid():
    mark = Path("started")
    pid = eventually(lambda: mark.exists() and mark.read_text())
    mark.unlink()
    return pid


def is_running(pid):
    state = subprocess.run(["ps", "-o", "stat=", "-p", pid], capture_output=True, text=True).stdout
    return state.strip()[:1] not in ("", "Z")


def test_a_new_project_runs_with_no_settings_and_follows_each_save(cli, dev, monkeypatch):
    cli("init shop")
    monkeypatch.chdir("shop")
    server = dev()
    server.wait_for("worker started")

    ran = subprocess.run([sys.executable, "tasks.py"], capture_output=True, text=True)
    assert ran.stdout == "sent receipt 7\n", ran.stderr
    assert len(cli.json("jobs list emails")) == 1
    assert "already runs in this folder" in cli.error("dev tasks:app --ephemeral --port 0")

    save(HOLDS_THE_GIL + SCHEDULE)
    server.wait_for("create schedule report")
    job = App("shop").enqueue(task="slow", max_attempts=1)
    started_worker_pid()
    save("def broken(:")
    server.wait_for("Save a file to start it again")
    assert re.search(r'tasks\.py", line 1\n.*def broken', server.log.read_text())

    save(RETURNS)
    assert job.result(PATIENCE_S) == "done"
    assert {each.status for each in job.get().executions} == {"released", "succeeded"}
    server.wait_for("delete schedule report")

    save("from runlane import App\napp = App('shop', url='http://127.0.0.1:1')")
    server.wait_for("sets its own URL or key")
    assert server.stop(signal.SIGHUP) == 0


def test_stopping_leaves_no_worker_and_spends_no_attempt(dev):
    save(SLEEPS)
    first = dev(RUNLANE_API_KEY="a key for some deployment", LOG_LEVEL="an app's own")
    first.wait_for("worker started")
    first.wait_for("Unset RUNLANE_API_KEY")
    app = App("shop")
    job = app.enqueue(task="slow", max_attempts=1)
    pid = started_worker_pid()

    assert first.stop(signal.SIGINT) == 0
    assert not is_running(pid)
    with pytest.raises(ConfigurationError, match="RUNLANE_URL"):
        Client()

    second = dev()
    pid = started_worker_pid()
    assert Client().api_key == app.client.api_key
    assert Client().get_job(job.id).attempts == 1

    second.kill()
    eventually(lambda: not is_running(pid))
