"""What makes a claim safe to send again: a record of the jobs that its `claim_id` took.

The receipt is written before the jobs are leased. So of two requests with one `claim_id`, only one
leases anything, and the other answers with the same jobs.
"""

from collections.abc import Iterable, Sequence

from runlane_core.backend import Backend
from runlane_core.models.limits import HOUR_MS
from runlane_core.models.workers import ClaimRequest
from runlane_core.records.base import replace
from runlane_core.records.jobs import Job
from runlane_core.records.packed import Ids
from runlane_core.records.workers import ClaimReceipt
from runlane_core.rules import ids
from runlane_core.rules.roles import Caller
from runlane_core.services.accounts import access
from runlane_core.stores import layout
from runlane_core.stores.reads import Found


class Superseded(Exception):
    """Another request with the same `claim_id` got there first."""


class Receipt:
    """One request's receipt. For a direct claim or one with no `claim_id`, none is stored."""

    def __init__(self, backend: Backend, caller: Caller, request: ClaimRequest) -> None:
        self._backend = backend
        self._caller = caller
        self._claim_id = claim_id = None if request.ticket else request.claim_id
        self._saved: ClaimReceipt | None = None
        self.key = layout.claim_receipt(caller.org_id, claim_id) if claim_id else None
        self.digest = request.claim_id and ids.digest(request.claim_id)
        """What its leases carry in place of the `claim_id`."""

    def check(self, found: Found) -> None:
        """Raise Superseded if the stored receipt is not this request's own."""
        if self.key and found.get(self.key) != self._saved:
            raise Superseded

    def record(self, jobs: Sequence[Job], lease_ms: int) -> bool:
        """Store which jobs the claim is about to hold. False if another request has done so."""
        if self._claim_id is None:
            return True
        receipt = self._saved or ClaimReceipt(
            org_id=self._caller.org_id,
            claim_id=self._claim_id,
            keep_until=self._backend.clock.now() + lease_ms + HOUR_MS,
        )
        self._saved = self._backend.table.save(replace(receipt, job_ids=Ids(j.id for j in jobs)))
        return self._saved is not None

    def jobs_still_held(self) -> list[Job]:
        """What the first request with this `claim_id` leased, and whose leases still hold."""
        stored = self._backend.table.get(self.key) if self.key else None
        jobs = access.jobs(self._backend, self._caller, stored.job_ids if stored else ())
        return self.held_among(jobs.values())

    def held_among(self, jobs: Iterable[Job]) -> list[Job]:
        now = self._backend.clock.now()
        return [
            job
            for job in jobs
            if self.digest and job.lease and job.lease.claim_id == self.digest
            if now < job.lease.expires_at
        ]
