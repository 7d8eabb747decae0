"""Where a local run listens, for actors on other machines and for simulators."""

import os
import socket
from dataclasses import dataclass
from typing import Self

from repertory.errors import InputError
from repertory.transport.addresses import is_loopback, split_address
from repertory.transport.grpc_server import cannot_listen
from repertory.transport.rpc import DEFAULT_ACTING
from repertory.transport.server_auth import ServerAuth

LOOPBACK = "127.0.0.1"

_VARIABLES = ("REPERTORY_CLIENT_TOKEN", "REPERTORY_TLS_CERT", "REPERTORY_TLS_KEY")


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


@dataclass(frozen=True)
class SimulatorPort:
    address: str
    insecure: bool

    @classmethod
    def checked(cls, listen: str | None, insecure: bool) -> Self:
        """Tries the address, and fills in port 0, so that a restarted actor has the same one."""
        listen = listen or DEFAULT_ACTING
        ServerAuth.for_simulators(listen, insecure)
        host, port = split_address(listen)
        family = socket.AF_INET6 if host.startswith("[") else socket.AF_INET
        try:
            with socket.create_server((host.strip("[]"), port), family=family) as probe:
                return cls(f"{host}:{probe.getsockname()[1]}", insecure)
        except OSError:
            raise cannot_listen(listen) from None

    @property
    def flags(self) -> list[str]:
        return ["--listen", self.address, *(["--insecure"] if self.insecure else [])]

    @property
    def variables(self) -> dict[str, str]:
        return {name: os.environ[name] for name in _VARIABLES if name in os.environ}
