"""Loopback ports that stay free until a test's server takes them, whatever runs beside it."""

import itertools
import socket

_HOST = "127.0.0.1"
# Below the ports that the kernel hands to whoever asks for any.
_RANGE, _BLOCK = (20_000, 32_000), 200


def _bound(port):
    try:
        return socket.create_server((_HOST, port))
    except OSError:
        return None


def _is_free(port):
    if probe := _bound(port):
        probe.close()
    return bool(probe)


def _own_ports():
    """A process owns a block of ports while it holds the first of them."""
    with next(filter(None, map(_bound, range(*_RANGE, _BLOCK)))) as claim:
        first = claim.getsockname()[1]
        for port in itertools.cycle(range(first + 2, first + _BLOCK, 2)):
            if _is_free(port) and _is_free(port + 1):
                yield port


_ports = _own_ports()


def free_port():
    """Its successor is free too, for a second learner's metrics."""
    return next(_ports)


def free_address():
    return f"{_HOST}:{free_port()}"
