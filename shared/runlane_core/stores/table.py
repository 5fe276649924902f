"""Writing the table. Every change is conditional on the version that was read.

A version is the tokens of an item's last four writes. botocore resends a write whose reply was
lost, and the resend fails its condition although the write was stored. So a writer whose condition
fails looks for its own token in the item. If four more writes have come in between, nobody can tell
whether it was stored, and that is reported as a fault.
"""

import logging
import secrets
from collections.abc import Callable, Iterable, Sequence
from typing import Any, Generic, NamedTuple

from runlane_core.clock import Clock
from runlane_core.errors import NotFound, RunlaneError, Unavailable
from runlane_core.records.base import Change, R, Record, replace
from runlane_core.stores import codec, conditions
from runlane_core.stores.aws import Aws, chunks, was_resent
from runlane_core.stores.bodies import Bodies
from runlane_core.stores.faults import BadRecord, Busy, Fault, Refused, fault_of
from runlane_core.stores.layout import Key
from runlane_core.stores.placement import place
from runlane_core.stores.reads import TableReader
from runlane_core.stores.recovery import best_effort
from runlane_core.stores.retries import race_tries, throttle_tries

_WRITES_PER_CALL = 25
_TOKEN_CHARS = 8
_TOKENS_KEPT = 4
_CONDITION_FAILED = ("ConditionalCheckFailedException", "ConditionalCheckFailed", "DuplicateItem")
_INVALID = ("ValidationException", "ValidationError")

logger = logging.getLogger(__name__)


class Saved(NamedTuple, Generic[R]):
    """How one save went."""

    record: R | None = None
    """As stored, if the save won."""
    rival: Record | None = None
    """What is there instead, if it lost and the item exists."""
    fault: Fault | None = None
    """Set if storage failed. After an Unavailable it may or may not have been stored."""


class Updated(NamedTuple, Generic[R]):
    """How one update went. `new` is `old` itself if nothing was written."""

    old: R
    new: R
    error: RunlaneError | None = None

    @property
    def changed(self) -> bool:
        return self.new is not self.old

    def result(self) -> R:
        if self.error:
            raise self.error
        return self.new


def written(updates: Iterable[Updated[R]]) -> list[Change[R]]:
    return [Change(update.old, update.new) for update in updates if update.changed]


def first_fault(updates: Iterable[Updated[R]]) -> Unavailable | Refused | None:
    """The first fault of storage itself. A BadRecord concerns one record, and doesn't count."""
    return next((u.error for u in updates if isinstance(u.error, Unavailable | Refused)), None)


def raise_faults(updates: Iterable[Updated[R]]) -> None:
    if fault := first_fault(updates):
        raise fault


