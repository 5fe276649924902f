"""Declared options, key templates, and the jobs that merge by a key."""

from dataclasses import replace

import httpx
import pytest
from pydantic import BaseModel

from runlane import App, Backoff, Client, Debounce, Job, Rate, Retry, lambda_handler
from runlane.errors import BadRequest, ConfigurationError
from runlane.relay.sending import Sender
from runlane.relay.unsent_jobs import UnsentJob
from runlane.testing import Engine
from runlane_core.models import wire
from runlane_core.models.targets import COMPLETION_KEY


class Customer(BaseModel):
    id: int | None


@pytest.fixture
def unsynced():
    """An app that the server has heard nothing of."""
    engine = Engine()
    yield App("shop", client=engine.client)
    engine.close()


@pytest.fixture
def reindex(app):
    @app.task(debounce=Debounce("{doc}", period=5, max_wait=12), tags=["doc:{doc}"])
    def reindex(doc: int, text: str) -> str:
        return text

    return reindex


def test_a_task_gives_its_jobs_their_keys_before_any_sync(unsynced):
    @unsynced.task(
        fairness_key="{tenant}",
        fairness_weight=2,
        rate_limit=Rate(10, per=1, key="{customer.id}"),
        unique_key="{{{customer.id}}}",
        concurrency_key="{tenant}/{customer.id}",
        tags=("crm", "{tenant}"),
    )
    def sync_crm(customer: Customer, tenant: str = "{main}") -> None: ...

    first, second = (sync_crm.enqueue(Customer(id=7)) for _ in range(2))

    job = first.get()
    assert (job.fairness_key, job.fairness_weight, job.unique_key) == ("{main}", 2, "{7}")
    assert (job.concurrency_key, job.tags) == ("{main}/7", ["crm", "{main}"])
    assert job.rate_limit == {"key": "7", "limit": 10, "period_ms": 1000}
    assert (first.duplicate, second.duplicate, second.id) == (False, True, first.id)
    with pytest.raises(BadRequest, match=r"sync_crm: \w+: the payload's customer\.id is null"):
        sync_crm.enqueue(Customer(id=None))


def test_an_option_at_enqueue_is_plain_text_and_none_leaves_the_declared_one(unsynced):
    task = unsynced.task(name="{t}", unique_key="{n}", priority=3, rate_limit=Rate(1, 1))(
        lambda n=None: None
    )

    job = task.options(unique_key="{n}", priority=None).enqueue().get()
    debounced = task.options(debounce=Debounce("{n}", 1)).enqueue().get()

    assert (job.unique_key, job.priority, job.rate_limit["key"]) == ("{n}", 3, "{t}")
    assert (debounced.unique_key, debounced.debounce["key"]) == (None, "{n}")


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"unique_key": "{doc_id}"}, "'doc_id', which is not an argument"),
        ({"tags": ["{job.id}"]}, "'job', which is not an argument"),
        ({"debounce": Debounce("{doc!r}", 1)}, "not a path"),
        ({"debounce": Debounce("a", 1), "unique_key": "a"}, "either"),
        ({"tags": "one"}, "tags: "),
        ({"backoff": Backoff(base=9, max=1)}, "at least"),
        ({"retry_on": ValueError()}, "exception classes"),
    ],
)
def test_a_bad_declaration_fails_at_import(app, options, cause):
    def work(job: Job, doc: int): ...

    with pytest.raises(ConfigurationError, match=f"the task 'work': .*{cause}"):
        app.task(**options)(work)


def test_a_burst_runs_once_with_its_last_arguments(engine, app, reindex):
    handles = []
    for text in "abc":
        handles.append(app.enqueue({"doc": 1, "text": text}, task="reindex"))
        engine.advance(3)
        assert engine.drain() == []
    engine.advance(2)

    [job] = engine.drain()

    assert (job.result, job.tags) == ("c", ["doc:1"])
    assert [(x.id, x.duplicate) for x in handles] == [(job.id, n > 0) for n in range(3)]


def test_the_last_of_many_requests_wins(engine, app, reindex, monkeypatch):
    monkeypatch.setattr("runlane_core.models.limits.MAX_BATCH", 2)

    reindex.enqueue_many({"doc": 1, "text": str(n)} for n in range(6))
    app.enqueue_many(app.prepare({"doc": 2, "text": str(n)}, task="reindex") for n in range(6))

    assert [job.payload["text"] for job in engine.enqueued(reindex)] == ["5", "5"]


