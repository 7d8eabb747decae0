"""The `repertory-replay` command."""

import asyncio
import logging
from typing import Annotated

import redis
import typer

from repertory.service import main as service
from repertory.service.health import PROBES
from repertory.service.tls_watch import watching_tls
from repertory.system.memory import keep_freed_memory
from repertory.transport.grpc_server import stop_event
from repertory.transport.redis_client import connect
from repertory.transport.rpc import DEFAULT_ADDRESS, DEFAULT_METRICS
from repertory.transport.server_auth import ServerAuth, certificate_check
from repertory_replay.serve import serving

log = logging.getLogger("repertory_replay")


def replay(
    redis_url: Annotated[
        str, typer.Option("--redis", envvar="REPERTORY_REDIS", metavar="URL", help="Redis to use.")
    ] = "redis://127.0.0.1:6379",
    listen: Annotated[
        str, typer.Option(envvar="REPERTORY_LISTEN", metavar="HOST:PORT", help="Where to serve.")
    ] = DEFAULT_ADDRESS,
    insecure: Annotated[
        bool,
        typer.Option(
            "--insecure",
            envvar="REPERTORY_INSECURE",
            help="Do without tokens, so that anyone who can connect can run code on actors.",
        ),
    ] = False,
    metrics: service.MetricsOption = DEFAULT_METRICS,
    launched: service.LaunchedOption = False,
) -> None:
    """Serves experience, weights and leases to the actors and the learner of one run at a time."""
    auth = ServerAuth.for_replay(listen, insecure)
    keep_freed_memory()
    PROBES.is_ready = False
    metrics_address = service.serve_metrics(metrics)  # First, since Redis may load for minutes.
    client = connect(redis_url, is_expected=launched)
    with watching_tls(certificate_check()):
        asyncio.run(_serve(client, listen, metrics_address, auth))


async def _serve(client: redis.Redis, listen: str, metrics_address: str, auth: ServerAuth) -> None:
    stop = stop_event()
    async with serving(client, listen, metrics_address, auth) as address:
        auth.announce(address)
        log.info("Listening on %s", address)
        await stop.wait()


def main() -> None:
    service.run(replay)


if __name__ == "__main__":
    main()
