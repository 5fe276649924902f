"""Shows that the fault test can fail: takes one of the engine's safeguards away at a time.

    python -m tests.faults.mutants [WORD]...

Words choose the mutants whose names hold them. The engine is patched in this process only.
"""

import logging
import sys
from types import SimpleNamespace
from unittest.mock import patch

from runlane_core.backend import Backend
from runlane_core.clock import Deadline
from runlane_core.records.base import replace
from runlane_core.records.counts import CountedChanges, Counts, TaskTotals
from runlane_core.records.flow_control import KeyWindow, Lock, RateWindow, Slot
from runlane_core.records.jobs import Batch, DiscardedJob, Job
from runlane_core.records.orders import HasOutbox
from runlane_core.records.projects import Queue
from runlane_core.records.schedules import Schedule
from runlane_core.records.steps import Signal, SignalMark
from runlane_core.records.tasks import KeyHolder
from runlane_core.records.workers import ClaimReceipt
from runlane_core.rules import crashes, ids, merging, new_jobs, step_log, transitions, waits
from runlane_core.services.accounts import access
from runlane_core.services.engine import job_updates, keyed_creation, lease_expiry, suspensions
from runlane_core.services.events import emit, ingest, triggers
from runlane_core.services.maintenance import deletion, reap, stream, stream_steps
from runlane_core.services.push.in_flight import InFlightJobs
from runlane_core.services.scheduling import backfill
from runlane_core.services.workers import direct_claim, leasing
from runlane_core.services.workers.claim_receipts import Receipt
from runlane_core.stores import codec, table
from runlane_core.stores.faults import Refused
from runlane_core.stores.table import Table
from tests.faults import scenes
from tests.faults.features import key_rates, schedules, task_totals
from tests.faults.features import scenes as features
from tests.faults.features.steps import scenes as steps
from tests.faults.machine import Runlane, explore
from tests.faults.sweep import sweep

MOST_RUNS = 1000

# Chance takes hundreds of runs to land on these writes, so they are struck in turn instead.
SCENES = {
    "the condition on taking a slot": scenes.claim_by_name,
    "the condition on taking rate": scenes.claim_the_last_of_the_rate,
    "the condition on taking a key's rate": key_rates.claim_the_last_of_a_keys_rate,
    "the condition on a claim's receipt": scenes.claim_by_name,
    "knowing one's own write after a lost reply": scenes.claim,
    "the report before a last attempt": scenes.give_back_what_never_started,
    "a direct claim's answer to its repeat": scenes.claim_directly,
    "the conditions on counting": scenes.count_and_finish_a_batch,
    "the id that a backfill gives its job": schedules.backfill_twice,
    "the last chunk that totals note": task_totals.add_up_chunks,
    "the dispatcher's heartbeats": features.push_to_a_slow_target,
    "the reaper's wake for a queue that pushes": features.submit_to_a_queue_that_pushes,
    "the id that an event gives its job": features.ingest_events,
    "the check of an event's sender": features.send_an_event,
    "the key of an emitted event": features.announce_ends,
    "unlisting a trigger before its rule goes": features.delete_a_trigger,
    "the condition on taking a lock": features.take_a_lock,
    "a bulk call's wait for the index": features.cancel_in_bulk,
    "the condition on discarding": features.discard_in_bulk,
    "the wait before a deletion is done with": features.delete_a_queue,
    "the condition on moving a key's holder": features.take_a_unique_key,
    "the end that frees a unique key": features.take_a_unique_key,
    "the marker of a debounced submit": features.replace_a_debounced_payload,
    "a debounced job's wait for the one before": features.make_a_successor,
    "the stream's release of a debounced job": features.fail_before_a_successor,
    "cancelling a debounced job's stale retry": features.supersede_a_retry,
    "a key's holder that knows the job before": features.discard_a_successor,
    "the condition on recording a step": steps.record_a_step_that_publishes,
    "a step's chunk": steps.record_a_step_that_fills_a_chunk,
    "keeping steps from a worker that doesn't know them": steps.claim_without_knowing_steps,
    "the attempt that a step's suspension gives back": steps.end_a_sleep,
    "a suspended step's look at what it waits for": steps.suspend_for_a_signal,
    "the condition on numbering a step's signal": steps.signal_several_jobs,
    "the stream's resuming of a signal's steps": steps.signal_several_jobs,
    "the key of the signal that an event sends a step": steps.signal_by_trigger,
    "the id of a step's child": steps.start_children,
    "the wait of a step's child for its dependencies": steps.start_a_child_with_a_dependency,
    "the stream's look at steps' children": steps.end_the_last_child,
    "a step's failure in an earlier part of its gather": steps.wait_again_between_a_gathers_parts,
    "cancelling a step's children": steps.cancel_a_family,
    "running a step's failed children again": steps.run_failed_children_again,
    "the TTL of a removed step's children": steps.discard_a_parent,
    "deleting a removed job's steps": steps.delete_a_queue_of_suspended_jobs,
}


