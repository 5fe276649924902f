"""What Hypothesis chooses from. There are few keys and queues, so that requests meet."""

from hypothesis import strategies as st

from tests.faults import mishaps
from tests.faults.cluster import SKEWS_MS, Luck
from tests.faults.simulation import FLOW, RIVALS
from tests.faults.users import LARGE
from tests.support.world import HOUR, MINUTE, SECOND


def one_of(*values):
    return st.sampled_from(values)


def merged(choices, most):
    """Up to so many of the choices, as one dictionary."""
    chosen = st.lists(st.sampled_from(choices), max_size=most)
    return chosen.map(lambda parts: {name: value for part in parts for name, value in part.items()})


_rivals = st.lists(st.sampled_from(RIVALS), max_size=3).map(tuple) | st.just(("retry",) * 4)
_a_write = {"at": one_of(0, 0, 0, 1, 1, 1, 2, 2, 3, 4, 6), "writes_only": st.just(True)}
_any_call = {"at": one_of(*range(6), *range(12), *range(24), 30, 40, 50)}


def _anywhere(kind, **fields):
    return st.builds(kind, **_a_write, **fields) | st.builds(kind, **_any_call, **fields)


_mishap = st.one_of(
    st.builds(mishaps.Race, **_a_write, meanwhile=_rivals.filter(bool)),
    _anywhere(mishaps.Race, meanwhile=_rivals, steps=one_of(0, 1, 2, 5)),
    _anywhere(mishaps.Crash, after=st.booleans()),
    _anywhere(mishaps.LostReply, meanwhile=_rivals),
    _anywhere(mishaps.Throttling, calls=one_of(1, 2, 4, 100)),
    _anywhere(mishaps.Timeout, steps_late=one_of(0, 1, 3)),
    st.builds(mishaps.TransactionConflict, at=one_of(0, 1, 2)),
    st.builds(
        mishaps.PartialFailure,
        at=one_of(0, 1, 2, 4),
        first_failure=one_of(0, 1),
        calls=one_of(1, 9),
    ),
)
_instance = one_of(*range(len(SKEWS_MS)))
# Many a mishap is aimed past the end of its request, so many requests meet none.
luck = st.builds(
    Luck,
    instance=_instance,
    mishaps=st.lists(_mishap, min_size=1, max_size=3).map(tuple),
)

_same_again = one_of(("twin",), ("claim",), ("wait", "claim"), ("wait", "twin"), ("cancel",))
_at_first = {"at": one_of(0, 1, 2, 3), "writes_only": st.just(True), "meanwhile": _same_again}
contest = st.builds(
    Luck,
    instance=_instance,
    mishaps=st.tuples(st.builds(mishaps.Race, **_at_first), _mishap),
)
"""A rival gets in between a read and the write that relies on it."""

index = one_of(*range(8))
"""Picks one of whatever exists by then."""

_LIMITS = [
    {"concurrency_limit": 1},
    {"concurrency_limit": 2},
    {"rate_limit": {"limit": 2, "period_ms": 8 * SECOND}},
    {"rate_limit": {"limit": 3, "period_ms": MINUTE}},
]
queue_settings = one_of({}, *_LIMITS, _LIMITS[1] | _LIMITS[2])
queue_change = one_of(
    {"paused": False},
    {"paused": True},
    {"paused": True, "for_ms": 10 * SECOND},
    {"concurrency_limit": None},
    {"rate_limit": None},
    *_LIMITS,
)

_KEYS = [{"concurrency_key": "one"}, {"concurrency_key": "two", "concurrency_limit": 2}]
_OPTIONS = [
    *_KEYS,
    *_KEYS,
    {"idempotency_key": "a"},
    {"idempotency_key": "b"},
    {"delay_ms": 3 * SECOND},
    {"delay_ms": 4 * MINUTE},
    {"run_at": -HOUR},
    {"run_at": 20 * SECOND},
    {"expires_at": 15 * SECOND},
    {"priority": 5},
    {"tags": ["a", "b"]},
    {"fairness_key": "a"},
    {"fairness_key": "b", "fairness_weight": 2},
    {"max_attempts": 1},
    {"timeout_ms": 4 * SECOND},
    {"payload": LARGE},
    {"flow": FLOW},
    {"reply_to": True},
    {"on_complete": {}},
    {"on_complete": {"payload": LARGE, **_KEYS[0]}},
]


def _has_one_time(spec):
    return not {"delay_ms", "run_at"} <= spec.keys()


_job = merged(_OPTIONS, 3).filter(_has_one_time)
_batch = st.builds(lambda job, size: job | {"batch_count": size}, _job, one_of(2, 3))
submission = st.lists(_job, min_size=1, max_size=4) | _batch.map(lambda batch: [batch])

claim = st.fixed_dictionaries(
    {
        "max_jobs": one_of(1, 2, 5),
        "lease_ms": one_of(MINUTE, 20 * SECOND, 2 * SECOND),
        "named": st.booleans(),
        "reports_starts": st.booleans(),
        "hold_slots": st.booleans(),
        "offer_wait": st.booleans(),
        "is_extra": one_of(False, False, True),
    }
)
completion = st.one_of(
    st.fixed_dictionaries({"publish": st.lists(_job | _batch, max_size=2)}),
    one_of({}, {"result": LARGE}, {"code": 404}),
    one_of(
        {"outcome": "failed"},
        {"outcome": "failed", "delay_ms": 0},
        {"outcome": "failed", "delay_ms": 30 * SECOND, "publish": [{}]},
        {"outcome": "rejected"},
        {"outcome": "released"},
        {"outcome": "released", "delay_ms": 5 * SECOND},
    ),
)
schedule = merged(
    [{"missed": "once"}, {"overlap": "skip"}, {"payload_template": LARGE}, *_KEYS], 2
).map(lambda fields: {"missed": "all"} | fields)
pause_ms = one_of(500, 3 * SECOND, 8 * SECOND, 25 * SECOND, MINUTE, 150 * SECOND)
