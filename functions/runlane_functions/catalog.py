"""The Lambda functions and what invokes each. CDK and the local stack both build from this."""

import re
from dataclasses import dataclass
from typing import Final

from runlane_core.errors import BadRequest
from runlane_core.stores import schema

_ENVIRONMENT = re.compile(r"(?=.{1,20}$)[a-z0-9]+(-[a-z0-9]+)*")


def resource_prefix(environment: str) -> str:
    """Starts the name of everything that a deployed environment owns."""
    if not _ENVIRONMENT.fullmatch(environment):
        raise BadRequest(
            f"environment: {environment!r} is not a name such as prod or pr-123; "
            "use up to 20 lower-case letters, digits and single hyphens"
        )
    # With its hyphens, `dev-q` would own names that match `dev`'s pattern for ticket queues.
    return f"runlane-{environment.replace('-', '_')}"


@dataclass(frozen=True)
class Function:
    name: str
    timeout_s: int
    routes: tuple[str, ...] = ()
    """API Gateway's route keys."""
    queue: schema.QueueShape | None = None
    """The SQS queue that it consumes, `batch_size` messages at a time."""
    batch_size: int = 10
    runs_each_minute: bool = False
    memory_mb: int = 512
    """Lambda allots CPU by memory, so functions that mostly wait get less."""
    wakes_itself: bool = False
    """It sends to its own queue, a chain that Lambda would otherwise cut at 16 hops."""

    @property
    def module(self) -> str:
        return f"runlane_functions.handlers.{self.name}"

    def deployed_name(self, prefix: str) -> str:
        return f"{prefix}-{self.name}"


_HTTP_TIMEOUT_S = 29  # API Gateway gives up at 30.

SUBMIT: Final = Function(
    "submit",
    _HTTP_TIMEOUT_S,
    routes=(
        "POST /api/queues/{queue_id}/jobs",
        "POST /api/queues/{queue_id}/jobs/ids",
        "POST /api/queues/{queue_id}/jobs/bulk",
        "POST /api/queues/{queue_id}/jobs/bulk/ids",
        "POST /api/projects/{project_id}/signals",
    ),
    memory_mb=1024,
)
CLAIM: Final = Function("claim", _HTTP_TIMEOUT_S, routes=("POST /api/claim",))
COMPLETE: Final = Function(
    "complete",
    _HTTP_TIMEOUT_S,
    routes=(
        "POST /api/heartbeat",
        "POST /api/complete",
        "POST /api/jobs/{job_id}/complete",
        "GET /api/jobs/{job_id}/steps",
        "POST /api/jobs/{job_id}/steps",
        "POST /api/jobs/{job_id}/steps/sleep",
        "POST /api/jobs/{job_id}/steps/receive",
        "POST /api/jobs/{job_id}/steps/start",
        "POST /api/jobs/{job_id}/steps/collect",
    ),
    memory_mb=1024,
)
RETRY: Final = Function(
    "retry",
    _HTTP_TIMEOUT_S,
    routes=(
        "POST /api/jobs/{job_id}/retry",
        "POST /api/jobs/{job_id}/cancel",
        "POST /api/jobs/{job_id}/wake",
        "POST /api/queues/{queue_id}/jobs/cancel",
    ),
    memory_mb=1024,
)
REPLAY: Final = Function(
    "replay",
    _HTTP_TIMEOUT_S,
    routes=(
        "POST /api/dlq/{entry_id}/replay",
        "POST /api/queues/{queue_id}/dlq/replay",
        "POST /api/queues/{queue_id}/dlq/discard",
    ),
    memory_mb=1024,
)
API: Final = Function("api", _HTTP_TIMEOUT_S, routes=("$default",), memory_mb=1024)
TICK: Final = Function("tick", 55, runs_each_minute=True)
REAP: Final = Function("reap", 55, runs_each_minute=True)
# One timer can fire a hundred schedules, so each gets an instance, with a whole processor.
TIMER: Final = Function(
    "timer", 30, queue=schema.TIMERS, batch_size=1, memory_mb=1769, wakes_itself=True
)
INGEST: Final = Function("ingest", 30, queue=schema.INGEST)
DISPATCH: Final = Function("dispatch", 900, queue=schema.DISPATCH, batch_size=1, wakes_itself=True)
STREAM: Final = Function("stream", 120)

FUNCTIONS: Final = (
    SUBMIT,
    CLAIM,
    COMPLETE,
    RETRY,
    REPLAY,
    API,
    TICK,
    REAP,
    TIMER,
    INGEST,
    DISPATCH,
    STREAM,
)

CLEAN_UP: Final = Function("clean_up", 900)
PROVISION: Final = Function("provision", 900)
"""Only CloudFormation invokes these two, so they are no part of the running system."""

ORGANIZATION_RESOURCE: Final = "Custom::RunlaneOrganization"
PROJECT_RESOURCE: Final = "Custom::RunlaneProject"
APP_RESOURCE: Final = "Custom::RunlaneApp"
KEY_RESOURCE: Final = "Custom::RunlaneKey"
START_RESOURCE: Final = "Custom::RunlaneWorkersStart"

STREAM_BATCH_SIZE: Final = 2000
"""About as many changes to small jobs as fit in Lambda's event of 6 MB."""
STREAM_WINDOW_S: Final = 15
"""How long a deployment gathers changes by default. Counting them together spreads the cost."""
