"""Runs the replay service, with gRPC's health and reflection services beside it."""

import asyncio
import logging
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

import grpc
import redis
from grpc_health.v1 import health, health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha import reflection

from repertory.errors import InputError
from repertory.probes import PROBES
from repertory.rpc import SERVER_OPTIONS, split_address
from repertory.v1 import replay_pb2, replay_pb2_grpc
from repertory_replay import metrics
from repertory_replay.gate import Gate
from repertory_replay.hub import Hub
from repertory_replay.server import ReplayService
from repertory_replay.status import Reporter, table_status

log = logging.getLogger(__name__)

SERVICE_NAME = replay_pb2.DESCRIPTOR.services_by_name["ReplayService"].full_name


@asynccontextmanager
async def serving(
    client: redis.Redis, listen: str, metrics_address: str, gate: Gate | None = None
) -> AsyncIterator[str]:
    """Serves until the block ends. Yields the address, in which port 0 has been filled in."""
    hub, gate = Hub(client), gate or Gate()
    server = grpc.aio.server(options=SERVER_OPTIONS, interceptors=[gate])
    service: Any = ReplayService(hub, Reporter(hub, metrics_address))
    replay_pb2_grpc.add_ReplayServiceServicer_to_server(service, server)
    checks = health.aio.HealthServicer()
    health_pb2_grpc.add_HealthServicer_to_server(checks, server)
    reflection.enable_server_reflection(
        [SERVICE_NAME, health.SERVICE_NAME, reflection.SERVICE_NAME], server
    )
    host, _ = split_address(listen)
    try:
        tls = gate.credentials
        port = server.add_secure_port(listen, tls) if tls else server.add_insecure_port(listen)
    except RuntimeError:
        raise InputError(
            f"Cannot listen on {listen}: the port is taken, or the host is not this machine. "
            "Choose another with --listen."
        ) from None
    watch = asyncio.create_task(_watch(client, hub, checks))
    await server.start()
    try:
        yield f"{host}:{port}"
    finally:
        watch.cancel()
        await server.stop(grace=None)


async def _watch(client: redis.Redis, hub: Hub, checks: Any) -> None:
    """Once a second, ties the service's health to Redis's, and refreshes the gauges."""
    while True:
        state: int = health_pb2.HealthCheckResponse.SERVING
        try:
            client.ping()
        except redis.RedisError as error:
            hub.lose_redis(error)
            state = health_pb2.HealthCheckResponse.NOT_SERVING
        PROBES.beat(is_ready=state == health_pb2.HealthCheckResponse.SERVING)
        for name in ("", SERVICE_NAME):
            await checks.set(name, state)
        metrics.ACTORS.set(len(hub.members))
        metrics.EPOCH.set(hub.run.epoch.number if hub.run else 0)
        metrics.ACTIVE.set(bool(hub.run and not hub.run.outcome))
        hub.lease_jobs()  # One may have become overdue.
        if hub.run and hub.run.table:
            table, limiter = table_status(hub.run, hub.run.table), hub.run.table.limiter
            metrics.ROWS.set(table.rows)
            metrics.CAPACITY.set(table.capacity_rows)
            metrics.BYTES.set(table.bytes)
            metrics.BAND_FILL.set(max(limiter.balance, 0) / limiter.band)
        await asyncio.sleep(1)
