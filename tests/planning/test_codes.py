"""Bytes that are category numbers, and other integers that torch handles badly."""

import json

import numpy as np
import pytest
import torch

from repertory.agent.acting import snapshot
from repertory.errors import InputError
from repertory.planning.resolve import stored_plan
from repertory.runs.weights_json import to_json
from repertory_learner.training import Training
from tests.algorithms.settings import SETTINGS
from tests.builders import CPU, a_batch, fit, plan_for, score_of, shaped_toy

TILES = shaped_toy("Tiles")


def scaled(plan):
    """What the network is shown of a 3, in the map and in the photo."""
    shown = {
        x.name: torch.full((1, *x.field.shape), 3, dtype=torch.uint8) for x in plan.spaces.leaves
    }
    return [leaf[0, 0].item() for leaf in plan.policy().features(shown).values()]


@pytest.mark.parametrize("algo", ["ppo", "dqn"])
def test_codes_train_exactly_as_floats_do(algo):
    plans = [plan_for(TILES, {"dtype": dtype}, **SETTINGS[algo]) for dtype in ("uint8", "float32")]
    assert plans[0].config.normalize.codes == ["observation/map"]
    np.testing.assert_equal(*(snapshot(fit(plan, 2).policy) for plan in plans))


def test_only_the_codes_are_spared_the_division_also_in_a_game():
    assert scaled(plan_for(TILES, algo__name="ga")) == pytest.approx([3, 3 / 255])
    (lone,) = plan_for(shaped_toy("Duo"), {"name": "Tiles"}, agents__identify=True).lone_plans
    assert scaled(lone)[1:] == pytest.approx([3, 3 / 255])


def test_config_stored_without_the_key_keeps_its_scaling():
    plan = plan_for(TILES)
    config = plan.config.model_dump()
    del config["normalize"]["codes"]
    assert scaled(stored_plan(json.dumps(config), plan.spaces.json)) == pytest.approx([3 / 255] * 2)


@pytest.mark.parametrize("codes", [[], ["observation/map"]])
def test_warm_start_takes_the_scaling_of_its_source(codes, tmp_path):
    saved = Training(plan_for(TILES, normalize__codes=codes), CPU).checkpoint()
    saved.save(tmp_path / "c.safetensors")
    (tmp_path / "c.json").write_text(to_json(saved))
    for source in tmp_path.iterdir():
        assert plan_for(TILES, warm_start=str(source)).config.normalize.codes == codes


def test_misspelt_field_is_refused():
    with pytest.raises(InputError, match=r"no field of uint8\. Did you mean observation/map"):
        plan_for(TILES, normalize__codes=["observation/mop"])


def test_uint16_is_learned_from_in_a_type_that_every_device_can_index():
    plan = plan_for(shaped_toy("Depth"), algo__gamma=0.5, **SETTINGS["dqn"])
    depth = a_batch(plan).inputs.observations["observation"]
    assert (depth.dtype, depth.max()) == (torch.int32, 60_000)
    assert score_of(fit(plan, 10)) == 4
