"""Retry policies."""

from runlane_core.backend import Backend
from runlane_core.models.projects import NewRetryPolicy, RetryPolicyInfo
from runlane_core.records.base import fields_of
from runlane_core.records.projects import Backoff, RetryPolicy
from runlane_core.rules import ids
from runlane_core.rules.roles import Caller
from runlane_core.rules.times import to_time
from runlane_core.services.common import unique_names
from runlane_core.stores import layout


def default_policy(org_id: str, now: int) -> RetryPolicy:
    """Five attempts, 5, 10, 20 and 40 seconds apart."""
    return RetryPolicy(
        id=ids.new_id(),
        org_id=org_id,
        name="default",
        backoff=Backoff(),
        max_attempts=5,
        created_at=now,
    )


def create(backend: Backend, caller: Caller, request: NewRetryPolicy) -> RetryPolicyInfo:
    policy = RetryPolicy(
        id=ids.new_id(),
        org_id=caller.org_id,
        name=request.name,
        backoff=Backoff(**request.model_dump(exclude={"name", "max_attempts"})),
        max_attempts=request.max_attempts,
        created_at=backend.clock.now(),
    )
    unique_names.create(backend, policy)
    return _info(policy)


def list_policies(backend: Backend, caller: Caller) -> list[RetryPolicyInfo]:
    policies = backend.table.browse(layout.retry_policies(caller.org_id))
    return [_info(policy) for policy in sorted(policies, key=lambda policy: policy.created_at)]


def _info(policy: RetryPolicy) -> RetryPolicyInfo:
    return RetryPolicyInfo(
        id=policy.id,
        org_id=policy.org_id,
        name=policy.name,
        max_attempts=policy.max_attempts,
        created_at=to_time(policy.created_at),
        **fields_of(policy.backoff),
    )
