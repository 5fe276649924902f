"""Logs and metrics. Neither ever holds a token, a password or a payload.

The only users' names in them are those of the queues whose metrics the deployment asks for.
"""

import logging
import traceback
from collections.abc import Mapping
from enum import StrEnum

from aws_lambda_powertools import Logger
from aws_lambda_powertools.metrics import EphemeralMetrics, MetricUnit

from runlane_core.settings import Settings
from runlane_core.stores import faults

logger = Logger(service="runlane-server", level="INFO", location=None, utc=True, use_rfc3339=True)

ENVIRONMENT_DIMENSION = "Environment"


class Metric(StrEnum):
    """Each has the environment as its one dimension, so their cost is fixed."""

    TICKS = "Ticks"
    DEAD_JOBS = "DeadJobs"
    OVERDUE_SCHEDULES = "OverdueSchedules"
    """Those that have just become overdue."""
    LONGEST_WAIT = "LongestWait"
    STUCK_MESSAGES = "StuckMessages"
    """Taken from the SQS DLQ, or kept as stray events."""
    FAULTS = "Faults"
    """Calls that AWS refused for good, and records that were set aside. Each needs a person."""


def record(settings: Settings, metric: Metric, value: float) -> None:
    """A metric is billed by the hours in which it has data, so a zero isn't written."""
    if value:
        unit = MetricUnit.Seconds if metric is Metric.LONGEST_WAIT else MetricUnit.Count
        write(settings, metric, unit, value, {})


def write(
    settings: Settings, name: str, unit: MetricUnit, value: float, dimensions: Mapping[str, str]
) -> None:
    """As a line of the log, from which CloudWatch takes it."""
    if settings.metrics_namespace:
        metrics = EphemeralMetrics(namespace=settings.metrics_namespace)
        for dimension in {ENVIRONMENT_DIMENSION: settings.resource_prefix, **dimensions}.items():
            metrics.add_dimension(*dimension)
        metrics.add_metric(name, unit, value)
        metrics.flush_metrics()


def describe_failure(error: BaseException) -> dict[str, str]:
    """Where an error arose. Its message is left out unless it is storage's: it may quote input."""
    return {
        "error": type(error).__name__,
        "cause": faults.describe(error) if isinstance(error, faults.Fault) else "",
        "traceback": "".join(traceback.format_tb(error.__traceback__)),
    }


class _FaultCounter(logging.Handler):
    """The engine logs an error only for what needs a person, so each one counts as a fault."""

    def __init__(self, settings: Settings) -> None:
        super().__init__(logging.ERROR)
        self._settings = settings

    def emit(self, _: logging.LogRecord) -> None:
        record(self._settings, Metric.FAULTS, 1)


def set_level_on_lambda(level: str) -> None:
    """Lambda's own filter is at INFO, for metrics. Its runtime and Powertools take that level."""
    logging.getLogger().setLevel(logging.WARNING)
    logging.getLogger(logger.name).setLevel(level)


def send_engine_logs_to_logger(settings: Settings) -> None:
    """The engine uses the standard library's logging, and knows nothing of Powertools."""
    engine = logging.getLogger("runlane_core")
    engine.handlers = [logger.registered_handler, _FaultCounter(settings)]
    engine.setLevel(logger.log_level)
    engine.propagate = False
