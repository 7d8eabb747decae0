"""Runs a gRPC service behind its tokens, with gRPC's health and reflection services beside it."""

import asyncio
import signal
from collections.abc import AsyncIterator, Callable, Coroutine
from contextlib import asynccontextmanager
from dataclasses import dataclass
from typing import Any, TypeAlias

import grpc
from grpc_health.v1 import health, health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha import reflection

from repertory.errors import InputError
from repertory.transport.addresses import split_address
from repertory.transport.rpc import SERVER_OPTIONS
from repertory.transport.server_auth import ServerAuth

Context: TypeAlias = "grpc.aio.ServicerContext[Any, Any]"


@dataclass(frozen=True)
class Listener:
    address: str
    """Where it listens, with port 0 filled in."""
    name: str
    checks: Any

    async def set_health(self, is_serving: bool) -> None:
        states = health_pb2.HealthCheckResponse
        for name in ("", self.name):
            await self.checks.set(name, states.SERVING if is_serving else states.NOT_SERVING)


@asynccontextmanager
async def listening(
    listen: str,
    auth: ServerAuth,
    name: str,
    add_service: Callable[[grpc.aio.Server], None],
    max_calls: int,
    max_bytes: int | None = None,
    grace: float | None = None,
) -> AsyncIterator[Listener]:
    """A call beyond `max_calls` gets RESOURCE_EXHAUSTED, and does not queue."""
    options = dict(SERVER_OPTIONS)
    if max_bytes:
        options["grpc.max_receive_message_length"] = max_bytes
    server = grpc.aio.server(
        options=list(options.items()), interceptors=[auth], maximum_concurrent_rpcs=max_calls
    )
    add_service(server)
    checks = health.aio.HealthServicer()
    health_pb2_grpc.add_HealthServicer_to_server(checks, server)
    names = [name, health.SERVICE_NAME, reflection.SERVICE_NAME]
    reflection.enable_server_reflection(names, server)
    host, _ = split_address(listen)
    try:
        tls = auth.credentials
        port = server.add_secure_port(listen, tls) if tls else server.add_insecure_port(listen)
    except RuntimeError:
        raise cannot_listen(listen) from None
    await server.start()
    try:
        yield Listener(f"{host}:{port}", name, checks)
    finally:
        await server.stop(grace)


def cannot_listen(listen: str) -> InputError:
    return InputError(
        f"Cannot listen on {listen}: the port is taken, or the host is not this machine. "
        "Choose another with --listen."
    )


def stop_event() -> asyncio.Event:
    """Returns an event that SIGINT and SIGTERM set."""
    stop = asyncio.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(number, stop.set)
    return stop


async def until_one_ends(*coroutines: Coroutine[Any, Any, Any]) -> None:
    tasks = [asyncio.create_task(coroutine) for coroutine in coroutines]
    try:
        done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        if errors := [error for task in done if (error := task.exception())]:
            raise errors[0]
    finally:
        for task in tasks:
            task.cancel()
