"""Standard tasks on default settings: the last checkpoint's mean return on 20 fresh episodes.

Each run has one thread, and as many run at once as there are cores. Its folder stays, so the same
command goes on after an interruption. Delete `.results/standard` to start afresh. A row whose first
run takes over 15 minutes has only that seed, and so has a further task.
"""

import hashlib
import json
import os
import statistics
import subprocess
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter

from benchmarks import results
from benchmarks.common import BIN, SEEDS, evaluation, json_lines, train_command
from benchmarks.picture import COLORS
from benchmarks.tables import header, listed, row
from repertory.system.machine import usable_cores

DOCS = Path(__file__).parents[1] / "docs"
EPISODES = 20
LONG_MINUTES = 15


@dataclass(frozen=True)
class Task:
    env: str
    algo: str
    steps: int
    published: dict[str, float]
    """On earlier versions of the tasks."""
    keys: dict = field(default_factory=dict)
    preset: str | None = None
    is_further: bool = False

    @property
    def title(self):
        return f"{self.env.rpartition(':')[2]}, {self.algo}"


def mujoco(suffix, algo, steps, published):
    return {
        f"{name.lower()}-{suffix}": Task(
            f"{name}-v5", algo, steps, {source: each[i] for source, each in published.items()}
        )
        for i, name in enumerate(("Hopper", "HalfCheetah", "Ant"))
    }


further = partial(Task, is_further=True)
PPO = {"RL Zoo": (2410, 5819, 1327), "Tianshou": (2609, 5784, 3258)}
SHORT = {"SAC": (1103, 6156, 747), "CrossQ": (2764, 8112, 2299), "SimbaV2": (2821, 7328, 3881)}
LONG = {"SAC": (2160, 8593, 3532), "TD7": (2948, 15031, 6171), "SimbaV2": (3502, 9892, 6200)}
GRU = {"network.gru": 64}
PICTURES = {
    "ppo": {
        **mujoco("ppo", "ppo", 1_000_000, PPO),
        "bipedal-ppo": further("BipedalWalker-v3", "ppo", 1_000_000, {"RL Zoo at 5M": 288}),
        "doorkey-ppo": Task("minigrid:MiniGrid-DoorKey-5x5-v0", "ppo", 100_000, {"RL Zoo": 0.96}),
        "repeat-ppo": Task("popgym:popgym-RepeatPreviousEasy-v0", "ppo", 10**6, {"POPGym": 1}, GRU),
    },
    "sac": mujoco("sac", "sac", 100_000, SHORT),
    "long": mujoco("long", "sac", 300_000, LONG),
    "untuned": {  # These were chosen before they were run, and no default is tuned on them.
        "walker2d-ppo": further("Walker2d-v5", "ppo", 1_000_000, {"RL Zoo": 3479}),
        "lander-ppo": further("LunarLanderContinuous-v3", "ppo", 1_000_000, {"RL Zoo": 271}),
        "humanoid-ppo": further("Humanoid-v5", "ppo", 1_000_000, {}),
        "walker2d-sac": further("Walker2d-v5", "sac", 100_000, {}),
    },
    "dqn": {
        "breakout-dqn": Task("MinAtar/Breakout-v1", "dqn", 2_000_000, {"DQN at 5M": 10}),
        "invaders-dqn": Task("MinAtar/SpaceInvaders-v1", "dqn", 2_000_000, {"DQN at 5M": 45}),
    },
    "pong": {
        "pong": Task("ALE/Pong-v5", "ppo", 1_000_000, {"rl_games at 1.5M": 20}, preset="pong-ppo")
    },
}
IN_THE_MANUAL = ("ppo", "sac")
"""The other pictures stay beside the runs."""
TASKS = {name: task for tasks in PICTURES.values() for name, task in tasks.items()}


def train(task, seed, more):
    """The score, the minutes, and the evaluations on the way as (steps, return)."""
    keys = {"env": task.env, "algo": task.algo, "steps": task.steps, **task.keys, **more}
    digest = hashlib.sha256(json.dumps(keys, sort_keys=True).encode()).hexdigest()[:8]
    out = (
        results.FOLDER / "standard" / f"{task.env.split(':')[-1].replace('/', '-')}-{digest}-{seed}"
    )
    if not (scored := out / "score.json").exists():
        command = train_command(task.preset, out, seed, keys)
        if (out / "config.yaml").exists():
            command = [BIN / "repertory", "resume", out]
        variables = os.environ | {"REPERTORY_THREADS": "1"}
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL, env=variables)
        found = evaluation(out / "checkpoints/latest.safetensors", f"--episodes={EPISODES}")
        scored.write_text(json.dumps(found))
    lines = json_lines(out / "metrics.jsonl")
    curve = [(x["env_steps"], x["evaluation_return"]) for x in lines if x["kind"] == "evaluation"]
    return json.loads(scored.read_text())["mean_return"], lines[-1]["wall_seconds"] / 60, curve


def draw(found, path):
    rows = -(-len(found) // 3)
    columns = -(-len(found) // rows)
    figure = Figure(figsize=(3.8 * columns, 3.4 * rows), layout="constrained")
    for place, (name, runs) in enumerate(found.items(), 1):
        task, panel = TASKS[name], figure.add_subplot(rows, columns, place)
        for number, (*_, curve) in enumerate(runs):
            label = None if number else "Repertory"
            panel.plot(*zip(*curve, strict=True), color=COLORS[0], linewidth=1.2, label=label)
        for color, (source, score) in zip(COLORS[1:], task.published.items(), strict=False):
            panel.axhline(score, color=color, linestyle="--", label=f"{source}, published")
        panel.set(title=task.title, xlabel="Steps", ylabel="Return", xlim=(0, task.steps))
        panel.xaxis.set_major_formatter(EngFormatter(sep=""))
        panel.spines[["top", "right"]].set_visible(False)
        below = {"loc": "upper center", "bbox_to_anchor": (0.5, -0.25), "ncols": 2}
        panel.legend(frameon=False, fontsize="small", **below)
    figure.savefig(path, dpi=110)


def run(rows=TASKS, seeds=SEEDS, keys=()):
    """It draws each picture whose rows have all run, unless `keys` try other settings."""
    more = {key: json.loads(value) for key, value in (each.split("=", 1) for each in keys)}
    header("Task", "Steps", "Scores", "Median", "Minutes", "Published")
    with ThreadPoolExecutor(usable_cores()) as pool:
        jobs = {name: [pool.submit(train, TASKS[name], seeds[0], more)] for name in rows}
        for name, futures in jobs.items():
            if not TASKS[name].is_further and futures[0].result()[1] < LONG_MINUTES:
                futures += [pool.submit(train, TASKS[name], seed, more) for seed in seeds[1:]]
        found = {}
        for name, futures in jobs.items():
            task, found[name] = TASKS[name], [future.result() for future in futures]
            scores, minutes, _ = zip(*found[name], strict=True)
            published = "; ".join(f"{source} {s:,}" for source, s in task.published.items())
            middle, taken = statistics.median(scores), f"{statistics.median(minutes):.0f}"
            digits = ",.0f" if abs(middle) >= 100 else ",.3g"
            row(
                task.title,
                f"{task.steps:,}",
                listed(scores, digits, "; "),
                f"{middle:{digits}}",
                taken,
                published,
            )
    for picture, tasks in PICTURES.items():
        if not more and tasks.keys() <= found.keys():
            folder = DOCS if picture in IN_THE_MANUAL else results.FOLDER / "standard"
            draw({name: found[name] for name in tasks}, folder / f"standard-{picture}.png")
