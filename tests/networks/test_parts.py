import copy
import math

import numpy as np
import pytest
import torch
from gymnasium import spaces

from repertory.config.schema import NetworkConfig
from repertory.networks.distributions import Categorical, Gaussian
from repertory.networks.mlp import MLP
from repertory.networks.optimizer import Adam
from repertory.networks.targets import polyak_update, target_network


@pytest.fixture(autouse=True)
def _seed():
    torch.manual_seed(0)


@pytest.mark.parametrize("max_norm", [None, 0.01])
def test_flat_adam_takes_the_same_steps_as_torchs(max_norm):
    ours = MLP(3, 2, NetworkConfig(hidden=[5]))
    theirs, x = copy.deepcopy(ours), torch.randn(8, 3)
    flat, reference = Adam(ours.parameters(), max_norm), torch.optim.Adam(theirs.parameters(), 0.05)
    for step in range(10):
        flat.minimize((ours(x) - step).square().mean(), 0.05)
        reference.zero_grad()
        (theirs(x) - step).square().mean().backward()
        torch.nn.utils.clip_grad_norm_(theirs.parameters(), max_norm or 1e9)
        reference.step()
    torch.testing.assert_close(ours.state_dict(), theirs.state_dict(), atol=1e-4, rtol=0)


def test_polyak_update_moves_the_target_alone():
    online = MLP(3, 1, NetworkConfig(hidden=[4]))
    target, start = target_network(online), copy.deepcopy(online.state_dict())
    Adam(online.parameters(), None).minimize(online(torch.ones(1, 3)).sum(), 0.5)
    moved = copy.deepcopy(online.state_dict())
    polyak_update(target, online, tau=0.25)
    expected = {name: 0.75 * start[name] + 0.25 * moved[name] for name in start}
    torch.testing.assert_close((target.state_dict(), online.state_dict()), (expected, moved))
    assert not any(parameter.requires_grad for parameter in target.parameters())


def test_members_are_separate_networks():
    twins, x = MLP(3, 1, NetworkConfig(hidden=[4], activation="relu"), members=2), torch.randn(5, 3)
    hidden, last = twins.layers
    for member in range(2):
        inner = (x @ hidden.weight[member] + hidden.bias[member]).relu()
        torch.testing.assert_close(
            twins(x)[member], inner @ last.weight[member].T + last.bias[member]
        )
    torch.testing.assert_close(twins.first_member(x), twins(x)[0])
    assert not torch.allclose(*twins(x))


def test_gaussian_matches_torchs():
    gaussian, mean = Gaussian(spaces.Box(2, 10, (3,)), deviation=0.5), torch.randn(4000, 3)
    action, log_prob = gaussian.sample(mean, None)
    reference, unit = torch.distributions.Normal(mean, 0.5), (action - 6) / 4
    again, entropy = gaussian.log_prob_and_entropy(mean, None, action)
    for computed in (log_prob, again):
        torch.testing.assert_close(computed, reference.log_prob(unit).sum(1), atol=1e-4, rtol=0)
    torch.testing.assert_close(entropy, reference.entropy().sum(1))
    assert (unit - mean).std().item() == pytest.approx(0.5, rel=0.05)


def test_categorical_matches_torchs_and_never_picks_padding():
    categorical = Categorical(spaces.MultiDiscrete([2, 3]))
    logits = torch.tensor([[0.0, 1.0, 9.0, 1.0, 0.0, -1.0]]).expand(20_000, -1).contiguous()
    parts = [torch.distributions.Categorical(logits=logits[:, s]) for s in (slice(2), slice(3, 6))]
    action, log_prob = categorical.sample(logits, None)
    again, entropy = categorical.log_prob_and_entropy(logits, None, action)
    expected = sum(part.log_prob(action[:, i]) for i, part in enumerate(parts))
    torch.testing.assert_close((log_prob, again), (expected, expected))
    torch.testing.assert_close(entropy, sum(part.entropy() for part in parts))
    for i, part in enumerate(parts):
        np.testing.assert_allclose(action[:, i].bincount() / 20_000, part.probs[0], atol=0.02)
    assert categorical.mode(logits, None)[0].tolist() == [1, 0]


def test_ten_thousand_choices_are_drawn_by_their_probabilities_and_never_against_the_mask():
    logits, mask = torch.zeros(2000, 10_000), torch.zeros(2000, 10_000, dtype=torch.bool)
    mask[:, [1, 5000, 9998]], logits[:, 5000] = True, math.log(2)
    action, log_prob = Categorical(spaces.Discrete(10_000)).sample(logits, mask)
    chosen, counts = action.unique(return_counts=True)
    assert chosen.tolist() == [1, 5000, 9998]
    assert (counts / 2000).tolist() == pytest.approx([0.25, 0.5, 0.25], abs=0.04)
    torch.testing.assert_close(log_prob.exp(), torch.where(action == 5000, 0.5, 0.25))
