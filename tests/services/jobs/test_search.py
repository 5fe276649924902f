"""Finding jobs by tag, idempotency key, batch, schedule and parent."""

import pytest

from runlane_core.records.jobs import SearchEntry
from runlane_core.services.jobs import search as service
from runlane_core.stores import layout
from tests.support.api import ids
from tests.support.quirks import EXACT_CALLS
from tests.support.world import DAY, MINUTE, SECOND

DEBOUNCED = {"debounce": {"key": "doc", "period_ms": MINUTE}}


@pytest.fixture
def other_queue(api, queue):
    return api.queue(project={"id": queue.project_id})


def pages(queue, **query):
    page = {"next_cursor": ""}
    while "next_cursor" in page:
        path = f"projects/{queue.project_id}/jobs"
        page = queue.api.get(path, cursor=page["next_cursor"], **query)
        yield ids(page["items"])


def search(queue, **query):
    """The ids of what a search of the queue's project finds."""
    return [job_id for page in pages(queue, **query) for job_id in page]


@pytest.mark.parametrize("by", [None, "tag", "batch_id"])
def test_a_long_page_of_large_jobs_ends_early_and_cuts_none_of_them(api, queue, by):
    large = {"payload": "p" * 4000, "metadata": {"m": "m" * 4000}, "tags": ["all"]}
    made = queue.submit_batch(items=[large] * 480)
    query = {by: {"tag": "all", "batch_id": made[0]["batch_id"]}[by]} if by else {}

    first, rest = pages(queue, limit=500, **query)

    assert first + rest == ids(made)[::-1]
    assert len(first) > 400
    assert {job["payload"] for job in queue.jobs(limit=500, **query)} == {large["payload"]}


def test_a_tag_finds_its_jobs_at_once_in_all_queues_of_one_project(world, api, queue, other_queue):
    made = []
    for each in [queue, other_queue] * 4:
        made += ids(each.submit_bulk([{"tags": ["order:7", "paid"]}, {"tags": ["order:77"]}]))[:1]
        world.clock.advance(1)
    api.queue().submit(tags=["order:7"])

    newest = made[::-1]
    assert list(pages(queue, tag="order:7", limit=3)) == [newest[:3], newest[3:6], newest[6:]]
    assert ids(queue.jobs(tag="paid")) == newest[1::2]
    assert len(search(queue)) == 16


def test_status_task_and_time_narrow_a_search(world, api, queue):
    first = queue.submit(task="a", tags=["t"])
    queue.drain()
    world.clock.advance(SECOND)
    second = queue.submit(task="b", tags=["t"])
    world.clock.advance(SECOND)
    third = queue.submit(task="a", tags=["t"])
    for query, wanted in [
        ({"status": "completed"}, [first]),
        ({"task": "a"}, [third, first]),
        ({"since": second["created_at"]}, [third, second]),
        ({"until": second["created_at"], "limit": 1}, [second, first]),
        ({"since": second["created_at"], "task": "a", "status": "queued"}, [third]),
        ({"since": third["created_at"], "until": first["created_at"]}, []),
    ]:
        assert search(queue, tag="t", **query) == ids(wanted), query
    error = api.error("GET", f"projects/{queue.project_id}/jobs", since="2030-01-01T00:00")
    assert error["message"].startswith("since: has no time zone")


def test_a_batch_a_schedule_and_a_parent_find_their_jobs(world, api, queue, other_queue):
    after = {"queue_id": other_queue.id}
    members = queue.submit_batch(batch_count=3, on_complete=after)
    batch_id = members[0]["batch_id"]
    parent = queue.submit(on_complete=after, on_success=after)
    schedule = api.post(f"{queue.path}/scheduled-jobs", {"cron_expression": "* * * * *"})
    queue.drain()
    world.minutes_pass(2)

    assert search(queue, batch_id=batch_id.upper(), limit=2) == ids(members)[::-1]
    for parent_id, count in [(parent["id"], 2), (batch_id, 1)]:
        children = [job for job in other_queue.jobs() if job["parent"]["id"] == parent_id]
        assert search(queue, parent_id=parent_id) == ids(children)
        assert len(children) == count
    runs = search(queue, scheduled_job_id=schedule["id"])
    assert runs == ids(queue.jobs(type="recurring"))
    assert len(runs) == 2
    assert search(queue, batch_id=parent["id"]) == search(queue, batch_id="no id") == []
    for stranger in (api.queue(), world.register().queue()):
        assert search(stranger, batch_id=batch_id) == search(stranger, parent_id=batch_id) == []


def test_an_idempotency_key_tries_the_declared_tasks_and_the_flows(api, queue, other_queue):
    flows = {"Greet": {"start": "hi", "tasks": {"hi": {"task": "hello"}}}}
    api.call("PUT", f"projects/{queue.project_id}/flows", {"jobs": flows})
    other_queue.declare(declared={})
    declared = other_queue.submit(task="declared", idempotency_key="k")
    bare, flow, undeclared = queue.submit_bulk(
        {"idempotency_key": "k", **fields} for fields in ({}, {"flow": "Greet"}, {"task": "new"})
    )
    assert set(search(queue, idempotency_key="k", limit=1)) == set(ids([declared, bare, flow]))
    assert search(queue, idempotency_key="k", task="new") == [undeclared["id"]]
    assert search(queue, idempotency_key="k", task_or_flow="Greet") == [flow["id"]]
    assert search(queue, idempotency_key="k", status="dead") == []
    assert search(queue, idempotency_key="other") == []


