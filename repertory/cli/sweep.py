"""The command `repertory sweep`."""

import json
import shlex
import sys
from collections.abc import Sequence
from typing import Annotated

import typer
from typer import Option

from repertory.cli.display import say, warn
from repertory.cli.flags import as_flags
from repertory.cli.signals import interrupt_on_signals
from repertory.cli.sweep_display import showing_sweep
from repertory.cli.sweep_printing import printed
from repertory.config.draft import Draft
from repertory.config.schema import NO_ENV
from repertory.config.secrets import variables_in
from repertory.deploy.local.launcher import Resources
from repertory.errors import EXIT_INTERRUPTED, InputError, RunError
from repertory.experiments.sweeps.folder import SweepFolder
from repertory.experiments.sweeps.grid import MAX_RUNS, corners, grid_of, run_grid
from repertory.experiments.sweeps.space import Space, read_space
from repertory.experiments.sweeps.sweep import Best, Sweep, SweepObserver
from repertory.service import options
from repertory.system.extras import require_extra


def _count(help: str, least: int = 1) -> typer.models.OptionInfo:
    option: typer.models.OptionInfo = Option(metavar="N", min=least, max=MAX_RUNS, help=help)
    return option


def sweep(
    out: Annotated[str, Option(metavar="DIR", help="The folder for all its runs, or a URL.")],
    source: options.Source = None,
    env: options.Env = None,
    algo: options.Algo = None,
    steps: options.Steps = None,
    seed: options.Seed = None,
    assignments: options.Assignments = None,
    over: Annotated[
        list[str] | None,
        Option(metavar="KEY=A,B", help="A key's values, or a range LOW..HIGH. May be repeated."),
    ] = None,
    seeds: Annotated[int, _count("Runs for each setting, from --seed on.")] = 1,
    search: Annotated[int | None, _count("Trials that Optuna chooses, in place of a grid.")] = None,
    population: Annotated[int | None, _count("Members, for population-based training.", 2)] = None,
    rounds: Annotated[int, _count("Equal rounds into which a population divides --steps.")] = 8,
    jobs: Annotated[int | None, _count("Runs at once. Default: one for every two cores.")] = None,
    print_for: Annotated[
        str | None,
        Option("--print", metavar="COMMAND", help='Train nothing: slurm, or "k8s --image IMAGE".'),
    ] = None,
    actors: options.Actors = None,
    device: options.Device = "auto",
    redis: options.Redis = None,
    lockstep: options.Lockstep = False,
    trust_code: options.TrustCode = False,
    resume: Annotated[bool, Option("--resume", hidden=True)] = True,  # A sweep always does.
) -> None:
    """Train many runs: a grid with seeds, a search, or a population. Ctrl-C saves.

    A grid trains every combination of the values in --over. The same command continues a sweep.
    A grid may gain values, seeds and budget on the way, and a search more trials.
    """
    named = {"env": env, "algo": algo, "steps": steps}
    draft = options.draft(source, assignments, **named, seed=seed, lockstep=lockstep or None)
    space, resources = read_space(over or ()), Resources(actors, device, redis)
    if "seed" in space:
        raise InputError("Use --seeds N in place of --over seed, and --seed for the first.")
    _refuse_secrets(space)
    _check_kind(space, seeds, search, population, print_for)
    if search or population:
        kind = "search" if search else f"population of {population} in {rounds} rounds"
        folder = SweepFolder(out, {"kind": kind, "config": draft.values, "space": repr(space)})
    else:
        folder = SweepFolder(out, {"kind": "grid"})
        folder.require_same_settings(draft, space)
    silent = SweepObserver(lambda *_: None, lambda *_: None, warn)
    running = Sweep(draft, folder, resources, jobs, silent, trust_code)
    first = running.draft_for(corners(space)[0])
    each_seed = range(first.config.seed, first.config.seed + seeds)
    options.trust_opponents_if(trust_code, first)
    if (search or population) and first.config.env.id == NO_ENV:
        raise InputError("Runs are ranked by their evaluations, so name an environment with --env.")
    if print_for is not None:
        flags = as_flags(**named, actors=actors, redis=redis)
        flags += as_flags(device=None if device == "auto" else device)
        flags += [f"--set={assignment}" for assignment in assignments or ()]
        flags += ["--set=lockstep=true"] if lockstep else []
        flags += [source] if source else []
        sys.stdout.write(printed(running, space, each_seed, print_for, flags))
        return
    total = (search or 0) * seeds or (population or 0) * rounds or len(grid_of(space, each_seed))
    interrupt_on_signals()
    try:
        with showing_sweep(total) as observer:
            running.observer = observer
            best = _run(running, space, each_seed, search, population, rounds)
    except KeyboardInterrupt:
        say("The sweep is saved. Repeat its command to continue it.")
        raise typer.Exit(EXIT_INTERRUPTED) from None
    if best:
        settings = ", ".join(f"{key}={json.dumps(value)}" for key, value in best.point.items())
        lead = "The best" if best.keeps_limits else "None keeps its limits. The nearest"
        say(f"{lead} is {best.name}, with {settings}.")
    say(f"Compare the runs with: repertory compare {shlex.quote(folder.location)}")
    if running.failed and not best:
        raise RunError(f"These runs have failed: {' '.join(sorted(running.failed))}")
    if (search or population) and not best:
        raise RunError(f"No run has an evaluation with {running.judging.measure} to be ranked by.")


def _refuse_secrets(space: Space) -> None:
    for key, axis in space.items():
        for value in axis.values:
            draft = Draft()
            draft.update({key: value}, f"--over {key}")
            if set(variables_in(draft.values)) - set(variables_in(value)):
                raise InputError(
                    f"--over {key} holds a secret, which would name a run's folder. Put each in a "
                    "variable, and list them as {$env: NAME}."
                )


def _check_kind(
    space: Space, seeds: int, search: int | None, population: int | None, print_for: str | None
) -> None:
    if search and population:
        raise InputError("Choose either --search or --population.")
    if (search or population) and not space:
        raise InputError("Name the keys to vary, with --over KEY=LOW..HIGH.")
    if (search or population) and print_for is not None:
        raise InputError("Only a grid can be printed, since the others choose as they go.")
    if population and seeds > 1:
        raise InputError("A population's members have seeds of their own. Remove --seeds.")
    if search:
        require_extra("optuna", "--search")


def _run(
    sweep: Sweep,
    space: Space,
    seeds: Sequence[int],
    search: int | None,
    population: int | None,
    rounds: int,
) -> Best | None:
    """Runs the sweep, and returns the best run and its point, unless it is a grid."""
    if search:
        from repertory.experiments.sweeps.search import Search

        return Search(sweep, space, seeds).run(search)
    if population:
        from repertory.experiments.sweeps.population import PopulationTraining  # Loads NumPy.

        return PopulationTraining(sweep, space, population, rounds, seeds[0]).run()
    run_grid(sweep, space, seeds)
    return None
