import pytest
import torch
import torch.nn.functional as F

from repertory.config.schema import NetworkConfig
from repertory.errors import InputError
from repertory.networks.mlp import MLP
from repertory.networks.optimizer import flatten
from repertory_learner.training import Training
from tests.builders import CPU, plan_for


def norm(x):
    return (x - x.mean(1, keepdim=True)) / (x.var(1, correction=0, keepdim=True) + 1e-5).sqrt()


def by_hand(head, layers, x):
    *hidden, last = layers
    first, second, third = (lambda x, each=each: x @ each.weight + each.bias for each in hidden)
    if head == "normalized":
        x = F.relu(norm(third(F.relu(norm(second(F.relu(norm(first(x)))))))))
    else:
        x = norm(first(x) + third(F.relu(second(norm(first(x))))))
    return x @ last.weight.T + last.bias


@pytest.mark.parametrize(("head", "hidden"), [("normalized", [4, 6, 4]), ("residual", [4, 6])])
def test_head_computes_its_formula_alone_in_an_ensemble_and_as_a_candidate(head, hidden):
    config, x = NetworkConfig(hidden=hidden, head=head, activation="relu"), torch.randn(5, 3)
    alone, twins = MLP(3, 2, config), MLP(3, 2, config, members=2)
    torch.testing.assert_close(expected := alone(x), by_hand(head, alone.layers, x))
    twins.load_state_dict({k: v.expand(2, -1, -1) for k, v in alone.state_dict().items()})
    torch.testing.assert_close([*twins(x), twins.first_member(x)], [expected] * 3)
    candidates = flatten(alone.parameters()).expand(5, -1)
    torch.testing.assert_close(alone.with_weights(candidates)(x), expected)


@pytest.mark.parametrize(("algo", "name"), [("ppo", "critic"), ("td3", "critics")])
def test_critics_can_differ_from_the_policy(algo, name):
    network = {"hidden": [4], "critic_hidden": [6, 9], "critic_head": "Residual"}
    training = Training(plan_for("Toy", algo=algo, network=network), CPU)
    heads = training.policy.network, getattr(training.trainer, name)
    widths = [[layer.bias.shape[-1] for layer in head.layers] for head in heads]
    assert widths == [[4, 1], [6, 9, 6, 1]]


def test_q_critics_without_a_layer_are_refused_by_the_key_that_says_so():
    with pytest.raises(InputError, match=r"network\.critic_hidden is empty"):
        plan_for("Toy", algo="sac", network__critic_hidden=[])


@pytest.mark.parametrize("head", ["plain", "normalized", "residual"])
def test_normalising_weights_changes_no_output(head):
    torch.manual_seed(0)
    network, x = MLP(3, 2, NetworkConfig(hidden=[8, 8], head=head), members=2), torch.randn(5, 3)
    flatten(network.parameters()).mul_(7)
    before = network(x)
    network.normalize_weights_()
    torch.testing.assert_close(network(x), before, atol=1e-2, rtol=0)
    squares = network.layers[0].weight.square().sum((1, 2)).tolist()
    assert (squares == pytest.approx([8, 8])) == (head == "normalized")
