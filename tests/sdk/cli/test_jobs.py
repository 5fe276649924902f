import json
from pathlib import Path

import pytest

from runlane.cli import prompts
from runlane_core.services.jobs import bulk, dlq


def kill(queue, count, error="Timeout", **fields):
    queue.submit_bulk([fields] * count)
    return queue.drain(outcome="rejected", error=error)


def lines(jobs):
    return "".join(f"{json.dumps(job)}\n" for job in jobs)


@pytest.mark.parametrize("payload", [None, {"n": 10**40, "é": [0.1]}])
def test_a_payload_arrives_equal_from_an_option_a_file_or_a_pipe(cli, queue, payload):
    text = json.dumps(payload, ensure_ascii=False)
    Path("payload.json").write_text(f"{text}\r\n", encoding="utf-8-sig")

    for source in (text, "@payload.json", "-"):
        cli("jobs submit emails --payload", source, input=text)

    assert [job["payload"] for job in queue.claim()] == [payload] * 3


def test_options_reach_the_job_and_a_key_is_used_once(cli, api, queue):
    Path("blob").write_bytes(b"\xff\x00")
    words = "jobs submit emails --delay 1h --timeout 90s --key k --data blob --reply-to shop/emails"

    job = api.job({"id": cli(words).stdout.strip()})

    assert (job["status"], job["timeout_ms"], job["data"]) == ("scheduled", 90_000, "/wA=")
    assert job["reply_to"] == queue.id
    assert cli(words).stdout.strip() == job["id"]


def test_a_job_is_followed_through_failure_retry_and_success(cli, api, queue):
    job_id = queue.submit(task="send")["id"]
    assert "still queued" in cli.error("jobs wait --timeout 0", job_id)
    logs = [{"message": "connecting"}]
    api.complete(queue.claim_one(), outcome="rejected", error="Refused\nat line 3", logs=logs)
    assert "is dead: Refused" in cli.error("jobs wait", job_id)

    assert "is now dead" in cli.error("jobs retry --if-status failed", job_id)
    cli("jobs retry --if-status dead", job_id)
    queue.drain(result={"sent": True})

    assert json.loads(cli("jobs wait", job_id).stdout) == {"sent": True}
    assert "INFO connecting\n  Refused\n    at line 3\n" in cli("jobs logs", job_id).stdout
    assert "succeeded" in cli("jobs show", job_id).stdout


def test_a_listing_pages_up_to_its_limit(cli, queue):
    queue.submit_bulk([{"task": "a"}] * 120 + [{"task": "b"}])

    assert len(cli.json("jobs list emails --limit 110")) == 110
    assert len(cli.json("jobs list")) == 20
    assert [job["task"] for job in cli.json("jobs list --task b")] == ["b"]
    assert cli.json("jobs list emails --status dead") == []


def test_a_job_that_cannot_be_cancelled_does_not_hold_up_the_rest(cli, api, queue):
    ended = queue.submit()
    queue.drain()
    waiting = queue.submit()

    assert ended["id"] in cli.error("jobs cancel", ended["id"], waiting["id"])
    assert api.job(waiting)["status"] == "cancelled"


def test_jobs_are_cancelled_in_bulk_by_task(cli, queue):
    queue.submit_bulk([{"task": "a"}, {"task": "a"}, {"task": "b"}])

    assert (
        "Cancel 2 jobs in shop/emails?" in cli("jobs cancel -q emails --task a", input="y").stderr
    )
    assert [job["task"] for job in queue.claim()] == ["b"]


def test_a_dry_run_is_never_ignored(cli, api, queue):
    job = queue.submit()

    cli.error("jobs cancel --dry-run", job["id"], status=2)
    assert cli.json("jobs cancel -q emails --dry-run")["count"] == 1
    assert api.job(job)["status"] == "queued"


def test_an_import_is_checked_whole_and_safe_to_repeat(cli, queue):
    jobs = lines({"payload": n, "idempotency_key": str(n)} for n in range(3))

    assert "line 4: colour: unknown" in cli.error(
        "jobs import emails -", input=jobs + '{"colour":1}'
    )
    assert queue.jobs() == []
    saved = (jobs + "\n").replace("\n", "\r\n").encode("utf-8-sig")
    assert cli.json("jobs import emails - --task t", input=saved) == {"count": 3, "duplicates": 0}
    assert cli.json("jobs import emails - --task t", input=jobs) == {"count": 0, "duplicates": 3}


@pytest.mark.parametrize(("outcome", "status"), [("succeeded", 0), ("rejected", 1)])
def test_waiting_for_a_batch_says_how_it_ended(cli, queue, outcome, status):
    items = lines({"payload": n} for n in range(3))
    batch_id = cli("batches submit emails - --task t", input=items).stdout.strip()
    assert "unfinished" in cli.error("batches wait --timeout 0", batch_id)

    assert {job["task"] for job in queue.drain(outcome=outcome)} == {"t"}

    cli("batches wait", batch_id, status=status)
    assert "finished_at" in cli.json("batches show", batch_id)


