"""The two clients. They differ only in how they wait."""

import asyncio
import os
import ssl
import time
from collections.abc import AsyncIterator, Iterator
from contextlib import contextmanager
from functools import cache, lru_cache
from typing import Any, ClassVar, Generic, Self, TypeVar

import httpx
import tenacity

from runlane.client import dev_server, granted_keys
from runlane.client.api import Api
from runlane.client.calls import Call, Page, Sleep, Steps
from runlane.errors import (
    ConfigurationError,
    RateLimited,
    Throttled,
    TryAgain,
    Unavailable,
    Unreachable,
)
from runlane_core import __version__

T = TypeVar("T")
Http = TypeVar("Http", httpx.Client, httpx.AsyncClient)

_CONNECT_TIMEOUT_S = 5
_BACKOFF = tenacity.wait_random_exponential(multiplier=0.25, max=5)


class _NoCookies(httpx.Cookies):
    """The API sets none, and looking for them would be a tenth of a request's work."""

    def extract_cookies(self, response: httpx.Response) -> None:
        pass


class _Pool(httpx.Client):
    cookies: Any = _NoCookies()


class _AsyncPool(httpx.AsyncClient):
    cookies: Any = _NoCookies()


class _Connection(Api, Generic[Http]):
    _http_type: ClassVar[type]

    def __init__(
        self,
        url: str | None = None,
        api_key: str | None = None,
        *,
        transport: httpx.BaseTransport | httpx.AsyncBaseTransport | None = None,
        timeout: float = 35,
        retries: int = 4,
        project: str | None = None,
    ) -> None:
        """`url` and `api_key` default to RUNLANE_URL and RUNLANE_API_KEY.

        Without those, they are those of the `runlane dev MODULE:APP` that runs in this folder.
        A deployed function uses the key that it was granted: if it has several, `project`'s.
        """
        url = (url or os.environ.get("RUNLANE_URL", "")).strip().rstrip("/")
        key = _checked_key(os.environ.get("RUNLANE_API_KEY", "") if api_key is None else api_key)
        if dev := dev_server.find(url, key):
            url, key = dev.url, dev.api_key if api_key is None else key
        elif api_key is None and not key:
            key = granted_keys.find(url, project)
        self.url = _checked_url(url)
        self.api_key = key
        self.transport = transport
        self.timeout = timeout
        self.retries = retries
        self._pools: dict[int, Http] = {}

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.url!r})"

    def new_pool(self) -> Http:
        """An httpx client with this one's address and transport, but not its key."""
        pool: Http = self._http_type(
            base_url=self.url,
            headers={"User-Agent": f"runlane/{__version__}"},
            transport=self.transport,
            verify=_trust_store(),
            # HTTP_PROXY couldn't reach this machine's loopback, and would see the key.
            trust_env=httpx.URL(self.url).host != "127.0.0.1",
            limits=httpx.Limits(max_connections=None, keepalive_expiry=30),
        )
        return pool

    @property
    def _http(self) -> Http:
        # A forked child must neither use its parent's sockets nor close them.
        pid = os.getpid()
        if pid not in self._pools:
            pool = self.new_pool()
            if self.api_key:
                pool.headers["Authorization"] = f"Bearer {self.api_key}"
            self._pools.setdefault(pid, pool)
        return self._pools[pid]

    def _request(self, call: Call[Any]) -> httpx.Request:
        timeout = httpx.Timeout(
            self.timeout + call.wait_s, connect=min(self.timeout, _CONNECT_TIMEOUT_S)
        )
        return self._http.build_request(
            call.method,
            _parsed(self.url + call.path),  # httpx takes longer to join a relative one.
            params=call.query,
            content=call.body,
            headers=call.headers,
            timeout=timeout,
        )

    def _retry_policy(self, call: Call[Any]) -> dict[str, Any]:
        # A request that isn't safe to repeat is resent only if it is known to have had no effect.
        retryable = TryAgain if call.repeatable else (Unreachable, RateLimited, Throttled)
        return {
            "retry": tenacity.retry_if_exception_type(retryable),
            "stop": tenacity.stop_after_attempt(self.retries + 1),
            "wait": _pause_s,
            "reraise": True,
        }

    @contextmanager
    def _network_errors(self) -> Iterator[None]:
        try:
            yield
        except (httpx.ConnectError, httpx.ConnectTimeout) as error:
            raise Unreachable(f"can't reach {self.url}: {error}", retry_after_s=0) from error
        except httpx.RequestError as error:
            raise Unavailable(f"no answer from {self.url}: {error!r}", retry_after_s=0) from error


