import asyncio
from datetime import timedelta

import pytest

from runlane import App, Client, Job, JobFailed, ResultTimeout, UnknownQueue, Worker
from runlane.errors import BadRequest


@pytest.fixture
def double(app):
    @app.task(queue="sums", max_attempts=2)
    def double(n: int) -> int:
        return 2 * n

    return double


def test_options_reach_the_job_and_leave_the_task_unchanged(engine, double):
    engine.client.create_retry_policy(
        name="slow", strategy="fixed", base_delay_ms=1, max_delay_ms=1, max_attempts=9
    )
    later = double.options(delay=timedelta(hours=1), priority=5, timeout=1.5, retry_policy="slow")

    job = later.enqueue(1).get()

    assert job.run_at - engine.now == timedelta(hours=1)
    assert (job.priority, job.timeout_ms, job.max_attempts) == (5, 1500, 2)
    assert job.retry_policy_id
    assert double.enqueue(1).get().status == "queued"


def test_a_repeated_key_returns_the_first_job(engine, double):
    first, second = (double.options(idempotency_key="k").enqueue(n) for n in (1, 2))

    assert (second.id, first.duplicate, second.duplicate) == (first.id, False, True)


def test_a_payload_is_not_sent_back_to_its_producer(engine, app, monkeypatch):
    send, answers, text = engine.client.transport.handle_request, [], "x" * 100_000

    def note(request):
        response = send(request)
        answers.append(response.read())
        return response

    monkeypatch.setattr(engine.client.transport, "handle_request", note)

    job = app.task(name="echo")(lambda text: text).enqueue(text)

    assert max(map(len, answers)) < 2000
    assert job.get().payload == {"text": text}


def test_an_unknown_queue_raises_at_enqueue(engine, double):
    with pytest.raises(UnknownQueue, match="no queue 'typo'"):
        double.options(queue="typo").enqueue(1)


def test_a_key_that_may_not_make_a_declared_queue_is_told_what_to_do(site):
    key = site.client.create_api_key(name="web", role="producer").key
    app = App("shop", client=Client(site.deployment.url, key))

    with pytest.raises(UnknownQueue, match="runlane sync"):
        app.task(name="work")(lambda: None).enqueue()


def test_an_environment_has_queues_of_its_own(engine, double, monkeypatch):
    monkeypatch.setenv("RUNLANE_ENV", "staging")

    job = double.enqueue(1).get()

    assert engine.client.get_queue(job.queue_id).name == "sums_staging"


def test_waiting_raises_for_a_timeout_and_for_a_cancelled_job(engine, double):
    job = double.enqueue(1)
    with pytest.raises(ResultTimeout):
        job.result(timeout=0)

    job.cancel()
    with pytest.raises(JobFailed, match="cancelled"):
        job.result()


def test_async_code_enqueues_and_waits(site):
    app = App("shop", url=site.deployment.url, api_key=site.key)

    @app.task
    async def double(n: int) -> int:
        return 2 * n

    async def use():
        return await (await double.aenqueue(21)).aresult(timeout=60)

    with Worker(app):
        assert asyncio.run(use()) == 42


@pytest.mark.parametrize(
    ("total", "expected"), [(1000, [1000]), (2100, [100, 125, 250, 625, 1000])]
)
def test_enqueue_many_sends_up_to_a_thousand_to_a_request_and_keeps_order(
    engine, app, double, total, expected
):
    sizes = []

    @app.around_enqueue
    def count(drafts):
        sizes.append(len(drafts))
        yield

    jobs = double.enqueue_many({"n": n} for n in range(total))

    assert sorted(sizes) == expected
    places = [0, 124, 125, 374, 375, 999, total - 1]
    assert [jobs[n].get().payload["n"] for n in places] == places
    assert len({job.id for job in jobs}) == total


def test_enqueue_many_takes_drafts_for_several_queues(engine, app, double):
    app.queue("other")
    drafts = [double.options(queue=name).prepare(n) for n, name in enumerate(["other", "sums"] * 2)]

    jobs = app.enqueue_many(drafts)
    engine.drain()

    assert [job.result() for job in jobs] == [0, 2, 4, 6]


def test_enqueue_many_names_a_bad_item_and_refuses_a_shared_key(engine, double):
    with pytest.raises(BadRequest, match="item 1: double: n"):
        double.enqueue_many([{"n": 1}, {"n": "x"}])
    with pytest.raises(BadRequest, match="idempotency_key"):
        double.options(idempotency_key="k").enqueue_many([{"n": 1}])


def test_a_batch_makes_its_follow_up_once(engine, app, double):
    @app.task
    def total(job: Job):
        return job.parent.completed

    keyed = double.options(on_complete=total.prepare(), idempotency_key="k")
    batch, again = (keyed.enqueue_batch({"n": n} for n in range(3)) for _ in range(2))
    engine.drain()

    assert again.id == batch.id
    assert batch.wait(timeout=0).completed == 3
    assert [job.result() for job in batch.jobs] == [0, 2, 4]
    assert [job.result for job in engine.jobs(total)] == [3]


def test_hooks_carry_context_from_an_enqueue_to_its_run(engine, app, double):
    seen = []

    @app.around_enqueue
    def inject(drafts):
        for draft in drafts:
            draft.add_metadata(trace="t-1")
        yield

    @app.around_run
    def extract(job):
        seen.append(job.metadata["trace"])
        yield
        seen.append("after")

    double.enqueue(1)
    engine.drain()

    assert seen == ["t-1", "after"]


def test_follow_ups_go_through_the_hooks_and_a_draft_keeps_nothing_of_them(engine, app, double):
    @app.around_enqueue
    def inject(drafts):
        for draft in drafts:
            draft.add_metadata(later=draft.is_follow_up)
        yield

    last = double.prepare(3)
    middle = double.options(on_complete=last).prepare(2)
    first = double.options(on_complete=middle).prepare(1)
    first.enqueue()
    app.enqueue_many([first])
    app.enqueue_batch([double.prepare(0)], on_complete=middle, metadata={"of": "batch"})

    seen = sorted((job.payload["n"], *job.metadata.values()) for job in engine.drain())
    assert seen == [(0, "batch", False), *[(1, False)] * 2, *[(2, True)] * 3, *[(3, True)] * 3]
    assert not any("metadata" in draft.options for draft in (first, middle, last))
