"""Starts a policy from a clone of the demonstrations."""

from dataclasses import replace

import numpy as np
import torch

from repertory.extend import Start
from repertory.extend.transform import LogTransform
from repertory.transforms.imitation import imitating_parameters, imitation_loss

_MINIBATCH_ROWS, _SEQUENCE_LENGTH = 256, 32
_LEARNING_RATE = 1e-3


def clone(start: Start, log: LogTransform) -> None:
    plan = start.plan
    length = min(_SEQUENCE_LENGTH, plan.layout.window.length) if plan.state_size else 1
    window = replace(plan.layout.window, length=length)
    rng = np.random.default_rng(plan.config.seed)
    policies = plan.learning_policies(start.policy)
    trained = [p for policy in policies for p in imitating_parameters(policy)]
    optimizer = torch.optim.Adam(trained, _LEARNING_RATE)
    for _ in range(plan.config.cloning_steps):
        windows = log.draw(_MINIBATCH_ROWS // length, window, rng)
        weights = np.ones(len(windows), np.float32)
        batches = plan.batch(windows, plan.lanes(windows), weights, start.device).policies
        optimizer.zero_grad()
        for policy, batch in zip(policies, batches, strict=True):
            if batch.is_step.any():
                loss = imitation_loss(policy, batch)[batch.is_step].mean()
                loss.backward()  # type: ignore[no-untyped-call]
        optimizer.step()
    start.policy.zero_grad()