class Client(_Connection[httpx.Client]):
    """The API for sync code. One client may be shared by threads, and kept across a fork."""

    _http_type = _Pool

    def run(self, steps: Steps[T]) -> T:
        answer: Any = None
        while True:
            try:
                step = steps.send(answer)
            except StopIteration as end:
                return end.value  # type: ignore[no-any-return]
            if isinstance(step, Sleep):
                time.sleep(step.seconds)
            else:
                answer = tenacity.Retrying(**self._retry_policy(step))(self._send, step)

    def iterate(self, first: Steps[Page[T]]) -> Iterator[T]:
        page = self.run(first)
        yield from page.items
        while page.fetch_next:
            page = self.run(page.fetch_next())
            yield from page.items

    def close(self) -> None:
        if pool := self._pools.pop(os.getpid(), None):
            pool.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _send(self, call: Call[T]) -> T:
        request, sent_at = self._request(call), time.monotonic()
        with self._network_errors():
            response = self._http.send(request)
        return call.read(response, took_s=time.monotonic() - sent_at)


class AsyncClient(_Connection[httpx.AsyncClient]):
    """The API for async code. Use each client on one event loop."""

    _http_type = _AsyncPool

    async def run(self, steps: Steps[T]) -> T:
        answer: Any = None
        while True:
            try:
                step = steps.send(answer)
            except StopIteration as end:
                return end.value  # type: ignore[no-any-return]
            if isinstance(step, Sleep):
                await asyncio.sleep(step.seconds)
            else:
                answer = await tenacity.AsyncRetrying(**self._retry_policy(step))(self._send, step)

    async def iterate(self, first: Steps[Page[T]]) -> AsyncIterator[T]:
        steps: Steps[Page[T]] | None = first
        while steps:
            page = await self.run(steps)
            for item in page.items:
                yield item
            steps = page.fetch_next() if page.fetch_next else None

    async def aclose(self) -> None:
        if pool := self._pools.pop(os.getpid(), None):
            await pool.aclose()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()

    async def _send(self, call: Call[T]) -> T:
        request, sent_at = self._request(call), time.monotonic()
        with self._network_errors():
            response = await self._http.send(request)
        return call.read(response, took_s=time.monotonic() - sent_at)


@cache
def _trust_store() -> ssl.SSLContext:
    return httpx.create_ssl_context()


@lru_cache(maxsize=64)
def _parsed(url: str) -> httpx.URL:
    return httpx.URL(url)


def _pause_s(state: tenacity.RetryCallState) -> float:
    error = state.outcome.exception() if state.outcome else None
    return _BACKOFF(state) + (error.retry_after_s if isinstance(error, TryAgain) else 0)


def _checked_url(text: str) -> str:
    if not text:
        raise ConfigurationError(
            "set RUNLANE_URL to the API's address, or pass url=; or, with no key set,"
            " run `runlane dev MODULE:APP` in this folder"
        )
    try:
        url = httpx.URL(text)
    except httpx.InvalidURL as error:
        raise ConfigurationError(f"the URL {text!r} is not valid: {error}") from None
    if url.scheme not in ("http", "https") or not url.host:
        raise ConfigurationError(f"the URL {text!r} must start with https:// or http://")
    return text


def _checked_key(text: str) -> str:
    key = text.strip()
    if not (key.isascii() and key.isprintable()):
        raise ConfigurationError("the API key holds characters that no key has; copy it again")
    return key
