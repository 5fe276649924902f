"""What AWS does and the emulator doesn't: failures inside a 200, and conflicts."""

import secrets

import pytest

from runlane_core.errors import RunlaneError, Unavailable
from runlane_core.records.base import replace
from runlane_core.records.flow_control import LongPollSlot
from runlane_core.records.jobs import Job
from runlane_core.stores import codec, layout


def seats(count):
    return [LongPollSlot(index=index, held_until=0) for index in range(count)]


def first_time(operation, answer):
    """An interceptor that answers the first such call itself."""
    pending = [answer]

    def intercept(called, parameters, proceed):
        return pending.pop()(parameters, proceed) if called == operation and pending else proceed()

    return intercept


@pytest.fixture
def table(world):
    return world.backend.table


@pytest.mark.parametrize("batch_writes", [True, False])
def test_a_stale_save_loses_and_learns_its_rival(world, table, batch_writes):
    table._writes_per_call = 25 if batch_writes else 1
    stale, current = (saved.record for saved in table.save_all(seats(2)))
    winner = table.save(replace(stale, held_until=1))

    lost, won = table.save_all([replace(stale, held_until=2), replace(current, held_until=2)])

    assert (lost.record, lost.rival) == (None, winner)
    assert won.record.held_until == 2


@pytest.mark.parametrize("batch_writes", [True, False])
def test_deleting_many_spares_those_that_have_changed(world, table, batch_writes):
    table._writes_per_call = 25 if batch_writes else 1
    stale, gone, *rest = (saved.record for saved in table.save_all(seats(30)))
    winner = table.save(replace(stale, held_until=1))
    table.delete(gone)

    assert table.delete_all([stale, gone, *rest, *rest]) == [stale]
    assert world.records(LongPollSlot) == [winner]


def test_a_winner_whose_reply_was_lost_knows_it_even_after_others_wrote(world, table):
    seat = table.save(seats(1)[0])

    def lose_reply(_parameters, proceed):
        proceed()
        for _ in range(3):
            table.update(
                table.get(layout.LONG_POLL_SLOTS.key("0")), lambda s: replace(s, held_until=9)
            )
        return proceed()

    with world.storage.intercept(first_time("put_item", lose_reply)):
        assert table.save(replace(seat, held_until=1)) is not None


def test_throttled_statements_are_sent_again(world, table):
    def throttle_the_rest(parameters, proceed):
        answer = proceed(Statements=parameters["Statements"][:2])
        return {"Responses": answer["Responses"] + [{"Error": {"Code": "ThrottlingError"}}] * 3}

    with world.storage.intercept(first_time("batch_execute_statement", throttle_the_rest)):
        outcomes = table.save_all(seats(5))

    assert all(saved.record for saved in outcomes)
    assert len(world.records(LongPollSlot)) == 5


def test_unprocessed_keys_and_items_are_sent_again(world, table):
    def skip_write(parameters, _proceed):
        return {"UnprocessedItems": parameters["RequestItems"]}

    def skip_read(parameters, _proceed):
        return {"Responses": {}, "UnprocessedKeys": parameters["RequestItems"]}

    with (
        world.storage.intercept(first_time("batch_write_item", skip_write)),
        world.storage.intercept(first_time("batch_get_item", skip_read)),
    ):
        table.overwrite(seats(130))
        found = table.get_all(layout.LONG_POLL_SLOTS.key(str(index)) for index in range(130))

    assert [seat.index for seat in found] == list(range(130))


def test_a_query_follows_short_and_empty_pages(world, table):
    table.overwrite(seats(7))

    with world.storage.intercept(lambda op, _, go: go(Limit=2) if op == "query" else go()):
        assert len(list(table.browse(layout.LONG_POLL_SLOTS))) == 7


def test_failed_sqs_entries_are_sent_again(world):
    def fail_the_rest(parameters, proceed):
        first, *rest = parameters["Entries"]
        proceed(Entries=[first])
        return {"Failed": [{"Id": entry["Id"], "SenderFault": False} for entry in rest]}

    with world.storage.intercept(first_time("send_message_batch", fail_the_rest)):
        world.backend.dlq.send(["a", "b", "c"])

    assert sorted(each.body for each in world.exact(world.backend.dlq).receive(10)) == [
        "a",
        "b",
        "c",
    ]


def test_a_fault_that_lasts_is_unavailable(world, table):
    with world.storage.failing("put_item"), pytest.raises(Unavailable):
        table.save(seats(1)[0])


def test_a_plain_job_fits_in_one_write_unit_to_its_end(world, api, queue):
    worker = api.post("workers", {"hostname": "w"})
    payload = secrets.token_urlsafe(150)  # 200 bytes that barely compress.
    queue.submit(task="send_receipt", payload=payload, idempotency_key=worker["id"])
    job = queue.claim_one(worker_id=worker["id"], claim_id=queue.id)
    [running] = world.records(Job)
    api.complete(job, result="sent")

    for record in (running, *world.records(Job)):
        item = codec.to_item(record)
        assert sum(len(k) + len(v) for k, each in item.items() for v in each.values()) <= 1024


def test_data_from_a_newer_release_is_refused():
    item = codec.to_item(seats(1)[0]) | {"f": {"N": str(codec.FORMAT + 1)}}

    with pytest.raises(RunlaneError, match="upgrade Runlane"):
        codec.from_item(item)
