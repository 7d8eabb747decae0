"""The `repertory-actor` command."""

import os
import secrets
import socket
import sys
from contextlib import closing
from typing import Annotated

import torch
import typer

from repertory import service
from repertory.access import Access
from repertory.errors import EXIT_INTERRUPTED
from repertory.rpc import DEFAULT_ADDRESS, DEFAULT_METRICS, Client
from repertory_actor.link import Link
from repertory_actor.worker import Worker


def actor(
    replay: service.ReplayOption = DEFAULT_ADDRESS,
    metrics: service.MetricsOption = DEFAULT_METRICS,
    until_done: Annotated[
        bool,
        typer.Option(
            "--until-done",
            envvar="REPERTORY_UNTIL_DONE",
            help="Exit with 0 only once the run is over, even if that was before this actor came.",
        ),
    ] = False,
) -> None:
    """Collects experience and works off jobs for the run that a replay service is serving."""
    stop = service.stop_on_signals()
    torch.set_num_threads(1)
    # Containers can share a host name and a process id.
    actor_id = f"{socket.gethostname()}-{os.getpid()}-{secrets.token_hex(2)}"
    with (
        closing(Client(replay, Access.from_environment())) as client,
        closing(Link(client, actor_id, service.serve_metrics(metrics))) as link,
    ):
        is_over = Worker(link, until_done).run(stop)
    if until_done and not is_over:
        sys.exit(EXIT_INTERRUPTED)


def main() -> None:
    service.run(actor)


if __name__ == "__main__":
    main()
