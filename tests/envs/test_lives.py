import numpy as np
import pytest

from repertory.errors import RepertoryError
from repertory.experience.rows import FINAL, LIFE_LOST
from tests.builders import a_batch, copies_of, plan_for


@pytest.mark.parametrize("wrappers", [[], ["GrayscaleObservation"]], ids=["vector", "single"])
@pytest.mark.parametrize(("is_episodic", "losses"), [(True, 5), (False, 0)])
def test_breakout_loses_five_lives_in_one_episode(wrappers, is_episodic, losses):
    copies = copies_of("ALE/Breakout-v5", env__episodic_life=is_episodic, env__wrappers=wrappers)
    copies.reset([0])
    for _ in range(2):
        flags = [0]
        while not flags[-1] & FINAL:
            copies.step(np.ones(1, np.int64))  # Fire, and never move.
            flags.append(copies.flags[0])
        assert np.count_nonzero(np.array(flags) & LIFE_LOST) == losses


def test_the_learner_sees_an_end_where_a_life_is_lost_and_play_goes_on():
    keys = {"collect": {"streams": 4, "block_length": 128}, "env__episodic_life": True}
    batch = a_batch(plan_for("ALE/Breakout-v5", **keys))
    assert (batch.terminated & batch.is_step & ~batch.inputs.is_first).any()


def test_an_environment_without_lives_is_refused():
    with pytest.raises(RepertoryError, match="needs `lives` in the info"):
        plan_for("Match", env__episodic_life=True)
