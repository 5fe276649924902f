import pytest

from runlane_core.errors import BadRequest
from runlane_core.rules.cron_syntax import check_new, parse_pattern


@pytest.mark.parametrize(
    ("expression", "fields"),
    [
        ("\t@Monthly\n", "0 0 1 * *"),
        (" 07   04 * *\t* ", "7 4 * * *"),
        ("8-8 3-3/2 * * *", "8 3 * * *"),
        ("5/15 */24 * * *", "5,20,35,50 0 * * *"),
        ("0 22-2 * nov-Feb *", "0 0,1,2,22,23 * 1,2,11,12 *"),
        ("0 21-3/2 30-2 * *", "0 1,3,21,23 1,2,30,31 * *"),
        ("0 0 ? * FRI-MON", "0 0 * * 0,1,5,6"),
        ("0 0 * * MON-SUN", "0 0 * * *"),
        ("0 0 * * 0-7", "0 0 * * *"),
        ("0 0 * * 6-7", "0 0 * * 0,6"),
        ("0 0 * * 7-2", "0 0 * * 0,1,2"),
        ("0 0 * * MON/2", "0 0 * * 1,3,5"),
        ("0 0 l,15 jul ?", "0 0 15,L 7 *"),
        ("0 0 ? * wed#3", "0 0 * * 3#3"),
        ("0 0 * * 7#1", "0 0 * * 0#1"),
    ],
)
def test_what_people_type_is_spelled_out(expression, fields):
    assert parse_pattern(expression).fields == fields


@pytest.mark.parametrize(
    ("expression", "fixed"),
    [("0-59 0-23 * * *", True), ("@daily", True), ("*/5 3 * * *", False), ("@hourly", False)],
)
def test_fixed_or_wildcard_is_judged_from_the_text(expression, fixed):
    assert parse_pattern(expression).fixed is fixed


@pytest.mark.parametrize(
    ("expression", "cause"),
    [
        ("", "5 fields, not 0"),
        ("* * * *", "5 fields, not 4"),
        ("0 0 12 * * *", "no field for seconds"),
        ("cron(0 12 * * ? *)", "AWS.*five fields"),
        ("Rate (5 minutes)", "AWS.*five fields"),
        ("\ufeff0 8 * * *\r\n", "invisible character"),
        ("\ufeff@daily", "invisible character"),
        ("0 8 * * MON\u200b", "invisible character"),
        ("@reboot", "'@reboot' is not supported"),
        ("@every 5m", "'@every' is not supported.*interval"),
        ("every 5 minutes", "interval"),
        ("OnUnitActiveSec=15min", "interval"),
        ("@fortnightly", "macro '@fortnightly'"),
        ("at(2030-01-01T00:00:00)", "single time"),
        ("0 12 * * ? *", r"year, as on AWS.*Write '0 12 \* \* \?'"),
        ("0 8 ? * 2-6 *", "year, as on AWS.*Name weekdays"),
        ("0 15 10 ? * MON-FRI", r"Quartz.*Write '15 10 \? \* MON-FRI'"),
        ("0 15 10 * * ? 2030", "Quartz.*Write five fields"),
        ("*/10 * * * * *", "seconds.*Write five fields"),
        ("CRON_TZ=Europe/Paris 0 9 * * *", "schedule's timezone"),
        ("0 9 * * * America/New_York", "schedule's timezone"),
        ("0 9 * * * /usr/bin/backup --all", r"command.*'0 9 \* \* \*'"),
        ("0 9 * * * root run-parts", "command"),
        ("0 9 * * * # nightly", "comment"),
        ("@daily backup.sh", "command.*'@daily'"),
        ("# 0 9 * * *", "comment"),
        ("0 9 * * *\n0 17 * * *", "several lines"),
        ("0 9, 17 * * *", "space after a comma"),
        ('"0 9 * * *"', "in quotes"),
        ("- cron: '0 9 * * *'", "line of configuration"),
        ("OnCalendar=daily", "systemd"),
        ("*-*-* 04:00:00", "systemd"),
        ("Mon..Fri 09:00", "systemd"),
        ("*:0/15", "systemd"),
        ("weekly", "systemd.*@daily"),
        ("0~30 * * * *", "random"),
        ("0 9 * * 1\u20135", "not a hyphen"),
        ("R * * * *", "random"),
        ("H(0-29)/10 * * * *", "hashed"),
        ("0 0 30 2 *", "never fires"),
        ("0 0 31 apr,jun */2", "never fires"),
        ("*/0 * * * *", "minute field: a step.*1 to 60"),
        ("*/90 * * * *", "minute field: a step.*1 to 60"),
        ("0 0 5,* * 1", r"bare \*"),
        ("0 0 * * L5", "L works only"),
        ("0 0 * * 5L", "L works only"),
        ("0 0 * * L", "L works only"),
        ("0 0 25-L * *", "L works only"),
        ("0 0 L-3 * *", "L works only"),
        ("0 0 15W * *", "nearest working day"),
        ("0 0 LW * *", "nearest working day"),
        ("0 0 * * 1#1,5#2", "list or range"),
        ("0 0 * * 1-5#2", "list or range"),
        ("0 0 13 * 5#2", "with a day of month"),
        ("0 0 * * 5#6", "1 to 5"),
        ("60 * * * *", "minute field: that is out of range"),
        ("0 24 * * *", "hour field: that is out of range"),
        ("0 0 0 * *", "day of month field: that is out of range"),
        ("0 0 * 13 *", "month field: that is out of range"),
        ("0 0 * * 8", "weekday field: that is out of range"),
        ("0 0 * MON *", "month field: that name is unknown"),
        ("? * * * *", "works only alone"),
        ("1,,2 * * * *", "expected a value"),
        ("² * * * *", "expected a value"),
        pytest.param("1," * 600 + "1 * * * *", "over 1000 characters", id="too long"),
    ],
)
def test_a_refusal_names_its_cause(expression, cause):
    with pytest.raises(BadRequest, match=cause):
        parse_pattern(expression)


@pytest.mark.parametrize(
    ("weekday", "on_aws"),
    [("2-6", "MON-FRI"), ("1,7", "SUN,SAT"), ("6#3", "FRI#3"), ("2/2", "MON/2"), ("0", None)],
)
def test_a_question_mark_with_a_numbered_weekday_is_refused_with_both_rewrites(weekday, on_aws):
    with pytest.raises(BadRequest) as refusal:
        check_new(f"0 8 ? * {weekday}")
    assert f"'0 8 * * {weekday}' for what cron means" in refusal.value.message
    assert (f"'0 8 ? * {on_aws}' for what AWS means" in refusal.value.message) == bool(on_aws)
    assert parse_pattern(f"0 8 ? * {weekday}") == parse_pattern(f"0 8 * * {weekday}")


@pytest.mark.parametrize("days", ["? * MON-FRI", "? * FRI#3", "? * */2", "15 * ?", "* * 2-6"])
def test_days_that_every_scheduler_reads_alike_are_taken(days):
    assert check_new(f"0 8 {days}") is None
