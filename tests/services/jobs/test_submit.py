import itertools
import uuid
from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from runlane_core.models.limits import MIB
from runlane_core.records.jobs import Job
from tests.support.api import ids
from tests.support.quirks import EXACT_CALLS
from tests.support.world import DAY, HOUR

JSON = st.recursive(
    st.none()
    | st.booleans()
    | st.integers(-(10**40), 10**40)
    | st.floats(allow_nan=False, allow_infinity=False)
    | st.text(),
    lambda inner: st.lists(inner) | st.dictionaries(st.text(), inner),
    max_leaves=8,
)


def test_a_job_goes_from_submit_to_completion(api, queue):
    job = queue.submit(task="send_receipt", payload={"order_id": 7})
    claimed = queue.claim_one()
    api.complete(claimed, result="sent")

    assert uuid.UUID(job["id"]).version == 4
    assert (job["status"], job["type"], job["attempts"]) == ("queued", "immediate", 0)
    assert (claimed["id"], claimed["payload"]) == (job["id"], {"order_id": 7})
    done = api.job(job)
    assert (done["status"], done["result"], done["attempts"]) == ("completed", "sent", 1)
    assert [each["status"] for each in done["executions"]] == ["succeeded"]


def test_the_type_follows_from_the_other_fields(world, queue):
    delayed = queue.submit(delay_ms=HOUR)
    scheduled = queue.submit(run_at="2030-03-18T01:00:00+02:00")
    overdue = queue.submit(run_at=world.time(-DAY))

    assert (delayed["type"], delayed["run_at"]) == ("delayed", world.time(HOUR))
    assert (scheduled["type"], scheduled["run_at"]) == ("scheduled", "2030-03-17T23:00:00Z")
    assert [job["status"] for job in (delayed, scheduled, overdue)] == [
        "scheduled",
        "scheduled",
        "queued",
    ]


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"type": "delayed"}, "delay_ms"),
        ({"type": "delayed", "delay_ms": 0}, "delay_ms"),
        ({"type": "immediate", "delay_ms": 5}, "delay_ms"),
        ({"type": "scheduled"}, "run_at"),
        ({"type": "batch"}, "batch_count"),
        ({"type": "recurring"}, "type"),
        ({"batch_count": 1}, "batch_count"),
        ({"delay_ms": 1e18}, "delay_ms"),
        ({"run_at": "2031-01-01T00:00:00"}, "time zone"),
        ({"run_at": "2045-01-01T00:00:00Z"}, "ten years"),
        ({"concurrency_limit": 2}, "concurrency_key"),
        ({"data": "not base64!"}, "base64"),
        ({"on_complete": {"flow": "Missing"}}, "flow"),
        ({"items": [{}, {"idempotency_key": "k"}]}, "items[1].idempotency_key"),
    ],
)
def test_a_contradictory_submit_is_refused_and_stores_nothing(world, api, queue, fields, cause):
    error = api.error("POST", f"{queue.path}/jobs", fields)

    assert error["status"] == 400
    assert cause in error["message"]
    assert world.records(Job) == []


