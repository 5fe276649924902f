"""A mishap does only what AWS might, or the simulator would blame Runlane for it."""

import pytest

from tests.faults.mishaps import Call, PartialFailure


@pytest.mark.parametrize(
    ("operation", "left", "entries"),
    [
        ("batch_get_item", "UnprocessedKeys", lambda keys: {"Keys": keys}),
        ("batch_write_item", "UnprocessedItems", list),
    ],
)
def test_a_partial_failure_keeps_what_the_emulator_hands_back(operation, left, entries):
    def hand_back_one(**_):
        return {left: {"table": entries(["b"])}}

    call = Call(operation, {"RequestItems": {"table": entries([*"abcd"])}}, hand_back_one, None)

    assert PartialFailure().strike(call) == {left: {"table": entries([*"acb"])}}
