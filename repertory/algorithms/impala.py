"""IMPALA (Espeholt et al. 2018): an actor-critic whose actors run ahead, corrected by V-trace."""

from typing import Any

import torch
from torch import Tensor

from repertory.config.schema import Config
from repertory.config.types import Fraction, Positive, Whole
from repertory.extend.batch import Batch
from repertory.extend.gradient_trainer import Due
from repertory.extend.interface import Algorithm, Queue, Update
from repertory.extend.returns import (
    LOG_PROB,
    ActorCritic,
    OnPolicySettings,
    StochasticPolicy,
    backward_sums_,
    on_policy_defaults,
    step_weights,
)
from repertory.spaces.agent import Spaces


class ImpalaSettings(OnPolicySettings):
    learning_rate: Positive = 2e-3
    gae_lambda: Fraction = 1.0
    max_lag: Whole = 2
    max_importance_weight: Positive = 1.0
    max_trace_weight: Positive = 1.0


def defaults(config: Config, spaces: Spaces) -> dict[str, Any]:
    return {"steps": 2_000_000, "collect": {"block_length": 16}, **on_policy_defaults(spaces)}


def vtrace(
    reward: Tensor, discount: Tensor, value: Tensor, rho: Tensor, c: Tensor
) -> tuple[Tensor, Tensor]:
    """The critic's targets (eq. 1), and the advantages for the policy's gradient (section 4.2).

    `value` is [T + 1, B], the rest [T, B]. `discount` is 0 on a step that terminates. `rho` and `c`
    are the truncated importance weights, and 0 on a row that is no step.
    """
    delta = rho * (reward + discount * value[1:] - value[:-1])
    target = value[:-1] + backward_sums_(delta, discount * c)
    next_target = torch.cat([target[1:], value[-1:]])
    return target, rho * (reward + discount * next_target - value[:-1])


class ImpalaTrainer(ActorCritic):
    def __init__(self, settings: ImpalaSettings, config: Config, policy: StochasticPolicy) -> None:
        super().__init__(settings, config, policy)
        self.settings = settings

    def fit(self, batch: Batch, due: Due) -> Update:
        settings, is_step = self.settings, batch.is_step[:-1]
        value, log_prob, entropy = self.assess(batch)
        with torch.no_grad():
            log_ratio = torch.where(is_step, log_prob - batch.memory["log_prob"][:-1], 0)
            ratio = is_step * log_ratio.exp()
            rho = ratio.clamp(max=settings.max_importance_weight)
            c = settings.gae_lambda * ratio.clamp(max=settings.max_trace_weight)
            discount = settings.gamma * ~batch.terminated[1:]
            target, advantage = vtrace(batch.reward[:-1], discount, value, rho, c)

        by_row = {
            "policy_loss": -advantage * log_prob,
            "value": value[:-1],
            "entropy": entropy,
            "kl": ratio - 1 - log_ratio,
            "clip_fraction": ratio > rho,
        }
        return self.descend(settings, by_row, target, step_weights(is_step))


ALGORITHM = Algorithm(
    settings=ImpalaSettings,
    defaults=defaults,
    table=lambda settings, config: Queue(settings.max_lag),
    policy=StochasticPolicy,
    trainer=ImpalaTrainer,
    memory=(LOG_PROB,),
)
