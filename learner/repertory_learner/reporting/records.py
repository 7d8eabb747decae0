"""Appends to the run's .jsonl files, and passes the metrics on to TensorBoard."""

import json
import math
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import IO, Any, TypeAlias

from repertory.agent.plan import Plan
from repertory.runs.folder import RunFolder
from repertory.runs.tensorboard import Board
from repertory.v1.experience_pb2 import Report

Parts: TypeAlias = Mapping[str, Mapping[str, float]]

_PLACE = ("env_steps", "updates", "wall_seconds")


class Records:
    def __init__(self, folder: RunFolder, tensorboard: bool = False) -> None:
        self.epoch = 0
        """Tells lines apart that cover the same steps, after a crash went back to a checkpoint."""
        self._metrics = _open(folder.metrics)
        self._episodes = _open(folder.episodes)
        self._generations = folder.generations
        self._board = Board(folder.tensorboard) if tensorboard else None

    def episodes(self, reports: Sequence[Report], env_steps: int, plan: Plan) -> None:
        """`env_steps` is the count before these reports."""
        for report in reports:
            env_steps += report.steps
            start = f'{{"epoch": {self.epoch}, "env_steps": {env_steps}'
            episodes, count = report.episodes, len(plan.spaces.names)
            for i, (total, length) in enumerate(
                zip(episodes.returns, episodes.lengths, strict=True)
            ):
                parts = plan.summed_up(episodes.agent_returns[i * count : (i + 1) * count])
                end = f", {json.dumps(parts)[1:]}" if parts else "}"
                self._episodes.write(f'{start}, "return": {total}, "length": {length}{end}\n')

    def training(
        self, counters: Mapping[str, Any], values: Mapping[str, float | None], parts: Parts
    ) -> None:
        line = {"episodes": counters["episodes"], **_finite(values), **parts}
        self._write("training", counters, line)

    def evaluation(
        self, counters: Mapping[str, Any], score: float, episodes: int, parts: Parts, undone: bool
    ) -> None:
        values = {"evaluation_return": score, "evaluation_episodes": episodes, **parts}
        self._write("evaluation", counters, values | ({"rolled_back": True} if undone else {}))

    def generation(
        self, counters: Mapping[str, Any], summary: Mapping[str, float], scores: list[float]
    ) -> None:
        self._write("generation", counters, summary)
        line = {"epoch": self.epoch, "generation": counters["updates"]}
        with _open(self._generations) as file:
            file.write(
                json.dumps(line | {"env_steps": counters["env_steps"], "scores": scores}) + "\n"
            )

    def weights(self, counters: Mapping[str, Any], distances: Parts) -> None:
        self._write("weights", counters, {key: _finite(part) for key, part in distances.items()})

    def flush(self) -> None:
        self._metrics.flush()
        self._episodes.flush()

    def close(self) -> None:
        self._metrics.close()
        self._episodes.close()
        if self._board:
            self._board.close()

    def _write(self, kind: str, counters: Mapping[str, Any], values: Mapping[str, Any]) -> None:
        line = {"kind": kind, "epoch": self.epoch, **{key: counters[key] for key in _PLACE}}
        self._metrics.write(json.dumps(line | dict(values)) + "\n")
        self.flush()
        if self._board:
            self._board.add(kind, counters["env_steps"], values)


def _finite(values: Mapping[str, float | None]) -> dict[str, float | None]:
    return {k: v if v is not None and math.isfinite(v) else None for k, v in values.items()}


def _open(path: Path) -> IO[str]:
    """Opens for appending, after removing the half line that a kill may have left."""
    with path.open("ab+") as file:
        end = file.seek(0, os.SEEK_END)
        while end:
            start = file.seek(max(end - 2**16, 0))
            whole = file.read(end - start).rfind(b"\n") + 1
            end = start + whole
            if whole:
                break
        file.truncate(end)
    return path.open("a", encoding="utf-8")
