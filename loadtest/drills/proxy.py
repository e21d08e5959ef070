"""A TCP proxy on loopback that delays, stalls or cuts a server's replies."""

import select
import socket
import threading
import time
from contextlib import suppress
from typing import Self

from loadtest.harness.topologies import online_store_at

_CHUNK_BYTES = 1 << 20


class Proxy:
    """A proxy that runs in threads during a `with` block. Set its attributes at any time.

    A reply here is what the server has sent by the time the proxy reads.
    """

    def __init__(self, upstream_port: int) -> None:
        self.delay = 0.0
        """Seconds that each reply is held back."""
        self.stall = 0.0
        """Seconds between the two halves of each reply."""
        self.cut = False
        """Whether the connection closes after the first half of a reply."""
        self.connections = 0
        """How many it has accepted."""
        self._upstream = ("127.0.0.1", upstream_port)
        self._listener = socket.create_server(("127.0.0.1", 0), backlog=1024)
        self._closed = threading.Event()
        self.port: int = self._listener.getsockname()[1]
        self.url = f"redis://127.0.0.1:{self.port}"
        self.online_store = online_store_at(self.port)

    def __enter__(self) -> Self:
        self._acceptor = threading.Thread(target=self._accept, daemon=True)
        self._acceptor.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._closed.set()
        self._acceptor.join()
        self._listener.close()

    def _accept(self) -> None:
        while self._readable(self._listener):
            client, _ = self._listener.accept()
            self.connections += 1
            threading.Thread(target=self._relay, args=(client,), daemon=True).start()

    def _relay(self, client: socket.socket) -> None:
        with suppress(OSError), client, socket.create_connection(self._upstream) as server:
            for end in (client, server):
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while (source := self._readable(client, server)) and (
                data := source.recv(_CHUNK_BYTES)
            ):
                if source is client:
                    server.sendall(data)
                elif not self._pass_reply(data, client):
                    return

    def _pass_reply(self, reply: bytes, client: socket.socket) -> bool:
        """Forward a reply, with the current faults. Return False if the connection must close."""
        delay, stall, cut = self.delay, self.stall, self.cut
        if delay:
            time.sleep(delay)
        if stall or cut:
            half = len(reply) // 2
            client.sendall(reply[:half])
            time.sleep(stall)
            reply = b"" if cut else reply[half:]
        client.sendall(reply)
        return not cut

    def _readable(self, *sockets: socket.socket) -> socket.socket | None:
        """Wait for one of them to have something to read. None once the proxy has closed."""
        while not self._closed.is_set():
            if ready := select.select(sockets, (), (), 0.05)[0]:
                return ready[0]
        return None
