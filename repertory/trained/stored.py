"""Plays a stored run's checkpoint and its controller on the same seeds, with nothing shown."""

from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass
from typing import Any

from repertory.config.draft import Draft
from repertory.config.measures import CONTROLLER
from repertory.config.schema import Config
from repertory.evaluation.play import Scores
from repertory.evaluation.traces import Trace
from repertory.runs.checkpoint import checkpoint_path
from repertory.runs.folder import RunFolder
from repertory.trained.evaluating import rival_of
from repertory.trained.scoring import Evaluation
from repertory.trained.task import differences


@dataclass(frozen=True)
class Played:
    result: dict[str, Any]
    """As `evaluate --json` prints it."""
    checkpoint: str
    env_steps: int
    """The steps that the checkpoint had been trained for."""
    scores: Scores
    rival: str | None
    """The controller's name."""
    rival_scores: Scores | None
    traces: dict[str, Trace]
    """The first episode, by player."""
    notes: list[str]
    """How the environment differs from the one that it was trained on, and any flaws of that."""
    faults: list[str]


def play_stored(
    folder: RunFolder,
    checkpoint: str | None,
    episodes: int,
    config: Config,
    keys: Draft,
    is_traced: bool = False,
    on_step: Callable[[int], None] = lambda _: None,
) -> Played:
    """`config` has the environment to play, and `keys` may name another controller."""
    file = checkpoint_path(folder.path, checkpoint)
    folder = RunFolder(folder.path.absolute())  # The user's code may change the working directory.
    with closing(Evaluation(file, episodes, config)) as evaluation:
        notes = [*differences(config, evaluation.trained_with, folder), *evaluation.flaws]
        rival = rival_of(evaluation.trained_with, keys)
        evaluation.run(range(episodes), on_step)
        rival_scores = evaluation.run_unseen(rival, on_step) if rival else None
        faults = evaluation.faults()
        players = {"policy": None} | ({CONTROLLER: rival} if rival else {})
        traces = {name: evaluation.trace(0, each) for name, each in players.items() if is_traced}
        return Played(
            result=evaluation.result(rival_scores),
            checkpoint=file.stem,
            env_steps=evaluation.env_steps,
            scores=evaluation.scores,
            rival=rival.name if rival else None,
            rival_scores=rival_scores,
            traces=traces,
            notes=notes,
            faults=faults,
        )
