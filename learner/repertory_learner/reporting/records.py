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
_ALL_EPISODES = 100_000


class Records:
    def __init__(self, folder: RunFolder, tensorboard: bool = False) -> None:
        self.epoch = 0
        """Tells lines apart that cover the same steps, after a crash went back to a checkpoint."""
        self._metrics = _open(folder.metrics)
        self._episodes = _open(folder.episodes)
        self._folder = folder
        self._board = Board(folder.tensorboard) if tensorboard else None

    def episodes(self, reports: Sequence[Report], counters: Mapping[str, Any], plan: Plan) -> None:
        """`counters` are those before these reports."""
        env_steps, number = counters["env_steps"], counters["episodes"]
        agents = len(plan.spaces.names)
        for report in reports:
            env_steps += report.steps
            episodes = report.episodes
            for i, (total, length) in enumerate(
                zip(episodes.returns, episodes.lengths, strict=True)
            ):
                every = episode_stride(number + i)
                if (number + i) % every:
                    continue
                line: dict[str, Any] = {"epoch": self.epoch, "env_steps": env_steps}
                line |= {"return": total, "length": length}
                if episodes.corrected_steps and episodes.corrected_steps[i]:
                    line["corrected_steps"] = episodes.corrected_steps[i]
                if every > 1:
                    line["every"] = every
                line |= plan.summed_up(episodes.agent_returns[i * agents : (i + 1) * agents])
                self._episodes.write(json.dumps(line) + "\n")
            number += len(episodes.returns)

    def training(
        self, counters: Mapping[str, Any], values: Mapping[str, float | None], parts: Parts
    ) -> None:
        line = {"episodes": counters["episodes"], **_finite(values), **parts}
        self._write("training", counters, line)

    def evaluation(self, counters: Mapping[str, Any], result: Mapping[str, Any]) -> None:
        values = _in_brief(result)
        score, episodes = values.pop("mean_return"), values.pop("episodes")
        named = {"evaluation_return": score, "evaluation_episodes": episodes}
        self._write("evaluation", counters, named | values)

    def selection(self, counters: Mapping[str, Any], result: Mapping[str, Any]) -> None:
        """A score of training episodes, which stands in for an evaluation."""
        self._write("selection", counters, _in_brief(result))

    def final(self, counters: Mapping[str, Any], result: Mapping[str, Any]) -> None:
        self._write("final", counters, _in_brief(result))

    def stage(self, counters: Mapping[str, Any], stage: int, values: Mapping[str, Any]) -> None:
        self._write("stage", counters, {"stage": stage, "set": values})

    def generation(
        self, counters: Mapping[str, Any], summary: Mapping[str, float], scores: list[float]
    ) -> None:
        self._write("generation", counters, summary)
        line = {"epoch": self.epoch, "generation": counters["updates"]}
        with _open(self._folder.generations) as file:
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


def episode_stride(number: int) -> int:
    """Each of the first episodes gets a line, then every second of twice as many, and so on."""
    return 1 << (number // _ALL_EPISODES).bit_length()


def _in_brief(result: Mapping[str, Any]) -> dict[str, Any]:
    """A count of cut episodes stands only where there were any."""
    left_out = {"returns", "intervals", "mean_length", "team_sum"}
    if not result.get("cut_episodes"):
        left_out.add("cut_episodes")
    return {key: value for key, value in result.items() if key not in left_out}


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
