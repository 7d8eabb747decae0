"""Logs with a row for each step, in each kind of file, and what must not be made of them."""

import h5py
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from gymnasium.spaces import Box, Dict, Discrete, MultiDiscrete

import repertory
from repertory.config.draft import Draft
from repertory.envs.step.copies import require_spaces
from repertory.errors import InputError
from repertory.experience.rows import FIRST, STEP, TERMINATED, TRUNCATED
from repertory.planning.preflight import prepare
from tests.builders import acting_of, copies_of, fit_offline, plan_for
from tests.logs.rows import rows_of

START = FIRST | STEP
SEEN, CHOICE = Box(-9, 9, (2,)), Discrete(2)
FLAT = {
    "observations": np.float32([[1, 0.5], [2, 0.5], [3, 0.5], [4, 0.5], [5, 0.5], [6, 0.5]]),
    "actions": np.array([0, 1, 1, 0, 1, 0]),
    "rewards": np.float32([1, 2, 3, 4, 5, 6]),
    "terminals": np.array([False, True, False, False, False, True]),
    "timeouts": np.array([False, False, False, True, False, False]),
}
# Each row's first number, action, reward and flags. Step 4 was cut off, and nothing shows its end.
ROWS = [
    *[(1, 0, 1, START), (2, 1, 2, STEP), (2, 0, 0, TERMINATED)],
    *[(3, 1, 3, START), (4, 0, 0, TRUNCATED)],
    *[(5, 1, 5, START), (6, 0, 6, STEP), (6, 0, 0, TERMINATED)],
]


def plan_of(path, algo="iql", **keys):
    """Without an environment."""
    (draft := Draft()).update({"demonstrations": str(path), "algo": algo}, "test")
    draft.update({"network.hidden": [16], "algo.batch_size": 32} | keys, "test")
    return prepare(draft).plan


def rows_in(path, algo="iql", **keys):
    rows = rows_of(plan_of(path, algo, **keys))
    columns = rows["observation"][:, 0], rows["action"], rows["reward"], rows["flags"]
    return list(zip(*(column.tolist() for column in columns), strict=True))


def without(*names):
    return {name: values for name, values in FLAT.items() if name not in names}


@pytest.fixture
def npz(tmp_path):
    def write(arrays):
        np.savez(tmp_path / "flat.npz", **arrays)
        return tmp_path / "flat.npz"

    return write


@pytest.fixture
def save(tmp_path):
    def write(arrays, seen=SEEN, action=CHOICE):
        repertory.save_demonstrations(tmp_path / "saved.npz", [arrays], seen, action)
        return tmp_path / "saved.npz"

    return write


def test_flat_arrays_are_split_at_their_flags(save):
    flags = {"terminated": FLAT["terminals"], "truncated": FLAT["timeouts"]}
    assert rows_in(save(without("terminals", "timeouts") | flags)) == ROWS


def test_npz_and_hdf5_are_read_by_the_names_of_d4rl(npz, tmp_path):
    with h5py.File(tmp_path / "flat.HDF5", "w") as file:
        file.update(FLAT | {"infos/qpos": np.zeros((6, 3)), "metadata/algorithm": "SAC"})
    assert rows_in(npz(FLAT)) == rows_in(tmp_path / "flat.HDF5") == ROWS


def test_parquet_is_read_by_the_columns_that_the_config_names(tmp_path):
    seen, path = FLAT["observations"], tmp_path / "flat.parquet"
    table = {"state": list(seen), "x": seen[:, 0], "y": seen[:, 1], "note": [None] * 6}
    table |= {"gear": FLAT["actions"], "pay": FLAT["rewards"]}
    pq.write_table(pa.table(table | {"end": FLAT["terminals"], "cut": FLAT["timeouts"]}), path)
    columns = {"action": "gear", "reward": "pay", "terminated": "end", "truncated": "cut"}
    for observation in ("state", ["x", "y"]):
        assert rows_in(path, columns=columns | {"observation": observation}) == ROWS
    nested = columns | {"observation": {"place": "x", "rest": ["y", "x"]}}
    rows = rows_of(plan_of(path, columns=nested))
    assert rows["observation/place"][1].tolist() == [2]
    assert rows["observation/rest"][1].tolist() == [0.5, 2]
    with pytest.raises(InputError, match="note is empty at step 0"):
        plan_of(path, columns=columns | {"observation": "note"})
    with pytest.raises(InputError, match=r"has 6 rows, and replay\.rows is 5"):
        plan_of(path, columns=nested, replay={"rows": 5})


