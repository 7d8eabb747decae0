"""Advantage actor-critic: the synchronous form of A3C (Mnih et al. 2016).

Every stream takes a few steps, and then the learner takes one. Nothing corrects for old weights, so
actors and learner take turns. IMPALA is the form in which they need not.
"""

from typing import Any

import torch

from repertory.config.schema import Config
from repertory.config.types import Fraction, Positive
from repertory.extend.batch import Batch
from repertory.extend.gradient_trainer import Due
from repertory.extend.interface import Algorithm, Queue, Update
from repertory.extend.returns import (
    ActorCritic,
    OnPolicySettings,
    StochasticPolicy,
    advantages,
    on_policy_defaults,
    standardized,
    step_weights,
)
from repertory.spaces.agent import Spaces


class A2CSettings(OnPolicySettings):
    learning_rate: Positive = 2e-3
    gae_lambda: Fraction = 1.0
    normalize_advantages: bool = False


def defaults(config: Config, spaces: Spaces) -> dict[str, Any]:
    return {"collect": {"block_length": 8}, **on_policy_defaults(spaces)}


class A2CTrainer(ActorCritic):
    def __init__(self, settings: A2CSettings, config: Config, policy: StochasticPolicy) -> None:
        super().__init__(settings, config, policy)
        self.settings = settings

    def fit(self, batch: Batch, due: Due) -> Update:
        settings, weight = self.settings, step_weights(batch.is_step[:-1])
        value, log_prob, entropy = self.assess(batch)
        with torch.no_grad():
            discount = settings.gamma * ~batch.terminated[1:]
            trace = settings.gae_lambda * batch.is_step[:-1]
            advantage = advantages(batch.reward[:-1], discount, value, trace)
            target = value[:-1] + advantage
            if settings.normalize_advantages:
                advantage = standardized(advantage, weight)

        by_row = {"policy_loss": -advantage * log_prob, "value": value[:-1], "entropy": entropy}
        return self.descend(settings, by_row, target, weight)


ALGORITHM = Algorithm(
    settings=A2CSettings,
    defaults=defaults,
    table=lambda settings, config: Queue(max_lag=0),
    policy=StochasticPolicy,
    trainer=A2CTrainer,
)
