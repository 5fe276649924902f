"""Sending completions to the server, many to a request."""

import logging
from collections.abc import Callable, Iterable
from typing import TypeAlias

from runlane.client.compound import in_requests
from runlane.errors import BadRequest, PayloadTooLarge
from runlane_core.models import wire
from runlane_core.models.workers import CompletionResult, CompletionResults, JobCompletion

Request: TypeAlias = Callable[[list[JobCompletion]], CompletionResults]
"""Makes one `POST /api/complete`."""

# More than a completion takes without its result, its error, its reports and its jobs.
_BARE_BYTES = 512

_log = logging.getLogger("runlane.worker")


def send_completions(request: Request, completions: Iterable[JobCompletion]) -> None:
    for group in in_requests(map(failing_if_refused, completions), _most_bytes):
        _send(request, group)


def failing_if_refused(completion: JobCompletion) -> JobCompletion:
    """The server fails the attempt of one that it refuses, so no job waits out its lease."""
    # The flag is set only now: with it, validation turns an error into a failure instead of
    # raising, and the app's error hooks would never see that error.
    return completion.model_copy(update={"fail_if_refused": True})


def log_refusals(results: Iterable[CompletionResult]) -> None:
    for result in results:
        if result.error:
            _log_refusal(result.job_id, result.error.message)


def _most_bytes(completion: JobCompletion) -> int:
    """Most have only their ids and an outcome, which needn't be written as JSON twice."""
    parts = completion.result, completion.progress, completion.logs, completion.publish
    is_bare = completion.error is None and all(part is None for part in parts)
    return _BARE_BYTES if is_bare else wire.size_of(completion)


def _send(request: Request, group: list[JobCompletion]) -> None:
    try:
        results = request(group).items
    except (BadRequest, PayloadTooLarge) as error:
        # The request as a whole was refused, as by a proxy's size limit, so the server judged no
        # item. Smaller requests may pass.
        if half := len(group) // 2:
            _send(request, group[:half])
            _send(request, group[half:])
            return
        [completion] = group
        _log_refusal(completion.job_id, error.message)
        if not completion.refusal:
            _send(request, [completion.model_copy(update={"logs": None}).as_failure(error)])
        return
    log_refusals(results)


def _log_refusal(job_id: str, cause: str) -> None:
    _log.warning("the server refused the outcome: %s", cause, extra={"data": {"job_id": job_id}})
