import pytest
import torch

from repertory.extend import Imagination
from repertory.extend.minibatches import Step, Transitions, _EncodedStates
from tests.algorithms.settings import SETTINGS
from tests.builders import plan_for

ROWS, GAMMA = 256, 0.9


def steps_of(outcome):
    """Random states and actions. `outcome` gives the change, the reward and the end for them."""
    state, action = 2 * torch.rand(2, ROWS, 1) - 1
    change, reward, ends = outcome(state[:, 0], action[:, 0])
    step = Step(state + change[:, None], reward, GAMMA * ~ends)
    return Transitions(
        _states=_EncodedStates(state, step.features),
        one_step=lambda: step,
        next_mask=None,
        action=action,
        reward=step.reward,
        discount=step.discount,
        weight=torch.ones(ROWS),
        mask=None,
    )


def imagined_after_training(outcome, action):
    """A real minibatch, and the same with this action imagined in its first half."""
    torch.manual_seed(0)
    imagination = Imagination(plan_for("Nudged", **SETTINGS["sac"]).policy(), GAMMA)
    for rate in torch.linspace(0.01, 0, 300):
        real = steps_of(outcome)
        varied = imagination.varied(real, 0.5, lambda state: torch.full_like(state, action), rate)
    return real, varied


def test_imagined_step_has_the_new_actions_effect_and_the_real_steps_luck():
    def outcome(state, action):
        return 0.1 * action, 5 * action + torch.randn(ROWS), torch.zeros(ROWS, dtype=torch.bool)

    real, varied = imagined_after_training(outcome, 0.5)
    half, (before, after) = ROWS // 2, varied.encode()
    luck = (real.reward - 5 * real.action[:, 0])[:half]
    assert (varied.action[:half] == 0.5).all()
    assert (after - before)[:half, 0].tolist() == pytest.approx([0.05] * half, abs=0.01)
    assert varied.reward[:half].tolist() == pytest.approx((2.5 + luck).tolist(), abs=0.5)
    assert (varied.discount == GAMMA).all()
    torch.testing.assert_close(varied.change_from(before), after - before)
    for column in ("action", "reward"):
        assert torch.equal(getattr(varied, column)[half:], getattr(real, column)[half:])


@pytest.mark.parametrize(("action", "discount"), [(-0.7, GAMMA), (0.7, 0)])
def test_imagined_action_ends_the_episode_if_a_real_one_would(action, discount):
    _, varied = imagined_after_training(lambda state, action: (action, action, action > 0), action)
    assert varied.discount[: ROWS // 2].mean().item() == pytest.approx(discount, abs=0.1)
    assert 0 <= varied.discount.min() <= varied.discount.max() <= GAMMA
