"""Scores from before there were result files. The page shows each until its job has one."""

from typing import NamedTuple

NOTE = (
    "These scores have no result file. They are those of commit 88ac76c, whose defaults were "
    "tuned on Hopper, HalfCheetah, Ant and BipedalWalker. Two runs shared the cores of a Zen 3, "
    "and the minutes are by the clock."
)


class Earlier(NamedTuple):
    task: str
    run: str
    scores: tuple[float, ...]
    minutes: int


EARLIER = {
    "hopper-ppo": Earlier("Hopper-v5", "PPO, 1M", (3370, 2588, 3350), 4),
    "halfcheetah-ppo": Earlier("HalfCheetah-v5", "PPO, 1M", (8213, 7492, 8613), 3),
    "walker2d-ppo": Earlier("Walker2d-v5", "PPO, 1M", (5508,), 9),
    "ant-ppo": Earlier("Ant-v5", "PPO, 1M", (4783, 4476, 4434), 12),
    "bipedalwalker-ppo": Earlier("BipedalWalker-v3", "PPO, 1M", (291,), 7),
    "lander-ppo": Earlier("LunarLanderContinuous-v3", "PPO, 1M", (221,), 6),
    "humanoid-ppo": Earlier("Humanoid-v5", "PPO, 1M", (715,), 14),
    "doorkey-ppo": Earlier("MiniGrid DoorKey-5x5", "PPO, 100k", (0.964, 0.965, 0.963), 1),
    "repeat-ppo": Earlier("POPGym RepeatPreviousEasy", "PPO with a GRU, 1M", (1, 0.998, 1), 5),
    "pong-ppo": Earlier("Pong, without sticky actions", "`pong-ppo`, 1M", (20.8,), 29),
    "hopper-sac": Earlier("Hopper-v5", "SAC, 100k", (951,), 16),
    "halfcheetah-sac": Earlier("HalfCheetah-v5", "SAC, 100k", (6506,), 17),
    "walker2d-sac": Earlier("Walker2d-v5", "SAC, 100k", (1540,), 19),
    "ant-sac": Earlier("Ant-v5", "SAC, 100k", (2592,), 23),
    "hopper-long": Earlier("Hopper-v5", "SAC, 300k", (1960,), 56),
    "halfcheetah-long": Earlier("HalfCheetah-v5", "SAC, 300k", (10057,), 61),
    "ant-long": Earlier("Ant-v5", "SAC, 300k", (5246,), 68),
    "breakout-dqn": Earlier("MinAtar Breakout", "DQN, 2M", (28,), 49),
    "invaders-dqn": Earlier("MinAtar SpaceInvaders", "DQN, 2M", (131,), 69),
}
"""By the job's name."""
