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
from repertory.probes import PROBES
from repertory.redis_client import connect
from repertory.rpc import DEFAULT_ADDRESS, DEFAULT_METRICS, split_address
from repertory_replay.gate import Gate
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
            help="Listen beyond loopback without tokens, so that anyone can run code on actors.",
        ),
    ] = False,
    metrics: service.MetricsOption = DEFAULT_METRICS,
) -> None:
    """Serves experience, weights and leases to the actors and the learner of one run at a time."""
    gate = Gate.from_environment()
    if not (gate.tokens or insecure or _is_loopback(split_address(listen)[0])):
        raise InputError(
            f"--listen {listen} reaches beyond this machine. Set REPERTORY_LEARNER_TOKEN and "
            "REPERTORY_ACTOR_TOKEN, or on a network that you trust, add --insecure."
        )
    PROBES.is_ready = False
    metrics_address = service.serve_metrics(metrics)  # First, since Redis may load for minutes.
    asyncio.run(_serve(connect(redis_url), listen, metrics_address, gate))


async def _serve(client: redis.Redis, listen: str, metrics_address: str, gate: Gate) -> None:
    stop = asyncio.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(number, stop.set)
    async with serving(client, listen, metrics_address, gate) as address:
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
