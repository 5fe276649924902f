"""Where a handler meets Lambda: the one place that reads the environment and makes a session."""

import os
from collections.abc import Callable
from functools import cache
from typing import Any

import boto3

from runlane_core.backend import Backend
from runlane_core.clock import SystemClock
from runlane_core.settings import Settings
from runlane_functions import telemetry

Event = dict[str, Any]
Handler = Callable[[Event, Any], Any]


def on_lambda(build: Callable[[Backend], Handler]) -> Handler:
    """A handler that builds itself on its first event, so that importing it reads nothing."""

    @cache
    def built() -> Handler:
        settings = Settings.from_environment(os.environ)
        telemetry.set_level_on_lambda(settings.log_level)
        telemetry.send_engine_logs_to_logger(settings)
        return build(Backend(settings, session=boto3.Session(), clock=SystemClock()))

    return lambda event, context: built()(event, context)
