import gc
import socket
import threading

from runlane_infra.local.server import Server
from tests.infra.local.support import eventually


def test_closing_frees_the_port_even_if_the_server_wakes_first(world):
    server = Server(world.stack)
    port = int(server.url.rpartition(":")[2])
    trigger = server._http.trigger
    wake, has_hung_up = trigger._physical_pull, threading.Event()

    def wake_twice():
        """A request that ends wakes the server, which hangs up before `close` wakes it too."""
        trigger.thunks.append(has_hung_up.set)
        wake()
        assert has_hung_up.wait(30)
        wake()

    trigger._physical_pull = wake_twice
    server.close()

    with socket.socket() as probe:
        assert probe.connect_ex(("127.0.0.1", port)) != 0


def test_a_closed_server_leaves_no_pipe_open(world):
    with Server(world.stack) as server:
        trigger = server._http.trigger
    del server

    def is_closed():
        gc.collect()
        return trigger.socket is None

    eventually(is_closed, True)
