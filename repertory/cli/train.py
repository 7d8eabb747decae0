"""The commands `repertory train` and `repertory resume`."""

import shlex

import typer

from repertory.cli.display import say, showing
from repertory.cli.signals import interrupt_on_signals
from repertory.cli.status import outcome
from repertory.errors import EXIT_INTERRUPTED
from repertory.local.command import TrainCommand
from repertory.local.launcher import Resources
from repertory.service import options
from repertory.transport.rpc import DEFAULT_METRICS


def train(
    source: options.Source = None,
    env: options.Env = None,
    algo: options.Algo = None,
    steps: options.Steps = None,
    seed: options.Seed = None,
    assignments: options.Assignments = None,
    out: options.Out = None,
    resume: options.Resume = False,
    actors: options.Actors = None,
    device: options.Device = "auto",
    redis: options.Redis = None,
    lockstep: options.Lockstep = False,
    metrics: options.Metrics = DEFAULT_METRICS,
    listen: options.Listen = None,
    insecure: options.Insecure = False,
    host: options.Host = None,
) -> None:
    """Start Redis and the services, and train. Ctrl-C saves."""
    draft = options.draft(
        source, assignments, env=env, algo=algo, steps=steps, seed=seed, lockstep=lockstep or None
    )
    resources = Resources(actors, device, redis, metrics, listen, insecure, host)
    _run(TrainCommand(draft, out, "either" if resume else "new", resources), redis)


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
    host: options.Host = None,
) -> None:
    """Continue a run from its latest checkpoint."""
    changes = options.draft(None, assignments, steps=steps)
    resources = Resources(actors, device, redis, metrics, listen, insecure, host)
    _run(TrainCommand(changes, path, "resumed", resources), redis)


def _run(command: TrainCommand, redis: str | None) -> None:
    interrupt_on_signals()
    try:
        with showing() as observer:
            run = command.run(observer)
    except KeyboardInterrupt:
        if command.result is None:
            raise
        run = command.result
    say(outcome(run))
    place = shlex.quote(str(run.path))
    if command.launch is None:
        say("To train it further, give a larger total with --steps N.")
    elif run.status != "finished":
        say(
            f"It is saved. Continue it with: repertory resume {place}{' --redis URL' * bool(redis)}"
        )
        raise typer.Exit(EXIT_INTERRUPTED)
    else:
        use, name = ("Use", "serve") if command.launch.is_outside else ("Score", "evaluate")
        say(f"{use} it with: repertory {name} {place}")
