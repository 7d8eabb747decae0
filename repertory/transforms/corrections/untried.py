"""Finds the corrections at which the policy now wants something that it has never been let do.

There a critic can only guess, and a policy that follows its guess leans on the correction.
Elsewhere the critic has seen what the policy's action leads to, and may know better than a helper.
"""

import torch
from gymnasium.spaces import Box
from torch import Tensor

from repertory.extend import Batch, Policy
from repertory.networks.distributions import ActionScale
from repertory.transforms.imitation import situation_in

_NEIGHBOURS, _WITNESSES = 64, 2


@torch.no_grad()
def are_untried(policy: Policy, batch: Batch, is_corrected: Tensor, asked: Tensor) -> Tensor:
    """`asked` are the places of some corrected rows, among all [rows * windows].

    The best action counts as tried if some of the nearest states had an uncorrected step with that
    action or, if it is continuous, with one that departs as far from the correction.
    """
    situation = situation_in(policy, batch)
    best, features = policy.exploit(situation)[asked], situation.features
    is_step, action = batch.is_step.flatten(), batch.action.flatten(0, 1)
    distances = torch.cdist(features[asked], features).masked_fill_(~is_step, torch.inf)
    nearest = distances.topk(min(_NEIGHBOURS, len(features)), largest=False).indices

    if isinstance(space := policy.features.spaces.action, Box):
        scale = ActionScale(space).to(action.device)
        action, best = scale.to_unit(action), scale.to_unit(best)
        departure = best - action[asked]
        goes_as_far = ((action[nearest] - best[:, None]) * departure[:, None]).sum(2) >= 0
    else:
        goes_as_far = (action[nearest] == best[:, None]).reshape(*nearest.shape, -1).all(2)
    is_witness = goes_as_far & (is_step & ~is_corrected.flatten())[nearest]
    return is_witness.sum(1) < _WITNESSES
