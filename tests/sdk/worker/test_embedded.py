"""How the worker claims and reports, seen from inside its process."""

import threading

import pytest

from runlane import Job, JobFailed, Worker
from runlane.errors import ConfigurationError
from tests.sdk.support import PATIENCE_S, eventually


def test_a_backlog_is_claimed_and_completed_many_to_a_request(site, app):
    ran = []
    note = app.task(name="note")(lambda n: ran.append(n))
    note.enqueue_many({"n": n} for n in range(600))

    with Worker(app, concurrency=64):
        eventually(lambda: len(ran) >= 600)

    assert sorted(ran) == list(range(600))
    # Ten jobs to a request. How many more depends on how the threads take turns.
    assert len(site.calls("claim")) < 60
    assert len(site.calls("complete")) < 60


def test_jobs_claimed_ahead_are_handed_back_when_slots_stay_busy(site, app, clock, run_worker):
    go, started = threading.Event(), []

    @app.task(timeout=3600)
    def step():
        started.append(1)
        if len(started) > 40:
            go.wait(PATIENCE_S)

    jobs = step.enqueue_many({} for _ in range(200))
    queue_id = app.resolver.queue_id("default")

    def running():
        site.deployment.stack.catch_up_indexes()
        return len(site.client.list_jobs(queue_id, status="running").items)

    worker, _ = run_worker(app, concurrency=1)
    clock.advance_until(lambda: len(started) > 40, step_s=0.02)
    clock.advance_until(lambda: running() == 1)
    go.set()
    clock.advance_until(lambda: len(started) == 200, step_s=0.1)
    worker.shutdown()

    assert {job.get().attempts for job in jobs} == {1}
    assert any(job.get().executions[0].status == "released" for job in jobs)


def test_an_empty_queue_delays_nothing_and_a_flooded_one_starves_nothing(app):
    order = []
    app.queue("empty")
    flood = app.task(name="flood", queue="flooded")(lambda: order.append("flood"))
    lone = app.task(name="lone", queue="lone")(lambda: order.append("lone"))
    flood.enqueue_many({} for _ in range(300))
    job = lone.enqueue()

    with Worker(app, concurrency=2):
        job.result(PATIENCE_S)

    assert order.index("lone") < 10


def test_a_resent_claim_brings_the_jobs_that_the_first_one_took(site, app, clock):
    job = app.task(name="echo")(lambda: 1).enqueue()

    def lose_first_answer(path, serve):
        if path == "/api/claim" and len(site.calls("claim")) == 1:
            serve()
            return 502
        return None

    site.deployment.fault = lose_first_answer
    with Worker(app, clock=clock):
        clock.skip_pause_of("claims")
        job.result(PATIENCE_S)

    assert len(job.get().executions) == 1
    assert site.calls("claim")[0]["claim_id"] == site.calls("claim")[1]["claim_id"]


def test_nothing_that_an_abandoned_job_does_is_recorded(site, app, clock):
    go, ended, errors = threading.Event(), threading.Event(), []
    app.on_error(lambda job, error: errors.append(error))

    @app.task(timeout=3600)
    def linger(job: Job):
        job.progress("started")
        go.wait(PATIENCE_S)
        job.progress("afterwards")
        ended.set()
        raise ValueError

    job = linger.enqueue()
    worker = Worker(app, clock=clock).start()
    clock.advance_until(lambda: job.get().progress, step_s=0.5)

    threading.Thread(target=clock.skip_pause_of, args=["shutdown"]).start()
    assert [worker.shutdown(2), worker.shutdown(), worker.abandoned_jobs] == [True, False, 1]
    go.set()
    ended.wait(PATIENCE_S)

    eventually(lambda: job.get().status == "queued")
    assert (job.get().progress, errors) == ("started", [])
    with pytest.raises(ConfigurationError, match="only once"):
        worker.run()


def test_a_refused_outcome_fails_its_own_job_and_no_other(app):
    together = threading.Barrier(3)

    @app.task(max_attempts=1)
    def work(job: Job, is_bad: bool):
        together.wait(PATIENCE_S)
        if is_bad:
            job.publish({}, flow="Missing")

    first, bad, last = work.enqueue_many({"is_bad": each} for each in (False, True, False))

    with Worker(app), pytest.raises(JobFailed, match="no flows"):
        bad.result(PATIENCE_S)

    assert first.get().status == last.get().status == "completed"


def test_a_worker_outlives_its_record_and_a_deleted_queue(site, app, clock):
    echo = app.task(name="echo")(lambda: 1)

    def runs_a_job():
        job = echo.enqueue()
        return clock.advance_until(lambda: job.get().status == "completed", step_s=5)

    with Worker(app, clock=clock):
        site.client.delete_queue(app.resolver.queue_id("default"))
        assert runs_a_job()

        site.deployment.fault = lambda path, _: path in ("/api/claim", "/api/heartbeat") and 404
        clock.advance_until(lambda: len(site.calls("workers")) > 1, step_s=5)
        site.deployment.fault = None
        assert runs_a_job()


def test_the_largest_payloads_and_results_pass_although_json_escapes_them(app):
    quotes = '"' * 520_000
    echo = app.task(name="echo")(lambda text: text)
    jobs = echo.enqueue_many({"text": quotes} for _ in range(4))

    with Worker(app, concurrency=4):
        assert [job.result(timeout=PATIENCE_S) == quotes for job in jobs] == [True] * 4
