"""The `repertory-actor` command."""

import os
import secrets
import socket
from contextlib import closing

import torch

from repertory import service
from repertory.rpc import DEFAULT_ADDRESS, Client
from repertory_actor.link import Link
from repertory_actor.worker import Worker


def actor(
    replay: service.ReplayOption = DEFAULT_ADDRESS,
    metrics: service.MetricsOption = service.DEFAULT_METRICS,
) -> None:
    """Collects experience and works off jobs for the run that a replay service is serving."""
    stop = service.stop_on_signals()
    torch.set_num_threads(1)
    # Containers can share a host name and a process id.
    actor_id = f"{socket.gethostname()}-{os.getpid()}-{secrets.token_hex(2)}"
    with (
        closing(Client(replay)) as client,
        closing(Link(client, actor_id, service.serve_metrics(metrics))) as link,
    ):
        Worker(link).run(stop)


def main() -> None:
    service.run(actor)


if __name__ == "__main__":
    main()
