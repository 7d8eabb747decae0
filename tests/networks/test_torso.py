from pathlib import Path

import numpy as np
import pytest
import torch
from gymnasium import spaces

from repertory.config.schema import NetworkConfig
from repertory.errors import InputError, RunError
from repertory.networks.cnn import CNN, default_layers, images
from repertory.networks.features import Features
from repertory.networks.lstm import LSTM
from repertory.networks.torso import Torso
from repertory.spaces.agent import Spaces, Stack
from tests.algorithms.settings import SETTINGS, actions_for
from tests.builders import fit, plan_for
from tests.learning import Above, assert_learns

MODULES = Path(__file__).parents[1] / "modules.py"


def pixels(*shape, stack=None):
    return Spaces.of(spaces.Box(0, 255, shape, np.uint8), spaces.Discrete(2), stack)


def test_lstm_matches_torchs_and_forgets_where_an_episode_starts():
    torch.manual_seed(0)
    ours, theirs = LSTM(3, 4), torch.nn.LSTM(3, 4)
    halved = torch.tensor([1, 1, 0.5, 1]).repeat_interleave(4)
    theirs.weight_ih_l0.data = ours.input.weight * halved[:, None]
    theirs.weight_hh_l0.data = ours.weight.T * halved[:, None]
    theirs.bias_ih_l0.data, theirs.bias_hh_l0.data = ours.input.bias * halved, torch.zeros(16)
    x, state, is_first = torch.randn(6, 2, 3), torch.randn(2, 8), torch.zeros(6, 2, dtype=bool)
    is_first[4, 1] = True
    outputs, _ = ours(x, is_first, state)
    unbroken, _ = theirs(x, state[None].chunk(2, dim=2))
    torch.testing.assert_close(outputs[:, 0], unbroken[:, 0])
    torch.testing.assert_close(outputs[:4, 1], unbroken[:4, 1])
    torch.testing.assert_close(outputs[4:, 1], theirs(x[4:, 1])[0])


def test_cnn_sees_the_same_picture_channel_first_channel_last_or_stacked():
    picture, config = torch.rand(5, 2, 3, 8, 9), NetworkConfig(cnn=[{"channels": 4}], cnn_size=7)
    outputs = []
    for x in (picture.flatten(1, 2), picture.flatten(1, 2).movedim(1, 3), picture.movedim(2, 4)):
        torch.manual_seed(0)
        cnn = CNN(images(pixels(*x.shape[1:]))["observation"], config)
        outputs.append(cnn(x.flatten(1)))
    torch.testing.assert_close(outputs[1:], outputs[:1] * 2)
    assert outputs[0].shape == (5, 7)


@pytest.mark.parametrize(
    ("found", "is_image"),
    [
        (pixels(84, 84), True),
        (pixels(128), False),
        (pixels(3, 3, 2), False),
        (pixels(8, 128, stack=Stack(8, False)), False),
        (Spaces.of(spaces.Box(0, 1, (9, 9)), spaces.Discrete(2)), False),
        (Spaces.of(spaces.Box(0, 1, (1, 9, 9)), spaces.Discrete(2)), True),
    ],
)
def test_only_pictures_count_as_images(found, is_image):
    assert bool(images(found)) == is_image


@pytest.mark.parametrize("algo", ["ppo", "dqn", "sac"])
def test_users_module_is_trained_but_for_its_frozen_layer(algo):
    module = {"id": f"{MODULES}:Eye", "kwargs": {"width": 8}}
    keys = {"network__module": module, "algo__gamma": 0.5, **SETTINGS[algo]}
    plan = plan_for("Match", {"actions": actions_for(algo)}, **keys)
    before = fit(plan, 0).policy.torso.own.module
    training, _ = assert_learns(plan, 25, Above(4))
    after = training.policy.torso.own.module
    assert after.frozen.weight.equal(before.frozen.weight)
    assert not after.layers[0].weight.equal(before.layers[0].weight)


def test_users_module_gets_the_observations_own_structure_as_floats():
    inner = spaces.Tuple([spaces.Discrete(3), spaces.Box(0, 255, (2, 2), np.uint8)])
    found = Spaces.of(spaces.Dict({"b": inner}), spaces.Discrete(2))
    features = Features(found, normalize=False)
    torso = Torso(found, features, NetworkConfig(module=f"{MODULES}:Spy"))
    picture = torch.full((1, 2, 2), 255, dtype=torch.uint8)
    torso.embed(features({"observation/b/0": torch.tensor([2]), "observation/b/1": picture}))
    expected = {"b": (torch.tensor([[0.0, 0, 1]]), torch.ones(1, 2, 2))}
    torch.testing.assert_close(torso.own.module.seen, expected)


@pytest.mark.parametrize(
    ("keys", "error", "message"),
    [
        ({"network__module": f"{MODULES}:TwoHeads"}, InputError, "must return one tensor"),
        ({"network__module": f"{MODULES}:Broken"}, RunError, r"modules.py(.|\n)*shapes cannot"),
        ({"network__module": f"{MODULES}:Eey"}, InputError, "Did you mean Eye"),
        ({"network__module": "Eye"}, InputError, "Write it as path/to/file.py:Name"),
        (
            {"network__module": {"id": f"{MODULES}:Eye", "kwargs": {"widht": 1}}},
            InputError,
            "Did you mean network.module.kwargs.width",
        ),
        ({"algo": f"{MODULES}:MUTE"}, InputError, r"must return action of shape \(2, 1\)"),
        ({"algo": f"{MODULES}:Mute"}, InputError, "no Algorithm named Mute. Did you mean MUTE"),
        ({"algo": str(MODULES)}, InputError, "modules.py:ALGORITHM"),
    ],
)
def test_mistake_in_the_users_code_is_named_before_training(keys, error, message):
    with pytest.raises(error, match=message):
        plan_for("Toy", **keys)


@pytest.mark.parametrize(
    ("shape", "channels"), [((8, 8, 12), 12), ((12, 8, 8), 12), ((20, 30, 3), 3), ((3, 20, 30), 3)]
)
def test_channels_are_found_on_either_side(shape, channels):
    image = images(pixels(*shape))["observation"]
    assert image.planes * image.colors == channels


def test_small_image_beside_a_large_one_is_flattened():
    both = spaces.Tuple([pixels(84, 84, 3).observation, pixels(9, 9).observation])
    found = Spaces.of(both, spaces.Discrete(2))
    config = NetworkConfig(cnn=default_layers(found), cnn_size=10)
    assert Torso(found, Features(found, False), config).size == 10 + 81


def test_dropout_is_no_change_of_policy():
    plan = plan_for("Match", network__module=f"{MODULES}:Eye", **SETTINGS["impala"])
    assert fit(plan, 30).latest_metrics["kl"] < 1e-3


def test_users_algorithm_has_its_own_default_discount():
    plan = plan_for("Toy", algo=f"{MODULES}:HASTY")
    assert plan.settings.gamma == plan.config.algo.gamma == 0.5


def test_convolutions_that_do_not_fit_are_refused():
    layers = [{"channels": 2, "stride": 2}, {"channels": 2}]
    with pytest.raises(InputError, match="leaves nothing of an image of 6 pixels"):
        plan_for("Lamp", network__cnn=layers)
