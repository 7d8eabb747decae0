"""The commands of `repertory`."""

import contextlib
import ctypes
import io
import json
import math
import os
import shlex
import signal
import sys
import time
from collections.abc import Iterator
from importlib.metadata import version
from typing import Annotated

import typer

from repertory.budget import continuation
from repertory.cli import options
from repertory.cli.display import printable, say, score, showing
from repertory.cli.status import describe, outcome
from repertory.config import draft as drafts
from repertory.errors import EXIT_INTERRUPTED, RepertoryError
from repertory.folder import RunFolder
from repertory.local import launcher
from repertory.results import run_in

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)


def _print_version(wanted: bool) -> None:
    if wanted:
        say(f"repertory {version('repertory')}")
        raise typer.Exit


@app.callback()
def _root(
    _: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Show the version and exit.")
    ] = False,
) -> None:
    """Asynchronous actor-learner reinforcement learning. Try: repertory train cartpole-ppo"""


@app.command()
def train(
    source: options.Source = None,
    env: options.Env = None,
    algo: options.Algo = None,
    steps: options.Steps = None,
    seed: options.Seed = None,
    assignments: options.Assignments = None,
    out: options.Out = None,
    actors: options.Actors = None,
    device: options.Device = "auto",
    redis: options.Redis = None,
) -> None:
    """Start Redis and the services, and train. Ctrl-C saves."""
    draft = options.draft(source, assignments, env=env, algo=algo, steps=steps, seed=seed)
    folder = RunFolder.vacant(out) if out else None
    _launch(draft, folder, launcher.Resources(actors, device, redis))


@app.command()
def resume(
    path: options.Folder,
    steps: options.Steps = None,
    assignments: options.Assignments = None,
    actors: options.Actors = None,
    device: options.Device = "auto",
    redis: options.Redis = None,
) -> None:
    """Continue a run from its latest checkpoint."""
    folder = RunFolder.existing(path)
    if draft := continuation(folder, options.draft(None, assignments, steps=steps)):
        _launch(draft, folder, launcher.Resources(actors, device, redis))
    else:
        say(outcome(run_in(folder)))
        say("To train it further, give a larger total with --steps N.")


@app.command()
def evaluate(
    path: options.Folder,
    episodes: Annotated[int, typer.Option(min=1, max=10**6, metavar="N")] = 100,
    checkpoint: Annotated[
        str | None, typer.Option(metavar="best|latest", help="Default: best, if there is one.")
    ] = None,
    seed: Annotated[int, typer.Option(metavar="N", help="The first episode's seed.")] = 0,
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON object.")] = False,
) -> None:
    """Score a checkpoint on episodes that its run never saw."""
    # These load torch, which the other commands do without.
    from repertory.evaluation import evaluate as score_checkpoint
    from repertory.policy import checkpoint_path

    file = checkpoint_path(path, checkpoint)
    # From the folder's config, which can be corrected when the environment's code has moved.
    env = drafts.Draft.read(RunFolder(path).config).config().env if path.is_dir() else None
    with _output_to_stderr():
        result, faults = score_checkpoint(file, episodes, seed, env)
        if faults:
            say(f"{len(faults):,} faults, whose episodes were played again. The last: {faults[-1]}")
    if as_json:
        say(json.dumps(result))
    else:
        say(
            f"{file.stem}: mean return {score(result['mean_return'])} +/- {score(result['ci95'])} "
            f"(95%) over {episodes:,} episodes, mean length {result['mean_length']:,.0f}"
        )


@app.command()
def check(
    source: options.Source = None,
    env: options.Env = None,
    algo: options.Algo = None,
    assignments: options.Assignments = None,
) -> None:
    """Try a config, its spaces and a few steps, without training."""
    verdict = launcher.check(options.draft(source, assignments, env=env, algo=algo))
    config, collect = verdict.config, verdict.config["collect"]
    say(f"{config['env']['id']}: {verdict.description}")
    say(
        f"{config['algo']['name']}: {collect['streams']} streams in {collect['slots']} slots, "
        f"replay of up to {verdict.table_bytes / 1e6:,.1f} MB"
    )
    if verdict.faults:
        say(f"It failed {len(verdict.faults)} times and recovered. The last: {verdict.faults[-1]}")
    say("Ready to train.")


@app.command()
def status(
    target: Annotated[
        str, typer.Argument(metavar="DIR|ADDRESS", help="A run's folder or its replay service.")
    ],
) -> None:
    """Show how far a run is, and what limits it."""
    say("\n".join(describe(target)))


@app.command()
def presets(name: Annotated[str | None, typer.Argument(metavar="NAME")] = None) -> None:
    """List the presets, or print one as a config to start from."""
    if name:
        say(drafts.preset(name).read_text().rstrip())
        return
    for known, path in drafts.presets().items():
        title = path.read_text().partition("\n")[0].removeprefix("# ")
        say(f"{known:<18} {title}")


def _launch(draft: drafts.Draft, folder: RunFolder | None, resources: launcher.Resources) -> None:
    _interrupt_on_signals()
    launch = launcher.Launch(draft, folder, resources)
    try:
        with showing() as observer:
            launch.run(observer)
    except KeyboardInterrupt:
        if not (launch.folder and launch.folder.summary and launch.has_started):
            raise
    assert launch.folder is not None
    run = run_in(launch.folder)
    say(outcome(run))
    if run.status != "finished":
        redis = " --redis URL" if resources.redis else ""
        say(f"It is saved. Continue it with: {launch.folder.resume_command}{redis}")
        raise typer.Exit(EXIT_INTERRUPTED)
    say(f"Score it with: repertory evaluate {shlex.quote(str(run.path))}")


def _interrupt_on_signals() -> None:
    last = -math.inf

    def interrupt(*_: object) -> None:
        nonlocal last
        # `timeout` and a closing terminal signal twice, which must not cut the saving short.
        if time.monotonic() - last > 1:
            last = time.monotonic()
            raise KeyboardInterrupt

    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:  # As by nohup.
            signal.signal(number, interrupt)


@contextlib.contextmanager
def _output_to_stderr() -> Iterator[None]:
    """Whatever an environment prints, even from compiled code, stays out of our result."""
    sys.stdout.flush()
    stdout = os.dup(1)
    os.dup2(2, 1)
    try:
        yield
    finally:
        sys.stdout.flush()
        ctypes.CDLL(None).fflush(None)
        os.dup2(stdout, 1)
        os.close(stdout)


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # A path may not fit the locale.
    try:
        app(prog_name="repertory")
    except RepertoryError as error:
        print(printable(str(error)), file=sys.stderr)
        sys.exit(error.exit_status)
