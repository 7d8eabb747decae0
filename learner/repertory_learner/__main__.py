"""The `repertory-learner` command."""

import logging
import sys
from contextlib import closing
from typing import Annotated

import torch
import typer

from repertory import service
from repertory.budget import continuation
from repertory.checkpoint import starting_point
from repertory.cli import options
from repertory.errors import EXIT_INTERRUPTED, InputError
from repertory.folder import RunFolder
from repertory.local.control import is_launched
from repertory.machine import usable_cores
from repertory.prepare import prepare
from repertory.rpc import DEFAULT_ADDRESS, Client
from repertory_learner.device import choose_device
from repertory_learner.loop import Learner
from repertory_learner.preflight import answer_launcher, plan_of
from repertory_learner.threads import ThreadTuner
from repertory_learner.training import Training

log = logging.getLogger("repertory_learner")


def learner(
    source: options.Source = None,
    env: options.Env = None,
    algo: options.Algo = None,
    steps: options.Steps = None,
    seed: options.Seed = None,
    assignments: options.Assignments = None,
    out: options.Out = None,
    resume: Annotated[
        bool,
        typer.Option("--resume", envvar="REPERTORY_RESUME", help="Continue the run in --out."),
    ] = False,
    replay: service.ReplayOption = DEFAULT_ADDRESS,
    device: options.Device = "auto",
    threads: Annotated[
        int | None,
        typer.Option(envvar="REPERTORY_THREADS", min=1, help="For updates. Default: by trial."),
    ] = None,
    metrics: service.MetricsOption = service.DEFAULT_METRICS,
) -> None:
    """Trains on what the actors of a replay service collect, and keeps the run's folder."""
    chosen, client = choose_device(device), Client(replay)
    torch.set_num_threads(threads or 1)
    # Adam's moments decay into denormal numbers wherever a unit is idle, and those are slow.
    torch.set_flush_denormal(True)
    metrics_address = service.serve_metrics(metrics)
    draft = options.draft(source, env=env, algo=algo, steps=steps, seed=seed, sets=assignments)
    if resume:
        if out is None or source is not None:
            raise InputError("--resume needs --out, and takes its config from there.")
        folder = RunFolder.existing(out)
        lock = folder.lock("learner")
        if not is_launched():  # A launcher has done this already.
            if (continued := continuation(folder, draft)) is None:
                log.info("The run in %s has finished. Give a larger total with --steps.", out)
                return
            prepare(continued, folder).settle(folder)
    else:
        vacant = RunFolder.vacant(out) if out else None
        prepared, config = prepare(draft), draft.config()
        folder = vacant or RunFolder.unnamed(config.env.id, config.algo.name)
        folder.create()
        lock = folder.lock("learner")
        prepared.settle(folder)

    stop = service.stop_on_signals()
    with lock, closing(client):
        folder.announce(replay)
        log.info("The run is in %s", folder.path)
        status = "interrupted"
        if plan := plan_of(folder, client, stop):
            training = Training(plan, chosen, starting_point(folder))
            # Sums come out differently with another number of threads.
            is_fixed = threads or chosen.type != "cpu" or plan.config.lockstep
            tuner = None if is_fixed else ThreadTuner(usable_cores())
            status = Learner(training, folder, client, tuner, metrics_address).run(stop)
    if status == "interrupted":
        sys.exit(EXIT_INTERRUPTED)


def main() -> None:
    service.run(learner, answer_launcher)


if __name__ == "__main__":
    main()