@pytest.mark.parametrize(
    ("arrays", "columns"),
    [
        (FLAT | {name: FLAT[name][:, None] for name in ("actions", "rewards", "terminals")}, {}),
        (FLAT | {"terminals": ["False", "True", "0", "false", " FALSE", "1"]}, {}),
        (FLAT | {"timeouts": np.array([b"0", b"0.0", b"no", b"yes", b"0", b"0"])}, {}),
        (without("terminals") | {"dones": [0.0, 1, 0, 1, 0, 1]}, {}),
        (without("timeouts") | {"dones": [0, 1, 0, 1, 0, 1]}, {}),
        (without("timeouts") | {"episode": [7, 7, 3, 3, 7, 7]}, {}),
        (without("terminals") | {"run": list("aabbcc")}, {"episode": "run", "terminated": True}),
        (
            without("timeouts") | {"cut": FLAT["timeouts"], "timeout": [30] * 6},
            {"truncated": "cut"},
        ),
    ],
)
def test_steps_are_the_same_however_they_are_written(npz, arrays, columns):
    assert rows_in(npz(arrays), columns=columns) == ROWS


def test_one_flag_in_words_says_how_an_episode_ended(save):
    for word, end in [("False", TRUNCATED), ("0", TRUNCATED), ("True", TERMINATED)]:
        episode = without("terminals", "timeouts") | {"terminated": word}
        assert rows_in(save(episode))[-1][-1] == end


def test_last_observations_keep_the_steps_that_were_cut_off(npz):
    expected = [(3, 1, 3, START), (4, 0, 4, STEP), (8, 0, 0, TRUNCATED)]
    following = np.float32([[x, 0.5] for x in (2, 7, 4, 8, 6, 9)])
    # Where the next row is not what followed, an episode was cut off, even without a flag.
    assert rows_in(npz(without("timeouts") | {"next_observations": following}))[3:6] == expected
    each_with_its_last = np.float32([[x, 0.5] for x in (1, 2, 7, 3, 4, 8, 5, 6, 9)])
    assert rows_in(npz(FLAT | {"observations": each_with_its_last}))[3:6] == expected


def test_cloning_needs_no_rewards_or_flags_and_loses_no_step(npz, save):
    bare = without("rewards", "terminals", "timeouts")
    for path in (npz(bare), save(bare)):
        steps = [row[:2] for row in rows_in(path, "bc") if row[-1] & STEP]
        assert steps == [(1, 0), (2, 1), (3, 1), (4, 0), (5, 1), (6, 0)]
        with pytest.raises(InputError, match="no rewards, and iql learns from them"):
            plan_of(path)


@pytest.mark.parametrize(
    ("arrays", "complaint"),
    [
        (without("terminals", "timeouts"), "Nothing says which episodes terminated"),
        (without("terminals", "timeouts") | {"dones": FLAT["terminals"]}, "Nothing says which"),
        (FLAT | {"terminals": [0, 0, 0.99, 0, 0, 0]}, "terminated is 0.99 at step 2"),
        (FLAT | {"timeouts": ["no", "maybe"] * 3}, "truncated is 'maybe' at step 1"),
        (FLAT | {"terminals": [0, 1, 0, 1]}, "terminated has 4 rows, and there are 6 actions"),
        (FLAT | {"rewards": [1, 2]}, "reward has 2 rows"),
        (FLAT | {"rewards": [0, 0, 0, 1, 0, 0]}, "only rewards are for the last steps"),
        (FLAT | {"episode": [0, 1, 0, 1, 0, 1]}, "steps of episode 0 do not follow each other"),
        (FLAT | {"actions": [0, 50, 100, 0, 50, 100]}, "may be discrete or continuous"),
        (FLAT | {"action_mask": [[0, -np.inf]] * 6}, "action_mask is -inf at step 0"),
        (FLAT | {"action_mask": [[1, 0]] * 6}, "episode 0, the action at step 1 is one that"),
        (without("actions"), r"no actions\. Name what holds them with columns\.action"),
    ],
)
def test_log_whose_meaning_is_in_doubt_is_refused(npz, arrays, complaint):
    with pytest.raises(InputError, match=complaint):
        plan_of(npz(arrays))


