"""Decides who may make which call."""

import hmac
import ipaddress
import os
import ssl
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Self

import grpc

from repertory.errors import InputError
from repertory.transport.client_auth import file_in, token_in
from repertory.transport.rpc import split_address

# Any call that is not listed needs the learner's token.
_READS = {"GetStatus", "GetWeights", "GetTable", "Sample", "ReadBlocks"}
_CALLS = {"client": _READS | {"Describe", "Act"}, "actor": _READS | {"Attend", "Insert", "Append"}}
_PUBLIC = ("/grpc.health.v1.", "/grpc.reflection.v1alpha.")


@dataclass(frozen=True)
class ServerAuth(grpc.aio.ServerInterceptor):
    tokens: Mapping[str, str] = field(default_factory=dict, repr=False)
    """By role. With none, anyone may do anything."""
    credentials: grpc.ServerCredentials | None = None

    @classmethod
    def from_environment(cls) -> Self:
        roles = ("learner", "actor", "client")
        tokens = {r: token for r in roles if (token := token_in(f"REPERTORY_{r.upper()}_TOKEN"))}
        if tokens and not {"learner", "actor"} <= set(tokens):
            raise InputError("Set both REPERTORY_LEARNER_TOKEN and REPERTORY_ACTOR_TOKEN.")
        if len(set(tokens.values())) < len(tokens):
            raise InputError("Two roles have the same token. Give each its own.")
        return cls(tokens, _credentials())

    @classmethod
    def for_simulators(cls, listen: str, insecure: bool) -> Self:
        token = token_in("REPERTORY_CLIENT_TOKEN")
        auth = cls({"client": token} if token else {}, _credentials())
        auth.check_exposure(listen, insecure, "REPERTORY_CLIENT_TOKEN")
        return auth

    def check_exposure(self, listen: str, insecure: bool, variables: str) -> None:
        if not (is_loopback(split_address(listen)[0]) or self.tokens or insecure):
            raise InputError(
                f"--listen {listen} reaches beyond this machine. Set {variables}, or on a network "
                "that you trust, add --insecure."
            )

    async def intercept_service(self, continuation: Any, details: Any) -> Any:
        handler = await continuation(details)
        if handler is None or not self.tokens or details.method.startswith(_PUBLIC):
            return handler
        call = details.method.rpartition("/")[2]
        role = self._role(dict(details.invocation_metadata))
        if role == "learner" or call in _CALLS.get(role or "", ()):
            return handler

        async def refuse(_: Any, context: Any) -> None:
            if role is None:
                cure = "Set REPERTORY_TOKEN, which is sent as `authorization: Bearer TOKEN`."
                await context.abort(
                    grpc.StatusCode.UNAUTHENTICATED, f"The token is missing or wrong. {cure}"
                )
            await context.abort(
                grpc.StatusCode.PERMISSION_DENIED, f"The {role}'s token does not allow {call}."
            )

        # As a stream, so that it is refused before any of its request is decoded.
        return grpc.stream_stream_rpc_method_handler(refuse)

    def _role(self, metadata: Mapping[str, Any]) -> str | None:
        shown = str(metadata.get("authorization", "")).removeprefix("Bearer ").encode()
        tokens = self.tokens.items()
        return next((r for r, token in tokens if hmac.compare_digest(shown, token.encode())), None)


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host.strip("[]")).is_loopback
    except ValueError:
        return host == "localhost"


def _credentials() -> grpc.ServerCredentials | None:
    names = ("REPERTORY_TLS_CERT", "REPERTORY_TLS_KEY")
    certificate, key = map(file_in, names)
    if certificate is None and key is None:
        return None
    if certificate is None or key is None:
        raise InputError("Set both REPERTORY_TLS_CERT and REPERTORY_TLS_KEY.")
    try:  # gRPC would only say that it cannot bind the port.
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(os.environ[names[0]], os.environ[names[1]], password="")
    except ssl.SSLError:
        raise InputError(
            "REPERTORY_TLS_CERT and REPERTORY_TLS_KEY must name a certificate and its unencrypted "
            "key, in PEM form."
        ) from None
    return grpc.ssl_server_credentials([(key, certificate)])
