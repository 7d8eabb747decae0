"""Follows a run that is training, by playing its latest checkpoint again and again."""

import time
from collections.abc import Sequence
from typing import TextIO

from repertory.cli.display import score, score_notes, warn
from repertory.runs.folder import RunFolder
from repertory.runs.listing import is_training
from repertory.trained.scoring import Evaluation

_POLL_SECONDS = 0.2


def wait_for_checkpoint(folder: RunFolder) -> None:
    """Waits for the run's first checkpoint, or for its end."""
    latest = folder.checkpoint("latest")
    if not latest.exists():
        warn("Waiting for the run's first checkpoint. It saves one every checkpoint_seconds.")
    while not latest.exists() and is_training(folder):
        time.sleep(_POLL_SECONDS)


def watch(
    evaluation: Evaluation,
    folder: RunFolder,
    seeds: Sequence[int],
    ends_with_run: bool,
    output: TextIO,
) -> None:
    latest, loaded = folder.checkpoint("latest"), None
    for number, seed in enumerate(seeds, 1):
        # Asked before loading, so that the last episode is played by the run's final weights.
        is_last = ends_with_run and not is_training(folder)
        stat = latest.stat()
        if (stamp := (stat.st_ino, stat.st_mtime_ns)) != loaded:
            evaluation.load(latest)
            loaded = stamp
        evaluation.run([seed])
        scores = evaluation.scores
        notes = score_notes(failed=scores.failed[-1], cut=scores.at_limit[-1])
        if corrected := scores.corrected[-1]:
            notes += f" ({corrected:,} corrected)"
        figures = f"return {score(scores.returns[-1])}, length {scores.lengths[-1]:,}{notes}"
        weights = f"with the weights of step {evaluation.env_steps:,}"
        print(f"Episode {number:,}: {figures}, {weights}", file=output, flush=True)
        if is_last:
            warn("The run has ended.")
            return
