"""Logs of differing quality, by a PPO teacher's checkpoints with Gaussian noise on their actions.

`python -m benchmarks.defaults.logs NAME` makes one. The teacher's settings are spelled out, so that
new defaults leave the logs alone.
"""

import os
import subprocess
import sys
import threading
from dataclasses import dataclass

import numpy as np

import repertory
from benchmarks import results
from benchmarks.common import train_command
from benchmarks.defaults.store import ROOT

FOLDER = results.FOLDER / "logs"
STEPS = 100_000
TEACHER = {
    "defaults": "classic",
    "lockstep": True,
    "steps": 250_000,
    "checkpoint_steps": 25_000,
    "evaluation.episodes": 0,
    "collect": {"streams": 16, "slots": 1, "block_length": 128},
    "network": {"hidden": [64, 64], "head": "plain", "activation": "tanh"},
    "algo": {
        "name": "ppo",
        "gamma": 0.99,
        "gae_lambda": 0.95,
        "learning_rate": 5e-4,
        "schedule": "constant",
        "passes": 8,
        "minibatch_size": 128,
        "initial_deviation": 0.6,
    },
}
_COPIES = 10
_ONE_AT_A_TIME = threading.Lock()


@dataclass(frozen=True)
class Log:
    task: str
    checkpoints: tuple[int, ...]
    """By their tenths of the teacher's training. Each plays an equal share of the steps."""
    noise: float
    description: str


LOGS = {
    "hopper-poor": Log("Hopper-v5", (3,), 0.1, "One poor gait, with little noise"),
    "hopper-noisy": Log("Hopper-v5", (10,), 0.3, "A half-trained policy, with much noise"),
    "hopper-mixed": Log("Hopper-v5", (1, 2, 4, 6, 8), 0.4, "Five stages of training"),
    "walker-narrow": Log("Walker2d-v5", (10,), 0.1, "A half-trained policy, with little noise"),
    "walker-noisy": Log("Walker2d-v5", (10,), 0.4, "The same, with much noise"),
}


def path_of(name):
    """It makes the log if that is missing."""
    path = FOLDER / f"{name}.npz"
    with _ONE_AT_A_TIME:  # Logs share their teacher.
        if not path.exists():
            command = [sys.executable, "-m", "benchmarks.defaults.logs", name]
            variables = os.environ | {"REPERTORY_THREADS": "1"}
            subprocess.run(command, check=True, cwd=ROOT, env=variables)
    return path


def stand_in(task):
    """A log of one step, which gives a run the same settings as a real one."""
    import envpool

    spec = envpool.make_spec(task)
    spaces = spec.gymnasium_observation_space, spec.gymnasium_action_space
    observation, action = (np.zeros(space.shape) for space in spaces)
    episode = {"observations": [observation] * 2, "actions": [action], "rewards": [0]}
    FOLDER.mkdir(parents=True, exist_ok=True)
    path = FOLDER / f"{task}-stand-in.npz"
    repertory.save_demonstrations(path, [episode | {"terminated": True}], *spaces)
    return path


def write(name):
    log = LOGS[name]
    checkpoints = teacher(log.task)
    episodes = []
    for tenth in log.checkpoints:
        policy = repertory.load(checkpoints[tenth - 1])
        episodes += played(policy, log, STEPS // len(log.checkpoints), seed=10**6 * tenth)
    spaces = policy.observation_space, policy.action_space
    repertory.save_demonstrations(FOLDER / f"{name}.npz", episodes, *spaces)
    mean = np.mean([sum(episode["rewards"]) for episode in episodes])
    print(f"{name} has {len(episodes)} episodes, with a mean return of {mean:.0f}", file=sys.stderr)


def teacher(task):
    """Its checkpoints, in order."""
    out = FOLDER / task
    command = train_command(None, out, 0, TEACHER | {"env": f"envpool:{task}"})
    if not (out / "finished").exists():
        subprocess.run([*command, "--resume"], check=True, stdout=subprocess.DEVNULL)
        (out / "finished").touch()
    paths = (out / "checkpoints").glob("step-*.safetensors")
    return sorted(paths, key=lambda path: int(path.stem.removeprefix("step-")))


def played(policy, log, steps, seed):
    """Whole episodes, with at least so many steps in all."""
    import envpool

    pool = envpool.make_gymnasium(log.task, num_envs=_COPIES, num_threads=1, seed=seed)
    rng, episodes = np.random.default_rng(seed), []
    while sum(len(episode["rewards"]) for episode in episodes) < steps:
        seen, _ = pool.reset()
        running = [{"observations": [first], "actions": [], "rewards": []} for first in seen]
        copies = np.arange(_COPIES, dtype=np.int32)
        while len(copies):
            actions = rng.normal(policy.act_batch(seen).actions, log.noise).clip(-1, 1)
            seen, rewards, terminated, truncated, _ = pool.step(actions, copies)
            for row, copy in enumerate(copies):
                running[copy]["observations"].append(seen[row])
                running[copy]["actions"].append(actions[row])
                running[copy]["rewards"].append(rewards[row])
                running[copy]["terminated"] = terminated[row]
            goes_on = ~(terminated | truncated)
            seen, copies = seen[goes_on], copies[goes_on]
        episodes += running
    return episodes


if __name__ == "__main__":
    write(sys.argv[1])
