"""Hindsight and curiosity, each against the same run without it, on a second task.

Their defaults were chosen on FetchPush and DoorKey. These tasks were chosen without trying them.
Hindsight's discount was changed once since, after a first run on the maze.
They need `pip install gymnasium-robotics minigrid`.
"""

import statistics
from functools import partial

from benchmarks.defaults.jobs import Job, Row, Sheet, figure, scores
from benchmarks.rows import Result
from repertory.evaluation.intervals import is_within_noise

MAZE = {"env": "gymnasium_robotics:PointMaze_Medium-v3", "algo": "sac", "steps": 50_000}
ROOMS = {"env": "minigrid:MiniGrid-MultiRoom-N4-S5-v1", "algo": "ppo", "steps": 300_000}
HINDSIGHT = (
    Job("maze-hindsight", MAZE | {"replay.hindsight": True}, measure="info.success"),
    Job("maze-plain", MAZE, measure="info.success"),
)
CURIOSITY = (Job("rooms-curiosity", ROOMS | {"curiosity": True}), Job("rooms-plain", ROOMS))


def judge(jobs, found):
    helped, plain = (scores(found[job]) for job in jobs)
    mean, plain_mean = statistics.fmean(helped), statistics.fmean(plain)
    is_better = mean > plain_mean and not is_within_noise(helped, plain)
    return Result(f"{figure(mean)} against {figure(plain_mean)}", is_better)


def row(name, title, jobs):
    return Row(name, title, "Better, by Welch's test", jobs, partial(judge, jobs))


ROWS = (
    row("hindsight", "Success in a maze with hindsight, against none", HINDSIGHT),
    row("curiosity", "Return in four rooms with curiosity, against none", CURIOSITY),
)
SHEET = Sheet(
    "Hindsight and curiosity on a second task",
    ("Task", "Run", "Measure", "With the method", "Without"),
    [
        (
            "PointMaze_Medium-v3",
            "SAC with hindsight, 50k",
            "Share that end at the goal",
            *HINDSIGHT,
        ),
        ("MiniGrid MultiRoom-N4-S5-v1", "PPO with curiosity, 300k", "Return", *CURIOSITY),
    ],
    note="The rooms were never tuned on. After a first run on the maze, hindsight's discount was "
    "made to follow the episodes' length.",
)
