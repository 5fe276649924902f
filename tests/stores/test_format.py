"""What users have stored must open whole in every later release.

Each line of a format's file is an item as that format wrote it, with its document unpacked, and
what it means with every default filled in. No line ever changes; a new kind or format adds its own.
"""

import json
import zlib
from pathlib import Path

import pytest
from pydantic_core import to_jsonable_python

from runlane_core.records.base import Value, fields_of
from runlane_core.records.counts import CountedChanges
from runlane_core.records.workers import ClaimReceipt
from runlane_core.rules import ids
from runlane_core.stores import codec

SAMPLES = [
    json.loads(line)
    for path in sorted(Path(__file__).parent.glob("format-*.jsonl"))
    for line in path.read_text().splitlines()
]


def every_field(part):
    if isinstance(part, Value):
        return {name: every_field(value) for name, value in fields_of(part).items()}
    return list(map(every_field, part)) if isinstance(part, tuple) else part


def says(found, expected):
    """Whether all that is expected is there. Fields added since then don't matter."""
    if isinstance(expected, dict):
        return all(key in found and says(found[key], value) for key, value in expected.items())
    if isinstance(expected, list):
        return len(found) == len(expected) and all(map(says, found, expected))
    return found == expected


@pytest.mark.parametrize("sample", SAMPLES, ids=lambda sample: sample["item"]["k"]["S"])
def test_a_stored_item_means_the_same_and_keeps_its_place(sample):
    item = sample["item"] | {"d": {"B": zlib.compress(json.dumps(sample["item"]["d"]).encode())}}

    record = codec.from_item(item)

    assert says(to_jsonable_python(every_field(record)), sample["means"])
    assert codec.to_item(record) | {"d": None} == item | {"d": None}


def test_every_kind_of_record_has_a_sample():
    assert {sample["item"]["k"]["S"] for sample in SAMPLES} == set(codec.KINDS)


@pytest.mark.parametrize("count", [1, 24, 25, 100])
def test_lists_of_ids_and_fingerprints_come_back_in_order(count):
    job_ids = tuple(ids.derived_id(n) for n in range(count))
    fingerprints = tuple(ids.digest(n)[:16] for n in range(count))
    receipt = ClaimReceipt(org_id="o", claim_id="c", job_ids=job_ids, keep_until=1)
    changes = CountedChanges(latest_at=1, fingerprints=fingerprints)

    assert codec.from_item(codec.to_item(receipt)).job_ids == job_ids
    assert codec.from_item(codec.to_item(changes)).fingerprints == fingerprints


def test_the_receipt_of_a_full_claim_takes_two_write_units():
    job_ids = tuple(ids.derived_id(n) for n in range(100))
    receipt = ClaimReceipt(org_id=job_ids[0], claim_id="c" * 32, job_ids=job_ids, keep_until=1)

    assert codec.size_of(receipt) <= 2048
