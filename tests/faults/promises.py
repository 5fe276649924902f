"""The promises that each write to the table must keep.

1. Nothing accepted is lost.   2. One holder.   3. Never early, never dropped.
4. Only running counts.   5. Limits hold everywhere.   6. Tenants are sealed.
7. Nothing runs when idle.

`outcome` has what can be judged only once everything has settled.
"""

from math import inf

from runlane_core.models.jobs import Status
from runlane_core.records.base import replace
from runlane_core.records.flow_control import Slot
from runlane_core.records.jobs import Batch, DiscardedJob, Job
from runlane_core.records.schedules import Schedule
from runlane_core.records.tasks import MergedSubmit
from runlane_core.rules import step_log
from runlane_core.stores import layout
from tests.faults.cluster import MAX_SKEW_MS
from tests.faults.ledger import Start, label_of
from tests.support.world import MINUTE

_EXECUTION_STATUSES = {"rejected": "failed", "suspended": "released"}


def keep(promise, holds, otherwise):
    assert holds, f"promise {promise}: {otherwise}"


def audit(ledger, history):
    """Check the writes that haven't been checked yet, and enter them in the ledger."""
    for write in history.writes[ledger.writes_seen :]:
        ledger.apply(write)
        try:
            _check(ledger, write)
            for auditor in ledger.auditors:
                auditor(write)
        except AssertionError as broken:
            broken.add_note(f"by {write.request}\nold: {write.old}\nnew: {write.new}")
            raise


def _check(ledger, write):
    old, new = write.old, write.new
    caller, owner = write.request.intent.org_id, getattr(new or old, "org_id", None)
    keep(6, None in (caller, owner) or caller == owner, "a tenant changed another's record")
    if ledger.is_deleted(new or old) and not isinstance(new, Job):
        return
    keep(1, new or not isinstance(old, Job | Batch), "a job or a batch was removed")
    match old, new:
        case None | DiscardedJob() | MergedSubmit(), Job():
            _check_new_job(ledger, write)
        case Job(), DiscardedJob():
            keep(1, old.status is Status.DEAD, "a job that wasn't dead was discarded")
            keep(1, not old.pending, "a job was discarded before its follow-up was made")
        case Job(), Job():
            _check_job_change(ledger, write)
        case Batch(), Batch():
            _check_batch_change(ledger, write)
        case Slot(), _ if new is None or new.token != old.token:
            job = ledger.get(layout.job(old.job_id))
            is_needed = isinstance(job, Job) and any(
                each and each.token == old.token and write.at < each.expires_at
                for each in (job.lease, *job.slot_holds)
            )
            keep(5, not is_needed, "a running job lost its slot")
        case Schedule(), Schedule():
            _note_firings(ledger, write)


def _check_new_job(ledger, write):
    job = write.new
    ledger.queued_at[job.id] = write.at
    if job.scheduled_job_id:
        keep(3, job.scheduled_for <= write.at + MAX_SKEW_MS, "a schedule fired early")
    if label := ledger.labels.get(label_of(job)):
        delay_ms = label.spec.get("delay_ms", 0)
        is_on_time = job.run_at >= label.first_sent_at + delay_ms - MAX_SKEW_MS
        keep(3, is_on_time or not delay_ms, "a job's delay was cut short")


def _check_job_change(ledger, write):
    old, new, kind = write.old, write.new, write.request.intent.kind
    old_token, new_token = (job.lease and job.lease.token for job in (old, new))
    is_restart = new.run > old.run
    is_asked = kind in ("retry", "replay") or old.child  # Its parent's retry can run a child again.
    keep(2, is_asked or not is_restart, "a job that nobody retried started over")
    if new.status is Status.QUEUED and old.status is not Status.QUEUED:
        ledger.queued_at[new.id] = write.at
    if new.status.has_ended and not old.status.has_ended:
        ledger.endings[new.id] += 1
        ledger.completions[new.id] += new.status is Status.COMPLETED
    if old.status.has_ended and is_restart:
        ledger.revived_at[new.id] = write.at
    elif old.status.has_ended:
        may_change = ("version", "labels", "pending", "slot_holds", "steps", "child")
        unchanged = replace(new, **{name: getattr(old, name) for name in may_change}) == old
        keep(2, unchanged, "a job that had ended was changed")
    if kind == "replay" and is_restart and not old.child:
        keep(2, old.status is Status.DEAD, "a job that wasn't dead was replayed")

    expired_token = ledger.expired.get(new.id)
    if new_token or is_restart or new.status.has_ended:
        ledger.expired.pop(new.id, None)

    if new_token and new_token != old_token:
        _check_start(ledger, write)
    elif new_token:
        _check_renewal(ledger, write)
    elif old_token:
        _check_end_of_lease(ledger, write)
    elif new.settled_tokens != old.settled_tokens:
        _check_late_success(ledger, write, expired_token)
    else:
        is_kept = new.attempts == old.attempts or (is_restart and not new.attempts)
        keep(4, is_kept, "the attempts of a job that wasn't running changed")
        if new.status is Status.DEAD and old.status is not Status.DEAD:
            has_expired = old.expires_at and old.expires_at <= write.at + MAX_SKEW_MS
            has_dependencies = old.wait and old.wait.kind == "dependencies"
            keep(4, has_expired or has_dependencies, "a job died without running")


