import numpy as np
import pytest
from gymnasium.spaces import Box, Discrete

from repertory.errors import InputError
from repertory.planning.preflight import prepare
from repertory.planning.resolve import resolve
from repertory.spaces.agent import Spaces
from tests.builders import draft_for, plan_for, shaped_toy

HUGE = shaped_toy("Huge")
MEGABYTES = [{}, {"shape": [2**18], "dtype": "float32"}]


@pytest.mark.parametrize("kwargs", MEGABYTES)
@pytest.mark.parametrize("algo", ["ppo", "impala", "dqn", "sac"])
def test_defaults_shrink_to_fit_observations_of_a_megabyte(algo, kwargs):
    prepared = prepare(draft_for(HUGE, kwargs | {"continuous": algo == "sac"}, algo__name=algo))
    layout = prepared.plan.layout
    assert max(layout.fetch_bytes, layout.slots * layout.block_bytes) <= 2**27
    assert layout.fetch_rows >= 16
    assert "the defaults have shrunk" in prepared.warnings[0]
    assert sum(parameter.numel() for parameter in prepared.plan.policy().parameters()) < 4e7


def test_keys_that_were_chosen_stay_and_the_refusal_names_those_that_help():
    assert plan_for(HUGE, collect__streams=32).config.collect.streams == 32
    with pytest.raises(InputError, match=r"Lower algo\.batch_size or algo\.updates_per_fetch"):
        plan_for(HUGE, algo__name="dqn", algo__batch_size=256, algo__updates_per_fetch=8)


def test_blocks_do_not_shrink_below_a_training_sequence():
    draft = draft_for("Toy", algo__name="dqn", network__lstm=8, algo__sequence_length=64)
    plan = resolve(draft, Spaces.of(Box(0, 255, (512, 512, 3), np.uint8), Discrete(2)))
    assert (plan.config.collect.block_length, plan.config.collect.streams) == (64, 2)


def test_ten_thousand_choices_get_short_updates():
    plan = plan_for(shaped_toy("Catalogue"))
    assert plan.layout.fetch_rows // plan.settings.minibatch_size * plan.settings.passes == 16
