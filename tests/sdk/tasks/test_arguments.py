from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from enum import Enum
from typing import Any
from uuid import UUID
from zoneinfo import ZoneInfo

import pytest
from pydantic import BaseModel, ConfigDict, Field, SecretStr

from runlane import Job
from runlane.errors import BadRequest, ConfigurationError, PayloadTooLarge


class Size(Enum):
    SMALL = 1


class Order(BaseModel):
    model_config = ConfigDict(strict=True)

    order_id: int = Field(alias="orderId")
    placed_at: datetime


@dataclass
class Point:
    x: float


def echo_of(app, hint, arrived):
    def echo(value):
        arrived.append(value)
        return value

    echo.__annotations__ = {"value": hint, "return": hint}
    return app.task(name=f"echo{len(app.tasks)}")(echo)


def test_arguments_and_results_arrive_as_their_annotated_types(engine, app):
    for hint, value in [
        (datetime, datetime(2030, 1, 2, 3, 4, 5, 678901, tzinfo=UTC)),
        (date, date(2030, 1, 2)),
        (timedelta, timedelta(days=1, microseconds=1)),
        (UUID, UUID(int=7)),
        (Decimal, Decimal("19.90")),
        (dict[int, str], {1: "a"}),
        (set[int], {1, 2}),
        (tuple[int, str], (1, "a")),
        (bytes, b"\xff\x00"),
        (int, 7),
        (int, 10**40),
        (bool, True),
        (str, "plain"),
        (str, "é"),
        (Size, Size.SMALL),
        (Point, Point(0.1)),
        (list[Order], [Order(orderId=1, placed_at=datetime(2030, 1, 2, tzinfo=UTC))]),
        (int | None, None),
        (Any, {"a": [1, None]}),
    ]:
        arrived = []
        job = echo_of(app, hint, arrived).enqueue(value)
        engine.drain()

        assert repr(type(arrived[0])) == repr(type(value))
        assert arrived[0] == job.result() == value


def test_a_time_in_the_hour_that_repeats_is_accepted(app):
    time = datetime(2030, 10, 27, 2, 30, fold=1, tzinfo=ZoneInfo("Europe/Berlin"))

    assert echo_of(app, datetime, []).prepare(time).payload == {
        "value": "2030-10-27T02:30:00+01:00"
    }


@pytest.mark.parametrize(
    ("hint", "value"),
    [
        (int, "seven"),
        (int, None),
        (str, 7),
        (str, "\ud800"),
        pytest.param(int, 10**5000, id="too many digits"),
        (Any, object()),
        (Any, {1: "a"}),
        (Any, datetime.now(UTC)),
        (dict[str, Any], {"at": datetime.now(UTC)}),
        (float, float("nan")),
        (SecretStr, SecretStr("it would arrive as stars")),
        (Order, {"orderId": 1}),
        (range, range(3)),
    ],
)
def test_what_would_not_arrive_equal_is_refused_by_name(app, hint, value):
    with pytest.raises(BadRequest, match="echo: value"):
        echo_of(app, hint, []).enqueue(value)


def test_missing_unknown_and_oversized_arguments_are_refused(engine, app):
    echo = echo_of(app, str, [])

    with pytest.raises(BadRequest, match="missing a required argument: 'value'"):
        echo.enqueue()
    with pytest.raises(BadRequest, match="unexpected keyword argument 'other'"):
        echo.enqueue("", other=1)
    with pytest.raises(PayloadTooLarge):
        echo.enqueue("x" * 2_000_000)


def test_the_job_may_stand_anywhere_and_defaults_stay_out_of_the_payload(engine, app):
    @app.task
    def greet(name: str, job: "Job", greeting: str = "Hello", **extra: Decimal):
        return [greeting, name, job.attempt, repr(extra)]

    job = greet.enqueue("Ada", tip=Decimal(2))
    engine.drain()

    assert job.get().payload == {"name": "Ada", "tip": "2"}
    assert job.result() == ["Hello", "Ada", 1, "{'tip': Decimal('2')}"]
    assert greet("Grace") == ["Hello", "Grace", 1, "{}"]


def test_a_payload_that_does_not_fit_fails_the_attempt_by_name(engine, app):
    task = echo_of(app, int, [])
    app.enqueue({"value": "seven"}, task=task.name)

    [job] = engine.drain(raise_errors=False)

    assert "value: Input should be a valid integer" in job.last_error


def test_mistakes_in_a_declaration_raise_where_it_is_made(app):
    app.task(name="twice")(lambda: None)

    with pytest.raises(ConfigurationError, match="already defined"):
        app.task(name="twice")(lambda: None)
    with pytest.raises(ConfigurationError, match="dict has no signature"):
        app.task(dict)
    with pytest.raises(TypeError, match="unknown option 'retries'"):
        app.task(retries=3)
