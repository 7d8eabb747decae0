"""The commands of `repertory`."""

import io
import os
import shlex
import sys
from importlib.metadata import version
from pathlib import Path
from typing import Annotated

import typer

from repertory.algorithms import NAMES, source_of
from repertory.cli.check import check
from repertory.cli.display import say, showing, warn
from repertory.cli.dump import dump
from repertory.cli.evaluate import evaluate
from repertory.cli.export import export
from repertory.cli.k8s import k8s
from repertory.cli.listing import table
from repertory.cli.signals import interrupt_on_signals
from repertory.cli.status import describe, outcome
from repertory.config import draft as drafts
from repertory.errors import EXIT_INTERRUPTED, InputError, RepertoryError
from repertory.local import launcher
from repertory.runs.budget import continuation
from repertory.runs.folder import RunFolder
from repertory.runs.listing import find_runs
from repertory.runs.results import run_in
from repertory.service import options
from repertory.transport.rpc import DEFAULT_ACTING, DEFAULT_METRICS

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
    lockstep: options.Lockstep = False,
    metrics: options.Metrics = DEFAULT_METRICS,
    listen: options.Listen = None,
    insecure: options.Insecure = False,
) -> None:
    """Start Redis and the services, and train. Ctrl-C saves."""
    draft = options.draft(
        source, assignments, env=env, algo=algo, steps=steps, seed=seed, lockstep=lockstep or None
    )
    folder = RunFolder.vacant(out) if out else None
    _launch(draft, folder, launcher.Resources(actors, device, redis, metrics, listen, insecure))


@app.command()
def resume(
    path: options.Folder,
    steps: options.Steps = None,
    assignments: options.Assignments = None,
    actors: options.Actors = None,
    device: options.Device = "auto",
    redis: options.Redis = None,
    metrics: options.Metrics = DEFAULT_METRICS,
    listen: options.Listen = None,
    insecure: options.Insecure = False,
) -> None:
    """Continue a run from its latest checkpoint."""
    folder = RunFolder.existing(path)
    if draft := continuation(folder, options.draft(None, assignments, steps=steps)):
        _launch(draft, folder, launcher.Resources(actors, device, redis, metrics, listen, insecure))
    else:
        say(outcome(run_in(folder)))
        say("To train it further, give a larger total with --steps N.")


app.command()(evaluate)
app.command()(export)


@app.command()
def serve(
    target: options.Target,
    listen: options.ServeOn = DEFAULT_ACTING,
    checkpoint: options.Checkpoint = None,
    explore: Annotated[bool, typer.Option("--explore", help="Act as in training.")] = False,
    insecure: options.Insecure = False,
    metrics: options.Metrics = DEFAULT_METRICS,
) -> None:
    """Give actions over gRPC, from a checkpoint or from a live run's newest weights."""
    flags = [f"--serve={target}", f"--listen={listen}", f"--metrics={metrics}"]
    flags += [f"--checkpoint={checkpoint}"] * bool(checkpoint)
    flags += ["--explore"] * explore + ["--insecure"] * insecure
    os.execv(sys.executable, [sys.executable, "-P", "-m", "repertory_actor", *flags])


app.command()(dump)
app.command()(k8s)


app.command()(check)


@app.command()
def status(target: options.Target) -> None:
    """Show how far a run is, and what limits it."""
    say("\n".join(describe(target)))


@app.command()
def runs(
    path: Annotated[
        Path | None, typer.Argument(metavar="DIR", help="Where to look. Default: runs.")
    ] = None,
) -> None:
    """List the runs in or under a folder."""
    root = path or Path("runs")
    found, problems = find_runs([root] if path or root.exists() else [])
    lines, damage = table(found)
    none = f"There are no runs in {root}. Start one with: repertory train cartpole-ppo"
    say("\n".join(lines) if found else none)
    for problem in problems + damage:
        warn(problem)


@app.command()
def plot(
    paths: Annotated[
        list[Path], typer.Argument(metavar="DIR...", help="Runs, or folders that hold runs.")
    ],
    out: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE",
            help="A .png, .svg or .pdf. Default: plot.png, in DIR if there is only one.",
        ),
    ] = None,
) -> None:
    """Draw learning curves. Runs that differ only in their seeds become a mean in a band."""
    found, problems = find_runs(paths)
    for problem in problems:
        warn(problem)
    if not found:
        names = ", ".join(map(str, paths))
        raise InputError(f"No run was found in {names}. Name a folder that `repertory train` made.")
    from repertory.plots import figure  # Loads matplotlib, which the other commands do without.

    out = out or (paths[0] if len(paths) == 1 else Path()) / "plot.png"
    for problem in figure.plot(found, out):
        warn(problem)
    say(f"Wrote {out}")


@app.command()
def presets(name: Annotated[str | None, typer.Argument(metavar="NAME")] = None) -> None:
    """List the presets, or print one as a config to start from."""
    if name:
        say(drafts.preset(name).read_text().rstrip())
        return
    for known, path in drafts.presets().items():
        title = path.read_text().partition("\n")[0].removeprefix("# ")
        say(f"{known:<20} {title}")


@app.command()
def algorithms(name: Annotated[str | None, typer.Argument(metavar="NAME")] = None) -> None:
    """List the algorithms, or print one's file, to change and train with --algo FILE:ALGORITHM."""
    if name:
        say(source_of(name).rstrip())
        return
    for known in NAMES:
        title = source_of(known).partition("\n")[0].strip('"')
        say(f"{known:<7} {title}")


def _launch(draft: drafts.Draft, folder: RunFolder | None, resources: launcher.Resources) -> None:
    interrupt_on_signals()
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
    use, command = ("Use", "serve") if launch.is_outside else ("Score", "evaluate")
    say(f"{use} it with: repertory {command} {shlex.quote(str(run.path))}")


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # A path may not fit the locale.
    try:
        app(prog_name="repertory")
    except RepertoryError as error:
        warn(str(error))
        sys.exit(error.exit_status)
