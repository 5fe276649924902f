"""Calling AWS: clients, their errors in Runlane's terms, and many calls at once."""

import threading
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, TypeVar

import boto3
from botocore import exceptions
from botocore.auth import SigV4QueryAuth
from botocore.awsrequest import AWSRequest
from botocore.config import Config

from runlane_core import __version__
from runlane_core.errors import Unavailable
from runlane_core.stores import plain_json
from runlane_core.stores.faults import Refused, fault_in
from runlane_core.stores.parallel import Parallel
from runlane_core.stores.retries import StillThrottled, throttle_tries

T = TypeVar("T")

PRESIGNED_S = 900
"""How long SQS takes a presigned URL for, whatever the URL asks."""

# A call and its retries must fit well inside the 30 s that API Gateway allows a request.
_READ_TIMEOUT_S = 5
_QUICK = Config(
    connect_timeout=2,
    read_timeout=_READ_TIMEOUT_S,
    retries={"mode": "standard", "total_max_attempts": 3},
    max_pool_connections=128,
    tcp_keepalive=True,
    parameter_validation=False,
    user_agent=f"runlane/{__version__}",  # botocore would put its own together twice for each call.
)
_LONG_POLL = _QUICK.merge(Config(read_timeout=20 + _READ_TIMEOUT_S))
# botocore would run a function again after a lost reply.
_INVOKE = _QUICK.merge(Config(read_timeout=900, retries={"total_max_attempts": 1}))
# Any other error of botocore's own is a mistake in the call, or missing credentials.
_NETWORK_ERRORS = (
    exceptions.ConnectionError,
    exceptions.HTTPClientError,
    exceptions.IncompleteReadError,
    exceptions.ChecksumError,
    exceptions.FlexibleChecksumError,
    exceptions.CredentialRetrievalError,
)


class Aws:
    """The clients of one session, each made when it is first needed."""

    def __init__(
        self,
        session: boto3.Session,
        *,
        endpoint_url: str | None = None,
        parallel_calls: int,
        check_calls: bool = True,
    ) -> None:
        self._session: Any = session
        self._endpoint_url = endpoint_url
        parallel = Parallel(parallel_calls)
        self.both, self.each, self.meanwhile = parallel.both, parallel.each, parallel.meanwhile
        self._check_calls = check_calls
        self._clients: dict[tuple[str, bool], Any] = {}
        self._lock = threading.Lock()

    def client(self, service: str, *, long_polls: bool = False) -> Any:
        config = _INVOKE if service == "lambda" else _LONG_POLL if long_polls else _QUICK
        with self._lock:  # A session can't make clients from two threads at once.
            if (service, long_polls) not in self._clients:
                client = self._session.client(
                    service, endpoint_url=self._endpoint_url, config=config
                )
                plain_json.register(client, check_calls=self._check_calls)
                self._clients[service, long_polls] = client
            return self._clients[service, long_polls]

    def call(self, service: str, operation: str, **parameters: Any) -> dict[str, Any]:
        """Make one call, waiting out throttles. Raises Unavailable or Refused."""
        earlier_tries: dict[str, Any] = {}
        with suppress(StillThrottled):
            for _ in throttle_tries():
                try:
                    return self._send(service, operation, parameters) | earlier_tries
                except exceptions.ClientError as error:
                    # Before a throttle, one of botocore's own tries may have timed out but worked.
                    if was_resent(error.response):
                        earlier_tries = {"ResponseMetadata": error.response["ResponseMetadata"]}
                    fault = fault_in(operation, error.response)
                if isinstance(fault, Refused):
                    fault.was_resent = bool(earlier_tries)
                # Lambda's throttles aren't waited out here: the dispatcher releases the job first.
                if isinstance(fault, Refused) or not fault.changed_nothing or service == "lambda":
                    break
        raise fault

    def presign(self, service: str, path: str, query: dict[str, str]) -> str:
        """A URL with which anyone can make this one GET request, in this function's role."""
        meta = self.client(service).meta
        request = AWSRequest("GET", meta.endpoint_url + path, params=query)
        credentials = self._session.get_credentials().get_frozen_credentials()
        SigV4QueryAuth(credentials, service, meta.region_name, PRESIGNED_S).add_auth(request)
        return str(request.url)

    def _send(self, service: str, operation: str, parameters: dict[str, Any]) -> dict[str, Any]:
        client = self.client(service, long_polls=parameters.get("WaitTimeSeconds", 0) > 1)
        try:
            answer: dict[str, Any] = getattr(client, operation)(**parameters)
            for name in ("Body", "Payload"):
                if name in answer:  # A stream, which can still break.
                    answer[name] = answer[name].read()
        except _NETWORK_ERRORS as error:
            raise Unavailable(f"storage is unavailable ({operation}); try again") from error
        except exceptions.BotoCoreError as error:
            raise Refused(operation, type(error).__name__) from error
        return answer


def was_resent(answer: Any) -> bool:
    """Whether botocore made the call more than once, so that an earlier try may have worked."""
    return bool(answer.get("ResponseMetadata", {}).get("RetryAttempts"))


def chunks(items: Sequence[T], size: int) -> list[Sequence[T]]:
    return [items[start : start + size] for start in range(0, len(items), size)]
