"""Waits for any of many sockets, or for another thread."""

import selectors
import socket
from collections.abc import Callable
from contextlib import suppress


class Poller:
    def __init__(self) -> None:
        self._selector = selectors.DefaultSelector()
        self._woken, self._waker = socket.socketpair()
        self._waker.setblocking(False)
        self.add(self._woken, lambda: self._woken.recv(4096))

    def add(self, connection: socket.socket, on_readable: Callable[[], object]) -> None:
        self._selector.register(connection, selectors.EVENT_READ, on_readable)

    def remove(self, connection: socket.socket) -> None:
        self._selector.unregister(connection)

    def poll(self, timeout: float) -> None:
        for key, _ in self._selector.select(timeout):
            key.data()

    def wake(self) -> None:
        """Ends the `poll` that is under way, or else the next. Any thread may call it."""
        with suppress(OSError):
            self._waker.send(b"!")

    def close(self) -> None:
        for part in (self._selector, self._woken, self._waker):
            part.close()
