"""Weights and records that are damaged, and networks that are too large."""

import json
import struct

import numpy as np
import pytest
from gymnasium import spaces
from hypothesis import given
from hypothesis import strategies as st

from repertory.errors import InputError
from repertory.experiments.plots.figure import plot
from repertory.experiments.plots.history import read_history
from repertory.planning.dry_run import dry_run
from repertory.planning.resolve import resolve
from repertory.runs.checkpoint import Checkpoint
from repertory.runs.listing import find_runs, read_lines
from repertory.runs.weights_json import to_json
from repertory.spaces.agent import Spaces
from repertory_learner.training import Training
from tests.builders import CPU, draft_for, fit, plan_for
from tests.cli.folders import line, recorded, scored
from tests.fuzzing import damaged, odd_values

KEYS = {"network__hidden": [2], "collect__streams": 1, "collect__block_length": 4}
KEYS |= {"normalize__observations": True, "normalize__rewards": True, "algo": "a2c"}
RECORDED = ["kind", "epoch", "env_steps", "wall_seconds", "evaluation_return", "agents", "entropy"]


@pytest.fixture(scope="module")
def trained():
    return fit(plan_for("Random", **KEYS), 1).checkpoint()


def warm(path):
    return plan_for("Random", warm_start=str(path), **KEYS)


def test_export_has_the_saved_normaliser(trained):
    document = json.loads(to_json(trained))
    count, mean, variance = document["normalizer"]["observation"]
    assert (count, 0 < mean[0] < 1) == ([4], True)
    assert document["weights"]["features.encoders.0.mean"] == pytest.approx(mean)
    assert document["weights"]["features.encoders.0.deviation"] == pytest.approx(np.sqrt(variance))


def test_damaged_weights_are_refused_or_start_a_run(tmp_path, trained):
    whole = to_json(trained).encode()

    def changed(part, name, value):
        document = json.loads(whole)
        document[part][name] = value
        return json.dumps(document).encode()

    def starts_a_run(content):
        """If the check lets it pass, the run has to start, and from these very weights."""
        (tmp_path / "w.json").write_bytes(content)
        try:
            plan = warm(tmp_path / "w.json")
        except InputError:
            return False
        training = Training(plan, CPU)
        training.normalizer.apply(training.policy.features)
        training.checkpoint().save(tmp_path / "c")
        started = Checkpoint.load(tmp_path / "c").parts["policy"]
        for name, values in json.loads(content)["weights"].items():
            if not name.startswith("features.encoders"):  # Those follow the normaliser.
                np.testing.assert_array_equal(started[name], np.float32(values), err_msg=name)
        return True

    @given(data=st.data(), part=st.sampled_from([None, "weights", "normalizer"]), value=odd_values)
    def fuzz(data, part, value):
        if part:
            name = data.draw(st.sampled_from([*json.loads(whole)[part], "other"]))
            value = data.draw(st.sampled_from([value, [value], [[value]] * 3]))
        starts_a_run(changed(part, name, value) if part else data.draw(damaged(whole)))

    fuzz()
    assert starts_a_run(whole)
    name = "network.layers.0.weight"
    large = np.full(trained.parts["policy"][name].shape, 2**24).tolist()
    assert starts_a_run(changed("weights", name, large))
    assert not starts_a_run(changed("weights", name, [large]))


@pytest.mark.parametrize(
    ("part", "name", "values", "message"),
    [
        ("weights", "features.encoders.0.mean", [1e39], "no finite float32 number"),
        ("weights", "features.encoders.0.mean", [10**400], "is not what `repertory export` writes"),
        ("normalizer", "observation", [1, 2, 3], "must be three rows"),
        ("normalizer", "observation", [[1], [0], [-1]], "must be three rows"),
        ("normalizer", "observation/x", [[1], [0], [1]], "x has 1 elements, and ours has none"),
    ],
)
def test_weights_that_would_poison_a_run_are_refused(
    tmp_path, trained, part, name, values, message
):
    document = json.loads(to_json(trained))
    document[part][name] = values
    (tmp_path / "w.json").write_text(json.dumps(document))
    with pytest.raises(InputError, match=f"^warm_start: .*{message}"):
        warm(tmp_path / "w.json")


