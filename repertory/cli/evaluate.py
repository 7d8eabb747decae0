"""The command `repertory evaluate`."""

import json
import sys
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Annotated

from typer import Option

from repertory.cli.display import counting, output_to_stderr, say, warn
from repertory.cli.outcome import evaluation_lines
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
    render: Annotated[bool, Option("--render", help="Show the episodes in a window.")] = False,
    record: Annotated[
        Path | None,
        Option(metavar="FILE", help="Save the observations, actions and rewards, as .npz."),
    ] = None,
    trust_code: options.TrustCode = False,
) -> None:
    """Score a checkpoint on episodes that its run never saw, and film, show or record them.

    It plays without exploration, on the environment's code as it is now, and says if that or a
    package differs from the run's. If the file has moved, name it with --set env.id=FILE:NAME.

    On a run that is training, --render plays the latest checkpoint, loads each new one between
    episodes, and goes on until Ctrl-C, the run's end or --episodes.
    """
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
    say(json.dumps(result) if as_json else "\n".join(evaluation_lines(file.stem, result)))
    if record:
        write_npz(record, evaluation.recorded())
    tell = warn if as_json else say
    for written in filter(None, [video, record]):
        tell(f"Wrote {written}")


def as_asked(config: Config, scenario: str | None, assignments: list[str] | None) -> Config:
    config = config if scenario is None else in_scenario(config, scenario)
    return changed(config, options.draft(None, assignments))