def main(words):
    logging.disable()
    chosen = [name for name in MUTANTS if not words or any(word in name for word in words)]
    if not chosen:
        sys.exit("no mutant has any of these words in its name")
    missed = 0
    for name in chosen:
        broken = verdict_on(name, runs=MOST_RUNS)
        missed += broken is None
        print(f"{'caught' if broken else 'MISSED'}  {name}: {broken or ''}"[:160], flush=True)
    sys.exit(f"{missed} of {len(chosen)} were missed" if missed else 0)


def verdict_on(name, *, runs):
    """The check that fails without a safeguard, or None if none does."""
    with MUTANTS[name]:
        try:
            if name in SCENES:
                sweep(SCENES[name])
            explore(Runlane, runs=runs, seed=0, shrink=False)
        except AssertionError as broken:
            return str(broken).partition("\n")[0]
    return None


def _unconditional_saves(kind, *, when=lambda write: True):
    conditional = Table._put

    def put_one(self, write):
        if not (isinstance(write.record, kind) and when(write)):
            try:
                return conditional(self, [write])[0]
            except Refused as refusal:
                return refusal
        self._call("put_item", Item=write.item)
        return None

    return patch.object(Table, "_put", lambda self, writes: [put_one(self, w) for w in writes])


def _unconditional_in_transactions(*kinds):
    conditional = Table._action

    def action(self, version, **target):
        if "Item" in target and isinstance(codec.from_item(target["Item"]), kinds):
            return {"TableName": self._name, **target}
        return conditional(self, version, **target)

    return patch.object(Table, "_action", action)


class _Forgetful(Receipt):
    def held_among(self, _):
        return []


def _holds_with_any_token(job, *, token, now):
    return job.lease is not None and now < job.lease.expires_at


def _holds_for_ever(job, *, token, now):
    return job.lease is not None and job.lease.token == token


def _never_awaited(job, *, reports_starts):
    return "unreported" if reports_starts else "assumed"


def _retry_and_keep_the_token(job, retry=transitions.retry, **fields):
    return replace(retry(job, **fields), expired_token=job.lease and job.lease.token)


def _release_for_an_attempt(job, release=transitions.release, **fields):
    return replace(release(job, **fields), attempts=job.attempts)


def _suspend_for_an_attempt(job, now, suspend=transitions._suspend):
    return replace(suspend(job, now), attempts=job.attempts)


def _due_without_orders(record):
    return min(filter(None, (record.wakes_at, record.check_at)), default=None)


def _with_random_ids(module):
    random_ids = SimpleNamespace(derived_id=lambda *_: ids.new_id())
    return patch.object(module, "ids", random_ids)


