"""Reading many jobs at once, with their executions and logs."""

from uuid import uuid4

from tests.support.api import ids


def export(api, jobs, **fields):
    return api.post("jobs/export", {"job_ids": ids(jobs), **fields})


def test_each_job_is_as_it_would_be_alone_with_its_logs(api, queue):
    retried = queue.submit(payload="x" * 5000)
    api.complete(queue.claim_one(), outcome="failed", delay_ms=0, logs=[{"message": "first"}])
    api.complete(queue.claim_one(), result=7)
    unstarted = api.queue().submit()
    alone = [api.job(unstarted), api.job(retried)]

    assert export(api, alone, with_logs=False) == {"jobs": alone, "too_large": []}
    for execution in alone[1]["executions"]:
        execution["logs"] = api.get(f"executions/{execution['id']}/logs")
    assert [len(each["logs"]) for each in alone[1]["executions"]] == [1, 0]
    assert export(api, alone)["jobs"] == alone


def test_jobs_that_are_unknown_or_another_organizations_are_left_out(world, api, queue):
    ours, theirs = queue.submit(), world.register().queue().submit()

    answer = export(api, [theirs, {"id": str(uuid4())}, {"id": ours["id"].upper()}, ours])

    assert (ids(answer["jobs"]), answer["too_large"]) == ([ours["id"]], [])


def test_a_key_for_one_project_gets_no_job_of_another(api, queue):
    jobs = [queue.submit(), api.queue().submit()]

    answer = export(api.with_key("viewer", project_id=queue.project_id), jobs)

    assert (ids(answer["jobs"]), answer["too_large"]) == (ids(jobs[:1]), [])


def test_a_job_with_more_than_its_share_is_only_named(api, queue):
    talkative = queue.submit()
    api.complete(queue.claim_one(), logs=[{"message": "x" * 4000}] * 12)
    large = queue.submit(payload="x" * 50_000)
    jobs = [talkative, large, *queue.submit_bulk({} for _ in range(98))]

    assert export(api, jobs)["too_large"] == ids([talkative, large])
    assert export(api, jobs, with_logs=False)["too_large"] == ids([large])
    assert ids(export(api, jobs[:50])["jobs"]) == ids(jobs[:50])


def test_a_job_with_over_25_executions_is_only_named(api, queue):
    job = queue.submit(max_attempts=30)
    for _ in range(25):
        api.complete(queue.claim_one(), outcome="failed", delay_ms=0)
    assert len(export(api, [job])["jobs"][0]["executions"]) == 25

    queue.claim_one()

    assert export(api, [job]) == {"jobs": [], "too_large": [job["id"]]}


def test_over_a_hundred_ids_are_refused(api):
    answer = api.request("POST", "jobs/export", {"job_ids": [str(uuid4())] * 101})

    assert (answer.status_code, "job_ids" in answer.text) == (400, True)
