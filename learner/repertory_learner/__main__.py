"""The `repertory-learner` command."""

import logging
import os
import sys
import threading
from contextlib import ExitStack
from functools import partial
from typing import Annotated

import torch
import typer

from repertory.agent.plan import Plan
from repertory.config.schema import Config
from repertory.errors import EXIT_INTERRUPTED, InputError
from repertory.experiments.tracking import tracking
from repertory.runs.checkpoint import starting_point
from repertory.runs.folder import RunFolder
from repertory.runs.mirror import working_folder
from repertory.service import main as service
from repertory.service import options
from repertory.service.tls_watch import watching_tls
from repertory.system.free_cores import FreeCores
from repertory.system.machine import usable_cores
from repertory.system.memory import keep_freed_memory
from repertory.transport.client_auth import ClientAuth
from repertory.transport.rpc import DEFAULT_ADDRESS, DEFAULT_METRICS, connect_shards
from repertory_learner.group import LearnerGroup
from repertory_learner.hardware.device import choose_device
from repertory_learner.hardware.threads import ThreadTuner
from repertory_learner.loop import Learner
from repertory_learner.modes.distributed import FollowingLearner, dismiss
from repertory_learner.spare_time import SpareTime
from repertory_learner.startup.folder import answer_launcher, open_folder, plan_of, take_folder
from repertory_learner.training import Training

log = logging.getLogger("repertory_learner")
_outside_log = logging.getLogger("repertory.outside")  # Of stores and trackers.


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
        typer.Option(
            "--resume",
            envvar="REPERTORY_RESUME",
            help="Continue the run in --out. With a config, start it if there is none.",
        ),
    ] = False,
    replay: service.ReplayOption = DEFAULT_ADDRESS,
    device: options.Device = "auto",
    threads: Annotated[
        int | None,
        typer.Option(envvar="REPERTORY_THREADS", min=1, help="For updates. Default: by trial."),
    ] = None,
    metrics: service.MetricsOption = DEFAULT_METRICS,
    trust_code: options.TrustCode = False,
    launched: service.LaunchedOption = False,
    pause_at: Annotated[int | None, typer.Option(hidden=True)] = None,
) -> None:
    """Trains on what the actors of a replay service collect, and keeps the run's folder."""
    group = LearnerGroup.from_environment()
    chosen = choose_device(device, group.local_rank)
    if chosen.type == "cuda":  # Or whatever names no GPU would make a context on the first.
        torch.cuda.set_device(chosen.index or 0)
    clients = connect_shards(replay, ClientAuth.from_environment())
    torch.set_num_threads(threads or 1)
    # Adam's moments decay into denormal numbers wherever a unit is idle, and those are slow.
    torch.set_flush_denormal(True)
    keep_freed_memory()
    metrics_address = service.serve_metrics(metrics, offset=group.local_rank)
    if group.rank:
        service.stop_on_signals()  # The first learner saves, and then dismisses this one.
        group.join(chosen)
        FollowingLearner(group, clients, chosen).run()
        group.leave()
        return

    draft = options.draft(source, env=env, algo=algo, steps=steps, seed=seed, sets=assignments)
    status = "finished"
    with ExitStack() as cleanup:
        for client in clients:
            cleanup.callback(client.close)
            cleanup.enter_context(watching_tls(client.tls_fault, client.is_serving))
        check = partial(_check_shards, clients=len(clients), learners=group.size)
        stop, path = threading.Event(), None
        if out:
            path = cleanup.enter_context(
                working_folder(out, not resume, _outside_log.warning, stop)
            ).absolute()  # The user's code may change the working directory.
        if launched and path:
            folder: RunFolder | None = take_folder(RunFolder.existing(path), cleanup)
        else:
            folder = open_folder(
                draft, path, resume, source is not None, check, cleanup, trust_code
            )
        service.stop_on_signals(stop)
        if folder:
            folder.announce(replay)
            log.info("The run is in %s", folder.location)
            status = "interrupted"
        plan = folder and plan_of(folder, clients[0], stop)
        if plan and plan.config.lockstep:
            chosen = choose_device(device, lockstep=True)
        training = Training(plan, chosen, starting_point(folder)) if folder and plan else None
        group.join(chosen)
        if folder and training:
            own_logs = map(logging.getLogger, ("repertory.extend", "repertory.transforms"))
            for source_log in (*own_logs, _outside_log):
                source_log.addHandler(training.warnings)
            # Sums come out differently with another number of threads.
            is_fixed = threads or chosen.type != "cpu" or training.plan.config.lockstep
            tuner = None if is_fixed or group.size > 1 else ThreadTuner(usable_cores())
            spare_time = _spare_time(training.plan, launched)
            loop = Learner(
                training, folder, clients, tuner, metrics_address, group, pause_at, spare_time
            )
            with tracking(training.plan.config.tracking, folder, _outside_log.warning):
                status = loop.run(stop)
    dismiss(group)
    group.leave()
    if status == "interrupted":
        sys.exit(EXIT_INTERRUPTED)


def _spare_time(plan: Plan, launched: bool) -> SpareTime | None:
    if not plan.spare_fetches:
        return None
    # Only a launcher that makes the copies itself is known to be above all of the simulators.
    launcher = os.getppid() if launched and plan.config.env.spaces is None else None
    return SpareTime(plan, FreeCores(launcher).count)


def _check_shards(config: Config, clients: int, learners: int) -> None:
    if (shards := config.replay.shards) != clients:
        raise InputError(
            f"replay.shards is {shards}, but --replay names {clients}. List one address for each, "
            "with commas between."
        )
    if shards % learners:
        raise InputError(
            f"Each of the {learners} learners needs shards of its own, and replay.shards is "
            f"{shards}. Make it a multiple of {learners}."
        )


def main() -> None:
    service.run(learner, answer_launcher)


if __name__ == "__main__":
    main()