class Table(TableReader):
    def __init__(
        self, aws: Aws, name: str, clock: Clock, bodies: Bodies, *, batch_writes: bool
    ) -> None:
        super().__init__(aws, name, clock)
        self._bodies = bodies
        self._writes_per_call = _WRITES_PER_CALL if batch_writes else 1

    def save(self, record: R) -> R | None:
        """The record as stored, or None if someone else wrote it first."""
        [saved] = self.save_all([record])
        if saved.fault:
            raise saved.fault
        return saved.record

    def save_all(self, records: Sequence[R]) -> list[Saved[R]]:
        """Save each record by itself: some may win while others lose."""
        if not records:
            return []
        writes = self._prepare(records)
        results: dict[int, Saved[R]] = {}
        todo = dict(enumerate(writes))
        try:
            for _ in throttle_tries():
                self._send(todo)
                results |= {n: write.outcome for n, write in todo.items() if write.outcome}
                if in_doubt := {n: write for n, write in todo.items() if write.is_in_doubt}:
                    results |= self._resolve_doubts(in_doubt)
                if not (todo := {n: write for n, write in todo.items() if n not in results}):
                    break
        except (Unavailable, Refused) as fault:
            results = dict.fromkeys(todo, Saved[R](fault=fault)) | results
        self.recent.evict(write.key for write in writes)
        return [results[n] for n in range(len(writes))]

    def update(self, record: R, change: Callable[[R], R]) -> R:
        return self.update_all([record], lambda _, current: change(current))[0].result()

    def update_all(
        self,
        records: Sequence[R],
        change: Callable[[int, R], R],
        *,
        before_saving: Callable[[list[Change[R]]], list[R]] | None = None,
    ) -> list[Updated[R]]:
        """Change each record, deciding again on its newer state whenever a race is lost.

        `change` gets a record's index too. It returns the record itself to leave it alone, and an
        error that it raises is that record's outcome only. `before_saving` gets each try's changes
        together, and returns the records to save.
        """
        results: dict[int, Updated[R]] = {}
        todo = dict(enumerate(records))
        try:
            for _ in race_tries():
                decided = {n: _decide(change, n, old) for n, old in todo.items()}
                results |= {n: each for n, each in decided.items() if not each.changed}
                wanted = {n: Change(todo[n], decided[n].new) for n in todo if n not in results}
                changes = list(wanted.values())
                outcomes = self.save_all(
                    before_saving(changes) if before_saving else [each.new for each in changes]
                )
                for n, saved in zip(wanted, outcomes, strict=True):
                    old = todo[n]
                    if saved.record:
                        results[n] = Updated(old, saved.record)
                    elif isinstance(saved.rival, type(old)):
                        todo[n] = saved.rival
                    else:
                        results[n] = Updated(old, old, saved.fault or NotFound("it was deleted"))
                if not (todo := {n: old for n, old in todo.items() if n not in results}):
                    break
        except (Unavailable, Refused) as fault:
            results = {n: Updated(old, old, fault) for n, old in todo.items()} | results
        return [results[n] for n in range(len(records))]

    def delete(self, record: Record) -> bool:
        """Delete a record unless it has changed. Says whether it is gone."""
        key = place(record).key
        try:
            condition = conditions.expression(record.version)
            self._call("delete_item", Key=codec.key_attributes(key), **condition)
        except Refused as refusal:
            if refusal.reason not in _CONDITION_FAILED:
                raise
            return self.get(key) is None
        finally:
            self.recent.evict([key])
        return True

    def delete_all(self, records: Sequence[R]) -> list[R]:
        """Delete each record unless it has changed. Returns those that may still be there."""

        def send(chunk: Sequence[R]) -> list[R]:
            if len(chunk) > 1:
                keys = [place(record).key for record in chunk]
                batch = [
                    conditions.deletion(self._name, codec.key_attributes(key), record.version)
                    for key, record in zip(keys, chunk, strict=True)
                ]
                answer = self._aws.call("dynamodb", "batch_execute_statement", Statements=batch)
                self.recent.evict(keys)
                # Whatever a statement's error was, a call of its own deals with it.
                chunk = [
                    r for r, to in zip(chunk, answer["Responses"], strict=True) if "Error" in to
                ]
            return [record for record in chunk if not self.delete(record)]

        # One call can't name a key twice.
        unique = list({place(record).key: record for record in records}.values())
        left = self._aws.each(send, chunks(unique, self._writes_per_call))
        return [record for chunk in left for record in chunk]

    def transact(self, *, save: Sequence[Record] = (), delete: Sequence[Record] = ()) -> bool:
        """Save and delete all of these or none. False if one had changed."""
        return self._transact(self._prepare(save), delete)

    def save_together(self, records: Sequence[R]) -> list[R] | None:
        """Save all of these or none. Returns them as stored, or None if one had changed."""
        if len(records) == 1:  # A transaction would cost double.
            return [saved] if (saved := self.save(records[0])) else None
        writes = self._prepare(records)
        return [write.record for write in writes] if self._transact(writes, ()) else None

    def overwrite(self, records: Iterable[Record]) -> None:
        """Write without a condition, for records that are the same whoever writes them."""
        if wanted := list(records):
            self._write_unconditionally(
                {write.key: {"PutRequest": {"Item": write.item}} for write in self._prepare(wanted)}
            )

    def purge(self, keys: Iterable[Key[Record]]) -> None:
        """Delete without a condition, for records that nobody will want again."""
        self._write_unconditionally(
            {key: {"DeleteRequest": {"Key": codec.key_attributes(key)}} for key in keys}
        )

    def _transact(self, writes: "list[_Write[R]]", delete: Sequence[Record]) -> bool:
        deleted = [place(record).key for record in delete]
        actions = [
            {"Put": self._action(write.unsaved.version, Item=write.item)} for write in writes
        ] + [
            {"Delete": self._action(record.version, Key=codec.key_attributes(key))}
            for record, key in zip(delete, deleted, strict=True)
        ]
        try:
            self._aws.call("dynamodb", "transact_write_items", TransactItems=actions)
        except Refused as refusal:
            if refusal.reason in _INVALID:
                raise _rejected(writes[0].key if writes else deleted[0], refusal) from refusal
            if refusal.reason != "TransactionCanceledException":
                raise
            found = self.find(write.key for write in writes)
            current = [found.get_or_raise(write.key) for write in writes]
            if not any(map(_Write.is_in, writes, current)):
                self._drop_bodies(zip(writes, current, strict=True))
                return False
        finally:
            self.recent.evict([*(write.key for write in writes), *deleted])
        return True

    def _prepare(self, records: Sequence[R]) -> "list[_Write[R]]":
        return [_Write(record) for record in self._bodies.upload_large(records)]

    def _send(self, writes: "dict[int, _Write[R]]") -> None:
        """Try each write once, and have it note how that went."""
        # One call can't name a key twice. A later write to a key isn't sent, but marked in doubt,
        # so that it reads the item and finds the earlier write there.
        first = {write.key: write for write in reversed(writes.values())}
        for write in writes.values():
            write.is_in_doubt = write is not first[write.key]

        def send(chunk: Sequence[_Write[R]]) -> None:
            try:
                for write, error in zip(chunk, self._put(chunk), strict=True):
                    write.note_answer(error)
            except Unavailable as fault:
                for write in chunk:
                    write.fault, write.is_in_doubt = fault, True
            except Refused as refusal:
                for write in chunk:
                    write.was_resent |= refusal.was_resent
                    write.note_answer(refusal)

        unique = [write for write in writes.values() if not write.is_in_doubt]
        self._aws.each(send, chunks(unique, self._writes_per_call))

    def _put(self, writes: "Sequence[_Write[R]]") -> list[Busy | Refused | None]:
        """Make one call, and return each write's own error."""
        if len(writes) == 1:
            [write] = writes
            self._call("put_item", Item=write.item, **conditions.expression(write.unsaved.version))
            return [None]
        operation = "batch_execute_statement"
        batch = [conditions.statement(self._name, write.item, write.unsaved) for write in writes]
        answer = self._aws.call("dynamodb", operation, Statements=batch)
        for write in writes:
            write.was_resent |= was_resent(answer)
        errors = (response.get("Error") for response in answer["Responses"])
        return [e and fault_of(operation, e["Code"], e.get("Message", "")) for e in errors]

    def _resolve_doubts(self, writes: "dict[int, _Write[R]]") -> dict[int, Saved[R]]:
        """Read what became of writes that are in doubt. Any left out must be resent."""
        found = self.find(write.key for write in writes.values())
        results: dict[int, Saved[R]] = {}
        losers = []
        for n, write in writes.items():
            current = found.get(write.key)
            if write.key in found.unreadable:
                results[n] = Saved(fault=found.unreadable[write.key])
            elif write.is_in(current):
                results[n] = Saved(write.record)
            elif (write.was_resent or write.fault) and write.is_untraceable(current):
                results[n] = Saved(fault=Unavailable("a write's outcome is unknown; try again"))
            elif (current.version if current else "") != write.unsaved.version:
                results[n] = Saved(rival=current)
                losers.append((write, current))
            elif write.fault:
                results[n] = Saved(fault=write.fault)
        self._drop_bodies(losers)
        return results

    def _drop_bodies(self, losers: "Iterable[tuple[_Write[R], Record | None]]") -> None:
        # An object that is left behind goes when its queue is deleted.
        with best_effort("delete the bodies of writes that lost"):
            self._bodies.delete_dropped((write.record, current) for write, current in losers)

    def _action(self, version: str, **target: Any) -> dict[str, Any]:
        return {"TableName": self._name, **target, **conditions.expression(version)}

    def _write_unconditionally(self, requests: dict[Key[Record], dict[str, Any]]) -> None:
        def send(chunk: Sequence[dict[str, Any]]) -> None:
            left = {self._name: list(chunk)}
            for _ in throttle_tries():
                answer = self._aws.call("dynamodb", "batch_write_item", RequestItems=left)
                if not (left := answer.get("UnprocessedItems", {})):
                    break

        self._aws.each(send, chunks(list(requests.values()), _WRITES_PER_CALL))
        self.recent.evict(requests)


