"""The `repertory-replay` command."""

import asyncio
import ipaddress
import logging
import signal
from typing import Annotated

import redis
import typer

from repertory import service
from repertory.errors import InputError
from repertory.redis_client import connect
from repertory.rpc import DEFAULT_ADDRESS, split_address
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
            help="Listen beyond loopback. Whoever reaches the port can run code on the actors.",
        ),
    ] = False,
    metrics: service.MetricsOption = service.DEFAULT_METRICS,
) -> None:
    """Serves experience, weights and leases to the actors and the learner of one run at a time."""
    if not (insecure or _is_loopback(split_address(listen)[0])):
        raise InputError(
            f"--listen {listen} reaches beyond this machine, and the service checks nobody's "
            "identity. On a network that you trust, add --insecure."
        )
    asyncio.run(_serve(connect(redis_url), listen, service.serve_metrics(metrics)))


async def _serve(client: redis.Redis, listen: str, metrics_address: str) -> None:
    stop = asyncio.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(number, stop.set)
    async with serving(client, listen, metrics_address) as address:
        log.info("Listening on %s", address)
        await stop.wait()


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host.strip("[]")).is_loopback
    except ValueError:
        return host == "localhost"


def main() -> None:
    service.run(replay)


if __name__ == "__main__":
    main()
