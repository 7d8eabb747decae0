"""The command `repertory export`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from repertory.cli.display import say
from repertory.errors import InputError
from repertory.service import options
from repertory.system.extras import require_extra
from repertory.system.files import require_writable, users_path, write_atomically


def export(
    path: options.Folder,
    onnx: Annotated[
        Path | None, Option(metavar="FILE", help="An ONNX model, or in a game one for each policy.")
    ] = None,
    weights_json: Annotated[
        Path | None, Option(metavar="FILE", help="Plain JSON, which warm_start can read back.")
    ] = None,
    checkpoint: options.Checkpoint = None,
    policy: Annotated[
        str | None, Option(metavar="NAME", help="Of a game's policies, the only one for --onnx.")
    ] = None,
) -> None:
    """Write a checkpoint's policy for other programs."""
    # These load NumPy, which most commands do without.
    from repertory.runs.checkpoint import load_checkpoint
    from repertory.runs.weights_json import to_json

    _check_flags(onnx, weights_json, policy)
    saved = load_checkpoint(path, checkpoint)
    for file in filter(None, [onnx, weights_json]):
        require_writable(file)
    files = {weights_json: to_json(saved).encode()} if weights_json else {}
    if onnx:
        require_extra("onnx", "--onnx", "onnx", "onnxscript")
        from repertory.export.files import onnx_files

        files |= onnx_files(saved, onnx, policy)
    for file, content in files.items():
        with users_path(file):
            write_atomically(file, content)
        say(f"Wrote {file}")


def _check_flags(onnx: Path | None, weights_json: Path | None, policy: str | None) -> None:
    if not (onnx or weights_json):
        raise InputError("Name the file to write, with --onnx FILE or --weights-json FILE.")
    if policy is not None and not onnx:
        raise InputError("--policy is for --onnx, and JSON holds every policy. Leave it out.")
    if onnx and weights_json and onnx.resolve() == weights_json.resolve():
        raise InputError(f"--onnx and --weights-json both name {onnx}. Give each its own file.")
