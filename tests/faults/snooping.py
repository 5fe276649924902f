"""One tenant tries another's ids, which must get it just what unknown ids get it."""

from runlane_core.errors import RunlaneError
from runlane_core.models.jobs import Retry
from runlane_core.models.submissions import Submission
from runlane_core.models.workers import ClaimRequest, Completions, Heartbeat
from runlane_core.rules import ids
from runlane_core.services.accounts import access
from runlane_core.services.jobs import job_control, submit
from runlane_core.services.workers import claim, claim_requests, completions, heartbeats
from tests.faults.cluster import Intent
from tests.faults.promises import keep
from tests.faults.users import owner_of


def snoop(cluster, own_queue, job):
    caller = owner_of(own_queue.org_id)
    token = job.lease.token if job.lease else ids.new_token()

    def action(backend, _):
        real = _attempts(backend, caller, own_queue, token, job.id, job.queue_id)
        unknown = _attempts(backend, caller, own_queue, token, ids.new_id(), ids.new_id())
        keep(6, real == unknown, f"another tenant's ids gave {real}")

    cluster.run(Intent(kind="snoop", action=action, org_id=caller.org_id))


def _attempts(backend, caller, own_queue, token, job_id, queue_id):
    lease = [{"job_id": job_id, "lease_token": token}]
    follow_up = Submission.parse({"on_complete": {"queue_id": queue_id}})
    ticket = {"queue_id": own_queue.id, "job_id": job_id, "execution": 1, "receipt_handle": "any"}
    direct = ClaimRequest.parse({"queue_ids": [own_queue.id], "ticket": ticket})
    attempts = [
        lambda: job_control.retry(backend, access.job(backend, caller, job_id), Retry()),
        lambda: heartbeats.heartbeat(backend, caller, Heartbeat.parse({"leases": lease})),
        lambda: completions.complete_many(backend, caller, Completions.parse({"items": lease})),
        lambda: claim.claim(backend, caller, ClaimRequest(queue_ids=[queue_id])),
        lambda: claim_requests.answer(backend, caller, direct),
        lambda: claim_requests.answer(
            backend, caller, direct, claim_requests.read_ahead(backend, caller.org_id, direct)
        ),
        lambda: submit.submit(backend, caller, own_queue, follow_up),
    ]
    return [_outcome(attempt).replace(job_id, "the id") for attempt in attempts]


def _outcome(attempt):
    try:
        return repr(attempt())
    except RunlaneError as error:
        return repr(error)
