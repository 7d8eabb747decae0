"""Discrete actions, memory, pixels, other algorithms and longer runs. Only `--rows` runs these.

They need `pip install minatar minigrid popgym`, and take about two hours of a Zen 5 core.
"""

from benchmarks.common import SEEDS
from benchmarks.defaults.jobs import Job, Row, Sheet, published

ONCE = SEEDS[:1]


def job(name, env, algo, steps, others, seeds=ONCE, keys=None):
    usual = {"env": env, "algo": algo, "steps": steps}
    return Job(name, usual | (keys or {}), seeds, published=others)


def longer(task, sac, td7, simba):
    others = {"SAC": sac, "TD7": td7, "SimbaV2": simba}
    return job(f"{task.lower()}-long", f"{task}-v5", "sac", 300_000, others)


DOOR_KEY, REPEAT = "minigrid:MiniGrid-DoorKey-5x5-v0", "popgym:popgym-RepeatPreviousEasy-v0"
PONG = {"env": "ALE/Pong-v5", "algo": "ppo", "steps": 1_000_000}
JOBS = (
    job("lander-ppo", "LunarLanderContinuous-v3", "ppo", 1_000_000, {"RL Zoo": 271}),
    job("humanoid-ppo", "Humanoid-v5", "ppo", 1_000_000, {}),
    job("doorkey-ppo", DOOR_KEY, "ppo", 100_000, {"RL Zoo": 0.96}, SEEDS),
    job("repeat-ppo", REPEAT, "ppo", 1_000_000, {"POPGym": 1}, SEEDS, {"network.gru": 64}),
    Job("pong-ppo", PONG, ONCE, preset="pong-ppo", published={"rl_games (1.5M steps)": 20}),
    job("frozenlake-ppo", "FrozenLake-v1", "ppo", 300_000, {"Gymnasium's threshold": 0.7}),
    job("acrobot-a2c", "Acrobot-v1", "a2c", 500_000, {"Gymnasium's threshold": -100}),
    job("mountaincar-dqn", "MountainCar-v0", "dqn", 200_000, {"Gymnasium's threshold": -110}),
    job("inverted-td3", "InvertedPendulum-v5", "td3", 50_000, {"Gymnasium's threshold": 950}),
    longer("Hopper", 2160, 2948, 3502),
    longer("HalfCheetah", 8593, 15031, 9892),
    longer("Ant", 3532, 6171, 6200),
    job("breakout-dqn", "MinAtar/Breakout-v1", "dqn", 2_000_000, {"DQN (5M steps)": 10}),
    job("invaders-dqn", "MinAtar/SpaceInvaders-v1", "dqn", 2_000_000, {"DQN (5M steps)": 45}),
)


def line(each):
    task, run = each.keys["env"].rpartition(":")[2], each.keys["algo"].upper()
    if "network.gru" in each.keys:
        run += " with a GRU"
    if each.preset:
        run = f"`{each.preset}`"
    return task, run, f"{each.keys['steps']:,}", each, published(each)


ROWS = (Row("further", "Further tasks", "", JOBS),)
SHEET = Sheet(
    "Further tasks",
    ("Task", "Run", "Steps", "Scores", "Published"),
    [line(each) for each in JOBS],
    note="Hopper, HalfCheetah, Ant and LunarLander were tuned on.",
)
