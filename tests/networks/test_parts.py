import copy

import numpy as np
import pytest
import torch
from gymnasium import spaces

from repertory.config.schema import NetworkConfig
from repertory.networks.distributions import Categorical, Gaussian
from repertory.networks.mlp import MLP
from repertory.networks.optimizer import Adam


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


def test_regressing_is_minimising_the_weighted_squared_error():
    network, (x, target, weight) = MLP(1, 1, NetworkConfig(hidden=[5])), torch.rand(3, 8, 1)
    twin = copy.deepcopy(network)
    short, long = Adam(network.parameters(), None), Adam(twin.parameters(), None)
    short.regress(network(x), target, weight, 0.1)
    long.minimize((weight * (twin(x) - target).square()).mean(), 0.1)
    torch.testing.assert_close(short.first_moment, long.first_moment)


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
