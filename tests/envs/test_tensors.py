"""Vector environments that take and give torch tensors. tests/cuda has them on a GPU."""

import subprocess
import sys

import numpy as np
import pytest

from repertory.errors import InputError
from repertory.experience.rows import FIRST, IDLE, TERMINATED, TRUNCATED
from tests.algorithms.settings import SETTINGS
from tests.builders import TOYS, copies_of, plan_for
from tests.learning import Above, assert_learns


def named(name):
    return f"{TOYS.with_name('tensor_toys.py')}:{name}"


def rows_of(copies, leaf, action, steps):
    """Each copy's observations, rewards and flags, without the rows in which it idles."""
    rows = [[] for _ in range(len(copies))]
    copies.reset(range(len(copies)))
    for _ in range(steps):
        copies.step(copies.spaces.for_env(np.array([action] * len(copies))))
        seen = copies.observations[f"observation/{leaf}"][:, 0]
        for copy in np.flatnonzero(copies.flags & IDLE == 0):
            rows[copy].append((seen[copy], copies.reward[copy], copies.flags[copy]))
    return rows


@pytest.mark.parametrize("mode", ["NextStep", "SameStep", "Disabled"])
@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_episodes_arrive_whole_in_each_autoreset_mode(mode, dtype):
    copies = copies_of(named("Ramp"), {"mode": mode, "dtype": dtype}, count=2)
    short, long = rows_of(copies, "policy", 2, 12)
    assert short[:6] == [(1, 2, 0), (2, 2, TERMINATED), (0, 0, FIRST)] * 2
    assert long[:8] == [(1, 2, 0), (2, 2, 0), (3, 2, TRUNCATED), (0, 0, FIRST)] * 2
    assert copies.faults.drain() == []


def test_masks_and_numbers_are_read_from_tensors_in_info():
    copies = copies_of(named("Ramp"), count=3)
    copies.reset(range(3))
    assert copies.observations["action_mask"].tolist() == [[False, True, True]] * 3
    copies.step(np.ones(3, np.int64))
    assert copies.observations["action_mask"].tolist() == [[True, False, True]] * 3
    assert copies.infos.drain() == {"info/index": [0 + 1 + 2, 3], "info/log/gain": [3 * 7, 3]}


def test_rebuilt_environment_is_given_tensors_too():
    copies = copies_of(named("Ramp"), {"fails_at": 2}, count=1)
    assert rows_of(copies, "policy", 1, 3) == [[(1, 1, 0), (0, 0, FIRST), (1, 1, 0)]]
    (fault,) = copies.faults.drain()
    assert "reward is nan" in fault


@pytest.mark.parametrize("name", ["Reach", "wrapped_reach"])
def test_without_a_last_observation_the_one_before_stands_in(name):
    copies = copies_of(named(name), count=2)
    rows = [(age, flags) for age, _, flags in rows_of(copies, "age", [0.5], 10)[1]]
    assert rows == [(1, 0), (2, 0), (3, 0), (3, TRUNCATED), (0, FIRST)] * 2
    total, count = copies.infos.drain()["info/log/level"]
    assert total / count == 3


def test_policy_learns_from_tensors():
    plan = plan_for(named("Reach"), algo__gamma=0, **SETTINGS["ppo"])
    assert_learns(plan, 25, Above(3.3))  # The best constant action earns 2 of 4.


def test_batch_without_a_size_is_refused():
    with pytest.raises(InputError, match="Reach sets is_vector_env, but has no num_envs"):
        copies_of(named("sizeless_reach"))


def test_numpy_environments_load_no_torch():
    code = (
        "import sys; from repertory.envs.step.copies import EnvFactory, make_copies;"
        "from repertory.config.schema import EnvConfig;"
        "make_copies(EnvFactory(EnvConfig(id='CartPole-v1')), 0, 2).reset([0, 1]);"
        "print('torch' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "False\n"
