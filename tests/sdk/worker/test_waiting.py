"""How a worker waits for jobs, and what it asks of the API meanwhile."""

import threading
from collections import Counter

import pytest

from runlane import App, Job, Worker
from runlane.errors import Unauthorized
from runlane_core.services.workers import waiting
from tests.sdk.support import PATIENCE_S, Deployment, Site, assert_ran_once, eventually


def peeks(site):
    return [path for path, _ in site.deployment.requests if path.startswith("/_sqs/")]


def enqueue_before_any_claim(site, task):
    """A ticket can come before its job is stored. A claim in between would need time to pass."""
    stored = threading.Event()
    site.deployment.fault = lambda path, _: path == "/api/claim" and not stored.wait(PATIENCE_S)
    job = task.enqueue()
    stored.set()
    return job


def without_sqs(path, _serve):
    return path.startswith("/_sqs/") and 403


def test_after_a_long_idleness_a_job_starts_with_one_claim_and_no_pause(
    site, app, clock, run_worker
):
    app.queue("other")
    echo = app.task(name="echo")(lambda: 1)
    run_worker(app)
    assert 36 <= clock.deadline_of("claims") <= 40
    clock.advance_until(lambda: True, step_s=3600)
    clock.deadline_of("claims")

    assert enqueue_before_any_claim(site, echo).result(PATIENCE_S) == 1

    eventually(lambda: len(peeks(site)) >= 3)
    claims = site.calls("claim")
    assert [(each["wait_ms"], "ticket" in each) for each in claims] == [
        (0, False),
        (0, False),
        (0, True),
    ]


def test_a_job_that_a_direct_claim_misses_is_claimed_at_once(site, app, clock, run_worker):
    echo = app.task(name="echo")(lambda: 1)
    run_worker(app)
    clock.deadline_of("claims")
    enqueued = threading.Event()
    site.deployment.fault = lambda path, _: path == "/api/claim" and not enqueued.wait(PATIENCE_S)

    plain = echo.enqueue()
    eventually(lambda: len(site.calls("claim")) == 2)
    urgent = echo.options(priority=9).enqueue()
    enqueued.set()

    assert (plain.result(PATIENCE_S), urgent.result(PATIENCE_S)) == (1, 1)
    _, direct, ordinary, *_ = site.calls("claim")
    assert ordinary["woken_by"] == direct["ticket"]["queue_id"]


def test_jobs_that_come_close_together_are_claimed_the_ordinary_way(
    site, app, clock, run_worker, monkeypatch
):
    # SQS stamps tickets with the real time.
    monkeypatch.setattr("runlane.worker.waits._LONE_TICKET_MS", 3_600_000)
    echo = app.task(name="echo")(lambda: 1)
    run_worker(app)
    clock.deadline_of("claims")

    for _ in range(3):
        assert enqueue_before_any_claim(site, echo).result(PATIENCE_S) == 1

    assert sum("ticket" in each for each in site.calls("claim")) == 1


def test_a_waiting_workers_claims_stand_in_for_its_heartbeats(site, app, clock, run_worker):
    app.queue("default")
    run_worker(app)

    for _ in range(10):
        clock.skip_pause_of("claims")

    assert len(site.calls("heartbeat")) <= 1


def test_the_key_is_not_sent_to_sqs(site, app, monkeypatch):
    gateway, sent = site.deployment.gateway, {}

    def noting(environ, start_response):
        sent[environ["PATH_INFO"].split("/")[1]] = "HTTP_AUTHORIZATION" in environ
        return gateway(environ, start_response)

    monkeypatch.setattr(site.deployment, "gateway", noting)
    app.queue("default")
    with Worker(app):
        eventually(lambda: "_sqs" in sent)

    assert sent == {"api": True, "_sqs": False}


def test_a_paused_queue_with_jobs_is_polled_calmly_and_others_are_not_delayed(
    site, app, clock, run_worker
):
    echo = app.task(name="echo")(lambda: 1)
    held = app.task(name="held", queue="paused")(lambda: 1).enqueue()
    site.client.pause_queue(paused_id := held.get().queue_id)
    run_worker(app, idle_after=3)

    pauses = []
    for _ in range(4):
        pauses.append(clock.deadline_of("claims") - clock.now())
        clock.skip_pause_of("claims")

    assert pauses == [1, 1, 1, 5]
    assert clock.deadline_of("claims") - clock.now() == 5
    assert enqueue_before_any_claim(site, echo).result(PATIENCE_S) == 1
    assert not [path for path in peeks(site) if paused_id in path]
    site.client.resume_queue(paused_id)
    clock.advance_until(lambda: held.get().status == "completed")


def test_at_a_queues_limit_a_job_follows_the_last_with_no_pause(site, app, clock, run_worker, held):
    app.queue("default", concurrency_limit=1)
    jobs = held.task.enqueue_many([{}, {}])
    site.deployment.stack.catch_up_indexes()
    run_worker(app)
    assert clock.deadline_of("claims") == 0.5

    held.go.set()

    assert [job.result(PATIENCE_S) for job in jobs] == [None, None]


