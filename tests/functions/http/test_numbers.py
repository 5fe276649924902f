"""Each number in a user's JSON keeps its text, on every path."""

import pytest

from runlane_core.models import wire
from tests.support.numbers import TEXT, VALUE


def shows(api, path, *fields):
    text = api.request("GET", path).text
    return all(f'"{field}":{TEXT}' in text for field in fields)


def test_a_job_its_reports_and_the_jobs_that_follow_it(world, api, queue):
    followers, replies = (api.queue(project={"id": queue.project_id}) for _ in range(2))
    follow_up = {"queue_id": followers.id, "payload": VALUE}
    metadata = {"responseId": "r", "m": VALUE}
    queue.submit(payload=VALUE, metadata=metadata, on_complete=follow_up, reply_to=replies.id)
    job = queue.claim_one()
    api.heartbeat(job, progress=VALUE, logs=[{"message": "m", "data": VALUE}])
    assert shows(api, f"jobs/{job['id']}", "payload", "m", "progress")
    api.complete(job, result=VALUE, publish=[follow_up])
    world.settle()

    assert shows(api, f"{queue.path}/jobs", "payload", "result", "m")
    assert shows(api, "dashboard/recent-jobs", "payload", "result")
    assert shows(api, f"executions/{api.job(job)['executions'][0]['id']}/logs", "data")
    exported = api.request("POST", "jobs/export", {"job_ids": [job["id"]]}).text
    assert all(f'"{name}":{TEXT}' in exported for name in ("payload", "result", "data"))
    followed = [api.request("GET", f"jobs/{each['id']}").text for each in followers.jobs()]
    assert [f'"payload":{TEXT}' in text for text in followed] == [True, True]
    assert any(f'"result":{TEXT}' in text for text in followed)
    assert shows(api, f"{replies.path}/jobs", "payload")


def test_bulk_batches_large_bodies_and_dead_letters(world, api, queue):
    large = {"payload": {"filler": "x" * 500_000, "m": VALUE}}
    jobs = queue.submit_bulk([{"payload": VALUE}, large])
    jobs += queue.submit_batch(items=[{"payload": VALUE}])
    assert [TEXT in api.request("GET", f"jobs/{job['id']}").text for job in jobs] == [True] * 3
    queue.drain(outcome="rejected")
    world.settle()
    assert shows(api, f"{queue.path}/dlq", "payload_snapshot")


def test_a_schedule_even_after_an_edit(api, queue):
    new = {"cron_expression": "@daily", "payload_template": VALUE, "metadata": VALUE}
    path = f"scheduled-jobs/{api.post(f'{queue.path}/scheduled-jobs', new)['id']}"
    api.patch(path, {"priority": 1})
    assert shows(api, path, "payload_template", "metadata")
    assert shows(api, f"jobs/{api.post(f'{path}/run')['id']}", "payload", "metadata")


def test_a_flows_options(api, queue):
    flows = {"jobs": {"A": {"start": "a", "tasks": {"a": {"task": "a", "m": VALUE}}}}}
    api.call("PUT", f"projects/{queue.project_id}/flows", flows)
    assert shows(api, f"projects/{queue.project_id}/flows", "m")
    assert shows(api, f"jobs/{queue.submit(flow='A')['id']}", "m")


def test_sent_and_emitted_events(world, api, queue):
    pattern = {"detail": {"n": [{"numeric": [">", wire.Number("0.10"), "<", 1]}]}}
    for each in (pattern, {"source": ["shop"]}, {"source": ["runlane"]}):
        api.post(f"{queue.path}/triggers", {"event_pattern": each, "metadata": VALUE})
    assert '[">",0.10,"<",1]' in api.request("GET", f"{queue.path}/triggers").text
    api.post("events", {"source": "shop", "detail-type": "paid", "detail": {"m": VALUE}})
    emitting = api.queue(emit_events=True)
    emitting.submit()
    emitting.drain(result=VALUE)
    world.settle()
    assert shows(api, f"{queue.path}/jobs", "metadata", "m", "result")


def test_the_apis_own_numbers_may_be_written_in_any_form(api, queue):
    job = api.post(f"{queue.path}/jobs", b'{"priority":-0,"timeout_ms":1.50e3}')[0]
    assert (job["priority"], job["timeout_ms"]) == (0, 1500)
    policy = {"name": "p", "strategy": "fixed", "base_delay_ms": 1, "max_delay_ms": 1}
    numbers = wire.loads('{"max_attempts":2.00,"multiplier":1.50,"jitter":1E-1}')
    policy = api.post("retry-policies", policy | numbers)
    assert (policy["multiplier"], policy["jitter"]) == (1.5, 0.1)


@pytest.mark.parametrize("number", ["1e999", "-1.0E+400", "NaN", "1" * 400 + ".0", "9" * 5000])
def test_a_number_that_readers_cannot_hold_is_refused(api, queue, number):
    body = f'{{"payload":[1.10,-0,{number}]}}'.encode()
    assert api.error("POST", f"{queue.path}/jobs", body)["status"] == 400