@pytest.mark.parametrize(
    ("space", "value", "complaint"),
    [
        (Box(0, 255, (4, 4, 3), np.uint8), 0.5, "runs from 0 to 1, and its space has bytes"),
        (Box(0, 255, (4, 4, 3), np.uint8), 1.0, "runs from 0 to 1"),
        (Box(0, 255, (2,), np.uint8), 300, "300 at step 0, which its space's uint8 cannot hold"),
        (Box(-9, 9, (2,), np.int32), 1.5, "int32 cannot hold"),
        (Box(-9, 9, (2,), np.float16), 1e6, "float16 cannot hold"),
    ],
)
def test_value_that_a_cast_would_change_is_refused(save, space, value, complaint):
    with pytest.raises(InputError, match=complaint):
        save(FLAT | {"observations": np.full((6, *space.shape), value)}, space)


def test_masks_of_logs_hold_without_an_environment(save):
    legal = np.random.default_rng(0).integers(2, size=100)
    arrays = {"observations": np.zeros((100, 2)), "actions": legal, "rewards": np.ones(100)}
    path = save(arrays | {"terminated": True, "action_mask": np.eye(2)[legal]})
    acting = acting_of(fit_offline(plan_of(path, "bc"), 1))
    shown = {"observation": np.zeros((2, 2), np.float32), "action_mask": np.eye(2, dtype=bool)}
    assert acting.player()(shown, np.full(2, FIRST)).tolist() == [0, 1]


def test_off_policy_run_bootstraps_from_no_mask_that_was_not_logged(tmp_path):
    env = "tests.log_toys:Cards"
    path = tmp_path / "cards.npz"
    arrays = {"observations": [[0], [1], [2]], "actions": [0, 1], "rewards": [1, 1]}
    np.savez(path, **arrays, terminals=[0, 0])
    with pytest.raises(InputError, match="no action_mask, so dqn would count on illegal"):
        plan_for(env, algo="dqn", demonstrations=str(path))
    np.savez(path, **arrays, terminals=[0, 0], action_mask=np.eye(2))
    rows = rows_of(plan_for(env, algo="dqn", demonstrations=str(path)))
    assert rows["flags"].tolist() == [START, TRUNCATED]
    assert rows["action_mask"].tolist() == [[True, False], [False, True]]


def test_frames_stacked_in_another_order_are_refused(npz):
    stacks = np.float32([[0, 0], [0, 1], [1, 2], [2, 3]])[..., None]
    arrays = {"actions": [[3]] * 3, "rewards": [1] * 3, "terminals": [0] * 3}
    stacking = {"id": "FrameStackObservation", "kwargs": {"stack_size": 2}}
    keys = {"algo": "bc", "env__wrappers": [stacking]}
    plan_for("Match", demonstrations=str(npz(arrays | {"observations": stacks})), **keys)
    newest_first = npz(arrays | {"observations": stacks[:, ::-1]})
    with pytest.raises(InputError, match="not the last frames of one episode, oldest first"):
        plan_for("Match", demonstrations=str(newest_first), **keys)


def test_spaces_are_those_declared_or_else_those_that_hold_the_log(npz):
    def spaces(keys=None, **arrays):
        return plan_of(npz(FLAT | arrays), **keys or {}).spaces

    assert spaces(actions=[-1, 0, 1] * 2).action == Discrete(3, start=-1)
    assert spaces(actions=[[0, 1], [1, 0], [2, 0]] * 2).action == MultiDiscrete([3, 2])
    assert spaces(actions=[2.5, 7, 3] * 2).action == Box(2.5, 7, (1,))
    assert spaces(observations=np.arange(6) + 1.7e9).observation.dtype == np.float64
    valve = {"type": "Box", "shape": 1, "low": 0, "high": 100}
    declared = {"logged_spaces": {"observation": {"type": "Box", "shape": 2}, "action": valve}}
    assert spaces(declared, actions=[0, 50, 100] * 2).action == Box(0, 100, (1,))
    grouped = without("observations") | {"observations/a/b": FLAT["observations"]}
    seen = plan_of(npz(grouped)).spaces.observation
    assert seen == Dict(a=Dict(b=Box(-np.inf, np.inf, (2,))))


def test_policy_with_inferred_spaces_plays_an_environment_that_takes_its_actions(npz):
    def play(actions):
        arrays = {"observations": [0.1, -1, 1], "actions": actions}
        require_spaces(copies_of("Match"), plan_of(npz(arrays), "bc").spaces, "Match")

    play([2.5, 9, 3])
    with pytest.raises(InputError, match="Match has changed"):
        play([2.5, 11, 3])
