"""The command `repertory evaluate`."""

import ctypes
import json
import os
import sys
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import Annotated, TextIO

from typer import Option

from repertory.cli.display import (
    counting,
    cut_note,
    failure_note,
    named_scores,
    own_numbers,
    say,
    score,
    warn,
)
from repertory.cli.signals import interrupt_on_signals
from repertory.config.scenarios import changed, in_scenario
from repertory.config.schema import Config
from repertory.errors import InputError
from repertory.runs.fetching import checkpoint_files, fetched
from repertory.runs.folder import RunFolder
from repertory.runs.listing import is_training
from repertory.runs.results import cut_warning
from repertory.service import options

_MAX_EPISODES = 10**6
_SCORED_EPISODES = 100
_SHOWN_EPISODES = 3


def evaluate(
    path: options.Folder,
    episodes: Annotated[
        int | None,
        Option(
            min=1,
            max=_MAX_EPISODES,
            metavar="N",
            help=f"Default: {_SCORED_EPISODES}, or {_SHOWN_EPISODES} with --video or --render.",
        ),
    ] = None,
    checkpoint: options.Checkpoint = None,
    seed: Annotated[int, Option(metavar="N", help="The first episode's seed.")] = 0,
    assignments: options.EnvAssignments = None,
    scenario: options.Scenario = None,
    as_json: options.Json = False,
    video: Annotated[
        Path | None, Option(metavar="FILE", help="Film the episodes, as .mp4, .webm or .gif.")
    ] = None,
    render: Annotated[
        bool, Option("--render", help="Show the episodes, and follow a run that is training.")
    ] = False,
    record: Annotated[
        Path | None,
        Option(metavar="FILE", help="Save the observations, actions and rewards, as .npz."),
    ] = None,
    trust_code: options.TrustCode = False,
) -> None:
    """Score a checkpoint on episodes that its run never saw, and film, show or record them."""
    # These load NumPy and torch, which the other commands do without.
    from repertory.cli.watch import wait_for_checkpoint, watch
    from repertory.experience.npz import check_npz_path, write_npz
    from repertory.rendering.screen import Screen
    from repertory.rendering.video import writing
    from repertory.runs.checkpoint import checkpoint_path
    from repertory.trained.scoring import Evaluation, held_out
    from repertory.trained.task import differences, stored_task

    with output_to_stderr() as stdout, ExitStack() as stack:
        local = stack.enter_context(fetched(path, *checkpoint_files(checkpoint)))
        folder = RunFolder.existing(local) if local.is_dir() else None
        is_live = folder and not folder.is_copy and is_training(folder)
        is_watching = render and checkpoint in (None, "latest") and is_live
        usual = _SHOWN_EPISODES if video or render else _SCORED_EPISODES
        seeds = held_out(seed, episodes or (_MAX_EPISODES if is_watching else usual))
        if record:
            check_npz_path(record)
        interrupt_on_signals()
        film = stack.enter_context(writing(video.absolute())) if video else None
        window = stack.enter_context(closing(Screen(path))) if render else None
        if folder and is_watching:
            wait_for_checkpoint(folder)
        file = checkpoint_path(local, "latest" if is_watching else checkpoint)
        config = stored_task(folder, file, trust_code)
        if config.env.single_instance and is_live:
            raise InputError(
                f"{path} is training, and env.single_instance allows no second copy of its "
                "environment. Wait for the run to end, or stop it."
            )
        config = as_asked(config, scenario, assignments)
        # From here on, the user's code may change the working directory.
        folder = folder and RunFolder(folder.path.absolute())
        evaluation = Evaluation(file, len(seeds), config, film, window, record is not None, seed)
        stack.callback(evaluation.close)
        for note in (*differences(config, evaluation.trained_with, folder), *evaluation.flaws):
            warn(note)
        try:
            if folder and is_watching:
                watch(evaluation, folder, seeds, not episodes, sys.stderr if as_json else stdout)
            else:
                with counting(len(seeds)) as on_step:
                    evaluation.run(seeds, on_step)
        except KeyboardInterrupt:
            # It is the ordinary way to stop looking.
            if not (render and evaluation.scores.returns):
                raise
    if faults := evaluation.faults():
        warn(f"{len(faults):,} faults, whose episodes were tried twice. The last: {faults[-1]}")
    result = evaluation.result()
    if cut := result["cut_episodes"]:
        warn(cut_warning(cut, result["episodes"], evaluation.config.evaluation.max_episode_steps))
    if as_json:
        say(json.dumps(result))
    else:
        count = result["episodes"]
        interval = f" +/- {score(result['ci95'])} (95%)" if count > 1 else ""
        notes = failure_note(result["failed_episodes"]) + cut_note(result["cut_episodes"])
        say(
            f"{file.stem}: mean return {score(result['mean_return'])}{interval} "
            f"over {count:,} episode{'s' * (count > 1)}, "
            f"mean length {result['mean_length']:,.0f}{notes}"
        )
        if "success_rate" in result:
            say(f"success rate: {result['success_rate']:.1%}")
        if numbers := own_numbers(result["info"]):
            say(f"info: {numbers}")
        for group in ("teams", "agents"):
            if group in result:
                say(f"{group}: {named_scores(result[group])}")
    if record:
        write_npz(record, evaluation.recorded())
    for written in filter(None, [video, record]):
        (warn if as_json else say)(f"Wrote {written}")


def as_asked(config: Config, scenario: str | None, assignments: list[str] | None) -> Config:
    config = config if scenario is None else in_scenario(config, scenario)
    return changed(config, options.draft(None, assignments))


@contextmanager
def output_to_stderr() -> Iterator[TextIO]:
    """Whatever an environment prints, even from compiled code, stays out of our result.

    It gives the real standard output.
    """
    sys.stdout.flush()
    with os.fdopen(os.dup(1), "w") as stdout:
        os.dup2(2, 1)
        try:
            yield stdout
        finally:
            sys.stdout.flush()
            ctypes.CDLL(None).fflush(None)
            os.dup2(stdout.fileno(), 1)
