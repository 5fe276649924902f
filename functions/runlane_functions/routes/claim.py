"""Claiming jobs."""

from runlane_core.backend import Backend
from runlane_core.errors import NotFound
from runlane_core.models.workers import ClaimRequest, ClaimResult
from runlane_core.rules.roles import Caller
from runlane_core.services.workers import claim_requests
from runlane_core.services.workers.direct_claim import Reading
from runlane_functions.http.route import Router

route = Router("Workers")


@route("POST /api/claim", role="worker", raises=(NotFound,), read_ahead=claim_requests.read_ahead)
def claim_jobs(
    backend: Backend, caller: Caller, body: ClaimRequest, ahead: Reading | None
) -> ClaimResult:
    """Lease jobs, from higher queues first. Equal queues take turns.

    To wait for jobs, send `offer_wait` and follow the answer's `wait`. `wait_ms` is simpler and
    costs more; when too many requests use it the answer comes at once, so pause before the next.
    """
    return claim_requests.answer(backend, caller, body, ahead)
