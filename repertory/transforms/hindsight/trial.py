"""Compares an environment's `compute_reward` with what a few random steps are paid."""

import time
from contextlib import closing

import numpy as np

from repertory.agent.plan import Plan
from repertory.envs.make.factory import EnvFactory
from repertory.envs.step.copies import make_copies
from repertory.experience.rows import FIRST, IDLE, STEP
from repertory.system.watchdog import Heartbeat, watching
from repertory.transforms.hindsight.relabelling import ACHIEVED, DESIRED, GoalRules, check_rewards

_STEPS, _SECONDS = 64, 2.0


def try_rewards(plan: Plan, rules: GoalRules) -> None:
    """The learner goes on comparing, in case they differ only later."""
    env, heartbeat, rng = plan.config.env, Heartbeat(), np.random.default_rng(0)
    windows = np.zeros((_STEPS, 2), plan.layout.dtype)
    with (
        watching(heartbeat, env.timeout),
        closing(make_copies(EnvFactory(env), 0, 1, heartbeat)) as copies,
    ):
        copies.adopt(plan.spaces)
        copies.reset(range(len(copies)))
        deadline = time.monotonic() + _SECONDS
        for before, after in windows:
            for name in (ACHIEVED, DESIRED):
                before[name] = copies.observations[name][0]
            copies.step(plan.spaces.for_env(plan.spaces.random_actions(copies.observations, rng)))
            for name in (ACHIEVED, DESIRED):
                after[name] = copies.observations[name][0]
            before["reward"], after["flags"] = copies.reward[0], copies.flags[0]
            before["flags"] = 0 if copies.flags[0] & (FIRST | IDLE) else STEP
            if time.monotonic() > deadline:
                break
    check_rewards(windows, rules)
