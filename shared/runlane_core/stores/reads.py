"""Reading the table. Items are always read consistently; indexes can't be.

An item that can't be read fails a read of that item alone. Reads of many log it and leave it out.
"""

import logging
from bisect import bisect_left
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, Generic, NamedTuple

from runlane_core.clock import Clock
from runlane_core.records.base import R, Record
from runlane_core.stores import codec
from runlane_core.stores.aws import Aws, chunks
from runlane_core.stores.faults import BadRecord
from runlane_core.stores.layout import IndexRange, Key, KeyRange, R_co
from runlane_core.stores.recent import RecentRecords
from runlane_core.stores.retries import throttle_tries
from runlane_core.stores.schema import PARTITION_KEY, SORT_KEY, TABLE

_KEYS_PER_GET = 100
_ENTRIES_PER_PAGE = 500
_FEWEST_RANGES_READ_TOGETHER = 4
# A query costs a read unit at least, and so do this many small items.
_ITEMS_PER_READ_UNIT = 10

logger = logging.getLogger(__name__)


class Entry(NamedTuple, Generic[R_co]):
    """An index entry: a record's key, and its sort key in the index. It may be out of date."""

    position: str
    key: Key[R_co]


class Found:
    """What one read of several keys found."""

    def __init__(self, items: Iterable[codec.Item]) -> None:
        self.unreadable: dict[Key[Record], BadRecord] = {}
        self._records: dict[Key[Record], Record] = {}
        for item in items:
            key, record = codec.key_of(item, Record), _read(item)
            if isinstance(record, BadRecord):
                self.unreadable[key] = record
            else:
                self._records[key] = record

    def get(self, key: Key[R]) -> R | None:
        """None also for an item that can't be read, so that work on the others goes on."""
        record = self._records.get(key)
        return record if isinstance(record, key.kind) else None

    def get_or_raise(self, key: Key[R]) -> R | None:
        """Like `get`, but raises for an unreadable item instead of treating it as missing."""
        if key in self.unreadable:
            raise self.unreadable[key]
        return self.get(key)


