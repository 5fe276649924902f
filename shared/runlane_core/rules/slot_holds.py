"""Keeping a job's concurrency slots for as long as its task runs, which may outlast its lease.

A hold begins with the lease, if the claim asks for it. Only its worker's reports change it, so a
timeout or a cancel doesn't end it, and a dead worker's hold expires as a lease does.
"""

from runlane_core.records.base import replace
from runlane_core.records.jobs import Job, SlotHold


def begin(job: Job, *, now: int) -> Job:
    """Hold the slots of a job that has just been leased."""
    lease = job.lease
    if lease is None or not lease.slots:
        return job
    hold = SlotHold(
        token=lease.token,
        slots=lease.slots,
        length_ms=lease.length_ms,
        expires_at=now + lease.length_ms,
    )
    return replace(job, slot_holds=(*job.slot_holds, hold))


def live(job: Job, *, token: str, now: int) -> SlotHold | None:
    return next((h for h in job.slot_holds if h.token == token and now < h.expires_at), None)


def after_report(job: Job, *, token: str, is_running: bool, now: int) -> Job:
    """Renew a hold, or end it, as its worker says that the task runs or has stopped."""
    if (hold := live(job, token=token, now=now)) is None:
        return job
    holds = tuple(each for each in job.slot_holds if each is not hold)
    if is_running:
        holds += (replace(hold, expires_at=max(hold.expires_at, now + hold.length_ms)),)
    return replace(job, slot_holds=holds)


def without_expired(job: Job, *, now: int) -> Job:
    holds = tuple(hold for hold in job.slot_holds if now < hold.expires_at)
    return job if holds == job.slot_holds else replace(job, slot_holds=holds)


def given_up(old: Job | None, new: Job | None) -> set[tuple[str, str]]:
    """The slots that a write has left with neither a lease nor a hold, as (name, token)."""
    held = _slots_of(old)
    return held and held - _slots_of(new)


def _slots_of(job: Job | None) -> set[tuple[str, str]]:
    holders = (job.lease, *job.slot_holds) if job else ()
    return {(name, each.token) for each in holders if each for name in each.slots}
