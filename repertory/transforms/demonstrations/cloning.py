"""Starts an on-policy algorithm from a clone of the demonstrations."""

from dataclasses import replace
from typing import cast

import numpy as np
import torch

from repertory.extend import Start, StochasticPolicy
from repertory.extend.transform import LogTransform

_MINIBATCH_ROWS, _SEQUENCE_LENGTH = 256, 32
_LEARNING_RATE = 1e-3


def clone(start: Start, log: LogTransform) -> None:
    """By maximum likelihood. The standard deviation stays, or nothing would be explored later."""
    plan = start.plan
    length = min(_SEQUENCE_LENGTH, plan.layout.window.length) if plan.state_size else 1
    window = replace(plan.layout.window, length=length)
    rng = np.random.default_rng(plan.config.seed)
    policies = cast(list[StochasticPolicy], plan.learning_policies(start.policy))
    parts = [part for policy in policies for part in (policy.torso, policy.network)]
    trained = [p for part in parts for p in part.parameters() if p.requires_grad]
    optimizer = torch.optim.Adam(trained, _LEARNING_RATE)
    for _ in range(plan.config.cloning_steps):
        windows = log.draw(_MINIBATCH_ROWS // length, window, rng)
        weights = np.ones(len(windows), np.float32)
        batches = plan.batch(windows, plan.lanes(windows), weights, start.device).policies
        optimizer.zero_grad()
        for policy, batch in zip(policies, batches, strict=True):
            if batch.is_step.any():
                features = policy.encode(batch.inputs)
                log_prob, _ = policy.log_prob_and_entropy(features, batch.inputs, batch.action)
                (-log_prob[batch.is_step].mean()).backward()  # type: ignore[no-untyped-call]
        optimizer.step()
    start.policy.zero_grad()
