"""A recorded step is never lost or changed, so it never runs again, and only a holder records one.

What each log should say is worked out here from the writes, by the rules in docs/steps.md.
"""

from collections import Counter, defaultdict
from itertools import takewhile

from runlane_core.models.jobs import Status
from runlane_core.records.base import replace
from runlane_core.records.jobs import Job
from runlane_core.records.steps import Orphans, StepChunk, Watcher
from runlane_core.rules import step_log, waits
from runlane_core.stores import layout
from runlane_core.stores.placement import place
from tests.faults.cluster import MAX_SKEW_MS
from tests.faults.features.feature import Feature
from tests.faults.promises import keep


class Logs(Feature):
    def __init__(self, sim):
        super().__init__(sim)
        self.from_steps = {}
        """The `from_step` of each retry that had one."""
        self.old_claims = []
        """The luck of each claim that doesn't know steps."""
        self.on_entry = []
        """Other audits. Each gets the write, the new entry, and the entries before it."""
        self.on_forgetting = []
        """Each gets the job, and the entries that an operator has had forgotten."""
        self.families = set()
        self._entries = defaultdict(dict)
        """By family and number, those that count now."""
        self._lengths = Counter()
        self._as_of = {}
        self._published = Counter()

    def is_before(self, time):
        """By every clock."""
        return self._sim.clock.now() + MAX_SKEW_MS < time

    def length_of(self, job):
        return self._lengths[family_id(job)]

    def entries_of(self, job):
        return list(self._entries[family_id(job)].values())

    def check_write(self, write):
        old, new = write.old, write.new
        if isinstance(old, StepChunk) and new:
            keep(1, old.entries == new.entries, "recorded steps were overwritten")
        if isinstance(new, Job) and not isinstance(old, Job):
            self._published[new.queue_id] -= new.task == "receipt"
        if not (isinstance(old, Job) and isinstance(new, Job) and (old.steps or new.steps)):
            return
        self.families.add(family_id(new))
        self._check_kept(step_log.of(old), step_log.of(new), family_id(new))
        if new.run > old.run:
            self._retry(old, self.from_steps.get(write.request))
        elif new.flow != old.flow:
            self._entries[family_id(new)].clear()
        for number, entry in enumerate(new.steps.latest, new.steps.first):
            if number >= step_log.of(old).length:
                self._add(write, number, entry)
        self._as_of[new.version] = dict(self._entries[family_id(new)])
        if new.lease and not old.lease and self.entries_of(new):
            is_old = any(luck is write.request.luck for luck in self.old_claims)
            keep(1, not is_old, "recorded steps went to a worker that would run them again")
        if new.suspension and not old.suspension:
            keep(5, new.lease is None and not new.is_parked, "a suspended job holds something")
            keep(4, new.expires_at is None, "a suspended job can expire")

    def check_page(self, job, page):
        """What a worker reads is all that had been recorded, and nothing else."""
        wanted = self._as_of.get(job.version, {})
        read = [(each.number, each.name, each.index, each.status) for each in page.items]
        stored = [(number, each.name, each.index, each.status) for number, each in wanted.items()]
        keep(1, read == stored, f"a log reads as {read}, not {stored}")
        if not self._ledger.is_deleted(job):
            keep(1, not any(each.truncated for each in page.items), "a step's result is gone")

    def check_outcome(self):
        for queue_id, missing in self._published.items():
            is_once = not missing or queue_id in self._ledger.deleted_queues
            keep(1, is_once, "what a step published wasn't made exactly once")
        stored = self._ledger.stored()
        gone = self.families - {family_id(each) for each in stored if isinstance(each, Job)}
        for each in stored:
            keep(7, not isinstance(each, Orphans), "a removed job's children were left")
            keep(7, getattr(each, "family_id", None) not in gone, "a removed job's steps were left")
            if isinstance(each, Job) and each.child and each.child.family.id in gone:
                keep(7, each.purge_at, "a removed job's child is kept for ever")
            if isinstance(each, Watcher):
                keep(7, place(each).expires_at and self._was_late(each), "a watcher was left")

    def _was_late(self, watcher):
        """Whether it was written after the job's wait had ended."""
        key, is_wanted, is_late = place(watcher).key, False, False
        for write in self._sim.cluster.history.writes:
            if (
                isinstance(write.old or write.new, Job)
                and (write.old or write.new).id == watcher.job_id
            ):
                job = write.new if isinstance(write.new, Job) else None
                is_wanted = key in [place(each).key for each in waits.watchers_of(job)]
            elif write.new == watcher:
                is_late = not is_wanted
        return is_late

    def _check_kept(self, old, new, family):
        if new.first == old.first:
            is_kept = new.latest[: len(old.latest)] == old.latest
        else:
            chunk = self._ledger.get(layout.step_chunks(family).key(layout.chunk_name(new.first)))
            is_kept = chunk and (chunk.first, chunk.entries) == (old.first, old.latest)
        keep(1, is_kept, "a recorded step was lost or changed")

    def _add(self, write, number, entry):
        old, request = write.old, write.request
        if old.suspension:
            keep(2, entry.kind == "sleep" == old.suspension.kind, "a suspended job recorded a step")
        else:
            report = request.intent.reports.get(old.lease and old.lease.token)
            is_held = report and request.began_at - MAX_SKEW_MS < old.lease.expires_at
            keep(2, is_held, "a step was recorded without the lease")
            keep(1, report["position"] == number, "a report was recorded twice")
            for item in report.get("items", ()):
                self._published[old.queue_id] += len(item.get("publish", ()))
            if entry.kind == "step":
                wanted = entry.attempt if entry.status == "retrying" else 1
                keep(4, write.new.attempts == wanted, "a step's attempts were miscounted")

        before = self.entries_of(old)
        own = [each for each in before if _name(each) == _name(entry)]
        is_over = any(each.status in ("completed", "failed") for each in own)
        keep(1, not is_over, "a recorded step ran again")
        if entry.kind == "sleep" and entry.status == "completed":
            is_due = request.intent.kind == "wake" or entry.until <= write.at + MAX_SKEW_MS
            keep(
                3,
                is_due and all(each.until == entry.until for each in own),
                "a sleep was cut short",
            )
        if entry.kind == "gather" and entry.status == "completed":
            has_failed = any(each.has_failure and each.status != "reopened" for each in own)
            keep(1, not has_failed, "a gather with a failure counts as completed")
        for audit in self.on_entry:
            audit(write, entry, before)
        self._entries[family_id(old)][number] = entry
        self._lengths[family_id(old)] = number + 1

    def _retry(self, job, from_step):
        entries = self._entries[family_id(job)]
        reopened = [number for number, entry in entries.items() if entry.status == "retrying"]
        if job.status is Status.DEAD:
            reopened += self._fatal_failures(job)
        entries |= {number: replace(entries[number], status="reopened") for number in reopened}
        if from_step:
            first = next((n for n, e in entries.items() if _name(e) == (from_step, 0)), None)
            keep(1, first is not None, "a job was retried from a step that it doesn't have")
            forgotten = [entries.pop(number) for number in [*entries] if number >= first]
            for audit in self.on_forgetting:
                audit(job, forgotten)
        elif job.status is Status.COMPLETED:
            entries.clear()

    def _fatal_failures(self, job):
        """Those of the last step that was recorded. A later step may have been a compensation."""
        entries = self._entries[family_id(job)]
        numbers = range(self.length_of(job) - 1, -1, -1)
        last = entries.get(self.length_of(job) - 1)
        tail = [*takewhile(lambda n: n in entries and _name(entries[n]) == _name(last), numbers)]
        has_result = [n for n in tail if entries[n].status in ("failed", "collected")]
        failures = [
            n for n in has_result if entries[n].status == "failed" or entries[n].has_failure
        ]
        return [number for number in has_result if failures and number >= min(failures)]


def family_id(job):
    return step_log.family_of(job).id


def _name(entry):
    return entry.name, entry.index