class _Write(Generic[R]):
    """One conditional write, and what is known so far of how it went."""

    def __init__(self, record: R) -> None:
        self._token = secrets.token_urlsafe(6)
        self.was_resent = False
        self.outcome: Saved[R] | None = None
        """Set once DynamoDB's answer has settled it."""
        self.is_in_doubt = False
        """The item must be read to tell how it went. Without this or an outcome, it is resent."""
        self.fault: Unavailable | None = None
        """Set if its whole call failed, although that was retried."""
        version = (record.version + self._token)[-_TOKEN_CHARS * _TOKENS_KEPT :]
        self.unsaved = record
        self.item = codec.to_item(replace(record, version=version))
        self.record = replace(record, version=version, labels=codec.labels_of(self.item))
        self.key = codec.key_of(self.item, Record)

    def note_answer(self, error: Busy | Refused | None) -> None:
        """Set the outcome from DynamoDB's answer, or leave the write in doubt or to be resent."""
        if error is None:
            self.outcome = Saved(self.record)
        elif isinstance(error, Busy):
            self.was_resent |= not error.changed_nothing
        elif error.reason in _CONDITION_FAILED:
            self.is_in_doubt = True
        elif error.reason in _INVALID:
            self.outcome = Saved(fault=_rejected(self.key, error))
        else:
            self.outcome = Saved(fault=error)

    def is_in(self, current: Record | None) -> bool:
        return current is not None and self._token in current.version

    def is_untraceable(self, current: Record | None) -> bool:
        """Whether later writes pushed out the token that was read, and so perhaps this one's."""
        return current is not None and self.unsaved.version[-_TOKEN_CHARS:] not in current.version


def _rejected(key: Key[Record], refusal: Refused) -> BadRecord:
    logger.error("could not store %s: %s (%s)", key.pk, refusal.reason, refusal.detail)
    return BadRecord(f"DynamoDB won't store the item {key.pk}: {refusal.reason}")


def _decide(change: Callable[[int, R], R], index: int, old: R) -> Updated[R]:
    try:
        return Updated(old, change(index, old))
    except RunlaneError as error:
        return Updated(old, old, error)
