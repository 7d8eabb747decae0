"""Starts an on-policy algorithm from a clone of the demonstrations."""

from dataclasses import replace

import numpy as np
import torch

from repertory.agent.batches import agent_batch
from repertory.agent.plan import Plan
from repertory.extend.policies import StochasticPolicy
from repertory.transforms.demonstrations.table import Demonstrations

_ROWS, _MEMORY_ROWS = 256, 32
_LEARNING_RATE = 1e-3


def clone(policy: StochasticPolicy, data: Demonstrations, plan: Plan, device: torch.device) -> None:
    """By maximum likelihood. The standard deviation stays, or nothing would be explored later."""
    length = min(_MEMORY_ROWS, plan.layout.window.length) if plan.state_size else 1
    window, rng = (
        replace(plan.layout.window, length=length),
        np.random.default_rng(plan.config.seed),
    )
    trained = [p for part in (policy.torso, policy.network) for p in part.parameters()]
    optimizer = torch.optim.Adam([p for p in trained if p.requires_grad], _LEARNING_RATE)
    for _ in range(plan.config.cloning_steps):
        windows = data.sample(_ROWS // length, window, rng)
        batch = agent_batch(windows, plan, device, np.ones(len(windows), np.float32))
        features = policy.encode(batch.inputs)
        log_prob, _ = policy.log_prob_and_entropy(features, batch.inputs, batch.action)
        optimizer.zero_grad()
        (-log_prob[batch.is_step].mean()).backward()  # type: ignore[no-untyped-call]
        optimizer.step()
    policy.zero_grad()