MUTANTS = {
    "the condition on making a job": _unconditional_saves(
        Job, when=lambda w: not w.unsaved.version
    ),
    "the condition on starting a job": _unconditional_saves(Job, when=lambda w: w.record.lease),
    "the condition on ending a job": _unconditional_saves(Job, when=lambda w: w.record.ended_at),
    "the condition on taking a slot": _unconditional_saves(Slot),
    "the condition on taking rate": _unconditional_saves(RateWindow),
    "the condition on taking a key's rate": _unconditional_saves(KeyWindow),
    "the condition on firing a schedule": _unconditional_saves(Schedule),
    "the condition on a claim's receipt": _unconditional_saves(ClaimReceipt),
    "a direct claim's answer to its repeat": patch.object(direct_claim, "Receipt", _Forgetful),
    "the conditions on counting": _unconditional_in_transactions(CountedChanges, Counts, Batch),
    "knowing one's own write after a lost reply": patch.object(
        table._Write, "is_in", lambda *_: False
    ),
    "the check of a lease's token": patch.object(transitions, "holds", _holds_with_any_token),
    "the check of a lease's expiry": patch.object(transitions, "holds", _holds_for_ever),
    "the attempt that a release gives back": patch.object(
        transitions, "release", _release_for_an_attempt
    ),
    "the report before a last attempt": patch.object(crashes, "start_for", _never_awaited),
    "the retry that rules out a late success": patch.object(
        transitions, "retry", _retry_and_keep_the_token
    ),
    "the check of a pause": patch.object(Queue, "is_paused", lambda *_: False),
    "the tick's look at outboxes": patch.object(HasOutbox, "due_at", property(_due_without_orders)),
    "reclaiming slots": patch.object(lease_expiry, "reclaim", lambda *_: False),
    "the check of a job's tenant": patch.object(access, "_if_visible", lambda *given: given[2]),
    "the dispatcher's heartbeats": patch.object(InFlightJobs, "_heartbeat", lambda _: None),
    "the reaper's wake for a queue that pushes": patch.object(
        reap, "notify", SimpleNamespace(wake_dispatcher=lambda *_: None)
    ),
    "the id that an event gives its job": _with_random_ids(ingest),
    "the check of an event's sender": patch.object(ingest, "_is_foreign", lambda *_: False),
    "the key of an emitted event": _with_random_ids(emit),
    "unlisting a trigger before its rule goes": patch.object(
        triggers, "_withdraw", lambda backend, trigger: backend.bus.remove_rule(trigger)
    ),
    "the id that a backfill gives its job": _with_random_ids(backfill),
    "the last chunk that totals note": patch.object(
        TaskTotals, "last_chunk", property(lambda _: 0, lambda *_: None)
    ),
    "the condition on taking a lock": _unconditional_saves(Lock),
    "a bulk call's wait for the index": patch.object(Backend, "index_wait", lambda _: Deadline(0)),
    "the condition on discarding": _unconditional_saves(DiscardedJob),
    "the wait before a deletion is done with": patch.object(deletion, "_SETTLE_MS", 0),
    "the condition on moving a key's holder": _unconditional_in_transactions(KeyHolder),
    "the end that frees a unique key": patch.object(
        merging, "takes_submits", lambda job: job.execution is None
    ),
    "the marker of a debounced submit": patch.object(
        keyed_creation._Key, "can_repeat", lambda *_: False
    ),
    "a debounced job's wait for the one before": patch.object(
        merging, "begin", lambda job, _, begin=merging.begin, **now: begin(job, None, **now)
    ),
    "the stream's release of a debounced job": patch.object(
        stream, "update_debounced", lambda *_: None
    ),
    "cancelling a debounced job's stale retry": patch.object(Job, "is_stale_retry", False),
    "a key's holder that knows the job before": patch.object(
        keyed_creation, "_previous", lambda *_: None
    ),
    "the condition on recording a step": _unconditional_saves(
        Job, when=lambda w: w.record.steps and w.record.lease
    ),
    "a step's chunk": patch.object(job_updates, "_history", lambda _: []),
    "keeping steps from a worker that doesn't know them": patch.object(
        leasing, "_without_steps", lambda _, jobs: jobs
    ),
    "the attempt that a step's suspension gives back": patch.object(
        transitions, "_suspend", _suspend_for_an_attempt
    ),
    "a suspended step's look at what it waits for": patch.object(
        suspensions, "_moves_for", lambda *_: []
    ),
    "the condition on numbering a step's signal": _unconditional_in_transactions(
        Signal, SignalMark
    ),
    "the stream's resuming of a signal's steps": patch.object(
        stream_steps, "resume_receivers", lambda *_: None
    ),
    "the key of the signal that an event sends a step": _with_random_ids(ingest),
    "the id of a step's child": patch.object(new_jobs, "id_for", lambda *_: ids.new_id()),
    "the wait of a step's child for its dependencies": patch.object(
        waits, "with_dependencies", lambda job: job
    ),
    "the stream's look at steps' children": patch.object(
        stream_steps, "end_waits", lambda *_: None
    ),
    "a step's failure in an earlier part of its gather": patch.object(
        step_log, "_is_next_part", lambda previous, _: previous.status == "collected"
    ),
    "cancelling a step's children": patch.object(step_log, "cancel_children", lambda log: log),
    "running a step's failed children again": patch.object(waits, "is_due_again", lambda *_: False),
    "the TTL of a removed step's children": patch.object(waits, "orphaned", lambda job: job),
    "deleting a removed job's steps": patch.object(stream_steps, "_delete_log", lambda *_: None),
}

if __name__ == "__main__":
    main(sys.argv[1:])
