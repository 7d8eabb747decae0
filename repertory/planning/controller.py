"""Tries a config's controller on its environment, so that a faulty one is refused beforehand."""

import time
from contextlib import closing

import numpy as np

from repertory.agent.plan import Plan
from repertory.agent.steering import Steering, controller_of
from repertory.config.draft import Draft
from repertory.envs.check.probe import found_spaces
from repertory.envs.step.copies import Copies
from repertory.evaluation.play import play
from repertory.experience.rows import Array
from repertory.planning.trial_copy import trial_copy
from repertory.spaces.agent import Observations

_EPISODES = 20
_STEPS = 10_000
_FIRST_EPISODE_SECONDS = 10.0
_SECONDS = 1.0


def check_controller(plan: Plan) -> None:
    """Makes an instance, which is all that can be tried without an environment."""
    if plan.config.controller:
        spaces = plan.spaces.of_env
        controller_of(plan, is_strict=True).instance(spaces.members[0], spaces.names[0])


def try_controller(draft: Draft, plan: Plan) -> None:
    if plan.config.controller:
        with trial_copy(draft, "controller", plan) as copies:
            _play(plan, copies)


def _play(plan: Plan, copies: Copies) -> None:
    """Plays one episode, unless that takes long, and more of them for a moment."""
    steering = Steering(plan, controller_of(plan, is_strict=True), len(copies), is_contest=True)
    rng, started = np.random.default_rng(0), time.monotonic()

    def act(observations: Observations, flags: Array) -> Array:
        steering.see(observations, flags)
        return steering.in_place_of(found_spaces(copies).random_actions(observations, rng))

    for seed in range(_EPISODES):
        with closing(play(copies, act, [seed], _STEPS)) as steps:
            for _ in steps:
                if time.monotonic() - started > (_SECONDS if seed else _FIRST_EPISODE_SECONDS):
                    return