def test_weights_past_the_size_limit_are_refused_unread(tmp_path):
    with (tmp_path / "w.json").open("wb") as file:
        file.truncate(2**30 + 1)
    with pytest.raises(InputError, match="may have 1,073,741,824"):
        warm(tmp_path / "w.json")


@pytest.mark.parametrize("claim", ["header", "tensor"])
def test_checkpoint_that_claims_terabytes_is_refused(tmp_path, claim):
    tensor = {"dtype": "U8", "shape": [2**42], "data_offsets": [0, 2**42]}
    header = json.dumps({"policy/w": tensor}).encode()
    length = struct.pack("<Q", 2**42 if claim == "header" else len(header))
    (tmp_path / "c.safetensors").write_bytes(length + header)
    with pytest.raises(InputError, match="is damaged"):
        warm(tmp_path / "c.safetensors")


def test_checkpoint_without_a_policy_starts_no_run(tmp_path, trained):
    parts = {"trainer": trained.parts["trainer"]}
    Checkpoint(trained.config, trained.spaces, {}, parts).save(tmp_path / "c.safetensors")
    with pytest.raises(InputError, match="holds no policy"):
        warm(tmp_path / "c.safetensors")


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"network__hidden": [2**20, 2**20]}, "policy would take over the 536,870,912 bytes"),
        ({"network__hidden": [30_000, 30_000], "algo": "td3"}, "policy would take over"),
        ({"network__lstm": 2**20}, "policy would take over"),
    ],
)
def test_network_past_the_limit_is_refused_before_it_is_made(keys, message):
    with pytest.raises(InputError, match=message):
        plan_for("Toy", collect__streams=1, **keys)


@pytest.mark.parametrize("algo", ["td3", "ga"])
def test_trainer_that_would_not_fit_in_memory_is_refused(monkeypatch, algo):
    monkeypatch.setattr("repertory.planning.dry_run.usable_memory", lambda: 500_000)
    with pytest.raises(InputError, match="Training would take over the 500,000 bytes"):
        plan_for("Toy", algo=algo, network__hidden=[256, 256])


def test_space_with_too_many_choices_is_refused():
    plan = resolve(draft_for("Toy"), Spaces.of(spaces.Discrete(2**40), spaces.Discrete(2)))
    with pytest.raises(InputError, match="observation has 1,099,511,627,776 choices"):
        dry_run(plan, is_new=True)


@given(data=st.data(), odd=st.dictionaries(st.sampled_from(RECORDED), odd_values, max_size=3))
def test_damaged_line_hides_no_other_record(command, tmp_path_factory, data, odd):
    root = tmp_path_factory.mktemp("runs")
    folder = recorded(root / "a", [line("training", 50) | odd, scored(100, 7.0, epoch=1e99)])
    with folder.metrics.open("ab") as file:
        file.write(data.draw(damaged(json.dumps(line("training", 200, entropy=1)).encode())))
    assert command("runs", root).err == ""
    history = read_history(folder)
    assert all(np.isfinite(c.values).all() for each in history.values() for c in each.values())
    assert scored(100, 7.0, epoch=1e99) in read_lines(folder.metrics)


def test_extreme_records_are_left_out_of_a_plot(tmp_path):
    episodes = [(1, -5, 1), (1, 100, 1e308), (1, 150, -1e308), (1, 10**400, 1), (10**30, 200, 2)]
    folder = recorded(tmp_path / "a", episodes=episodes, env="x" * 50_000)
    folder.metrics.write_text(
        "\n".join(["[" * 10**5, " " * 2**24 + "{}", json.dumps(scored(9, 1))])
    )
    assert list(read_lines(folder.metrics)) == [scored(9, 1)]
    assert read_history(folder)["episodes"]["return"].values.tolist() == [2]
    assert plot(find_runs([tmp_path])[0], tmp_path / "p.svg") == []
    assert (tmp_path / "p.svg").stat().st_size < 50_000
