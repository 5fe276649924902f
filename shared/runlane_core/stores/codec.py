"""Between records and items.

An item is its keys, its index entries and one compressed JSON document. DynamoDB bills a write by
the kilobyte, and this keeps a job with a few hundred bytes of payload inside one.

During a deployment two releases run side by side. So the attributes that this one doesn't know are
kept with a record, and written back with it.
"""

import zlib
from collections.abc import Mapping
from typing import Any, Final

from runlane_core.records import (
    accounts,
    counts,
    flow_control,
    jobs,
    projects,
    schedules,
    steps,
    tasks,
    workers,
)
from runlane_core.records.base import R, Record, replace
from runlane_core.stores import documents
from runlane_core.stores.faults import BadRecord
from runlane_core.stores.layout import Key
from runlane_core.stores.placement import place
from runlane_core.stores.schema import (
    INDEXES,
    KIND_ATTRIBUTE,
    PARTITION_KEY,
    SORT_KEY,
    TTL_ATTRIBUTE,
)

Item = dict[str, dict[str, Any]]

FORMAT: Final = 1
FORMAT_ATTRIBUTE: Final = "f"
VERSION_ATTRIBUTE: Final = "v"
DOCUMENT_ATTRIBUTE: Final = "d"
_NOT_LABELS = {PARTITION_KEY, SORT_KEY, VERSION_ATTRIBUTE, DOCUMENT_ATTRIBUTE}
_KNOWN_LABELS = {KIND_ATTRIBUTE, FORMAT_ATTRIBUTE, TTL_ATTRIBUTE} | {
    name for index in INDEXES for name in (index.partition_key, index.sort_key)
}

KINDS: Final[Mapping[str, type[Record]]] = {
    "org": accounts.Organization,
    "user": accounts.User,
    "key": accounts.ApiKey,
    "name": accounts.UniqueName,
    "budget": accounts.RequestBudget,
    "project": projects.Project,
    "policy": projects.RetryPolicy,
    "queue": projects.Queue,
    "flows": projects.FlowVersion,
    "undo": projects.SyncUndo,
    "tombstone": projects.Tombstone,
    "job": jobs.Job,
    "discarded": jobs.DiscardedJob,
    "merged": tasks.MergedSubmit,
    "holder": tasks.KeyHolder,
    "tasks": tasks.Declarations,
    "releases": tasks.Releases,
    "execution": jobs.PastExecution,
    "log": jobs.LogChunk,
    "death": jobs.PastDeath,
    "search": jobs.SearchEntry,
    "batch": jobs.Batch,
    "steps": steps.StepChunk,
    "watcher": steps.Watcher,
    "orphans": steps.Orphans,
    "signal": steps.Signal,
    "signal_mark": steps.SignalMark,
    "slot": flow_control.Slot,
    "waiter": flow_control.Waiter,
    "rate": flow_control.RateWindow,
    "clock": flow_control.TurnClock,
    "turn": flow_control.LastTurn,
    "key_rate": flow_control.KeyWindow,
    "seat": flow_control.LongPollSlot,
    "lock": flow_control.Lock,
    "worker": workers.Worker,
    "claim": workers.ClaimReceipt,
    "schedule": schedules.Schedule,
    "trigger": schedules.Trigger,
    "stray": schedules.StrayEvent,
    "counts": counts.Counts,
    "tallies": counts.TallyChunk,
    "totals": counts.TaskTotals,
    "last_claim": counts.LastClaim,
    "changes": counts.CountedChanges,
    "counted": counts.StreamMarker,
    "started": counts.JustStarted,
    "sweep": counts.TicketSweep,
    "tick": counts.TickMark,
}
_KIND_NAMES = {kind: name for name, kind in KINDS.items()}


def to_item(record: Record) -> Item:
    placement = place(record)
    kind = _KIND_NAMES[type(record)]
    item: Item = {
        **{name: value for name, value in record.labels.items() if name not in _KNOWN_LABELS},
        **key_attributes(placement.key),
        KIND_ATTRIBUTE: {"S": kind},
        FORMAT_ATTRIBUTE: {"N": str(FORMAT)},
        VERSION_ATTRIBUTE: {"S": record.version},
        DOCUMENT_ATTRIBUTE: {"B": zlib.compress(documents.write(record))},
    }
    item |= {name: {"S": value} for name, value in placement.entries.items()}
    if placement.expires_at is not None:
        item[TTL_ATTRIBUTE] = {"N": str(-(-placement.expires_at // 1000))}
    return item


def from_item(item: Item) -> Record:
    """Raises BadRecord for an item that is damaged, or that only a later release can read."""
    name = f"the item {item[PARTITION_KEY]['S']}"
    try:
        stored_format = int(item[FORMAT_ATTRIBUTE]["N"])
        if stored_format > FORMAT:
            raise BadRecord(
                f"{name} is in format {stored_format}, and this release reads up to {FORMAT}; "
                "upgrade Runlane"
            )
        document = zlib.decompress(item[DOCUMENT_ATTRIBUTE]["B"])
        record = documents.read(KINDS[item[KIND_ATTRIBUTE]["S"]], document)
        return replace(record, version=item[VERSION_ATTRIBUTE]["S"], labels=labels_of(item))
    except (KeyError, ValueError, zlib.error) as error:
        raise BadRecord(
            f"{name} is damaged, or from a later release ({type(error).__name__})"
        ) from None  # The cause would quote the document.


def size_of(record: Record) -> int:
    """The bytes that DynamoDB bills for writing a record, or a few more."""
    item = to_item(record)
    return sum(len(name) + len(value) for name in item for value in item[name].values())


def labels_of(item: Item) -> Item:
    """Every attribute but the key, version and document: the kind, index keys, TTL and so on."""
    return {name: value for name, value in item.items() if name not in _NOT_LABELS}


def key_attributes(key: Key[Record]) -> Item:
    return {PARTITION_KEY: {"S": key.pk}, SORT_KEY: {"S": key.sk}}


def key_of(item: Item, kind: type[R]) -> Key[R]:
    return Key(item[PARTITION_KEY]["S"], item[SORT_KEY]["S"], kind)