def _check_start(ledger, write):
    old, job, request = write.old, write.new, write.request
    keep(2, old.lease is None, "a job was leased over another lease")
    keep(2, job.lease.token not in ledger.starts, "a lease came back to life")
    keep(2, old.status is Status.QUEUED, f"a job that was {old.status} started")
    keep(3, old.run_at <= write.at + MAX_SKEW_MS, "a job started before run_at")
    is_wanted = not job.expires_at or request.began_at - MAX_SKEW_MS < job.expires_at
    keep(3, is_wanted, "a job started after expires_at")
    keep(4, job.attempts == old.attempts + 1 <= job.max_attempts, "an attempt was miscounted")

    queues = ledger.states_of_queue(job.queue_id, since_write=request.first_write)
    ledger.starts[job.lease.token] = Start(job, request, queues)
    latest_now = write.at + MAX_SKEW_MS
    is_paused = all(q.paused and latest_now < (q.paused_until or inf) for q in queues)
    keep(5, not is_paused, "a job started in a paused queue")
    if write.at < job.lease.expires_at:
        _check_concurrency(ledger, job, queues, write.at)
    _check_rate(ledger, queues)


def _check_concurrency(ledger, job, queues, now):
    running = [
        each
        for each in ledger.all(Job)
        if each.queue_id == job.queue_id and each.lease and now < each.lease.expires_at
    ]
    if job.concurrency_key:
        rivals = [each for each in running if each.concurrency_key == job.concurrency_key]
        keep(5, len(rivals) <= job.concurrency_limit, "a concurrency key's limit was passed")
    if _is_limited(queues):
        # A limit binds the claims that began after it was set.
        bound = [each for each in running if _is_limited(ledger.starts[each.lease.token].queues)]
        limit = max(queue.concurrency_limit for queue in queues)
        keep(5, len(bound) <= limit, "a queue's concurrency limit was passed")
    for name in job.lease.slots:
        slot = ledger.get(layout.slots(job.queue_id).key(name))
        keep(5, slot and slot.token == job.lease.token, "a job started without its slot")


def _is_limited(queues):
    return all(queue.concurrency_limit for queue in queues)


def _check_rate(ledger, queues):
    rate = queues[0].rate_limit
    if len(queues) > 1 or rate is None:
        return
    times = sorted(
        start.job.execution.started_at for start in ledger.starts.values() if start.queues == queues
    )
    spans = (last - first for first, last in zip(times, times[rate.limit :], strict=False))
    is_kept = all(span >= rate.period_ms - 2 * MAX_SKEW_MS for span in spans)
    keep(5, is_kept, "a queue's rate limit was passed")


def _check_renewal(ledger, write):
    old, new, request = write.old, write.new, write.request
    start = ledger.starts[old.lease.token]
    start.is_reported |= request.intent.reports.get(old.lease.token, {}).get("started", False)
    is_next_step = step_log.of(new).length > step_log.of(old).length
    keep(4, new.attempts == old.attempts or is_next_step, "a running job's attempts changed")
    timeout_at = new.execution.started_at + new.timeout_ms
    keep(2, new.lease.expires_at >= min(old.lease.expires_at, timeout_at), "a lease was shortened")
    if (new.lease.expires_at, new.progress) != (old.lease.expires_at, old.progress):
        _check_holder(old, request)
        is_awaited = start.job.lease.start == "awaited" and not start.is_reported
        keep(2, is_awaited or new.lease.expires_at <= timeout_at, "a lease outlasts its timeout")


def _check_holder(job, request):
    report = request.intent.reports.get(job.lease.token)
    keep(2, report, "another lease's token changed a job")
    is_in_time = request.began_at - MAX_SKEW_MS < job.lease.expires_at
    keep(2, is_in_time or report.get("outcome") == "succeeded", "an expired lease changed a job")


