"""The command `repertory export`."""

import importlib.util
import sys
from pathlib import Path
from typing import Annotated

from typer import Option

from repertory.cli.display import say
from repertory.errors import InputError
from repertory.service import options
from repertory.system.files import require_writable, users_path, write_atomically

_ONNX_PACKAGES = ("onnx", "onnxscript")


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
        _require_onnx()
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


def _require_onnx() -> None:
    if missing := [name for name in _ONNX_PACKAGES if not importlib.util.find_spec(name)]:
        raise InputError(
            f"--onnx needs {' and '.join(missing)}, from the extra repertory[onnx]. "
            f"Install it: {sys.executable} -m pip install {' '.join(_ONNX_PACKAGES)}"
        )