@settings(max_examples=40, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(value=JSON | st.sampled_from([{"": "\0"}, "\ud800", 1e308, [None]]))
def test_any_json_comes_back_equal(api, queue, value):
    queue.submit(payload=value)
    claimed = queue.claim_one()
    api.complete(claimed, result=value)

    assert claimed["payload"] == value
    assert api.job(claimed)["result"] == value


def test_a_payload_of_exactly_the_limit_is_kept_out_of_the_item(world, api, queue):
    payload = "x" * (MIB - 2)

    queue.submit(payload=payload)

    assert queue.claim_one()["payload"] == payload
    assert len(world.objects()) == 1
    assert api.error("POST", f"{queue.path}/jobs", {"payload": payload + "x"})["status"] == 413


@pytest.mark.parametrize("outcome", ["succeeded", "rejected"])
def test_a_key_returns_the_original_even_after_it_has_ended(api, queue, outcome):
    first = queue.submit(idempotency_key="k", payload=1)
    ended = api.complete(queue.claim_one(), outcome=outcome)

    again = queue.submit(idempotency_key="k", payload=2)

    assert "duplicate" not in first
    assert again == {**ended, "duplicate": True}
    assert queue.claim() == []


def test_a_key_is_scoped_to_its_queue_and_task(api, queue):
    jobs = [
        queue.submit(idempotency_key="k", task="a"),
        queue.submit(idempotency_key="k", task="b"),
        api.queue().submit(idempotency_key="k", task="a"),
    ]

    assert len(set(ids(jobs))) == 3


def test_a_key_makes_a_job_or_a_batch_but_never_both(queue):
    single = queue.submit(idempotency_key="one")
    members = queue.submit_batch(idempotency_key="many", batch_count=3)

    assert ids(queue.submit_batch(idempotency_key="one", batch_count=3)) == [single["id"]]
    assert ids(queue.submit_batch(idempotency_key="many")) == ids(members)
    assert len(queue.jobs()) == 4


def test_racing_submits_of_one_key_make_one_job_and_keep_its_payload(world, queue):
    def submit(number):
        return queue.submit(idempotency_key="k", payload=str(number) * 10_000)

    with ThreadPoolExecutor(8) as pool:
        answers = list(pool.map(submit, range(8)))

    [winner] = [answer for answer in answers if "duplicate" not in answer]
    assert {answer["payload"] for answer in answers} == {winner["payload"]}
    assert len(world.objects()) == 1


def test_a_key_can_be_used_again_once_its_job_is_purged(world, api, queue):
    queue.submit(idempotency_key="k", payload="a" * 10_000)
    api.complete(queue.claim_one(), logs=[{"message": "first life"}])
    world.clock.advance(8 * DAY)
    world.stack.emulator.expire_items()

    again = queue.submit(idempotency_key="k", payload="b" * 10_000)
    world.settle()  # The stream hears of the purge only now.

    assert "duplicate" not in again
    assert len(world.objects()) == 1
    assert queue.claim_one()["payload"] == "b" * 10_000
    assert api.get(f"executions/{api.job(again)['executions'][0]['id']}/logs") == []


def test_bulk_keeps_its_order_and_finds_duplicates_within_itself(queue):
    items = [{"payload": n, "idempotency_key": str(n % 40)} for n in range(60)]

    jobs = queue.submit_bulk(items)

    assert [job["payload"] for job in jobs] == [n % 40 for n in range(60)]
    assert [job.get("duplicate", False) for job in jobs] == [False] * 40 + [True] * 20
    assert sorted(job["payload"] for job in queue.claim()) == list(range(40))


def test_a_submit_can_answer_with_its_id_alone(api, queue):
    body = {"payload": "new", "idempotency_key": "first"}

    [new] = api.post(f"{queue.path}/jobs/ids", body)
    [again] = api.post(f"{queue.path}/jobs/ids", body)

    assert (list(new), api.job(new)["payload"]) == (["id"], "new")
    assert again == {"id": new["id"], "duplicate": True, "idempotency_key": "first"}


def test_a_batch_can_answer_with_its_members_ids_alone(api, queue):
    body = {"items": [{"payload": 1}, {"payload": 2}], "idempotency_key": "batch"}

    members = api.post(f"{queue.path}/jobs/ids", body)
    again = api.post(f"{queue.path}/jobs/ids", body)

    assert [(list(job), api.job(job)["payload"]) for job in members] == [(["id"], 1), (["id"], 2)]
    assert [(job["id"], job["duplicate"]) for job in again] == [(j["id"], True) for j in members]


def test_bulk_can_answer_with_ids_alone(api, queue):
    earlier = queue.submit(idempotency_key="first", unique_key="doc")
    items = [{"payload": "new"}, {"idempotency_key": "second", "unique_key": "doc"}]

    new, merged = api.post(f"{queue.path}/jobs/bulk/ids", {"items": items})

    assert (list(new), api.job(new)["payload"]) == (["id"], "new")
    assert merged == {"id": earlier["id"], "duplicate": True, "idempotency_key": "first"}


def test_bulk_names_the_bad_item_and_stores_none(world, api, queue):
    items = [{}, {"retry_policy_id": str(uuid.uuid4())}]

    error = api.error("POST", f"{queue.path}/jobs/bulk", {"items": items})

    assert (error["status"], error["message"]) == (404, "items[1]: retry policy not found")
    assert world.records(Job) == []


@EXACT_CALLS
def test_a_thousand_jobs_take_forty_writes_and_ten_sends(world, queue):
    queue.submit()

    with world.storage.calls() as calls:
        queue.submit_bulk({} for _ in range(1000))

    counted = {name: len(list(each)) for name, each in itertools.groupby(calls)}
    assert counted == {"batch_execute_statement": 40, "send_message_batch": 10}


def test_a_failed_ticket_still_answers_201(world, queue):
    with world.storage.failing("send_message_batch"):
        job = queue.submit()

    assert ids(queue.claim()) == [job["id"]]


def test_a_storage_fault_is_a_503_that_a_key_makes_safe_to_retry(world, api, queue):
    with world.storage.failing("put_item"):
        response = api.request("POST", f"{queue.path}/jobs", {"idempotency_key": "k"})
    queue.submit(idempotency_key="k")

    assert (response.status_code, response.json()["error"]["code"]) == (503, "UNAVAILABLE")
    assert response.headers["Retry-After"] == "1"
    assert len(queue.jobs()) == 1


def test_a_resent_write_is_not_taken_for_a_duplicate(world, queue):
    with world.storage.resending("put_item", "batch_execute_statement"):
        jobs = [queue.submit(idempotency_key="k"), *queue.submit_bulk([{}, {}])]

    assert not any("duplicate" in job for job in jobs)
    assert sorted(ids(queue.claim())) == sorted(ids(jobs))


def test_queues_with_similar_names_share_nothing_and_a_recreated_one_is_empty(api):
    project = api.project()
    queues = [api.queue(name, project) for name in ("a.b", "a-b", "é", "x" * 256)]
    jobs = [queue.submit() for queue in queues]

    api.delete(queues[0].path)
    reborn = api.queue("a.b", project)

    assert reborn.claim() == reborn.jobs() == []
    assert [ids(queue.claim()) for queue in queues[1:]] == [[job["id"]] for job in jobs[1:]]
    assert ids([reborn.submit()]) == ids(reborn.claim())
