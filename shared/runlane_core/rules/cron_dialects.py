"""Recognize what people paste from other schedulers, and say what to write instead."""

import re
from itertools import takewhile

FIVE_FIELDS = "minute, hour, day of month, month and weekday, such as '0 9 * * MON-FRI'"
WEEKDAYS = ("SUN", "MON", "TUE", "WED", "THU", "FRI", "SAT")
MONTHS = ("JAN", "FEB", "MAR", "APR", "MAY", "JUN", "JUL", "AUG", "SEP", "OCT", "NOV", "DEC")

_NO_INTERVALS = (
    "Schedules follow the clock, not an interval. Write five fields, such as '*/5 * * * *' for "
    "every five minutes."
)
_TIME_ZONE = "The time zone can't be in the expression. Give it as the schedule's timezone."
_COMMAND = "The expression is followed by a command or a comment. Give only its timing, {!r}."

# No expression that Runlane has ever accepted has one of these forms. The first match wins.
_FORMS = (
    (
        r"(?s).*[\u00ad\u200b-\u200f\u2060\ufeff]",
        "The expression holds an invisible character, such as a byte order mark or a zero-width "
        "space. Type it again.",
    ),
    (r"(cron_)?tz\s*=", _TIME_ZONE),
    (r"[\"'`\u2018\u201c]", "The expression is in quotes. Leave them out."),
    (r"#", "The expression starts with #, so it is a crontab's comment. Leave the # out."),
    (
        r"(-\s*)?(cron|schedule)\s*[:=]|@scheduled\b",
        "The expression is a whole line of configuration. Give only the timing, without quotes.",
    ),
    (
        r"cron\s*\(",
        "AWS's cron(...) is not supported, as it has a year and numbers weekdays from Sunday as 1. "
        f"Write five fields: {FIVE_FIELDS}.",
    ),
    (r"rate\s*\(", f"AWS's rate(...) is not supported. {_NO_INTERVALS}"),
    (
        r"at\s*\(|\d{4}-\d\d-\d\d([ t]\d\d:|$)",
        "That is a single time, and a schedule repeats. Submit a job with run_at instead.",
    ),
    (
        r"@reboot\b",
        "'@reboot' is not supported, as there is no machine that boots. Submit the job when your "
        "program starts.",
    ),
    (r"@every\b", f"'@every' is not supported. {_NO_INTERVALS}"),
    (r"every\s|on\w+sec\s*=|pt?\d+[dhms]|\d+\s*[smhd][a-z]*$", _NO_INTERVALS),
    (
        r"oncalendar\s*=|([a-z.,-]+\s+)?(\*-[\d*]\S*(\s|$)|[\d*/,.]+:[\d*])"
        r"|(minutely|hourly|daily|weekly|monthly|quarterly|yearly|annually)$",
        "systemd's calendar events are not supported. Write a macro such as '@daily', or five "
        f"fields: {FIVE_FIELDS}.",
    ),
)
_FIELD = re.compile(rf"([\d*?,/#()~LWHR-]|{'|'.join(WEEKDAYS + MONTHS)})+", re.IGNORECASE)
_ZONE = re.compile(r"(CRON_)?TZ=\S+|UTC|GMT|[A-Z][a-z]+/[A-Z]\S*")
_YEARS = re.compile(r"\d{4}\S*")
_WEEKDAY_NUMBER = re.compile(r"(?<![/#\d])\d+")


def foreign_form(expression: str) -> str | None:
    """The cause, if the text is some other scheduler's notation."""
    text = expression.strip().lower()
    return next((cause for form, cause in _FORMS if re.match(form, text)), None)


def surplus(expression: str) -> str:
    """Why an expression has more than its five fields, or more than its macro."""
    words = expression.split()
    fields = words[:1] if words[0].startswith("@") else list(takewhile(_is_field, words))
    if sum(len(line.split()) >= 5 for line in expression.splitlines()) > 1:
        return "The expression has several lines. Make one schedule for each."
    if any(word.endswith(",") for word in fields):
        return "The expression has a space after a comma. Write a list as '1,15'."
    if len(fields) == 5 or words[0].startswith("@"):
        is_zone = len(words) == len(fields) + 1 and _ZONE.fullmatch(words[-1])
        return _TIME_ZONE if is_zone else _COMMAND.format(" ".join(fields))
    # With seconds in front, the third and fifth fields are the hour and the month, and never `?`.
    if len(words) == 6 and ("?" in (words[2], words[4]) or _YEARS.fullmatch(words[5])):
        cause = "The expression ends with a year, as on AWS, and there is no field for years."
        return cause + _rewrite(words[:5], is_same=words[5] == "*")
    if len(fields) in (6, 7):
        cause = (
            "The expression seems to start with seconds, as in Quartz and Spring, and there is no "
            "field for seconds or years."
        )
        return cause + _rewrite(words[1:6], is_same=words[0] == "0" and words[6:] in ([], ["*"]))
    return f"A cron expression needs 5 fields, not {len(words)}: {FIVE_FIELDS}."


def ambiguous_weekdays(expression: str) -> str | None:
    """The cause, if `?` marks an expression as one whose author may count Sunday as 1."""
    fields = expression.split()
    if len(fields) != 5 or fields[2] != "?" or not _WEEKDAY_NUMBER.search(fields[4]):
        return None
    minute, hour, _, month, weekday = fields
    cause = (
        "The cron expression has ? with a numbered weekday. AWS and Quartz count Sunday as 1, but "
        "cron and Spring count Monday as 1. Write "
    )
    if all(1 <= int(number) <= 7 for number in _WEEKDAY_NUMBER.findall(weekday)):
        names = _WEEKDAY_NUMBER.sub(lambda number: WEEKDAYS[int(number[0]) - 1], weekday)
        cause += f"'{minute} {hour} ? {month} {names}' for what AWS means, or "
    return cause + f"'{minute} {hour} * {month} {weekday}' for what cron means."


def _is_field(word: str) -> bool:
    return bool(_FIELD.fullmatch(word)) and not word.startswith("#")


def _rewrite(five: list[str], *, is_same: bool) -> str:
    if is_same and not _WEEKDAY_NUMBER.search(five[4]):
        return f" Write {' '.join(five)!r}."
    return f" Write five fields: {FIVE_FIELDS}. Name weekdays, as their numbers differ."