class TableReader:
    def __init__(self, aws: Aws, name: str, clock: Clock) -> None:
        self._aws = aws
        self._name = name
        self.recent = RecentRecords(self.get, aws, clock)

    def get(self, key: Key[R]) -> R | None:
        answer = self._call("get_item", Key=codec.key_attributes(key), ConsistentRead=True)
        record = codec.from_item(answer["Item"]) if "Item" in answer else None
        return record if isinstance(record, key.kind) else None

    def find(self, keys: Iterable[Key[Record]]) -> Found:
        """Read keys of any kinds together."""
        pages = self._aws.each(self._get_chunk, chunks(list(dict.fromkeys(keys)), _KEYS_PER_GET))
        return Found(item for page in pages for item in page)

    def get_all(self, keys: Iterable[Key[R]]) -> list[R]:
        """The records that exist, once each, in the order asked for."""
        wanted = list(dict.fromkeys(keys))
        found = self.find(wanted)
        return [record for key in wanted if (record := found.get(key))]

    def browse(
        self,
        key_range: KeyRange[R],
        *,
        limit: int | None = None,
        last_first: bool = False,
        start: str | None = None,
    ) -> Iterator[R]:
        """A key range's records in order. `start` is a sort key, for a range without a prefix."""
        items = self._items_in(key_range, limit=limit, last_first=last_first, start=start)
        return _records(items, key_range.kind)

    def browse_each(
        self, key_ranges: Sequence[KeyRange[R]], *, limit: int | None = None
    ) -> list[list[R]]:
        """The first records of each range. Many in one small partition are read in one call."""
        counts = Counter(each.pk for each in key_ranges)
        partitions = {pk: self._items_if_few(pk, count) for pk, count in counts.items()}

        def read(key_range: KeyRange[R]) -> list[R]:
            if (items := partitions[key_range.pk]) is None:
                return list(self.browse(key_range, limit=limit))
            first, end = (
                bisect_left(items, key_range.prefix + last, key=lambda item: item[SORT_KEY]["S"])
                for last in ("", "~")
            )
            return list(_records(items[first:end][:limit], key_range.kind))

        return self._aws.each(read, key_ranges)

    def seek(
        self,
        index_range: IndexRange[R],
        *,
        limit: int,
        after: str | None = None,
        before: str | None = None,
        last_first: bool = False,
    ) -> list[Entry[R]]:
        """The first entries strictly between two positions, at the same cost however deep."""
        low, high = after or " ", before or "~"
        if low >= high:
            return []
        index = index_range.index

        def read(partition: str) -> list[Entry[R]]:
            items = self._query(
                limit + (after is not None) + (before is not None),  # BETWEEN includes both ends.
                **({"ConsistentRead": True} if index is TABLE else {"IndexName": index.name}),
                KeyConditionExpression="#p = :p AND #s BETWEEN :low AND :high",
                ExpressionAttributeNames={"#p": index.partition_key, "#s": index.sort_key},
                ExpressionAttributeValues={
                    ":p": {"S": partition},
                    ":low": {"S": low},
                    ":high": {"S": high},
                },
                ScanIndexForward=not last_first,
            )
            entries = (
                Entry(item[index.sort_key]["S"], codec.key_of(item, index_range.kind))
                for item in items
            )
            return [entry for entry in entries if low < entry.position < high]

        return merge(
            self._aws.each(read, index_range.partitions), limit=limit, last_first=last_first
        )

    def walk(
        self, index_range: IndexRange[R], *, after: str | None = None, before: str | None = None
    ) -> Iterator[list[Entry[R]]]:
        """Every entry between two positions, a page at a time."""
        while page := self.seek(index_range, limit=_ENTRIES_PER_PAGE, after=after, before=before):
            yield page
            if len(page) < _ENTRIES_PER_PAGE:
                return
            after = page[-1].position

    def records_in(self, index_range: IndexRange[R]) -> Iterator[R]:
        """The records that an index range points to. They may have left it since."""
        for page in self.walk(index_range):
            yield from self.get_all(entry.key for entry in page)

    def _items_if_few(self, pk: str, ranges: int) -> list[codec.Item] | None:
        """A whole partition, if that costs no more than reading so many of its ranges singly."""
        if ranges < _FEWEST_RANGES_READ_TOGETHER:
            return None
        most = ranges * _ITEMS_PER_READ_UNIT
        items = list(self._items_in(KeyRange(pk, Record), limit=most + 1))
        return items if len(items) <= most else None

    def _items_in(
        self,
        key_range: KeyRange[Record],
        *,
        limit: int | None,
        last_first: bool = False,
        start: str | None = None,
    ) -> Iterator[codec.Item]:
        condition, values = "#p = :p", {":p": {"S": key_range.pk}}
        names = {"#p": PARTITION_KEY}
        if key_range.prefix:
            condition += " AND begins_with(#s, :s)"
            names["#s"], values[":s"] = SORT_KEY, {"S": key_range.prefix}
        elif start:
            condition += " AND #s >= :s"
            names["#s"], values[":s"] = SORT_KEY, {"S": start}
        return self._query(
            limit,
            KeyConditionExpression=condition,
            ExpressionAttributeNames=names,
            ExpressionAttributeValues=values,
            ScanIndexForward=not last_first,
            ConsistentRead=True,
        )

    def _call(self, operation: str, **parameters: Any) -> dict[str, Any]:
        return self._aws.call("dynamodb", operation, TableName=self._name, **parameters)

    def _get_chunk(self, keys: Sequence[Key[Record]]) -> list[codec.Item]:
        attributes = [codec.key_attributes(key) for key in keys]
        request = {self._name: {"Keys": attributes, "ConsistentRead": True}}
        items = []
        for _ in throttle_tries():
            answer = self._aws.call("dynamodb", "batch_get_item", RequestItems=request)
            items += answer["Responses"].get(self._name, [])
            if not (request := answer.get("UnprocessedKeys", {})):
                break
        return items

    def _query(self, limit: int | None, **query: Any) -> Iterator[codec.Item]:
        while limit is None or limit > 0:
            page = self._call("query", **query, **({} if limit is None else {"Limit": limit}))
            yield from page["Items"]
            if "LastEvaluatedKey" not in page:
                return
            query["ExclusiveStartKey"] = page["LastEvaluatedKey"]
            limit = None if limit is None else limit - len(page["Items"])


def merge(
    runs: Iterable[list[Entry[R]]], *, limit: int, last_first: bool = False
) -> list[Entry[R]]:
    """The first entries of several sorted lists. One that moved between two counts once."""
    entries = {entry.position: entry for run in runs for entry in run}
    return [entries[position] for position in sorted(entries, reverse=last_first)[:limit]]


def _records(items: Iterable[codec.Item], kind: type[R]) -> Iterator[R]:
    return (record for record in map(_read, items) if isinstance(record, kind))


def _read(item: codec.Item) -> Record | BadRecord:
    try:
        return codec.from_item(item)
    except BadRecord as fault:
        logger.error("set a record aside: %s", fault)
        return fault
