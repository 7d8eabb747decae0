"""The command `repertory dump`."""

from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from repertory.cli.display import say
from repertory.cli.status import auth_for
from repertory.deploy.local.buffer import has_own_buffer, own_server, redis_for
from repertory.deploy.local.processes import ProcessGroup, Service
from repertory.errors import InputError, RunError
from repertory.runs.fetching import fetched
from repertory.runs.folder import RunFolder, shard_id
from repertory.service import options
from repertory.system.outputs import DUMP
from repertory.transport.rpc import Client, connect_shards, free_address

_QUEUE = "queue.npz"
"""What a stopped on-policy run had yet to train on."""
_ONLY_IN_QUEUE = ("weights_version", "format")


def dump(
    path: options.Folder,
    to: Annotated[Path, Option(metavar="FILE", help="The .npz file to write.")],
    redis: Annotated[
        str | None,
        Option(envvar="REPERTORY_REDIS", metavar="URL", help="Default: the run's last Redis."),
    ] = None,
) -> None:
    """Write the experience that a run's replay holds, whether it is training or not."""
    # These load NumPy, which most commands do without.
    import numpy as np

    from repertory.experience.npz import check_npz_path, write_npz
    from repertory.experience.rows import STEP

    check_npz_path(to, DUMP)
    with fetched(path, _QUEUE, "redis.json", "redis/*/*") as local:
        folder = RunFolder.existing(local)
        if (local / _QUEUE).exists() and not folder.live_address:
            with np.load(local / _QUEUE) as queue:
                arrays = {name: queue[name] for name in queue if name not in _ONLY_IN_QUEUE}
        else:
            arrays = _read_tables(folder, redis)
    write_npz(to, arrays)
    steps = np.count_nonzero(arrays["flags"][:, slice(*arrays["new_rows"])] & STEP)
    say(f"Wrote {steps:,} steps to {to}")


def _read_tables(folder: RunFolder, url: str | None) -> dict[str, Any]:
    import numpy as np

    from repertory.client import Table

    with _services(folder, folder.draft().config.replay.shards, url) as clients:
        try:
            tables = [Table(c, shard_id(folder.run_id, i)) for i, c in enumerate(clients)]
            parts = [table.read() for table in tables]
        except InputError as error:
            raise _nothing_in(folder, f" ({error})") from None
    columns = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
    if not len(columns["flags"]):
        raise _nothing_in(folder)
    spec = tables[0].spec
    new_rows = np.array([spec.window.history, spec.window.history + spec.block_length])
    return {**columns, "new_rows": new_rows, "spaces": np.array(folder.spaces)}


@contextmanager
def _services(folder: RunFolder, shards: int, url: str | None) -> Iterator[list[Client]]:
    """Gives a client for each shard: of the run's services, or of one started on its Redis."""
    with ExitStack() as cleanup:
        if addresses := folder.live_address:
            live = connect_shards(addresses, auth_for(folder))
            yield [cleanup.enter_context(closing(client)) for client in live]
            return
        url = redis_for(folder, url)
        if not (url or has_own_buffer(folder)):
            raise _nothing_in(folder)
        lock = cleanup.enter_context(folder.lock("launcher"))
        hidden = [] if url else ["REPERTORY_REDIS_PASSWORD"]
        group = cleanup.enter_context(closing(ProcessGroup(hidden)))
        replay = cleanup.enter_context(closing(Service(group, "replay", "dump")))
        if url:
            from repertory.transport.redis_client import connect

            connect(url).close()
        else:
            url = cleanup.enter_context(own_server(folder, lock))
        address = free_address()
        replay.start(["--redis", url, "--listen", address], group.scratch)
        client = cleanup.enter_context(closing(Client(address)))
        while not client.is_serving():
            if replay.process.poll() is not None:
                raise replay.reported_error() or RunError(f"The reader {replay.cause_of_death()}.")
        yield [client] * shards


def _nothing_in(folder: RunFolder, detail: str = "") -> InputError:
    return InputError(
        f"{folder.location} has no experience to dump{detail}. An on-policy run keeps only what it "
        "had not trained on when it was stopped. If a buffer is in another Redis, name that with "
        "--redis. For new episodes, use `evaluate --record`."
    )
