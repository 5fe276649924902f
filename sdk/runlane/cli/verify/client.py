"""A client that stays within a small Lambda quota, and gives a remedy for each failed request."""

import asyncio
import re
from typing import TypeVar, cast

from runlane.cli.verify.findings import CheckFailed, read_log
from runlane.client import AsyncClient
from runlane.client.calls import Call, Steps
from runlane.errors import Forbidden, NotFound, RateLimited, RunlaneError, Unauthorized, Unreachable

T = TypeVar("T")

# A new account has ten Lambda instances, and the timer, the stream and the rest need theirs.
REQUESTS_AT_ONCE = 3

_FUNCTIONS = {
    "submit": r"POST /api/(queues/[^/]+/jobs(/bulk)?(/ids)?|projects/[^/]+/signals)",
    "claim": r"POST /api/claim",
    "complete": r"POST /api/(heartbeat|complete|jobs/[^/]+/complete)|\w+ /api/jobs/[^/]+/steps.*",
    "retry": r"POST /api/(jobs/[^/]+/(retry|cancel|wake)|queues/[^/]+/jobs/cancel)",
    "replay": r"POST /api/(dlq/[^/]+/replay|queues/[^/]+/dlq/(replay|discard))",
}
# How the client words an error that lacks Runlane's envelope.
_FROM_THE_GATEWAY = re.compile(r"https?://\S+ answered (5\d\d|429) ")


class ProbeClient(AsyncClient):
    """Raises CheckFailed for every error but a refused login, which is no fault of the server."""

    def __init__(self, url: str, api_key: str) -> None:
        super().__init__(url, api_key)
        self._turns = asyncio.Semaphore(REQUESTS_AT_ONCE)

    async def run(self, steps: Steps[T]) -> T:
        route = ""

        def noting_routes() -> Steps[T]:
            nonlocal route
            answer = None
            while True:
                try:
                    step = steps.send(answer)
                except StopIteration as end:
                    return end.value  # type: ignore[no-any-return]
                if isinstance(step, Call):
                    route = f"{step.method} {step.path}"
                answer = yield step

        try:
            return await super().run(noting_routes())
        except Unauthorized as error:
            raise Unauthorized(
                f"{error.message}; give --email, run `runlane login`, or check RUNLANE_API_KEY"
            ) from error
        except RunlaneError as error:
            request = f" (request {error.request_id})" if error.request_id else ""
            cause = f"{route}: {error.message}{request}"
            raise CheckFailed(cause, _remedy(error, function_of(route))) from error

    async def _send(self, call: Call[T]) -> T:
        async with self._turns:
            try:
                return await super()._send(call)
            except NotFound:
                if call.method != "DELETE":
                    raise
                return cast("T", None)  # This was a retry, and the first try had worked.


def function_of(route: str) -> str:
    return next((name for name, routes in _FUNCTIONS.items() if re.fullmatch(routes, route)), "api")


def _remedy(error: RunlaneError, function: str) -> str:
    if isinstance(error, Unreachable):
        return "check the URL and your network, and a custom domain's DNS and certificate"
    if _FROM_THE_GATEWAY.match(error.message):
        return (
            f"API Gateway got no answer from the {function} function. Check that it may invoke "
            f"{{prefix}}-{function}, and Lambda's Throttles metric; "
            "`aws logs tail /aws/vendedlogs/{prefix}-gateway` has its reason"
        )
    if isinstance(error, RateLimited):
        return "run it again in a quieter minute, or raise the rate limit in `settings`"
    if isinstance(error, Forbidden) and "TRUSTED_ORG_IDS" in error.message:
        return "add this organization to `trusted_org_ids` and deploy, or use `--skip event`"
    return (
        f"{read_log(function)}. If AWS refused a call, check the function's role, and your "
        "account's permission boundaries and service control policies"
    )
