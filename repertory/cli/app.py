"""The commands of `repertory`."""

import io
import os
import sys
from importlib.metadata import version
from typing import Annotated

import typer

from repertory.algorithms import NAMES, source_of
from repertory.cli.check import check
from repertory.cli.compare import compare
from repertory.cli.display import say, warn
from repertory.cli.dump import dump
from repertory.cli.evaluate import evaluate
from repertory.cli.export import export
from repertory.cli.flags import as_flags
from repertory.cli.k8s import k8s
from repertory.cli.listing import runs
from repertory.cli.plot import plot
from repertory.cli.report.command import report
from repertory.cli.slurm import slurm
from repertory.cli.status import describe
from repertory.cli.sweep import sweep
from repertory.cli.train import resume, train
from repertory.config import draft as drafts
from repertory.errors import RepertoryError
from repertory.service import options
from repertory.transport.rpc import DEFAULT_ACTING, DEFAULT_METRICS

_Printed = Annotated[str | None, typer.Argument(metavar="NAME", help="The one to print.")]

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


app.command()(train)
app.command()(resume)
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
    trust_code: options.TrustCode = False,
) -> None:
    """Give actions over gRPC, from a checkpoint or from a live run's newest weights."""
    flags = as_flags(serve=target, listen=listen, metrics=metrics, checkpoint=checkpoint)
    flags += as_flags(explore=explore, insecure=insecure, trust_code=trust_code)
    os.execv(sys.executable, [sys.executable, "-P", "-m", "repertory_actor", *flags])


app.command()(dump)
app.command()(k8s)
app.command()(slurm)
app.command()(check)


@app.command()
def status(target: options.Target, as_json: options.Json = False) -> None:
    """Show a run's progress, its actors, what limits its speed, and who waits for whom."""
    say(describe(target, as_json))


app.command()(runs)
app.command()(plot)
app.command()(sweep)
app.command()(compare)
app.command()(report)


@app.command()
def presets(name: _Printed = None) -> None:
    """List the presets, or print one as a config to start from."""
    if name:
        say(drafts.preset(name).read_text().rstrip())
        return
    for known, path in drafts.presets().items():
        title = path.read_text().partition("\n")[0].removeprefix("# ")
        say(f"{known:<20} {title}")


@app.command()
def algorithms(name: _Printed = None) -> None:
    """List the algorithms, or print one's file, to change and train with --algo FILE:ALGORITHM."""
    if name:
        say(source_of(name).rstrip())
        return
    for known in NAMES:
        title = source_of(known).partition("\n")[0].strip('"')
        say(f"{known:<7} {title}")


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # A path may not fit the locale.
    try:
        app(prog_name="repertory")
    except RepertoryError as error:
        warn(str(error))
        sys.exit(error.exit_status)