def _check_late_success(ledger, write, token):
    """The one exception to One holder."""
    old, new = write.old, write.new
    completion = write.request.intent.reports.get(token)
    keep(2, completion, "a lease that hadn't just expired changed a job")
    keep(2, completion["outcome"] == "succeeded", "a late report that was no success counted")
    keep(2, new.execution.status == "succeeded", "wrong outcome")
    is_next_step = new.flow != old.flow
    wanted = 0 if is_next_step else ledger.starts[token].job.attempts
    keep(4, new.attempts == wanted, "a late success was miscounted")
    ledger.starts[token].ended_by = completion
    ledger.expired.pop(new.id, None)


def _check_end_of_lease(ledger, write):
    old, new, request = write.old, write.new, write.request
    token, execution = old.lease.token, new.execution
    if new.settled_tokens != old.settled_tokens:
        _check_holder(old, request)
        ledger.starts[token].ended_by = completion = request.intent.reports[token]
        outcome = completion["outcome"]
        keep(2, execution.status == _EXECUTION_STATUSES.get(outcome, outcome), "wrong outcome")
        if new.is_waiting and "delay_ms" in completion:
            asked_for = request.began_at + completion["delay_ms"] - MAX_SKEW_MS
            keep(3, new.run_at >= asked_for, "a retry's delay was cut short")
    elif request.intent.kind in ("cancel", "retry") or (
        old.child and new.status is Status.CANCELLED
    ):
        return
    elif execution.status == "released" and execution.error is None:
        worker = ledger.get(layout.workers(old.org_id).key(execution.worker_id or "none"))
        keep(2, worker and worker.left_at, "a job was taken from a worker that hadn't left")
    else:
        _check_expiry(ledger, write)

    if execution.status == "released":
        keep(4, new.attempts == old.attempts - 1, "a release spent an attempt")
    elif execution.status == "failed":
        keep(4, new.attempts == old.attempts, "a failure was miscounted")
        is_rejected = (ledger.starts[token].ended_by or {}).get("outcome") == "rejected"
        should_die = is_rejected or new.attempts == new.max_attempts
        keep(4, (new.status is Status.DEAD) == should_die, "a job got the wrong number of attempts")


def _check_expiry(ledger, write):
    old, new, request = write.old, write.new, write.request
    token, start = old.lease.token, ledger.starts[old.lease.token]
    keep(2, old.lease.expires_at <= write.at + MAX_SKEW_MS, "a valid lease was ended")
    left_at = ledger.goodbyes.get(old.execution.worker_id, write.at)
    left_in_time = left_at + MAX_SKEW_MS < min(old.lease.expires_at, request.began_at)
    keep(4, not left_in_time, "a shutdown spent an attempt")

    has_started = start.job.lease.start == "assumed" or start.is_reported
    if new.execution.status == "released":
        keep(4, not has_started, "an attempt that had started was given back")
        is_last = old.attempts == old.max_attempts
        keep(2, not (is_last and start.may_have_run), "a last attempt may run twice")
    else:
        has_failed = request.intent.reports.get(token, {}).get("outcome") in ("failed", "rejected")
        keep(4, has_started or has_failed, "an attempt that never started was spent")
    if not new.status.has_ended:
        ledger.expired[new.id] = token


def _check_batch_change(ledger, write):
    old, new = write.old, write.new
    keep(1, old.finished_at in (None, new.finished_at), "a finished batch didn't stay finished")
    if new.finished_at and not old.finished_at:
        ledger.endings[new.id] += 1
        members = [job for job in ledger.jobs_made() if job.batch_id == new.id]
        # A member that is retried while its batch is being finished counts as retried afterwards.
        late = {job_id for job_id, at in ledger.revived_at.items() if at >= write.request.began_at}
        ended = [job for job in members if job.status.has_ended or job.id in late]
        keep(1, len(ended) == new.total, "a batch finished before its members")


def _note_firings(ledger, write):
    """Every schedule here fires each minute."""
    old, new = write.old, write.new
    if write.request.intent.kind == "run" and new.runs > old.runs:
        ledger.manual_runs.add(new.last_job_id)
    if old.next_run_at and new.next_run_at:
        keep(3, new.next_run_at >= old.next_run_at, "a schedule went back in time")
        ledger.firings[new.id] += range(old.next_run_at, new.next_run_at, MINUTE)
