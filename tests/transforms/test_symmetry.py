import gymnasium
import numpy as np
import pytest
from gymnasium import spaces

from repertory.config.draft import Draft
from repertory.config.schema import SymmetryConfig
from repertory.errors import InputError
from repertory.spaces.agent import MASK, Spaces
from repertory.transforms.symmetry import mirror_for
from repertory_learner.modes.assembly import BatchAssembly
from repertory_learner.training import Training
from tests.builders import CPU, Rollout, fit, plan_for, toy, windows_in

THREE = spaces.Box(-9, 9, (3,))


def mirrored(keys, action_space, action, mask=None, observation=(1, 2, 3), observed=THREE):
    found = Spaces(observed, action_space, mask=MASK if mask else None)
    fields = [*found.stored_fields, found.action_field]
    row = (observation, mask, action) if mask else (observation, action)
    rows = np.array([[row]], [(f.name, f.dtype, f.shape) for f in fields])
    mirror_for(SymmetryConfig(**keys), found)(rows)
    return [rows[0, 0][field.name].tolist() for field in fields]


def test_declared_symmetry_reorders_and_negates_about_the_middle_of_the_range():
    keys = {"observation": [1, 2, 0], "observation_signs": [1, -1, 1]}
    keys |= {"action": [1, 0], "action_signs": [-1, 1]}
    assert mirrored(keys, spaces.Box(0, 10, (2,)), [1, 7]) == [[2, -3, 1], [3, 1]]


def test_choices_and_their_masks_are_mirrored_together():
    one = mirrored({"action": [1, 2, 0]}, spaces.Discrete(3), 0, mask=[1, 0, 0])
    assert one[1:] == [[False, True, False], 1]
    several = mirrored({"action": [1, 0]}, spaces.MultiDiscrete([2, 2]), [0, 1], mask=[1, 0, 1, 1])
    assert several[1:] == [[True, True, True, False], [1, 0]]


def test_walkers_mirror_swaps_its_legs():
    env, keys = (
        gymnasium.make("BipedalWalker-v3"),
        Draft.read("bipedalwalker-td3").values["symmetry"],
    )
    seen = list(range(24))
    result = mirrored(keys, env.action_space, [0, 0.25, 0.5, 1], None, seen, env.observation_space)
    assert result == [seen[:4] + seen[9:14] + seen[4:9] + seen[14:], [0.5, 1, 0, 0.25]]


@pytest.mark.parametrize(
    "symmetry", [{"function": toy("flipped")}, {"observation_signs": [-1], "action": [2, 1, 0]}]
)
def test_half_of_a_batch_is_mirrored_while_it_is_still_raw(symmetry):
    plan = plan_for("Match", {"actions": "discrete"}, algo="dqn", symmetry=symmetry)
    windows = windows_in(Rollout(plan).segments(), plan.layout)[:1].repeat(4, axis=0)
    batch = BatchAssembly(Training(plan, CPU)).batch(windows)
    observation, action = windows["observation"][0, :, 0], windows["action"][0]
    shown = batch.inputs.observations["observation"][..., 0].T
    np.testing.assert_array_equal(shown, [observation, -observation] * 2)
    np.testing.assert_array_equal(batch.action.T, [action, 2 - action] * 2)
    np.testing.assert_array_equal(batch.reward.T, windows["reward"])


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"symmetry": {"observation": [0, 0]}}, "must list each of 0 to 0 once"),
        ({"symmetry": {"action_signs": [1, 1]}}, "must list 1 signs, but has 2"),
        ({"symmetry": {"action": [0], "function": toy("flipped")}}, "both a function and"),
        ({"symmetry": {"function": "numpy:add"}}, "must return observations and actions"),
        ({"symmetry": {"action": [0]}, "algo": "ppo"}, "needs a replay buffer, which ppo lacks"),
        ({"symmetry": {"action": [0]}, "network__lstm": 4}, "takes no recurrent network"),
    ],
)
def test_symmetry_that_cannot_work_is_refused(keys, message):
    with pytest.raises(InputError, match=message):
        plan_for("Toy", **{"algo": "td3"} | keys)


def test_normaliser_sees_the_mirror_images_too():
    plan = plan_for("Toy", algo="td3", symmetry={"observation_signs": [-1]})
    (encoder,) = fit(plan, 1).policy.features.encoders
    assert [encoder.mean.item(), encoder.deviation.item()] == pytest.approx([0, 1])


def test_swapping_actions_of_unequal_ranges_is_refused():
    with pytest.raises(InputError, match="unequal ranges"):
        mirrored({"action": [1, 0]}, spaces.MultiDiscrete([2, 3]), [0, 0])
