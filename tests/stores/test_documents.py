"""A record's JSON document: what it leaves out, and what it keeps for a later release."""

import json

import pytest

from runlane_core.records.accounts import User
from runlane_core.records.base import replace
from runlane_core.records.counts import JustStarted, Tally, TaskTotals
from runlane_core.records.jobs import Job
from runlane_core.records.workers import Worker
from runlane_core.stores import documents

USER = {"id": "u", "org_id": "o", "email": "e", "password_hash": "h", "role": "admin"}


def read(kind, fields):
    return documents.read(kind, json.dumps(fields).encode())


def test_a_plain_job_stores_no_default(world, queue):
    queue.submit(task="send", payload={"to": 7})

    [job] = world.records(Job)

    assert set(json.loads(documents.write(job))) == {
        *("id", "org_id", "queue_id", "created_at", "task", "payload", "max_attempts"),
        *("own_options", "status", "run_at", "updated_at", "ticketed_at"),
    }


def test_an_unknown_field_stays_with_its_part_when_that_moves():
    logins = [{"id": "a", "expires_at": 1}, {"id": "b", "expires_at": 2, "device": {"n": [1]}}]
    user = read(User, USER | {"created_at": 1, "ended_logins": logins, "locale": "é"})

    written = documents.write(replace(user, ended_logins=user.ended_logins[1:]))

    assert json.loads(written) == USER | {
        "created_at": 1,
        "ended_logins": logins[1:],
        "locale": "é",
    }


def test_a_task_may_have_the_name_under_which_unknown_fields_are_kept():
    tallies = {"unknown_fields": Tally(1, 0, 0, {3: 1}, {})}
    totals = TaskTotals(queue_id="q", series="ever", starts_at=0, tallies=tallies)

    assert documents.read(TaskTotals, documents.write(totals)) == totals


@pytest.mark.parametrize("text", ["null", "NULL", "1", "true", "", '"unknown_fields":'])
def test_text_stays_text(text):
    worker = Worker(
        id="w", org_id="o", project_id=text, hostname=text, started_at=1, last_heartbeat_at=1
    )

    assert documents.read(Worker, documents.write(worker)) == worker


@pytest.mark.parametrize(
    "document",
    [
        b"",
        b"[]",
        b"\xff",
        b'{"queue_id":"q"}',
        b'{"queue_id":1,"keep_until":1}',
        b'{"queue_id":"q","keep_until":1,"job_ids":7}',
        b'{"queue_id":"q","keep_until":1,"job_ids":[7]}',
        b'{"queue_id":"q","keep_until":1,"job_ids":{"a":1}}',
        b'{"queue_id":"q","keep_until":1,"job_ids":"AAAA"}',
    ],
)
def test_a_damaged_document_is_refused(document):
    with pytest.raises(ValueError):  # noqa: PT011 - The codec catches no narrower kind.
        documents.read(JustStarted, document)
