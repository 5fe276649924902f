"""The fixed choices that records share with requests.

They stand apart so that a handler which only reads a record needn't import its routes' models.
"""

from typing import Literal

Role = Literal["owner", "admin", "member", "worker", "producer", "viewer"]
Strategy = Literal["fixed", "linear", "exponential"]
Bus = Literal["environment", "default"]
Overlap = Literal["allow", "skip"]
Missed = Literal["once", "skip", "all"]
Outcome = Literal["succeeded", "failed", "rejected", "released", "suspended"]
Window = Literal["hour", "day", "week"]
UniqueUntil = Literal["started", "ended"]
StepKind = Literal["step", "sleep", "signal", "child", "gather"]
StepStatus = Literal[
    "started", "waiting", "collected", "retrying", "completed", "failed", "reopened"
]

DIRECT_ATTRIBUTE = "execution"
"""A ticket has it if a direct claim can take its job."""
