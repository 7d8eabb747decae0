import pytest
import torch

from repertory.accelerate import products
from repertory.config.schema import NetworkConfig
from repertory.networks.cnn import CNN, Image
from repertory.networks.mlp import MLP

ROWS = 256
pytestmark = pytest.mark.skipif(not torch.backends.mkldnn.is_available(), reason="no oneDNN")


@pytest.fixture
def calls(monkeypatch):
    """Each product that oneDNN gets, on any processor."""
    made, product = [], products._product
    monkeypatch.setattr(products, "_product", lambda *given: made.append(1) or product(*given))
    return made


def network(hidden, members=None):
    torch.manual_seed(0)
    return MLP(5, 3, NetworkConfig(hidden=hidden, activation="tanh"), members)


def outputs_and_gradients(function, parameters):
    x = torch.linspace(-1, 1, ROWS * 5).view(ROWS, 5).requires_grad_()
    output = function(x)
    return output, *torch.autograd.grad(output.sin().mean(), [x, *parameters])


@pytest.mark.parametrize("members", [None, 2])
def test_wide_network_has_the_same_outputs_and_gradients(calls, members):
    wide = network([200, 130], members)
    expected = outputs_and_gradients(wide, wide.parameters())
    assert not calls
    with products.accelerated(onednn=True, bfloat16=False):
        found = outputs_and_gradients(wide, wide.parameters())
    assert len(calls) == 3 * (members or 1)
    torch.testing.assert_close(found, expected, rtol=1e-4, atol=1e-6)


def test_gradient_penalty_and_vmap_give_what_they_do_in_torch(calls):
    wide = network([200, 130])

    def results():
        x = torch.linspace(-1, 1, ROWS * 5).view(ROWS, 5).requires_grad_()
        (slope,) = torch.autograd.grad(wide(x).sum(), x, create_graph=True)
        penalty = torch.autograd.grad(slope.square().mean(), [each.weight for each in wide.layers])
        return penalty, torch.func.vmap(wide)(x.expand(2, -1, -1))

    expected = results()
    with products.accelerated(onednn=True, bfloat16=False):
        torch.testing.assert_close(results(), expected, rtol=1e-4, atol=1e-6)
    assert calls


def test_fixed_member_needs_no_product_for_its_weights(calls):
    wide = network([200, 130], members=2)
    expected = outputs_and_gradients(wide.first_member, [])
    with products.accelerated(onednn=True, bfloat16=False):
        found = outputs_and_gradients(wide.first_member, [])
    assert len(calls) == 2
    torch.testing.assert_close(found, expected, rtol=1e-4, atol=1e-6)


@pytest.mark.parametrize(("hidden", "rows"), [([64, 64], 4096), ([200, 130], 16)])
def test_small_products_stay_with_torch(calls, hidden, rows):
    with products.accelerated(onednn=True, bfloat16=False):
        assert network(hidden)(torch.ones(rows, 5)).shape == (rows, 3)
    assert not calls


def test_bfloat16_rounds_wide_layers_and_convolutions_and_nothing_else():
    torch.manual_seed(0)
    layers = [{"channels": 8, "kernel": 2, "stride": 1}]
    cnn = CNN(Image(1, 5, 5, 1), NetworkConfig(cnn=layers, cnn_size=4, activation="tanh"))
    wide, narrow = network([256, 256], 2), network([128, 128])
    for module, function, is_rounded in (
        (wide, wide, True),
        (cnn, lambda x: cnn(x.repeat(1, 5) + 1), True),
        (narrow, narrow, False),
    ):
        found = []
        for bfloat16 in (False, True):
            with products.accelerated(onednn=False, bfloat16=bfloat16):
                found.append(outputs_and_gradients(function, module.parameters()))
        assert torch.equal(found[0][0], found[1][0]) != is_rounded
        for exact, rounded in zip(*found, strict=True):
            assert rounded.dtype == torch.float32
            assert (rounded - exact).norm() < 0.15 * exact.norm()
