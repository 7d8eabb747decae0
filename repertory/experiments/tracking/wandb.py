"""Tracks a run in Weights & Biases. Its own variables, such as WANDB_PROJECT, say where."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import wandb

from repertory.runs.folder import RunFolder

_STEP = "env_steps"


class Tracker:
    def __init__(self, folder: RunFolder, config: Mapping[str, Any]) -> None:
        self._run = wandb.init(
            project=os.environ.get("WANDB_PROJECT", "repertory"),
            dir=os.environ.get("WANDB_DIR", folder.tracking),
            id=folder.run_id,
            name=Path(folder.location).name,
            resume="allow",
            config=dict(config),
            allow_val_change=True,
            settings=wandb.Settings(console="off"),
        )
        # Its own steps must only rise, and ours go back to a checkpoint after a crash.
        self._run.define_metric("*", step_metric=_STEP)

    def log(self, points: Sequence[tuple[int, dict[str, float]]]) -> None:
        for step, values in points:
            self._run.log({_STEP: step, **values})

    def add_video(self, path: Path, step: int) -> None:
        self._run.log({_STEP: step, "video": wandb.Video(str(path), format="mp4")})

    def add_checkpoint(self, path: Path) -> None:
        self._run.log_model(path, name=f"best-{self._run.id}")

    def finish(self, status: str) -> None:
        self._run.finish(exit_code=int(status == "failed"))
