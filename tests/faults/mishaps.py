"""What can happen to one call to storage."""

import uuid
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

from runlane_core.stores.faults import Refused, fault_of

CONDITIONAL_WRITES = {"put_item", "delete_item", "batch_execute_statement", "transact_write_items"}
WRITES = {*CONDITIONAL_WRITES, "batch_write_item"}
SQS_BATCHES = {"send_message_batch", "delete_message_batch", "change_message_visibility_batch"}
BATCHES = {*SQS_BATCHES, "batch_execute_statement", "batch_get_item", "batch_write_item"}


@dataclass(frozen=True)
class Call:
    operation: str
    parameters: dict
    send: Callable
    """Makes the call, with any parameters that are given replaced."""
    request: object


@dataclass(frozen=True, kw_only=True)
class Mishap:
    """Strikes a request's nth call, from 0, counting only the calls that it can strike."""

    at: int = 0
    writes_only: bool = False
    """Conditional ones, that is."""

    def can_strike(self, operation):
        return operation in CONDITIONAL_WRITES or not self.writes_only

    def strikes(self, number):
        return number == self.at

    def strike(self, call):
        raise NotImplementedError


@dataclass(frozen=True, kw_only=True)
class Crash(Mishap):
    after: bool = False

    def strike(self, call):
        if self.after:
            _send_unheard(call)
        call.request.crash()


@dataclass(frozen=True, kw_only=True)
class Throttling(Mishap):
    """Outlasts the wait for it, for some calls in a row."""

    calls: int = 1

    def strikes(self, number):
        return self.at <= number < self.at + self.calls

    def strike(self, call):
        raise _refusal(call, "ThrottlingException")


@dataclass(frozen=True, kw_only=True)
class LostReply(Mishap):
    """The call is made, and botocore makes it again, perhaps after others have had a turn."""

    meanwhile: tuple[str, ...] = ()

    def can_strike(self, operation):
        return operation != "invoke" and super().can_strike(operation)  # That is never resent.

    def strike(self, call):
        is_transaction = call.operation == "transact_write_items"
        same = {"ClientRequestToken": str(uuid.uuid4())} if is_transaction else {}
        _send_unheard(call, **same)
        call.request.let_in(self.meanwhile)
        resent = {"ResponseMetadata": {"RetryAttempts": 1}}
        try:
            return call.send(**same) | resent
        except Refused as refusal:
            refusal.was_resent = True
            raise


@dataclass(frozen=True, kw_only=True)
class Timeout(Mishap):
    """The caller gives up, but the call takes effect: at once, or some steps later."""

    steps_late: int = 0

    def strike(self, call):
        if self.steps_late:
            call.request.leave_behind(lambda: _send_unheard(call), self.steps_late)
        else:
            _send_unheard(call)
        raise _refusal(call, "RequestTimeout")


@dataclass(frozen=True, kw_only=True)
class Race(Mishap):
    """Requests that want the same thing run first, and then so many steps of any kind."""

    meanwhile: tuple[str, ...] = ()
    steps: int = 0

    def strike(self, call):
        call.request.let_in(self.meanwhile)
        call.request.stall(self.steps)
        return call.send()


@dataclass(frozen=True, kw_only=True)
class TransactionConflict(Mishap):
    """A transaction is under way on the item, so the write is turned away."""

    def can_strike(self, operation):
        return operation in CONDITIONAL_WRITES

    def strike(self, call):
        match call.operation:
            case "batch_execute_statement":
                return _some_statements(call, "TransactionConflict", first_failure=0)
            case "transact_write_items":
                raise _refusal(call, "TransactionCanceledException")
        raise _refusal(call, "TransactionConflictException")


@dataclass(frozen=True, kw_only=True)
class PartialFailure(Mishap):
    """Every other entry of a batch fails, inside a 200, for some batches in a row."""

    first_failure: int = 0
    calls: int = 1

    def can_strike(self, operation):
        return operation in BATCHES

    def strikes(self, number):
        return self.at <= number < self.at + self.calls

    def strike(self, call):
        if call.operation == "batch_execute_statement":
            return _some_statements(call, "ThrottlingError", self.first_failure)
        if call.operation in SQS_BATCHES:
            sent, failed = _split(call.parameters["Entries"], self.first_failure)
            answer = call.send(Entries=sent) if sent else {}
            failures = [{"Id": each["Id"], "SenderFault": False} for each in failed]
            return answer | {"Failed": answer.get("Failed", []) + failures}

        [(table, wanted)] = call.parameters["RequestItems"].items()
        is_read = call.operation == "batch_get_item"
        sent, failed = _split(wanted["Keys"] if is_read else wanted, self.first_failure)
        if not sent:  # DynamoDB answers 200 only if it has done some of the work.
            return call.send()

        def items(entries):
            return {table: wanted | {"Keys": entries} if is_read else entries} if entries else {}

        left = "UnprocessedKeys" if is_read else "UnprocessedItems"
        answer = call.send(RequestItems=items(sent))
        if also := answer[left].get(table):  # The emulator hands some back by itself.
            failed = [*failed, *(also["Keys"] if is_read else also)]
        return answer | {left: items(failed)}


def _some_statements(call, code, first_failure):
    statements = call.parameters["Statements"]
    sent, failed = _split(statements, first_failure)
    answers = iter(call.send(Statements=sent)["Responses"] if sent else ())
    failure = {"Error": {"Code": code}}
    return {"Responses": [failure if each in failed else next(answers) for each in statements]}


def _split(entries, first_failure):
    return entries[1 - first_failure :: 2], entries[first_failure::2]


def _send_unheard(call, **changed):
    with suppress(Refused):
        call.send(**changed)


def _refusal(call, code):
    return fault_of(call.operation, code)
