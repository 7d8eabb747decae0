"""Tries a plan's transforms once, so that a mistake in one is refused before training."""

from dataclasses import replace

import numpy as np
from torch import nn

from repertory.agent.acting import CPU
from repertory.agent.plan import AgentPlan, Plan
from repertory.agent.transforming import Transforms
from repertory.experience.rows import STEP
from repertory.extend.interface import Clock
from repertory.extend.transform import Start

_WINDOWS = 2


def try_transforms(plan: Plan, policy: nn.Module, is_new: bool) -> None:
    if plan.log:
        plan.log.kind(plan.config, plan.spaces).check(plan, is_new)
    Transforms(plan).check(is_new)
    if users_own := [spec for spec in plan.transforms if spec.reference]:
        _call_hooks(replace(plan, find_transforms=lambda _: users_own), policy)


def _call_hooks(plan: Plan, policy: nn.Module) -> None:
    """Calls each with made-up steps."""
    rows = np.zeros((_WINDOWS, plan.layout.window.rows), plan.layout.dtype)
    for name, observation in plan.spaces.empty_observations(1).items():
        rows[name] = observation[:, -1] if rows[name].ndim == observation.ndim else observation
    rows["flags"] = STEP

    on_actor = Transforms(plan)
    on_actor.on_rows(rows)
    on_actor.on_segments(rows)
    on_actor.samples(rows, plan.layout.new_rows)

    def start_for(lone: AgentPlan, number: int) -> Start:
        own = plan.learning_policies(policy)[number]
        return Start(own, CPU, True, lambda name: None, lambda samples, steps: None, lone)

    on_learner = Transforms(plan)
    on_learner.start(start_for)
    batch = on_learner.batch(rows, np.ones(_WINDOWS, np.float32), CPU, np.random.default_rng(0))
    on_learner.on_batch(batch, Clock(progress=0.0, gradient_steps=0, env_steps=0))
