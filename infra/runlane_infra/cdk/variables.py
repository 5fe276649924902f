"""The functions' environment variables, checked now so that a typo can't break a deployment."""

import re
from collections.abc import Mapping, Sequence

from aws_cdk import Token
from pydantic import ValidationError

from runlane_core.errors import BadRequest
from runlane_core.settings import Settings

Value = str | int | float | bool

_ORIGIN = re.compile(r"\*|[a-z][a-z0-9+.-]*://[^/\s,A-Z*]+")
_LOG_LEVELS = ("DEBUG", "INFO", "WARNING", "ERROR")

# The construct has other ways to set these, or they would be unsafe on Lambda.
_RESERVED = {
    "RESOURCE_PREFIX",
    "TABLE_NAME",
    "BUCKET_NAME",
    "EVENT_BUS_NAME",
    "DEFAULT_BUS_NAME",
    "QUEUE_URL_BASE",
    "QUEUE_ARN_BASE",
    "SQS_PROXY_PATH",
    "SECRET_ARN",
    "SECRET_VALUE",
    "METRICS_NAMESPACE",
    "LOG_LEVEL",
    "OPEN_REGISTRATION",
    "TRUSTED_ORG_IDS",
    "CORS_ORIGINS",
    "ALLOWED_FUNCTIONS",
    "DEPLOYED_INVOCATIONS",
    "ALLOW_LOOPBACK_TARGETS",
}


def from_settings(settings: Mapping[str, Value]) -> dict[str, str]:
    allowed = {name.upper() for name in Settings.model_fields} - _RESERVED
    variables = {name.upper(): str(value) for name, value in settings.items()}
    if refused := sorted(variables.keys() - allowed):
        raise BadRequest(f"settings: can't set {refused[0]}; use {', '.join(sorted(allowed))}")
    return variables


def from_access(
    *, open_registration: bool, trusted_org_ids: Sequence[str], cors_origins: Sequence[str]
) -> dict[str, str]:
    for origin in cors_origins:
        if not (_ORIGIN.fullmatch(origin) or Token.is_unresolved(origin)):
            raise BadRequest(
                f"cors_origins: {origin!r} is not an origin such as https://app.example.com, "
                "in lower case and with no path"
            )
    variables = {
        "OPEN_REGISTRATION": str(open_registration).lower(),
        "TRUSTED_ORG_IDS": ",".join(trusted_org_ids),
        "CORS_ORIGINS": ",".join(cors_origins),
    }
    return {name: value for name, value in variables.items() if value}


def from_log_level(level: str) -> dict[str, str]:
    if level.upper() not in _LOG_LEVELS:
        raise BadRequest(f"log_level: {level!r} is not one of {', '.join(_LOG_LEVELS)}")
    return {"LOG_LEVEL": level.upper()}


def read(variables: Mapping[str, str]) -> Settings:
    """The settings as the functions will read them."""
    try:
        return Settings.from_environment(variables)
    except ValidationError as invalid:
        problem = invalid.errors()[0]
        raise BadRequest(f"settings: {str(problem['loc'][0]).upper()}: {problem['msg']}") from None
