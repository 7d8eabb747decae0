import pytest
import torch

from repertory.errors import InputError
from repertory.networks.gru import GRU
from repertory.networks.lstm import LSTM
from repertory.networks.transformer import Transformer
from tests.algorithms.settings import SETTINGS
from tests.builders import plan_for
from tests.learning import Above, assert_learns

KINDS = [LSTM, GRU, Transformer]


def run(memory, x, is_first=None, state=None, repeats=None):
    state = torch.zeros(x.shape[1], 4 * memory.STATES) if state is None else state
    is_first = torch.zeros(x.shape[:2], dtype=bool) if is_first is None else is_first
    return memory(x, is_first, state, repeats)


def test_gru_matches_torchs():
    ours, theirs, x = GRU(3, 4), torch.nn.GRU(3, 4), torch.randn(6, 2, 3)
    theirs.weight_ih_l0.data, theirs.weight_hh_l0.data = ours.input.weight, ours.weight.T
    theirs.bias_ih_l0.data, theirs.bias_hh_l0.data = ours.input.bias, torch.zeros(12)
    torch.testing.assert_close(run(ours, x)[0], theirs(x)[0])


@pytest.mark.parametrize("kind", KINDS)
def test_step_by_step_gives_what_a_whole_sequence_does(kind):
    memory, x, state, outputs = kind(3, 4), torch.randn(20, 2, 3), None, []
    for row in x:
        output, state = run(memory, row[None], state=state)
        outputs.append(output)
    torch.testing.assert_close((torch.cat(outputs), state), run(memory, x))


@pytest.mark.parametrize("kind", KINDS)
def test_it_forgets_at_an_episodes_start_and_skips_a_row_that_repeats(kind):
    memory, x, marked = kind(3, 4), torch.randn(6, 2, 3), torch.zeros(6, 2, dtype=bool)
    marked[3] = True
    torch.testing.assert_close(run(memory, x, marked)[0][3:], run(memory, x[3:])[0])
    without = run(memory, x[[0, 1, 2, 4, 5]])[0]
    torch.testing.assert_close(run(memory, x, repeats=marked)[0][4:], without[3:])


def test_transformer_sees_sixteen_steps():
    x = torch.randn(20, 1, 3, requires_grad=True)
    (slope,) = torch.autograd.grad(run(Transformer(3, 4), x)[0][-1, 0, 0], x)
    assert slope.abs().sum((1, 2)).bool().tolist() == [False] * 4 + [True] * 16


@pytest.mark.slow
@pytest.mark.parametrize(("key", "algo"), [("gru", "dqn"), ("transformer", "ppo")])
def test_it_learns_to_remember(key, algo):
    """Without a memory, the return is 0.5 at best."""
    plan = plan_for("Recall", {"length": 2}, network={key: 8}, algo__gamma=0.9, **SETTINGS[algo])
    assert_learns(plan, 40, Above(0.75))


def test_two_memories_are_refused():
    with pytest.raises(InputError, match="several recurrent networks"):
        plan_for("Toy", network={"lstm": 4, "gru": 4})
