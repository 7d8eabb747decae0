"""Seconds from the command's start to the first checkpoint that lands LunarLander."""

import math
import statistics
import subprocess
import time

import gymnasium
import torch

import repertory
from benchmarks import sb3
from benchmarks.common import SEEDS, header, row, scratch, train_command

PRESET, ENV, SCORE = "lunarlander-ppo", "LunarLander-v3", 200
PATIENCE = 5


def reaches_score(act):
    """On 100 held-out episodes. It gives up once the score is four standard errors away."""
    env, returns = gymnasium.make(ENV), []
    for seed in range(10**6, 10**6 + 100):
        (observation, _), total, over = env.reset(seed=seed), 0.0, False
        while not over:
            observation, reward, terminated, truncated, _ = env.step(act(observation))
            total, over = total + reward, terminated or truncated
        returns.append(total)
        if len(returns) >= 10:
            error = statistics.stdev(returns) / math.sqrt(len(returns))
            if statistics.fmean(returns) + 4 * error < SCORE:
                return False
    return statistics.fmean(returns) >= SCORE


def first_to_score(checkpoints):
    return next((seconds for seconds, act in checkpoints if reaches_score(act)), math.inf)


def ours(seed):
    with scratch() as folder:
        best, copies = folder / "run/checkpoints/best.safetensors", {}
        started = time.time()
        command = train_command(PRESET, folder / "run", seed)
        with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
            over = False
            while not over:
                time.sleep(0.1)
                over = process.poll() is not None
                if best.exists() and (written := best.stat().st_mtime) not in copies:
                    copies[written] = folder / f"{len(copies)}.safetensors"
                    copies[written].hardlink_to(best)
        assert process.returncode == 0
        return first_to_score(
            (path.stat().st_mtime - started, repertory.load(path).act) for path in copies.values()
        )


def theirs(config, seed, seconds, save_every):
    with scratch() as folder:
        threads = sb3.best_threads(config)
        lines = sb3.train(config | {"seed": seed}, threads, seconds, folder, save_every)
        return first_to_score(
            (line["time"], sb3.policy(line["checkpoint"], config["network"]["activation"]))
            for line in lines
            if "checkpoint" in line
        )


def run():
    torch.set_num_threads(1)
    header("System", "Settings", "Seconds for each seed", "Median", "Against Repertory")
    times = [ours(seed) for seed in SEEDS]
    median = statistics.median(times)
    assert median < math.inf, f"{PRESET} does not reach its score: {times}"
    limit = PATIENCE * median

    def show(system, settings, times):
        cells = [
            f"{t:.0f}" if t < math.inf else f"over {limit:.0f}"
            for t in (*times, statistics.median(times))
        ]
        ratio = statistics.median(times) / median
        row(
            system,
            settings,
            ", ".join(cells[:-1]),
            cells[-1],
            f"{ratio:.1f}×" if ratio < math.inf else f"over {PATIENCE}×",
        )

    show("Repertory", f"`{PRESET}`", times)
    preset = sb3.resolved(PRESET, {})
    for name, config, save_every in [
        ("the Zoo's", sb3.resolved(None, sb3.ZOO_LUNARLANDER_PPO), 1),
        (f"`{PRESET}`'s", preset, preset["evaluation"]["every"]),
    ]:
        show("Stable-Baselines3", name, [theirs(config, seed, limit, save_every) for seed in SEEDS])
