"""Where a launcher's replay services listen."""

import socket

from repertory.errors import InputError
from repertory.transport.addresses import is_loopback

LOOPBACK = "127.0.0.1"


def interface_of(host: str) -> str:
    """Returns the address of this machine that `--host` names."""
    try:
        interface = socket.gethostbyname(host)
    except (OSError, ValueError):
        raise InputError(
            f"--host {host} has no IPv4 address. Give this machine's name, without a port."
        ) from None
    try:
        socket.create_server((interface, 0)).close()
    except OSError:
        raise InputError(
            f"--host {host} is {interface}, which is no address of this machine. Give one that is."
        ) from None
    return interface


def warning_for(host: str | None, interface: str) -> str | None:
    if host and is_loopback(interface) and not is_loopback(host):
        return (
            f"{host} leads to {interface} here, so other machines cannot join. If they should, "
            "give --host this machine's address on their network."
        )
    return None
