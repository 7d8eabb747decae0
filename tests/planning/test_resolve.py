import pytest

from repertory.config.draft import Draft, presets
from repertory.errors import InputError
from repertory.planning.preflight import prepare
from repertory.runs.folder import RunFolder
from repertory_learner.training import Training
from tests.builders import CPU, draft_for, plan_for


@pytest.mark.parametrize(
    ("name", "kwargs", "message"),
    [
        ("Match", {"actions": "discrete"}, r"td3 needs continuous actions, but these are Discrete"),
        ("Unbounded", {}, "td3 needs bounded actions, but action 2 runs from -inf to inf"),
    ],
)
def test_pairing_that_cannot_work_names_the_algorithms_that_would(name, kwargs, message):
    with pytest.raises(InputError, match=f"{message}.*--algo ppo"):
        plan_for(name, kwargs, algo="td3")


def test_space_of_no_fixed_size_is_refused():
    with pytest.raises(InputError, match=r"No algorithm works with Graph.* observation"):
        plan_for("Graphs")


@pytest.mark.parametrize(
    ("name", "keys", "grouping"),
    [
        ("Toy", {"collect__streams": 6}, (6, 3)),
        ("Toy", {"collect__streams": 1}, (1, 1)),
        ("Toy", {"collect__slots": 5}, (5, 5)),
        ("three_toys", {}, (12, 4)),
        ("three_toys", {"collect__streams": 6}, (6, 2)),
    ],
)
def test_default_grouping_yields_to_the_users_choice(monkeypatch, name, keys, grouping):
    monkeypatch.setattr("repertory.planning.grouping.usable_cores", lambda: 2)
    collect = plan_for(name, algo="td3", **keys).config.collect
    assert (collect.streams, collect.slots) == grouping


@pytest.mark.parametrize(
    ("name", "keys", "message"),
    [
        ("Toy", {"collect__streams": 6, "collect__slots": 4}, "does not divide"),
        ("three_toys", {"collect__streams": 8}, "vector environment of 3 copies"),
        ("Toy", {"replay__rows": 1000}, r"replay.rows is 1,000, too little .* Raise it to 6,080"),
        ("Toy", {"replay__bytes": "10kB"}, "replay.bytes is 10,000, too little"),
        ("Toy", {"algo__batch_size": 2**24}, "A fetch would take"),
    ],
)
def test_sizes_that_cannot_work_are_refused(name, keys, message):
    with pytest.raises(InputError, match=message):
        plan_for(name, algo="td3", **keys)


def test_machine_with_more_cores_gets_more_slots_of_the_same_streams(monkeypatch):
    monkeypatch.setattr("repertory.planning.grouping.usable_cores", lambda: 20)
    collect = plan_for("Toy").config.collect
    assert (collect.streams, collect.slots) == (32, 16)


def test_default_step_budget_gives_way_to_another_budget():
    assert plan_for("Toy").config.steps == 1_000_000
    assert plan_for("Toy", seconds=60).config.steps is None


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"algo": "dqn"}, "dqn needs discrete actions, .* --algo ppo or a2c or impala or ddpg"),
        ({"replay__prioritized": True}, "replay.prioritized needs a replay buffer"),
        ({"network__cnn": [{"channels": 1}]}, r"network.cnn finds no image in Box\(\(1,\)"),
        ({"lockstep": True, "seconds": 5}, "seconds depends on the clock"),
        ({"algo": "sac", "network__hidden": []}, "sac's critics need a layer"),
        ({"video_steps": 5}, "Toy cannot render"),
        (
            {"algo__name": "td3", "network__lstm": 4, "algo__sequence_length": 5},
            "algo.sequence_length is 5, which does not divide collect.block_length, 64",
        ),
    ],
)
def test_keys_that_cannot_work_together_are_refused(keys, message):
    with pytest.raises(InputError, match=message):
        plan_for("Toy", **keys)


def test_pixels_get_a_cnn_unless_the_config_says_otherwise():
    assert len(plan_for("Lamp", {"shape": [64, 64, 3]}).config.network.cnn) == 3
    assert plan_for("Lamp", network__cnn=[]).policy().torso.size == 6 * 6 * 3


@pytest.mark.parametrize("name", presets())
def test_preset_passes_the_check(name):
    algo = name.rpartition("-")[2]
    expected = "ppo" if algo in ("ippo", "central") else algo
    assert prepare(Draft.read(name)).plan.config.algo.name == expected


def test_resumed_run_keeps_the_shape_of_its_windows_and_gets_no_new_defaults(tmp_path):
    folder = RunFolder(tmp_path / "run")
    folder.create()
    prepared = prepare(draft_for("Lamp", algo="dqn", network__cnn=[]))
    del prepared.config["network"]["cnn"]  # As in a folder from before there were CNNs.
    prepared.settle(folder)
    Training(prepared.plan, CPU).checkpoint().save(folder.checkpoint("latest"))
    draft = Draft.read(folder.config)
    assert prepare(draft, folder).plan.config.network.cnn == []
    for key, value, old in [("n_step", 5, 3), ("dueling", False, True)]:
        draft = Draft.read(folder.config)
        draft.update({"algo.gamma": 0.5, f"algo.{key}": value}, "test")
        with pytest.raises(InputError, match=f"algo.{key} cannot change .* Leave it at {old}"):
            prepare(draft, folder)
