"""The worker's own log: NDJSON, or readable lines on a terminal."""

import json
import logging
import re
import sys
from datetime import UTC, datetime
from typing import Any

from pydantic_core import to_jsonable_python

from runlane.execution.attempt import text_of
from runlane.tasks.job import current_job
from runlane.worker.settings import Settings

log = logging.getLogger("runlane.worker")

_ENCODER = json.JSONEncoder(separators=(",", ":"))
_STANDARD = {*vars(logging.makeLogRecord({})), "message", "asctime", "data"}
_CONTROL = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def _keep_enabled(logger: logging.Logger) -> None:
    """By default `dictConfig` disables every logger that it doesn't name, whenever it is called.

    Levels, handlers and filters still apply.
    """
    never = property(lambda _: False, lambda _, __: None)
    logger.__class__ = type(type(logger).__name__, (type(logger),), {"disabled": never})


for _name in ("worker", "task", "job", "hooks"):
    _keep_enabled(logging.getLogger(f"runlane.{_name}"))


def configure(settings: Settings) -> None:
    """Send every logger's lines to standard output, in the settings' format."""
    is_text = settings.log_format == "text" or (not settings.log_format and sys.stdout.isatty())
    handler = logging.StreamHandler(sys.stdout)
    handler.setFormatter(TextFormatter() if is_text else JsonFormatter())
    root = logging.getLogger()
    # Drop the app's console handlers, which would print each line twice. Keep its other handlers.
    root.handlers = [each for each in root.handlers if type(each) is not logging.StreamHandler]
    root.addHandler(handler)
    root.setLevel(settings.log_level.upper())
    logging.captureWarnings(True)
    for chatty in ("httpx", "httpcore"):
        logging.getLogger(chatty).setLevel(logging.WARNING)


class JsonFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        data, context = _fields(record)
        time = datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds")
        entry = {
            "timestamp": time.replace("+00:00", "Z"),
            "severity": record.levelname.lower(),
            "source": record.name,
            "message": record.getMessage(),
            "pid": record.process,
            "data": _plain(data),
            "context": context and _plain(context),
        }
        if record.exc_info and (error := record.exc_info[1]):
            entry["exception"] = {
                "class": type(error).__name__,
                "message": text_of(error),
                "backtrace": "\n".join(_stack(self, record)),
            }
        return _ENCODER.encode(entry)


class TextFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        data, context = _fields(record)
        pairs = " ".join(f"{name}={value}" for name, value in (data | context).items())
        time = self.formatTime(record, "%H:%M:%S")
        lines = [f"{time} {record.levelname:<7} {record.getMessage()}  {pairs}".rstrip()]
        lines += (f"    {line}" for line in _stack(self, record))
        # Payloads end up in messages, and must not steer the terminal or forge a line.
        return "\n".join(_CONTROL.sub(lambda match: ascii(match[0])[1:-1], x) for x in lines)


def _fields(record: logging.LogRecord) -> tuple[dict[str, Any], dict[str, Any]]:
    job = current_job()
    data = job.log_fields() if job else {}
    if not _STANDARD.issuperset(extra := vars(record)):
        data |= {name: value for name, value in extra.items() if name not in _STANDARD}
    given = getattr(record, "data", {})
    return data | (
        given if isinstance(given, dict) else {"data": given}
    ), job.context if job else {}


def _plain(value: dict[str, Any]) -> Any:
    try:
        return to_jsonable_python(value, fallback=repr, inf_nan_mode="null", bytes_mode="base64")
    except (TypeError, ValueError):
        return {
            str(name): each if type(each) is str else repr(each) for name, each in value.items()
        }


def _stack(formatter: logging.Formatter, record: logging.LogRecord) -> list[str]:
    text = formatter.formatException(record.exc_info) if record.exc_info else ""
    return [line[:1000] for line in text.splitlines()[-200:]]
