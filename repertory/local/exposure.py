"""Opens a launcher's replay services to actors on other machines, behind tokens of its own."""

import secrets
import socket
from dataclasses import dataclass, field
from typing import Self

from repertory.errors import InputError
from repertory.transport.server_auth import is_loopback


@dataclass(frozen=True)
class Exposure:
    host: str
    token: str = field(default_factory=lambda: secrets.token_hex(24), repr=False)

    @classmethod
    def checked(cls, host: str) -> Self:
        try:
            socket.getaddrinfo(host, None, socket.AF_INET)
        except (OSError, ValueError):
            raise InputError(
                f"--host {host} has no IPv4 address. Give this machine's name, without a port."
            ) from None
        return cls(host)

    @property
    def interface(self) -> str:
        """A machine's own name often leads to loopback there, and to another address elsewhere."""
        return self.host if is_loopback(self.host) else "0.0.0.0"

    @property
    def server_variables(self) -> dict[str, str]:
        unused = secrets.token_hex(24)
        return {"REPERTORY_LEARNER_TOKEN": self.token, "REPERTORY_ACTOR_TOKEN": unused}

    @property
    def client_variables(self) -> dict[str, str]:
        return {"REPERTORY_TOKEN": self.token}
