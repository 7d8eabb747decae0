import numpy as np
import pytest
from gymnasium import spaces

from repertory.config.schema import EnvConfig
from repertory.envs.check.probe import probe
from repertory.envs.make.factory import EnvFactory
from repertory.envs.outputs.values import check_observation
from repertory.envs.step.copies import make_copies
from repertory.errors import BadValue, RunError
from repertory.evaluation.play import finish, play
from repertory.experience.rows import FIRST, TERMINATED, TRUNCATED
from repertory.spaces.agent import Spaces
from tests.builders import copies_of


def flags_of(copies, steps):
    copies.reset([0])
    seen = []
    for _ in range(steps):
        copies.step(np.zeros(1, np.int64))
        seen.append(int(copies.flags[0]))
    return seen


@pytest.mark.parametrize(("timeout", "ending"), [(False, TERMINATED), (True, TRUNCATED)])
def test_old_gym_api_works(timeout, ending):
    copies = copies_of("OldStyle", {"timeout": timeout}, env__wrappers=["FlattenObservation"])
    assert flags_of(copies, 5) == [0, 0, ending, FIRST, 0]
    assert copies.observations["observation"].tolist() == [[1]]


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ("raise", "ValueError: the gearbox jammed"),
        ("nan", "observation[0] is nan."),
        ("inf", "reward is inf."),
    ],
)
def test_copy_that_fails_now_and_then_is_rebuilt_and_the_fault_names_field_and_step(fault, cause):
    copies = copies_of("Faulty", {"fault": fault, "at": 2, "every": 2})
    assert flags_of(copies, 8 * 30) == [0, 0, 0, 0, TERMINATED, FIRST, 0, FIRST] * 30
    lines = copies.faults.drain()
    assert len(lines) == 30
    assert lines[0].endswith(f"Faulty failed at step 2 of an episode (copy 0): {cause}")


def test_copy_whose_making_fails_once_is_made_again(tmp_path):
    copies = copies_of("hard_to_make", {"once": str(tmp_path / "once")}, count=2)
    (line,) = copies.faults.drain()
    assert (len(copies), line.endswith("OSError: the port is taken")) == (2, True)


def test_copy_that_always_fails_ends_in_the_users_traceback():
    with pytest.raises(RunError) as failure:
        probe(copies_of("Faulty"))
    message = str(failure.value)
    assert message.count("Traceback") == 1
    assert 'raise ValueError("the gearbox jammed")' in message
    assert "repertory/envs" not in message


@pytest.mark.parametrize(
    ("space", "value", "message"),
    [
        (spaces.Box(0, 1, (3,)), [0.5], r"has shape \(1,\), but observation_space says \(3,\)"),
        (spaces.Box(0, 255, (1,), np.uint8), [0.5], "has fractions"),
        (spaces.Box(0, 1, (1,)), None, "must be numbers"),
        (spaces.Dict({"a": spaces.Discrete(2)}), {"b": 1}, "observation/a .* is missing"),
    ],
)
def test_observation_that_would_be_silently_bent_is_caught(space, value, message):
    with pytest.raises(BadValue, match=message):
        check_observation(Spaces.of(space, spaces.Discrete(2)).leaves, value, ())


def test_atari_rewards_are_not_clipped():
    copies = make_copies(EnvFactory(EnvConfig(id="ALE/SpaceInvaders-v5")), 0, 1)
    copies.reset([0])
    while not copies.reward[0]:
        copies.step(np.ones(1, np.int64))  # Fire.
    assert copies.reward[0] >= 5


def scores(copies, seeds, max_steps=1000):
    shape = (len(copies), *copies.spaces.action_field.shape)
    actions = np.zeros(shape, copies.spaces.action_field.dtype)
    return finish(play(copies, lambda *_: actions, seeds, max_steps))


@pytest.mark.parametrize("mode", ["NextStep", "SameStep", "Disabled"])
def test_play_gives_each_episode_its_place_however_soon_it_ends(mode):
    result = scores(copies_of("counting_vector", {"mode": mode}, count=3), range(5))
    assert result.lengths == [3, 4, 5, 3, 4]
    assert result.returns == [3, 6, 10, 3, 6]


def test_episode_follows_from_its_seed_not_from_the_number_of_copies():
    one, many = (scores(copies_of("Match", {"actions": "discrete"}, n), range(9)) for n in (1, 4))
    assert one == many
    assert len(set(one.returns)) > 1


def test_play_cuts_off_endless_episodes_and_tries_broken_ones_again(tmp_path):
    assert scores(copies_of("Toy", {"length": 10**9}), [0], max_steps=7).lengths == [7]
    once = scores(copies_of("Faulty", {"once": str(tmp_path / "failed")}, count=2), range(20))
    assert (once.lengths, any(once.failed)) == ([5] * 20, False)
    always = scores(copies_of("Faulty", count=2), range(20))
    assert (always.lengths, all(always.failed)) == ([3] * 20, True)
    assert scores(copies_of("Faulty", {"length": 10**9, "at": 1001}), [0], 10**4).lengths == [1001]
