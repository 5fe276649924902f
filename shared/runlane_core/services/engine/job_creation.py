"""Storing new jobs and batches. Every insert comes through here."""

from collections.abc import Sequence
from typing import Any

from runlane_core.backend import Backend
from runlane_core.records.base import Change
from runlane_core.records.jobs import Batch, Job
from runlane_core.rules import merging
from runlane_core.services.engine import keyed_creation, taken_ids, turns
from runlane_core.services.engine.after_write import after_write
from runlane_core.stores.recovery import best_effort
from runlane_core.stores.table import Saved
from runlane_core.stores.tickets import YOUNG_MS


def create(
    backend: Backend, records: Sequence[Job | Batch], *, may_be_repeats: bool = False
) -> list[Saved[Job | Batch]]:
    """Store each record unless its id or its key is taken, and make new jobs known to workers.

    One that isn't stored gets what it was a duplicate of as its `rival`. `may_be_repeats` is for
    records from orders and events, which can be built more than once.
    """
    keyed = {n: r for n, r in enumerate(records) if isinstance(r, Job) and merging.digest_of(r)}
    plain = {n: record for n, record in enumerate(records) if n not in keyed}
    outcomes: dict[int, Saved[Any]] = {}
    outcomes.update(zip(plain, _insert(backend, [*plain.values()], may_be_repeats), strict=True))
    if keyed:
        made = keyed_creation.create(backend, [*keyed.values()], may_be_repeats=may_be_repeats)
        outcomes.update(zip(keyed, made, strict=True))
    return [outcomes[n] for n in range(len(records))]


def _insert(
    backend: Backend, records: list[Job | Batch], may_be_repeats: bool
) -> list[Saved[Job | Batch]]:
    records = turns.assign(backend, [Change(None, record) for record in records])
    outcomes, ticketed = _save(backend, records)
    if any(saved.rival for saved in outcomes):
        outcomes = _past_taken_ids(backend, records, outcomes, may_be_repeats)
    made = [Change(None, saved.record) for saved in outcomes if isinstance(saved.record, Job)]
    after_write(backend, made, ticketed=ticketed)
    if repeats := [r for r, saved in zip(records, outcomes, strict=True) if saved.rival]:
        turns.give_back(backend, (record for record in repeats if isinstance(record, Job)))
    return outcomes


def _past_taken_ids(
    backend: Backend,
    records: list[Job | Batch],
    first_tries: list[Saved[Job | Batch]],
    may_be_repeats: bool,
) -> list[Saved[Job | Batch]]:
    """Each record whose id was taken is a duplicate, or is saved in place of what had the id."""
    outcomes = first_tries.copy()
    lost = {n: (records[n], saved.rival) for n, saved in enumerate(outcomes) if saved.rival}
    uses = taken_ids.interpret(backend, list(lost.values()), may_be_repeats=may_be_repeats)
    again = {}
    for n, use in zip(lost, uses, strict=True):
        outcomes[n] = Saved(rival=use.record)
        if use.is_free:
            again[n] = use.in_its_place(records[n])
    for n, saved in zip(again, backend.table.save_all(list(again.values())), strict=True):
        outcomes[n] = saved
    return outcomes


def _save(
    backend: Backend, records: list[Job | Batch]
) -> tuple[list[Saved[Job | Batch]], list[str]]:
    """Save records. A single job's ticket is sent meanwhile, and then its id is returned too."""
    job = records[0] if len(records) == 1 else None
    if not (isinstance(job, Job) and job.is_claimable):
        return backend.table.save_all(records), []

    def send() -> None:
        with best_effort("send tickets"):
            backend.tickets.send_for(job.queue_id, [job])

    began_at = backend.clock.now()
    _, outcomes = backend.aws.both(send, lambda: backend.table.save_all(records))
    # A claim drops the ticket if it finds an earlier job with this id, or none for too long.
    is_good = outcomes[0].record and backend.clock.now() - began_at < YOUNG_MS // 2
    return outcomes, [job.id] if is_good else []