def test_a_resent_submit_is_no_duplicate_and_replaces_nothing_newer(unsynced, monkeypatch):
    direct, meanwhile = unsynced.client, []

    def lose_an_answer(request):
        response = direct.transport.handle_request(request)
        if request.url.path.endswith("/jobs/ids") and meanwhile:
            meanwhile.pop()()
            raise httpx.ReadError("lost")
        return response

    unsynced.connect(
        Client(direct.url, direct.api_key, transport=httpx.MockTransport(lose_an_answer))
    )
    task = unsynced.task(name="save", debounce=Debounce("doc", 5))(lambda text: None)

    for is_duplicate in (False, True):
        meanwhile.append(lambda: task.enqueue("newer"))
        handle = task.enqueue("older")
        assert (handle.duplicate, handle.get().payload) == (is_duplicate, {"text": "newer"})


def test_the_outbox_keeps_options_and_order_and_a_repeat_replaces_nothing(engine, app, reindex):
    then = reindex.options(on_success=reindex.prepare(2, "ok"), on_failure=reindex.prepare(2, "no"))
    rows = [UnsentJob.of(then.prepare(1, text)) for text in "abc"]
    sender = Sender(app.name, app.env, app.resolver)

    assert len(sender.send(rows[::-1]).sent) == 3
    assert len(sender.send(rows[1:2]).sent) == 1
    engine.advance(5)

    assert [(x.result, x.tags) for x in engine.drain()] == [("c", ["doc:1"]), ("ok", ["doc:2"])]


def test_members_and_follow_ups_are_always_made(engine, app):
    seen = []

    @app.around_enqueue
    def watch(drafts):
        seen.extend(draft.options["tags"] for draft in drafts if draft.is_follow_up)
        yield

    @app.task(unique_key="same", tags=["{name}"], max_attempts=1)
    def step(name: str) -> None:
        assert name != "bad"

    then = step.options(on_success=step.prepare("won"), on_failure=step.prepare("lost"))
    then.enqueue_batch([{"name": "good"}, {"name": "bad"}])
    then.enqueue("good")

    ran = [job.tags[0] for job in engine.drain(raise_errors=False)]
    assert sorted(ran) == ["bad", "good", "good", "lost", "won"]
    assert seen == [["won"], ["lost"]] * 2
    with pytest.raises(BadRequest, match="batch"):
        step.options(unique_key="own").enqueue_batch([{"name": "a"}])
    with pytest.raises(BadRequest, match="follow-up"):
        UnsentJob.of(
            step.options(on_success=step.options(unique_key="x").prepare("a")).prepare("b")
        )


def test_a_schedules_jobs_have_their_tasks_keys(engine, app):
    @app.cron("* * * * *", unique_key="{region}")
    def report(region: str = "eu") -> None: ...

    app.cron("* * * * *", name="tagged", unique_key="2", tags=["in {region}"])(report)
    engine.add(app)
    engine.advance(180)

    found = sorted((job.unique_key, job.tags) for job in engine.enqueued(report))
    assert found == [("2", ["in eu"]), ("eu", None)]


def test_the_fixture_declares_a_task_that_comes_later(engine, app):
    engine.add(app)
    app.task(name="late", max_attempts=1)(lambda: None)

    assert app.enqueue(task="late").get().max_attempts == 1


def test_retry_on_kills_a_job_for_any_other_error_and_backoff_spaces_the_rest(engine, app):
    errors = {
        "listed": ConnectionResetError(),
        "group": ExceptionGroup("all", [ConnectionError()]),
        "asked": Retry(),
        "other": KeyError("x"),
    }

    @app.task(retry_on=(TimeoutError, ConnectionError), backoff=Backoff(base=60))
    def call(name: str) -> None:
        raise errors[name]

    handles = call.enqueue_many({"name": name} for name in errors)
    engine.drain(raise_errors=False)

    jobs = [handle.get() for handle in handles]
    assert [job.status for job in jobs] == ["failed", "failed", "failed", "dead"]
    assert (jobs[0].run_at - engine.now).total_seconds() == 60
    assert jobs[3].last_error == "KeyError: 'x'"
    pushed = [lambda_handler(app)(wire.decode(wire.encode(jobs[n])), None) for n in (0, 3)]
    assert [each[COMPLETION_KEY]["outcome"] for each in pushed] == ["failed", "rejected"]


def test_retry_on_leaves_alone_what_an_interruption_causes(engine, app):
    @app.task(retry_on=())
    def slow(job: Job) -> None:
        job.interrupt(TimeoutError())
        raise OSError("closed by on_cancel")

    slow.enqueue()

    assert [job.status for job in engine.drain()] == ["failed"]


def test_a_row_that_an_outage_held_up_replaces_no_newer_payload(site):
    app = site.app
    task = app.task(name="save", debounce=Debounce("doc", 60))(lambda text: None)
    row = UnsentJob.of(task.prepare("older"))
    held_up = replace(row, created_at_ms=row.created_at_ms - 60_000)
    newer = task.enqueue("newer")

    assert Sender(app.name, app.env, app.resolver).send([held_up]).sent == [held_up]

    assert newer.get().payload == {"text": "newer"}
