"""The requests that write an item only if it is still at the version that was read."""

from functools import lru_cache
from typing import Any

from runlane_core.records.base import Record
from runlane_core.stores.codec import VERSION_ATTRIBUTE, Item
from runlane_core.stores.schema import PARTITION_KEY, SORT_KEY

_AS_READ = f'"{PARTITION_KEY}"=? AND "{SORT_KEY}"=? AND "{VERSION_ATTRIBUTE}"=?'


def expression(version: str) -> dict[str, Any]:
    """The condition of a put, a delete or an action in a transaction."""
    if not version:
        return {"ConditionExpression": f"attribute_not_exists({PARTITION_KEY})"}
    return {
        "ConditionExpression": f"{VERSION_ATTRIBUTE} = :version",
        "ExpressionAttributeValues": {":version": {"S": version}},
    }


def statement(table: str, item: Item, read: Record) -> dict[str, Any]:
    """A conditional put as PartiQL, the only form in which DynamoDB takes 25 in one call."""
    if not read.version:
        return {"Statement": _insert(table, tuple(item)), "Parameters": list(item.values())}
    labels = read.labels
    changed = {k: value for k, value in item.items() if value != labels.get(k)}
    key = changed.pop(PARTITION_KEY), changed.pop(SORT_KEY)
    return {
        "Statement": _update(table, tuple(changed), frozenset(labels.keys() - item.keys())),
        "Parameters": [*changed.values(), *key, {"S": read.version}],
    }


def deletion(table: str, key: Item, version: str) -> dict[str, Any]:
    """A conditional delete as PartiQL. It also succeeds if the item is gone."""
    return {
        "Statement": f'DELETE FROM "{table}" WHERE {_AS_READ}',
        "Parameters": [key[PARTITION_KEY], key[SORT_KEY], {"S": version}],
    }


@lru_cache
def _insert(table: str, names: tuple[str, ...]) -> str:
    fields = ",".join(f"'{name}':?" for name in names)
    return f'INSERT INTO "{table}" VALUE {{{fields}}}'


@lru_cache
def _update(table: str, changed: tuple[str, ...], removed: frozenset[str]) -> str:
    clauses = [f'SET "{name}"=?' for name in changed]
    clauses += [f'REMOVE "{name}"' for name in sorted(removed)]
    return f'UPDATE "{table}" {" ".join(clauses)} WHERE {_AS_READ}'
