"""Tries a plan's networks and transforms once, before anything has started."""

from dataclasses import replace

import numpy as np
import torch
from gymnasium.spaces import Discrete, MultiDiscrete

from repertory.agent.acting import CPU
from repertory.agent.plan import AgentPlan, Plan
from repertory.agent.transforming import Transforms
from repertory.envs.step.copies import empty_rows
from repertory.errors import InputError
from repertory.experience.rows import STEP
from repertory.extend import Clock, Start
from repertory.networks.memory_limit import MemoryLimit
from repertory.planning.warm_start import WarmStart
from repertory.spaces.actions import choices
from repertory.spaces.agent import Spaces
from repertory.system.machine import usable_memory
from repertory.system.user_code import users_code

_STREAMS = 2
_MAX_CHOICES = 2**24
_MAX_POLICY_BYTES = 2**29
"""All that one message holds."""


def dry_run(plan: Plan, is_new: bool) -> None:
    for lone in plan.lone_plans:
        _check_choices(lone.spaces)
    policy = _build(plan)
    for lone in plan.lone_plans:
        _try_exploring(lone)
    _try_transforms(plan, policy, is_new)
    if is_new and plan.config.warm_start:
        warm_start = WarmStart(plan.config.warm_start)
        warm_start.load_policy(plan, policy)
        warm_start.check_normalizer(plan.spaces, plan.moment_sizes)


def _check_choices(spaces: Spaces) -> None:
    for name, space in [*((x.name, x.space) for x in spaces.leaves), ("action", spaces.action)]:
        is_categorical = isinstance(space, Discrete | MultiDiscrete)
        if is_categorical and (count := choices(space).sum(dtype=float)) > _MAX_CHOICES:
            raise InputError(
                f"The space of the {name} has {count:,.0f} choices, and the limit is "
                f"{_MAX_CHOICES:,}, since each takes a unit of the network. Make it a Box, or "
                "split it into the digits of a MultiDiscrete."
            )


def _build(plan: Plan) -> torch.nn.Module:
    """The policy, once a trainer has been made for it too."""
    config, memory = plan.config, usable_memory()
    # A user's code may build a large network, and keep only a part of it.
    is_ours = config.network.module is None and ":" not in config.algo.name
    most = min(_MAX_POLICY_BYTES, memory) if is_ours else memory
    cure = "Lower the sizes under `network`, or make the spaces smaller."
    with users_code(f"Trying {config.algo.name}"):
        with MemoryLimit(most, f"The policy would take over the {most:,} bytes allowed. {cure}"):
            policy = plan.policy()
        refusal = (
            f"Training would take over the {memory:,} bytes of memory here. Lower the sizes "
            "under `network`, or the number of critics or candidates."
        )
        with MemoryLimit(memory, refusal):
            plan.trainer(policy)
    return policy


def _try_exploring(plan: Plan) -> None:
    name, observations = plan.config.algo.name, empty_rows(plan.spaces, _STREAMS)
    with users_code(f"Trying {name}"):
        acting, streams = plan.acting(), torch.zeros(_STREAMS, dtype=torch.int64)
        outputs, _ = acting.explore(observations, acting.empty_carry(_STREAMS), streams)
    for field in plan.decisions:
        wanted = (_STREAMS, *field.shape)
        if (found := outputs[field.name].shape if field.name in outputs else None) != wanted:
            raise InputError(
                f"{name}: for {_STREAMS} streams, `explore` must return {field.name} of shape "
                f"{wanted}, but returns {found or 'none'}."
            )


def _try_transforms(plan: Plan, policy: torch.nn.Module, is_new: bool) -> None:
    if plan.log:
        plan.log.kind(plan.config, plan.spaces).check(plan, is_new)
    Transforms(plan).check(is_new)
    if users_own := [spec for spec in plan.transforms if spec.reference]:
        _call_hooks(replace(plan, find_transforms=lambda _: users_own), policy)


def _call_hooks(plan: Plan, policy: torch.nn.Module) -> None:
    """Calls each with made-up steps."""
    rows = np.zeros((_STREAMS, plan.layout.window.rows), plan.layout.dtype)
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
    batch = on_learner.batch(rows, np.ones(_STREAMS, np.float32), CPU, np.random.default_rng(0))
    on_learner.on_batch(batch, Clock(progress=0.0, gradient_steps=0, env_steps=0))
