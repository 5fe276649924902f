"""Which options a job gets: its submit's, then its task's declared ones, then the defaults."""

from collections.abc import Callable, Collection, Mapping
from typing import Any, NamedTuple

from runlane_core.errors import BadRequest
from runlane_core.models import key_templates
from runlane_core.models.task_options import InlineBackoff, TaskOptions, left_of
from runlane_core.records.jobs import DEFAULT_TIMEOUT_MS, DEFAULT_WEIGHT, Debounce, Job, KeyRate
from runlane_core.records.projects import DEFAULT_BACKOFF, Backoff, Queue, RetryPolicy

URL_TIMEOUT_MS = 30_000

NAMES = tuple(name for name in TaskOptions.model_fields if name != "metadata")
"""The options that are fields of a job, under the same names."""
BINDING_LATE = frozenset({"max_attempts", "timeout_ms"})
"""The options that hold even for a job that was made before its task was declared."""

_ALL_OPTIONS = frozenset(TaskOptions.model_fields)


class Declaration(NamedTuple):
    options: Mapping[str, Any]
    defaults: Mapping[str, Any]


def given_in(spec: TaskOptions) -> dict[str, Any]:
    """The options that a submit has. Null is the same as leaving one out."""
    given = spec.model_fields_set & _ALL_OPTIONS
    return {name: value for name in given if (value := getattr(spec, name)) is not None}


def less(declaration: Declaration, own: Collection[str]) -> Declaration:
    """What is left of a declaration for a job that has those options of its own."""
    return declaration._replace(options=left_of(declaration.options, own))


def combined(own: TaskOptions, declared: Declaration, payload: Callable[[], Any]) -> TaskOptions:
    """A submit's options and its task's. Raises BadRequest if a template can't be filled in."""
    if not declared.options:
        return own
    value = payload() if key_templates.paths_in(declared.options) else None
    try:
        options = key_templates.render_all(declared.options, value, declared.defaults)
        return TaskOptions.parse(options).model_copy(update=given_in(own))
    except BadRequest as error:
        raise error.at("the task's declaration") from None


def job_fields(options: TaskOptions, policy: RetryPolicy, queue: Queue) -> dict[str, Any]:
    """A job's value for each of `NAMES`."""
    debounce, rate = options.debounce, options.rate_limit
    backoff = _backoff(options.backoff) if options.backoff else policy.backoff
    return {
        "priority": options.priority or 0,
        "retry_policy_id": options.retry_policy_id,
        "max_attempts": options.max_attempts or policy.max_attempts,
        # The default itself, and not an equal one, so that it isn't stored.
        "backoff": DEFAULT_BACKOFF if backoff == DEFAULT_BACKOFF else backoff,
        "timeout_ms": options.timeout_ms or _default_timeout_ms(queue),
        "tags": tuple(dict.fromkeys(options.tags or ())),
        "concurrency_key": options.concurrency_key,
        "concurrency_limit": options.concurrency_limit or 1,
        "unique_key": options.unique_key,
        "unique_until": options.unique_until or "started",
        "debounce": Debounce(**dict(debounce)) if debounce else None,
        "fairness_key": options.fairness_key,
        "fairness_weight": options.fairness_weight or DEFAULT_WEIGHT,
        "rate_limit": KeyRate(**dict(rate)) if rate else None,
    }


def own_options(job: Job, policy: RetryPolicy, queue: Queue) -> Collection[str]:
    """The names of the options that a job's submit had."""
    if job.own_options is not None:
        return job.own_options
    # Format 1 didn't store them, so they are those that differ from the defaults.
    defaults = job_fields(TaskOptions(), policy, queue)
    return [name for name, default in defaults.items() if getattr(job, name) != default]


def _default_timeout_ms(queue: Queue) -> int:
    return URL_TIMEOUT_MS if queue.target and queue.target.url else DEFAULT_TIMEOUT_MS


def _backoff(inline: InlineBackoff) -> Backoff:
    fields = inline.model_dump(exclude_none=True)
    longest_ms = max(DEFAULT_BACKOFF.max_delay_ms, inline.base_delay_ms or 0)
    return Backoff(**{"max_delay_ms": longest_ms, **fields})