def test_an_idempotency_key_leads_to_its_batch_or_to_the_job_that_it_merged_into(queue):
    members = queue.submit_batch(batch_count=2, idempotency_key="batch")
    holder = queue.submit(unique_key="u")
    queue.submit(unique_key="u", idempotency_key="merged")
    assert search(queue, idempotency_key="batch") == ids(members)[::-1]
    assert search(queue, idempotency_key="merged") == [holder["id"]]


def test_the_stream_lists_a_job_whose_submit_could_not(world, queue):
    with world.storage.failing("batch_write_item"):
        job = queue.submit(tags=["t"])
    assert search(queue, tag="t") == []
    world.settle()
    assert search(queue, tag="t") == [job["id"]]


def test_a_debounced_submit_replaces_the_tags(world, queue):
    job = queue.submit(tags=["old", "kept", "back"], **DEBOUNCED)
    queue.submit(tags=["kept"], **DEBOUNCED)
    queue.submit(tags=["kept", "new", "back"], **DEBOUNCED)
    for _ in ("before the stream", "after it"):
        found = {tag for tag in ("old", "kept", "new", "back") if search(queue, tag=tag)}
        assert found == {"kept", "new", "back"}
        world.settle()
    assert [layout.id_at(each.position) for each in world.records(SearchEntry)] == [job["id"]] * 3


def test_entries_go_with_their_job_or_their_queue(world, api, queue, other_queue):
    queue.submit(tags=["discarded"])
    queue.drain(outcome="rejected")
    queue.submit(tags=["purged"], on_complete={})
    queue.drain()
    other_queue.submit(tags=["deleted"])
    kept = queue.submit(tags=["kept"])
    assert len(world.records(SearchEntry)) == 5

    api.post(f"{queue.path}/dlq/discard")
    api.delete(other_queue.path)
    assert search(queue, tag="deleted") == []
    world.advance(10 * DAY)
    world.minutes_pass()
    assert [layout.id_at(each.position) for each in world.records(SearchEntry)] == [kept["id"]]


def test_a_job_with_a_discarded_jobs_id_is_found_once(world, api, queue):
    queue.submit(tags=["t"], idempotency_key="k")
    queue.drain(outcome="rejected")
    api.post(f"{queue.path}/dlq/discard")
    world.clock.advance(1)
    job = queue.submit(tags=["t"], idempotency_key="k")
    assert search(queue, tag="t") == [job["id"]]
    assert api.post(f"{queue.path}/jobs/cancel", {"tag": "t", "dry_run": True}) == {"count": 1}


def test_a_recount_lists_jobs_that_have_no_entries(world, api, queue):
    parent = queue.submit(on_complete={})
    _, child = queue.drain()
    world.settle()
    world.backend.table.purge(map(layout.search_entry, world.records(SearchEntry)))
    api.post(f"{queue.path}/recount")
    world.minutes_pass(2)
    assert search(queue, parent_id=parent["id"]) == [child["id"]]


def test_a_plain_job_or_a_batch_never_touches_the_entries(world, queue):
    def check(_operation, parameters, proceed):
        assert "search#" not in str(parameters)
        return proceed()

    with world.storage.intercept(check):
        queue.submit(task="a", idempotency_key="k")
        queue.submit_batch(batch_count=2)
        queue.drain()
        world.advance(10 * DAY)
        world.minutes_pass()
    assert queue.jobs() == []


@EXACT_CALLS
def test_other_jobs_add_nothing_to_the_cost_of_a_search_or_a_bulk_call(world, api, queue):
    queue.submit_bulk([{"tags": ["rare"]}] * 3)

    def cost():
        with world.storage.items_read() as counts:
            assert len(search(queue, tag="rare", status="queued")) == 3
            for action, count in [("jobs/cancel", 3), ("dlq/replay", 0)]:
                body = {"tag": "rare", "dry_run": True}
                assert api.post(f"{queue.path}/{action}", body) == {"count": count}
        return len(counts), sum(counts)

    cost()
    alone = cost()
    queue.submit_bulk({"tags": [f"order:{n}"]} for n in range(100))
    assert cost() == alone


def test_a_rare_status_or_task_in_a_large_tag_is_bounded(world, queue, monkeypatch):
    monkeypatch.setattr(service, "_MOST_LOOKED_AT", 10)
    rare = queue.submit(task="rare", tags=["big"], delay_ms=DAY)
    world.clock.advance(1)
    queue.submit_bulk([{"tags": ["big"]}] * 95)

    assert list(pages(queue, tag="big", status="scheduled")) == [[rare["id"]]]
    assert list(pages(queue, tag="big", task="rare")) == [[]] * 9 + [[rare["id"]]]
    with world.storage.items_read() as counts:
        next(pages(queue, tag="big", task="rare"))
    assert sum(counts) < 70
