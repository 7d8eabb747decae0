"""Prints a grid's runs for a cluster, by the commands that print one."""

import hashlib
import io
import json
import shlex
from collections.abc import Callable, Sequence
from contextlib import redirect_stdout
from pathlib import PurePosixPath

import typer

from repertory.cli.flags import as_flags
from repertory.cli.k8s import k8s
from repertory.cli.slurm import slurm
from repertory.deploy.k8s.run import MAX_NAME_LENGTH, name_from
from repertory.errors import InputError
from repertory.experiments.sweeps.grid import grid_of
from repertory.experiments.sweeps.space import Space
from repertory.experiments.sweeps.sweep import Sweep
from repertory.system.urls import url_in

_SCRIPT_HEAD = "#!/bin/bash\n# Submits a job for each run. Its arguments go to sbatch."


def printed(sweep: Sweep, space: Space, seeds: Sequence[int], how: str, flags: list[str]) -> str:
    """Returns all runs as the command in `how` prints them. `flags` are those that they share."""
    try:
        kind, *own = shlex.split(how)
    except ValueError:
        kind, own = "", []
    if kind not in ("k8s", "slurm"):
        raise InputError(
            'Write --print slurm or --print "k8s --image IMAGE", with any of their flags.'
        )
    runs, parts = grid_of(space, seeds), []
    sweep.check([point for _, point, seed in runs if seed == seeds[0]])
    for name, point, seed in runs:
        chosen = sweep.draft_for(point, seed).config
        keys = {**point, "seed": seed, "algo.name": chosen.algo.name}
        keys |= {"collect.workers": True} if chosen.collect.workers is True else {}
        words = [*own, *flags, *(f"--set={key}={json.dumps(value)}" for key, value in keys.items())]
        place = sweep.folder.place(name)
        if kind == "slurm":
            script = _output(slurm, [*words, f"--out={place}"])
            end = _digest(script, 16)
            parts.append(f"sbatch \"$@\" <<'{end}'\n{script}{end}\n")
        else:
            stem = name_from(PurePosixPath(sweep.folder.location).name)[: MAX_NAME_LENGTH - 7]
            words += as_flags(name=f"{stem}-{_digest(name, 6)}", out=url_in(place))
            parts.append(_output(k8s, words))
    return "---\n".join(parts) if kind == "k8s" else "\n".join([_SCRIPT_HEAD, *parts])


def _output(command: Callable[..., None], words: list[str]) -> str:
    app = typer.Typer(add_completion=False, rich_markup_mode=None)
    app.command()(command)
    with redirect_stdout(text := io.StringIO()):
        try:
            app(words, prog_name=f"repertory {command.__name__}")
        except SystemExit as end:
            if end.code:
                raise
    return text.getvalue()


def _digest(text: str, length: int) -> str:
    return hashlib.sha256(repr(text).encode()).hexdigest()[:length]
