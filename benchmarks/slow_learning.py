"""Whether default settings learn on slow simulators.

`halves` trains PPO for 200,000 steps on a task whose hard half runs in every other copy, ten times
slower, so that batches in arrival order hold few of its steps. The last checkpoint then plays 100
fresh episodes of each half. Its score is placed between a random and a scripted policy's.

`highway` trains on highway-fast-v0 with no other key, and interrupts the run after three minutes.
`repertory evaluate` and a random policy then play the same 20 seeds. So does the untrained policy,
since always taking the same action can beat chance too.
"""

import importlib.util
import statistics
import subprocess
import sys

import yaml

import repertory
from benchmarks.common import SEEDS, evaluation, scratch, simulator, train_command
from benchmarks.scoring import EPISODES, baseline, train_and_score
from benchmarks.simulators import Halves, read_diary
from benchmarks.tables import header, row

HALVES_STEPS = 200_000
HIGHWAY, HIGHWAY_SECONDS, HIGHWAY_EPISODES = "highway_env:highway-fast-v0", 180, 20


def mean_return(half, act):
    env, returns = Halves(half, seconds=0), []
    for seed in range(10**6, 10**6 + EPISODES):
        seen, total = env.reset(seed=seed)[0], 0.0
        for _ in range(env.STEPS):
            seen, reward, *_ = env.step(act(seen))
            total += reward
        returns.append(total)
    return statistics.fmean(returns)


def halves(seeds=SEEDS[:1]):
    header("Seed", "Half", "Share of the steps", "Random", "Scripted", "Score", "Of the way")
    for seed in seeds:
        with scratch() as out, scratch() as diary:
            env = {"env.id": simulator("Halves"), "env.kwargs": {"diary": str(diary)}}
            command = train_command(None, out, seed, env | {"algo": "ppo", "steps": HALVES_STEPS})
            subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
            copies = yaml.safe_load((out / "config.yaml").read_text())["collect"]["streams"]
            steps = [copy % 2 for copy, *_ in read_diary(diary) if copy < copies]
            policy = repertory.load(out, checkpoint="latest")
        for half, title in enumerate(("Easy and fast", "Hard and slow")):
            policy.action_space.seed(0)
            players = (lambda _, space=policy.action_space: space.sample(), Halves.scripted)
            random, scripted, score = (mean_return(half, act) for act in (*players, policy.act))
            share, way = steps.count(half) / len(steps), (score - random) / (scripted - random)
            scores = (f"{value:.1f}" for value in (random, scripted, score))
            row(seed, title, f"{share:.0%}", *scores, f"{way:.0%}")


def untrained(out):
    return evaluation(out, "--checkpoint=initial", f"--episodes={HIGHWAY_EPISODES}")["mean_return"]


def highway(seeds=SEEDS[:1], seconds=HIGHWAY_SECONDS):
    if not importlib.util.find_spec("highway_env"):
        raise SystemExit(f"This needs highway-env: {sys.executable} -m pip install highway-env")
    random = baseline(HIGHWAY, lambda space: space.sample(), HIGHWAY_EPISODES)
    header("Seed", "Random", "Untrained", "Score", "Thousand steps", "Seconds")
    for seed in seeds:
        run = train_and_score(
            None, seed, {"env": HIGHWAY}, None, seconds, HIGHWAY_EPISODES, untrained
        )
        scores = (f"{value:.1f}" for value in (random, run["then"], run["score"], run["steps"]))
        row(seed, *scores, f"{run['seconds']:.0f}")
