"""A running stack behind an HTTP server on loopback."""

import logging
import socket
import threading
import weakref
from collections.abc import Callable
from contextlib import nullcontext
from typing import Any, Self

from waitress import wasyncore
from waitress.server import create_server

from runlane_core.errors import RunlaneError
from runlane_functions import catalog, telemetry
from runlane_infra.local import recovery
from runlane_infra.local.drivers import Drivers
from runlane_infra.local.gateway import Gateway
from runlane_infra.local.stack import MAX_WAITING_REQUESTS, Stack
from runlane_infra.local.wait_urls import MAX_OPEN_PEEKS

_HOST = "127.0.0.1"
_THREADS = MAX_WAITING_REQUESTS + MAX_OPEN_PEEKS + 32  # Each waiting request holds one.


class Server:
    """Serves from the moment it is made until it is closed. Port 0 takes any free port."""

    def __init__(
        self,
        stack: Stack,
        *,
        port: int = 0,
        tick_s: float = 2,
        stream_window_s: float = 0.05,
        log_level: str = "WARNING",
    ) -> None:
        try:
            listener = socket.create_server((_HOST, port), backlog=1024)
        except OSError as error:
            raise RunlaneError(f"can't listen on port {port}: {error.strerror}") from error
        self.url = f"http://{_HOST}:{listener.getsockname()[1]}"
        telemetry.logger.setLevel(log_level)
        telemetry.send_engine_logs_to_logger(stack.backend.settings)
        logging.getLogger("waitress.queue").setLevel(logging.ERROR)
        for function in catalog.FUNCTIONS:
            if function.routes:
                stack.handler(function)

        with stack.emulator.events.accepting_any_rule() if stack.emulator else nullcontext():
            queues = recovery.restore_resources(stack.backend)
        # Claims find jobs without their tickets meanwhile, so this needn't hold up the start.
        self._start(recovery.restore_messages, stack.backend, queues)
        self._drivers = Drivers(stack, tick_s=tick_s, stream_window_s=stream_window_s)
        self._channels: dict[int, Any] = {}
        self._http: Any = create_server(
            Gateway(stack),
            map=self._channels,
            sockets=[listener],
            threads=_THREADS,
            connection_limit=1000,
            asyncore_use_poll=True,
            ident="runlane",
        )
        self._start(self._http.run)

    def close(self) -> None:
        self._drivers.stop()
        # On the server's own thread, which then finds nothing left to poll and ends.
        self._http.trigger.pull_trigger(self._hang_up)
        self._http.task_dispatcher.set_thread_count(0)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _hang_up(self) -> None:
        # `close`, and requests still under way, write to the trigger's pipe, so it is closed last.
        self._http.trigger.del_channel()
        weakref.finalize(self._http, self._http.trigger.close).atexit = False
        wasyncore.dispatcher.close(self._http)
        wasyncore.close_all(self._channels)

    @staticmethod
    def _start(target: Callable[..., object], *arguments: object) -> None:
        threading.Thread(target=target, args=arguments, daemon=True).start()