def test_dead_jobs_are_grouped_and_replayed_across_pages(cli, queue, monkeypatch):
    monkeypatch.setattr(bulk, "PAGE", 2)
    monkeypatch.setattr(dlq, "_GROUPED_PER_PAGE", 2)
    kill(queue, 5)
    kill(queue, 1, "Refused")

    groups = cli.json("dlq groups emails")
    assert [(each["error"], each["count"]) for each in groups] == [("Timeout", 5), ("Refused", 1)]
    assert cli.json("dlq replay emails --until 1h")["count"] == 0
    assert cli.json("dlq replay emails --error-contains Time --since 1h")["count"] == 5
    [letter] = cli.json("dlq list emails")
    assert len(cli.json("dlq list emails --all")) == 6
    cli("dlq replay --entry", letter["id"])
    assert len(queue.claim()) == 6


def test_a_discard_takes_only_what_the_question_counted(cli, queue, monkeypatch):
    kill(queue, 2)
    cli("dlq discard emails", input="n", status=1)
    monkeypatch.setattr(prompts, "confirm", lambda *_, **__: kill(queue, 1, "Meanwhile"))

    assert cli.json("dlq discard emails") == {"count": 2}
    assert [letter["final_error"] for letter in queue.dlq()] == ["Meanwhile"]


def test_bulk_work_draws_progress_on_a_terminal_only(cli, queue):
    kill(queue, 2)

    assert (
        "2/2"
        in cli("dlq discard emails", input="y", env={"TTY_COMPATIBLE": "1", "TERM": "xterm"}).stderr
    )
    assert cli("dlq discard emails --yes").stderr == ""


def test_a_group_is_replayed_by_its_task_and_error(cli, queue):
    for task, error in [("a", "no order 7"), ("a", "no order 8"), ("a", "boom"), (None, "boom")]:
        kill(queue, 1, error, task=task)

    assert cli.json("dlq groups emails --by-task") == [{"task": "a", "count": 3}, {"count": 1}]
    assert cli.json("dlq replay emails --task a --group", "no order <*>") == {"count": 2}
    assert cli.json("dlq discard emails --yes --group boom") == {"count": 1}


def test_list_and_export_search_every_queue_and_export_gives_the_history(cli, api, queue):
    queue.submit(tags=["other"])
    queue.drain()
    payload = {"n": 10**40, "text": "x" * 5000}
    done = queue.submit(task="send", tags=["order:7"], payload=payload, idempotency_key="k")
    api.complete(queue.claim_one(), outcome="failed", delay_ms=0, logs=[{"message": "é\n"}])
    api.complete(queue.claim_one())
    waiting = api.queue().submit(tags=["order:7"])

    listed = cli.json("jobs list --tag order:7 --since 1h")
    assert [job["id"] for job in listed] == [waiting["id"], done["id"]]
    assert [job["id"] for job in cli.json("jobs list --key k --task send")] == [done["id"]]
    first, second = map(json.loads, cli("jobs export --tag order:7").stdout.splitlines())
    assert (first["id"], first["executions"], second["payload"]) == (waiting["id"], [], payload)
    logs = [[line["message"] for line in run["logs"]] for run in second["executions"]]
    assert logs == [["é\n"], []]
    plain = cli("jobs export emails --tag order:7 --status completed --no-logs")
    assert (json.loads(plain.stdout), plain.stderr) == (api.job(done), "Exported 1 job.\n")


def test_a_job_that_is_too_large_to_share_a_request_is_exported_whole(cli, api, queue):
    large = queue.submit(payload="x" * 50_000)
    api.complete(queue.claim_one(), logs=[{"message": "sent"}])
    queue.submit_bulk({} for _ in range(99))

    jobs = {
        job["id"]: job for job in map(json.loads, cli("jobs export emails").stdout.splitlines())
    }

    assert (len(jobs), jobs[large["id"]]["payload"]) == (100, "x" * 50_000)
    assert jobs[large["id"]]["executions"][0]["logs"][0]["message"] == "sent"


def test_a_long_export_keeps_its_order(cli, queue):
    made = queue.submit_bulk([{"payload": n} for n in range(420)])

    lines = cli("jobs export emails").stdout.splitlines()

    assert [json.loads(line)["id"] for line in lines] == [job["id"] for job in reversed(made)]


def test_a_schedules_jobs_are_found_by_its_name_or_once_it_is_gone_by_its_id(cli, api, queue):
    path = f"{queue.path}/scheduled-jobs"
    schedule = api.post(path, {"cron_expression": "@yearly", "name": "yearly"})
    job = api.post(f"scheduled-jobs/{schedule['id']}/run")
    queue.submit()

    assert cli.json("jobs cancel -q emails --schedule yearly --yes") == {"count": 1}
    api.delete(f"scheduled-jobs/{schedule['id']}")
    assert [each["id"] for each in cli.json("jobs list --schedule", schedule["id"])] == [job["id"]]
    assert "no schedule 'yearly'" in cli.error("jobs list --schedule yearly")


def test_a_cancel_by_tag_and_status_can_be_undone(cli, queue):
    queue.submit_bulk([{"tags": ["t"], "delay_ms": 600_000}, {"tags": ["t"]}, {}])

    assert cli.json("jobs cancel -q emails --tag t --status scheduled --yes") == {"count": 1}
    assert cli.json("dlq replay emails --tag t --status cancelled") == {"count": 1}
