"""Where simulators connect to a local run."""

import os
import socket
from dataclasses import dataclass
from typing import Self

from repertory.transport.addresses import split_address
from repertory.transport.grpc_server import cannot_listen
from repertory.transport.rpc import DEFAULT_ACTING
from repertory.transport.server_auth import ServerAuth

_VARIABLES = ("REPERTORY_CLIENT_TOKEN", "REPERTORY_TLS_CERT", "REPERTORY_TLS_KEY")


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
