"""One request and its answer.

The checks run in this order: token, rate, role, what the path names, and only then the body.
What a route reads ahead of them is used only once they have all passed.
"""

import base64
import time
from collections.abc import Mapping
from contextlib import AbstractContextManager, nullcontext, suppress
from typing import Any

from aws_lambda_powertools.event_handler import Response

from runlane_core.backend import Backend
from runlane_core.errors import (
    BadRequest,
    NotFound,
    PayloadTooLarge,
    RunlaneError,
    TryAgain,
    Unauthorized,
)
from runlane_core.models import wire
from runlane_core.models.base import ErrorDetail, ErrorEnvelope, Request
from runlane_core.models.limits import KIB, MAX_REQUEST_BYTES, MAX_TEXT_BODY_BYTES
from runlane_core.rules.roles import Caller
from runlane_core.services.accounts import api_rate_limit, authentication
from runlane_functions.http.route import Route
from runlane_functions.telemetry import describe_failure, logger

# In base64, with its headers, this is Lambda's 6 MB. Past it, Lambda's own error says nothing.
_MAX_ANSWER_BYTES = 4600 * KIB
# Beyond any wait that it asked for. A slow request is logged although it succeeds.
_SLOW_MS = 3000


class Exchange:
    def __init__(self, backend: Backend, event: Mapping[str, Any]) -> None:
        self._backend = backend
        self._event = event
        self._request_id: str = event["requestContext"]["requestId"]
        self._caller: Caller | None = None
        self._parsed: Request | None = None
        self._ahead: object = None
        self._wait_ms = 0

    def run(self, route: Route | None, path_values: Mapping[str, str]) -> Response[Any]:
        """Answer the request. This is the one place where errors become statuses."""
        started = time.perf_counter()
        logger.thread_safe_append_keys(request_id=self._request_id)
        failure: Exception | None = None
        try:
            response = self._answer(route, path_values)
        except RunlaneError as error:
            response, failure = self._refusal(error), error
        except Exception as error:  # noqa: BLE001
            response, failure = self._refusal(RunlaneError("something went wrong")), error

        meter = self._meter()
        response.headers |= {
            "X-Request-ID": self._request_id,
            "X-RateLimit-Limit": str(meter.limit),
            "X-RateLimit-Remaining": str(api_rate_limit.remaining(self._backend, meter)),
            "X-Content-Type-Options": "nosniff",
        }
        response.headers.setdefault("Cache-Control", "no-store")
        self._log(route, response.status_code, failure, time.perf_counter() - started)
        logger.thread_safe_clear_keys()
        return response

    def _answer(self, route: Route | None, path_values: Mapping[str, str]) -> Response[Any]:
        if route is None:
            raise NotFound("there is no such route; see /openapi.json")
        if route.role:
            self._caller = self._authenticate(route)
        may_refuse = route.metering == "refuse"
        counting = api_rate_limit.counting(self._backend, self._meter(), may_refuse=may_refuse)
        with nullcontext() if route.metering == "free" else counting:
            return self._serve(route, path_values)

    def _serve(self, route: Route, path_values: Mapping[str, str]) -> Response[Any]:
        arguments: dict[str, Any] = {"backend": self._backend, "caller": self._caller}
        arguments["ahead"] = self._ahead
        if self._caller and route.role:
            self._caller.require(route.role)
            if route.whole_organization and not (route.open_to_syncs and self._caller.is_sync):
                self._caller.require_whole_organization()
        for name, part in route.path_parameters.items():
            caller = self._caller or Caller.runlane("nobody")
            arguments[name] = part.find(self._backend, caller, path_values[part.name])
        if route.query_model:
            query = self._event.get("queryStringParameters") or {}
            arguments["query"] = route.query_model.parse({k: v for k, v in query.items() if v})
        elif route.method == "DELETE" and self._event.get("rawQueryString"):
            # It may be the rest of a name: the lock `a?b` must not be taken for `a`.
            raise BadRequest("this route takes no query, and a name in its path can't hold a ?")
        if route.method not in ("GET", "DELETE"):
            arguments["body"] = self._parsed_body(route)
        self._wait_ms = getattr(arguments.get("body") or arguments.get("query"), "wait_ms", 0)

        with self._backend.table.recent.renewing():
            answer = route.endpoint(**{key: arguments[key] for key in route.signature.parameters})
        if isinstance(answer, Response):
            return self._unless_cached(answer)
        return Response(route.status) if answer is None else _json(route.status, answer)

    def _unless_cached(self, response: Response[Any]) -> Response[Any]:
        cached = self._event.get("headers", {}).get("if-none-match", "").split(",")
        is_cached = response.headers.get("ETag") in [etag.strip() for etag in cached]
        return Response(304, headers=response.headers) if is_cached else response

    def _authenticate(self, route: Route) -> Caller:
        scheme, _, token = self._event.get("headers", {}).get("authorization", "").partition(" ")
        if scheme.lower() != "bearer" or not token.strip():
            raise Unauthorized("send a token in the header Authorization: Bearer <token>")
        with self._reading_ahead(route, token.strip()):
            return authentication.authenticate(
                self._backend, token.strip(), afresh=route.reads_caller_afresh
            )

    def _reading_ahead(self, route: Route, token: str) -> AbstractContextManager[None]:
        backend, read_ahead = self._backend, route.read_ahead
        if not (read_ahead and (org_id := authentication.organization_meanwhile(backend, token))):
            return nullcontext()

        def read() -> None:
            with suppress(RunlaneError):  # The endpoint meets it again, if the checks pass.
                self._ahead = read_ahead(backend, org_id, self._parsed_body(route))

        return backend.aws.meanwhile(read)

    def _meter(self) -> api_rate_limit.Meter:
        settings = self._backend.settings
        if self._caller:
            return api_rate_limit.Meter(self._caller.org_id, settings.rate_limit_per_min)
        address = self._event["requestContext"]["http"]["sourceIp"]
        return api_rate_limit.Meter(address, settings.login_rate_limit_per_min)

    def _parsed_body(self, route: Route) -> Request:
        if self._parsed is None:
            self._parsed = (route.body_model or Request).parse(self._body(route))
        return self._parsed

    def _body(self, route: Route) -> Any:
        """The body as JSON, whatever its content type says, so that plain `curl -d` works."""
        text = self._event.get("body") or ""
        data = base64.b64decode(text) if self._event.get("isBase64Encoded") else text.encode()
        if len(data) > MAX_REQUEST_BYTES:
            raise PayloadTooLarge(f"the request is over the limit of {MAX_REQUEST_BYTES:,} bytes")
        if data.strip():
            return wire.decode(data)
        if route.needs_body:
            raise BadRequest("the body is empty; send a JSON object, which may be {}")
        return {}

    def _refusal(self, error: RunlaneError) -> Response[Any]:
        detail = ErrorDetail(code=error.code, message=error.message, request_id=self._request_id)
        response = _json(error.http_status, ErrorEnvelope(error=detail))
        if isinstance(error, TryAgain):
            response.headers["Retry-After"] = str(error.retry_after_s)
        if isinstance(error, Unauthorized):
            response.headers["WWW-Authenticate"] = "Bearer"
        return response

    def _log(
        self, route: Route | None, status: int, failure: Exception | None, seconds: float
    ) -> None:
        # The route's pattern and the error's code only: paths and messages can hold users' text.
        fields = {
            "route": route.key if route else None,
            "status": status,
            "duration_ms": round(seconds * 1000),
            "org_id": self._caller.org_id if self._caller else None,
            "code": failure.code if isinstance(failure, RunlaneError) else None,
        }
        if failure and status >= 500:
            logger.error("request failed", extra=fields | describe_failure(failure))
        else:
            is_slow = seconds * 1000 > self._wait_ms + _SLOW_MS
            (logger.warning if failure or is_slow else logger.info)("request", extra=fields)


def _json(status: int, answer: object) -> Response[Any]:
    return text_response(status, "application/json", wire.encode(answer))


def text_response(status: int, content_type: str, data: bytes) -> Response[Any]:
    if len(data) > _MAX_ANSWER_BYTES:
        raise PayloadTooLarge("the answer is too large to send; narrow it with a filter or a limit")
    body = data if len(data) > MAX_TEXT_BODY_BYTES else data.decode()  # Bytes go as base64.
    return Response(status, content_type, body)
