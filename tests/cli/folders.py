"""Writes run folders without training."""

import json
from pathlib import Path

from repertory.runs.folder import RunFolder


def recorded(path, metrics=(), episodes=(), summary=None, env="Maze-v0", seed=0, **algo):
    """`episodes` are (epoch, steps, return)."""
    folder = RunFolder(Path(path))
    folder.create()
    folder.settle({"env": {"id": env}, "algo": {"name": "ppo", **algo}, "seed": seed}, None)
    ends = [dict(zip(("epoch", "env_steps", "return"), row, strict=True)) for row in episodes]
    for file, lines in ((folder.metrics, metrics), (folder.episodes, ends)):
        file.write_text("".join(json.dumps(line) + "\n" for line in lines))
    if summary:
        folder.write_summary(summary)
    return folder


def line(kind, steps, epoch=1, **values):
    return {"kind": kind, "epoch": epoch, "env_steps": steps, "wall_seconds": steps / 100, **values}


def scored(steps, score, epoch=1):
    return line("evaluation", steps, epoch, evaluation_return=score)