def test_at_a_queues_limit_quick_jobs_follow_each_other_with_no_pause(site, app, run_worker):
    app.queue("default", concurrency_limit=1)
    jobs = app.task(name="echo")(lambda: 1).enqueue_many({} for _ in range(4))
    site.deployment.stack.catch_up_indexes()

    run_worker(app)

    assert [job.result(PATIENCE_S) for job in jobs] == [1] * 4


def test_a_slot_that_frees_just_too_late_for_a_claim_is_used_with_no_pause(
    site, app, clock, run_worker, held, monkeypatch
):
    app.queue("default", concurrency_limit=1)
    jobs = held.task.enqueue_many([{}, {}])
    site.deployment.stack.catch_up_indexes()
    tickets = site.deployment.stack.backend.tickets.of(jobs[0].get().queue_id)
    tickets.destroy()  # Or a peek might happen to end the wait at once.
    tickets.create()
    offer, is_freed = waiting.offer, threading.Event()

    def answer_after_the_claim(path, serve):
        if path == "/api/complete" and not is_freed.is_set():
            serve()
            is_freed.set()
            clock.deadline_of("claims")

    def offer_once_the_slot_is_free(*args):
        held.go.set()
        is_freed.wait(PATIENCE_S)
        return offer(*args)

    site.deployment.fault = answer_after_the_claim
    monkeypatch.setattr(waiting, "offer", offer_once_the_slot_is_free)
    run_worker(app)

    assert [job.result(PATIENCE_S) for job in jobs] == [None, None]


def test_a_worker_that_cant_reach_sqs_waits_through_the_api(site, app, clock, run_worker):
    site.deployment.fault = without_sqs
    echo = app.task(name="echo")(lambda: 1)
    run_worker(app)

    eventually(lambda: site.calls("claim") and site.calls("claim")[-1]["wait_ms"])

    assert echo.enqueue().result(PATIENCE_S) == 1


def test_without_sqs_an_idle_worker_uses_short_polls(site, app, clock, run_worker):
    site.deployment.fault = without_sqs
    echo = app.task(name="echo")(lambda: 1)

    run_worker(app, idle_after=0)
    clock.advance_until(lambda: len(site.calls("claim")) > 4, step_s=5)
    job = echo.enqueue()
    clock.advance_until(lambda: job.get().status == "completed", step_s=1)

    assert {call["wait_ms"] for call in site.calls("claim")} == {0}


def test_a_long_poll_that_is_turned_away_is_not_repeated_at_once(tmp_path, quirks, clock):
    with (
        Deployment(quirks, MAX_WAITING_REQUESTS="0") as deployment,
        Site(deployment, tmp_path) as site,
    ):
        deployment.fault = without_sqs
        app = App("shop", url=deployment.url, api_key=site.key)
        app.queue("default")
        with Worker(app, clock=clock):
            eventually(lambda: len(site.calls("claim")) == 2)
            assert (clock.deadline_of("claims"), len(site.calls("claim"))) == (1, 2)


def test_a_revoked_key_ends_the_worker_when_its_wait_does(site, app, clock):
    app.queue("default")
    site.deployment.fault = lambda path, _: path == "/api/claim" and clock.now() and 401
    threading.Thread(target=clock.skip_pause_of, args=["claims"]).start()

    with pytest.raises(Unauthorized):
        Worker(app, clock=clock, trap_signals=False).run()


def test_a_slot_that_frees_completes_and_claims_in_one_request(site, app, monkeypatch):
    monkeypatch.setattr("runlane.worker.held_jobs._LINGER_S", PATIENCE_S)
    monkeypatch.setattr("runlane.worker.held_jobs._PREFETCH_S", 0)  # As with slow jobs.
    jobs = app.task(name="echo")(lambda: 1).enqueue_many({} for _ in range(5))
    site.deployment.stack.catch_up_indexes()

    with Worker(app, concurrency=1):
        assert [job.result(PATIENCE_S) for job in jobs] == [1] * 5

    assert Counter(len(x.get("completions", [])) for x in site.calls("claim")) == {0: 1, 1: 5}
    assert site.calls("complete") == []


@pytest.mark.parametrize(
    ("status", "is_served"), [(429, False), (413, False), (404, False), (502, True)]
)
def test_a_completion_outlives_the_claim_that_carried_it(site, app, monkeypatch, status, is_served):
    monkeypatch.setattr("runlane.worker.held_jobs._LINGER_S", 0.5)

    @app.task
    def note(job: Job):
        job.logger.info("a line")

    def spoil(path, serve):
        if path == "/api/claim" and "completions" in site.calls("claim")[-1]:
            if is_served:
                serve()
            return status
        return None

    site.deployment.fault = spoil
    job = note.enqueue()
    with Worker(app, concurrency=1):
        assert_ran_once(job)

    logs = site.client.get_logs(job.get().executions[0].id)
    assert [line.message for line in logs] == ["a line"]
