"""Trains through the command line, and scores the result and simple baselines."""

import json
import signal
import statistics
import subprocess
import time

import gymnasium
import yaml

from benchmarks.common import evaluation, scratch, train_command

EPISODES = 100


def train_and_score(
    source, seed, settings=None, actors=None, seconds=None, episodes=EPISODES, then=None
):
    """After `seconds` the run gets a Ctrl-C. The score is that of its best checkpoint.

    `then` is called with the run's folder, before that is deleted.
    """
    with scratch() as out:
        started = time.monotonic()
        command = train_command(source, out, seed, settings, actors)
        with subprocess.Popen(command, stdout=subprocess.DEVNULL) as run:
            try:
                run.wait(seconds)
            except subprocess.TimeoutExpired:
                run.send_signal(signal.SIGINT)
        if run.returncode not in (0, 130):
            raise subprocess.CalledProcessError(run.returncode, command)
        taken = time.monotonic() - started
        score = evaluation(out, f"--episodes={episodes}")
        more = then(out) if then else None
        summary = json.loads((out / "summary.json").read_text())
        warmup = yaml.safe_load((out / "config.yaml").read_text())["algo"].get("warmup_steps", 0)
    return {
        "score": score["mean_return"],
        "then": more,
        "updates": summary["updates"],
        "steps": summary["env_steps"] / 1000,
        "seconds": taken,
        "ratio": summary["updates"] / max(summary["env_steps"] - warmup, 1),
        "lag": summary["max_policy_lag"],
    }


def baseline(name, act, episodes=EPISODES):
    """The mean return of `act(action_space)`, on the seeds that `repertory evaluate` uses."""
    env, returns = gymnasium.make(name), []
    env.action_space.seed(0)
    for seed in range(episodes):
        env.reset(seed=seed)
        total, over = 0.0, False
        while not over:
            _, reward, terminated, truncated, _ = env.step(act(env.action_space))
            total, over = total + reward, terminated or truncated
        returns.append(total)
    return statistics.fmean(returns)
