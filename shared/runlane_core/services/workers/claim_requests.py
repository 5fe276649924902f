"""All that a worker's claim can ask for: to end attempts, to take jobs, and a way to wait."""

from runlane_core.backend import Backend
from runlane_core.models.workers import ClaimRequest, ClaimResult, Completions
from runlane_core.rules.roles import Caller
from runlane_core.services.workers import claim, completions, direct_claim
from runlane_core.services.workers.direct_claim import Reading

_FEWEST_PARALLEL_CLAIMS = 3


def read_ahead(backend: Backend, org_id: str, request: ClaimRequest) -> Reading | None:
    """What `answer` would read first, if that doesn't depend on who is asking or on a write."""
    if request.completions or not request.ticket:
        return None
    return direct_claim.read(backend, Caller.runlane(org_id), request, request.ticket)


def answer(
    backend: Backend, caller: Caller, request: ClaimRequest, ahead: Reading | None = None
) -> ClaimResult:
    """The completions go first, so that the claim can use the slots that they free."""
    ended = None
    if request.completions:
        ended = completions.complete_many(backend, caller, Completions(items=request.completions))
    if request.ticket:
        claimed = direct_claim.claim(backend, caller, request, request.ticket, ahead)
    else:
        claimed = claim.claim(backend, caller, request)
    # Claims for a backlog get the share of Lambda's quota that waiting ones would have had.
    parallel_claims = max(_FEWEST_PARALLEL_CLAIMS, backend.settings.max_waiting_requests)
    return claimed.model_copy(
        update={
            "completions": ended.items if ended else None,
            "parallel_claims": parallel_claims if claimed.jobs else None,
        }
    )
