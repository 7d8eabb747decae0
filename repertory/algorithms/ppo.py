"""Proximal policy optimisation (Schulman et al. 2017), corrected for policy lag.

Actors collect the next batch while the learner trains on this one, so a batch comes from a
behaviour policy that is a little old. Following Hilton et al. 2021 (arXiv 2110.00641), the ratio
is clipped against the policy at the start of the update, and an importance weight makes up the
difference to the behaviour policy. With no lag that weight is 1, and this is ordinary PPO.
"""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import torch
from torch import Tensor

from repertory.config.schema import Config
from repertory.config.types import Fraction, Positive, Size, Whole
from repertory.extend.batch import Batch, Inputs
from repertory.extend.gradient_trainer import Due
from repertory.extend.interface import Algorithm, Queue, Update
from repertory.extend.returns import (
    LOG_PROB,
    ActorCritic,
    OnPolicySettings,
    StochasticPolicy,
    advantages,
    on_policy_defaults,
    standardized,
    step_weights,
)
from repertory.networks.cnn import images
from repertory.networks.ranks import learners
from repertory.spaces.agent import Spaces


class PPOSettings(OnPolicySettings):
    passes: Size = 8
    minibatch_size: Size = 256
    gae_lambda: Fraction = 0.95
    clip_range: Positive = 0.2
    max_lag: Whole = 1
    max_importance_weight: Positive = 2.0


def defaults(config: Config, spaces: Spaces) -> dict[str, Any]:
    values = on_policy_defaults(spaces)
    if images(spaces):
        values["algo"] |= {"learning_rate": 5e-4, "passes": 4}
    if images(spaces) or config.network.lstm:
        values["collect"] = {"block_length": 32}
    return values


def clipped_objective(ratio: Tensor, advantage: Tensor, clip_range: float) -> Tensor:
    """Schulman et al. 2017, eq. 7, for each row."""
    return torch.minimum(ratio * advantage, ratio.clamp(1 - clip_range, 1 + clip_range) * advantage)


def minibatches(
    inputs: Inputs, columns: Sequence[Tensor], size: int
) -> Iterator[tuple[Inputs, Sequence[Tensor]]]:
    """About `size` rows over all learners, in a random order. An LSTM gets whole windows."""
    rows, windows = inputs.is_first.shape
    whole = inputs.state is not None
    order = torch.randperm(windows if whole else rows * windows, device=inputs.is_first.device)
    count = min(math.ceil(learners() * rows * windows / size), len(order))

    def shuffled(tensor: Tensor) -> Tensor:
        return (tensor if whole else tensor.flatten(0, 1)[None]).index_select(1, order)

    parts = zip(*(shuffled(column).tensor_split(count, dim=1) for column in columns), strict=True)
    for some_inputs, part in zip(inputs.map(shuffled).split(count), parts, strict=True):
        yield some_inputs, [column.flatten(0, 1) for column in part]


class PPOTrainer(ActorCritic):
    def __init__(self, settings: PPOSettings, config: Config, policy: StochasticPolicy) -> None:
        super().__init__(settings, config, policy)
        self.settings = settings

    def fit(self, batch: Batch, due: Due) -> Update:
        settings, policy = self.settings, self.policy
        learning_rate = settings.learning_rate * self.learning_rate_scale
        rollout, columns = batch.inputs.rows(0, -1), self._prepare(batch)
        steps = 0
        for _ in range(settings.passes):
            for inputs, part in minibatches(rollout, columns, settings.minibatch_size):
                action, proximal, advantage, target, weight = part
                features = policy.encode(inputs)
                log_prob, entropy = policy.log_prob_and_entropy(features, inputs.flat_mask, action)
                # Padding can hold actions so unlikely that their ratio would overflow.
                log_ratio = (log_prob - proximal).clamp(max=20)
                ratio = log_ratio.exp()
                objective = clipped_objective(ratio, advantage, settings.clip_range)
                value = self.value(features, inputs)
                loss = (settings.value_weight * (value - target).square() - objective).sub(
                    entropy, alpha=settings.entropy_weight
                )
                self.optimizer.minimize((weight * loss).mean(), learning_rate)
                steps += 1
        by_row = {
            "policy_loss": -objective,
            "value": value,
            "entropy": entropy,
            "kl": ratio - 1 - log_ratio,
            "clip_fraction": (ratio - 1).abs() > settings.clip_range,
        }
        return Update(steps, self.diagnostics(by_row, target, weight, learning_rate))

    @torch.no_grad()
    def _prepare(self, batch: Batch) -> tuple[Tensor, ...]:
        """The columns that minibatches are cut from, each [T, B, ...]."""
        settings, is_step = self.settings, batch.is_step[:-1]
        value, proximal, _ = self.assess(batch)
        importance = torch.where(is_step, (proximal - batch.memory["log_prob"][:-1]).exp(), 0)
        truncated = importance.clamp(max=1)

        discount = settings.gamma * ~batch.terminated[1:]
        advantage = advantages(batch.reward[:-1], discount, value, settings.gae_lambda * truncated)
        target = value[:-1] + truncated * advantage

        weight = step_weights(is_step)
        advantage = standardized(advantage, weight)
        advantage *= importance.clamp(max=settings.max_importance_weight)
        return batch.action[:-1], proximal, advantage, target, weight


ALGORITHM = Algorithm(
    settings=PPOSettings,
    defaults=defaults,
    table=lambda settings, config: Queue(settings.max_lag),
    policy=StochasticPolicy,
    trainer=PPOTrainer,
    memory=(LOG_PROB,),
)
