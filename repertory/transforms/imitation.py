"""The loss by which any policy imitates the actions in a batch."""

import torch
from gymnasium.spaces import Box
from torch import Tensor, nn

from repertory.errors import InputError
from repertory.extend import Batch, BoundedPolicy, Policy, Situation, StochasticPolicy
from repertory.networks.distributions import ActionScale

_MARGIN = 0.8


class CannotImitate(InputError):
    """The policy offers nothing that a gradient could pass through."""


def imitating_parameters(policy: Policy) -> list[nn.Parameter]:
    """The policy's noise stays as it is, or nothing would be explored later."""
    parts = [policy.torso, policy.network] if isinstance(policy, StochasticPolicy) else [policy]
    return [each for part in parts for each in part.parameters() if each.requires_grad]


def situation_in(policy: Policy, batch: Batch) -> Situation:
    """All of a batch's rows, [rows * windows], as if each were a stream that needs an action."""
    features = policy.encode(batch.inputs)
    streams = features.new_zeros(len(features)).long()
    scratch = features.new_zeros(len(features), policy.scratch_size)
    return Situation(features, batch.inputs.flat_mask, streams, scratch)


def imitation_loss(
    policy: Policy, batch: Batch, rival: Tensor | None = None, narrows_noise: bool = False
) -> Tensor:
    """[rows, windows]. By likelihood, or else by the best action's distance, or else by values.

    By values, an action is to beat the best one and a `rival`, by default another of the batch's.
    If it `narrows_noise`, the distance is that of an exploring action, where the noise is learned.
    """
    situation, action = situation_in(policy, batch), batch.action.flatten(0, 1)
    if isinstance(policy, StochasticPolicy):
        return -policy.log_prob_and_entropy(situation.features, batch.inputs, batch.action)[0]
    if narrows_noise and isinstance(policy, BoundedPolicy) and policy.learns_noise:
        error = policy.noisy(situation) - policy.scale.to_unit(action)
        return error.square().mean(1).view_as(batch.is_step)
    best = policy.exploit(situation)
    if best.requires_grad and isinstance(space := policy.features.spaces.action, Box):
        scale = ActionScale(space).to(best.device)
        loss = (scale.to_unit(best) - scale.to_unit(action)).square().mean(1)
    elif (log_prob := policy.appraise(situation, action).get("log_prob")) is not None:
        loss = -log_prob
    else:
        rival = action.roll(1, 0) if rival is None else rival
        loss = _shortfall(policy, situation, action, best)
        loss = loss + _shortfall(policy, situation, action, rival)
    return loss.view_as(batch.is_step)


def _shortfall(policy: Policy, situation: Situation, action: Tensor, rival: Tensor) -> Tensor:
    """The large-margin loss of Hester et al. (2018), against one rival action."""
    own, other = (policy.appraise(situation, x).get("value") for x in (action, rival))
    if own is None or other is None:
        raise CannotImitate(
            f"{type(policy).__name__} cannot imitate actions. Give it an `appraise` with a "
            "`log_prob` or a `value`."
        )
    differs = (rival != action).reshape(len(action), -1).any(1)
    return torch.relu(other - own + _MARGIN * differs)
