"""Tries a plan's transforms once, so that a mistake in one is refused before training."""

import math
from dataclasses import replace

import numpy as np
import torch
from torch import nn

from repertory.agent.acting import CPU
from repertory.agent.plan import AgentPlan, Plan
from repertory.agent.transforming import Transforms
from repertory.errors import InputError
from repertory.experience.rows import STEP, Rows
from repertory.extend import Clock, Start
from repertory.system.user_code import users_code

_WINDOWS = 2


def try_transforms(plan: Plan, policy: nn.Module, is_new: bool) -> None:
    if plan.log:
        plan.log.kind(plan.config, plan.spaces).check(plan, is_new)
    Transforms(plan).check(is_new)
    for spec in plan.transforms:
        if spec.reference:
            alone = replace(plan, find_transforms=lambda _, spec=spec: [spec])  # type: ignore[misc]
            rows = _made_up_steps(alone)
            _try_on_actor(alone, rows, spec.reference)
            _try_on_learner(alone, rows, policy, spec.reference)


def _made_up_steps(plan: Plan) -> Rows:
    rows = np.zeros((_WINDOWS, plan.layout.window.rows), plan.layout.dtype)
    for name, observation in plan.spaces.empty_observations(1).items():
        is_stack = observation.ndim == rows[name].ndim
        rows[name] = observation[:, -1] if is_stack else observation
    rows["flags"] = STEP
    return rows


def _try_on_actor(plan: Plan, rows: Rows, reference: str) -> None:
    transforms = Transforms(plan)
    transforms.on_rows(rows)
    transforms.on_segments(rows)
    for name, samples in transforms.samples(rows, plan.layout.new_rows).items():
        size = math.prod(np.shape(samples)[1:])
        if size != plan.moment_sizes.get(name):
            raise InputError(
                f"{reference}.samples gives {name} with {size} numbers to a sample. Declare that "
                "in its `statistics`."
            )


def _try_on_learner(plan: Plan, rows: Rows, policy: nn.Module, reference: str) -> None:
    def start_for(lone: AgentPlan, number: int) -> Start:
        own = plan.learning_policies(policy)[number]
        return Start(own, CPU, True, lambda name: None, lambda samples, steps: None, lone)

    transforms, resumed = Transforms(plan), Transforms(plan)
    transforms.start(start_for)
    batch = transforms.batch(rows, np.ones(_WINDOWS, np.float32), CPU, np.random.default_rng(0))
    transforms.on_batch(batch, Clock(progress=0.0, gradient_steps=0, env_steps=0))
    for name, value in transforms.metrics.items():
        if torch.as_tensor(value).ndim:
            raise InputError(f"{reference} has a metric {name} that is no scalar. Take its mean.")
    with users_code(f"Saving the state of {reference}, which must be made of tensors,"):
        state = transforms.snapshot()
    resumed.start(start_for)
    resumed.restore(state)
