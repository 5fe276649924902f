"""A deployment's settings. Each is read from the environment variable of its name in capitals."""

from collections.abc import Mapping
from typing import Annotated, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, PositiveFloat, PositiveInt


def _split(value: object) -> object:
    return value.replace(",", " ").split() if isinstance(value, str) else value


TextList = Annotated[tuple[str, ...], BeforeValidator(_split)]
"""A list that may also be given as text, with commas or spaces between its items."""


class Settings(BaseModel):
    model_config = ConfigDict(frozen=True, extra="ignore", defer_build=True)

    # Where things are. The deployment fills these in.
    resource_prefix: str = Field(pattern=r"^[A-Za-z0-9_-]{1,28}$")
    """Starts the name of every SQS queue and EventBridge rule."""
    table_name: str
    bucket_name: str
    event_bus_name: str
    default_bus_name: str = "default"
    queue_url_base: str
    queue_arn_base: str
    sqs_proxy_path: str | None = None
    """The path under which the API's own address answers for SQS, as in `runlane dev`."""
    secret_arn: str | None = None
    """The secret that signs logins and cursors. There is no default."""
    secret_value: str | None = Field(None, min_length=32, repr=False)

    metrics_namespace: str | None = None
    """Where in CloudWatch metrics go. Without one, none are written."""
    log_level: str = "WARNING"

    # Logins and limits.
    jwt_expiry_hours: PositiveFloat = 24
    rate_limit_per_min: PositiveInt = 60_000
    login_rate_limit_per_min: PositiveInt = 60
    stale_job_sec: PositiveInt = 60
    max_waiting_requests: int = Field(2, ge=0)
    """Each holds a Lambda instance, and a new AWS account has only ten."""
    trigger_wait_sec: float = Field(10, ge=0, le=20)
    """How long a new trigger's rule is given to take effect, within a request's 30 s."""
    open_registration: bool = False
    trusted_org_ids: TextList = ()
    """With open registration, who may reach beyond their own organization. `*` is everyone."""
    cors_origins: TextList = ()

    # Push targets.
    allow_loopback_targets: bool = False
    allowed_functions: TextList = ()
    deployed_invocations: PositiveInt = 2
    """How many invocations of functions from `add_tasks` one dispatcher keeps going."""

    # How storage is called.
    parallel_calls: PositiveInt = 16
    check_calls: bool = False
    """Has botocore check each call against its models, as the tests do. It slows bulk calls."""
    batch_writes: bool = True
    """Sends conditional writes 25 to a call, as PartiQL. Not every emulator models that."""

    @classmethod
    def from_environment(cls, environment: Mapping[str, str], **overrides: object) -> Self:
        found = {name: environment.get(name.upper()) for name in cls.model_fields}
        return cls.model_validate({k: v for k, v in found.items() if v} | overrides)

    @property
    def stale_ms(self) -> int:
        return self.stale_job_sec * 1000

    def trusts(self, org_id: str) -> bool:
        """Whether an organization may use what the whole deployment shares."""
        return not self.open_registration or not {org_id, "*"}.isdisjoint(self.trusted_org_ids)
