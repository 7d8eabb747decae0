"""The command `repertory export`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from repertory.cli import options
from repertory.cli.display import say
from repertory.errors import InputError
from repertory.folder import write_atomically


def export(
    path: options.Folder,
    weights_json: Annotated[
        Path | None, Option(metavar="FILE", help="Plain JSON, which warm_start can read back.")
    ] = None,
    checkpoint: options.Checkpoint = None,
) -> None:
    """Write a checkpoint's policy for other programs."""
    # These load NumPy, which most commands do without.
    from repertory.checkpoint import Checkpoint, checkpoint_path
    from repertory.weights_json import to_json

    if weights_json is None:
        raise InputError("Name the file to write, with --weights-json FILE.")
    content = to_json(Checkpoint.load(checkpoint_path(path, checkpoint))).encode()
    try:
        weights_json.parent.mkdir(parents=True, exist_ok=True)
        write_atomically(weights_json, content)
    except OSError as error:
        raise InputError(f"Cannot write {weights_json}: {error.strerror}.") from None
    say(f"Wrote {weights_json}")
