"""Arguments that JSON cannot hold, and the words of other libraries."""

import math
import re
from pathlib import Path

import numpy as np
import pytest

import repertory
from repertory.config import foreign_keys
from repertory.config.draft import Draft
from repertory.config.files import to_yaml
from repertory.envs.make.factory import EnvFactory
from repertory.errors import InputError
from tests.builders import copies_of, draft_for, plan_for, shaped_toy
from tests.docs.test_migrating import config_keys

GIVEN = {
    "size": (3, (4, [5])),
    "folder": Path("maps/a b"),
    "rate": np.float32(0.1),
    "count": np.uint8(7),
    "limit": -math.inf,
    "prices": {1: "one", (2, 3): {"nan": math.nan}},
    "grid": np.array([[1, math.inf]], np.float16),
    "empty": np.zeros((0, 2), np.int8),
    "tags": {"a"},
    "key": b"\0\xff",
    "plain": {"a": [1, 2.0, None, "0.25"]},
}


def received(draft):
    return EnvFactory(draft.config.env).make(0, 1).unwrapped.arguments


@pytest.mark.parametrize("way", ["overrides", "Config"])
def test_environment_gets_what_was_given_also_from_the_stored_config(way, tmp_path):
    draft = draft_for(shaped_toy("Given"), GIVEN)
    if way == "Config":
        draft = Draft.read(repertory.Config(env={"id": shaped_toy("Given"), "kwargs": GIVEN}))
    (tmp_path / "c.yaml").write_text(to_yaml(draft.config.model_dump(mode="json")))
    for each in (draft, Draft.read(tmp_path / "c.yaml")):
        assert repr(received(each)) == repr(GIVEN)


def test_flags_can_give_them_and_replace_one_kind_with_another():
    draft = draft_for(shaped_toy("Given"), {"a": {"$path": "x"}})
    draft.assign(["env.kwargs.a={$tuple: [1]}", "env.kwargs.b={1: .inf}"])
    assert received(draft) == {"a": (1,), "b": {1: math.inf}}


@pytest.mark.parametrize(
    "value", [{"$tuple": 3}, {"$numpy": {"dtype": "object", "value": 1}}, np.zeros(10**6), object()]
)
def test_what_cannot_be_stored_is_refused_by_its_key(value):
    with pytest.raises(InputError, match=r"env\.kwargs\.a must"):
        draft_for("Toy", {"a": value}).config  # noqa: B018


@pytest.mark.parametrize(
    ("wrapper", "kwargs", "space"),
    [
        ("ReshapeObservation", {"shape": [1, 3]}, "Box((1, 3), float32), actions Box((1,)"),
        ("DtypeObservation", {"dtype": "float64"}, "Box((3,), float64)"),
        ("RescaleObservation", {"min_obs": [0, 0, -2], "max_obs": [1, 1, 2]}, "Box((3,), float32)"),
        ("RescaleAction", {"min_action": [0], "max_action": [1]}, "actions Box((1,), float32)"),
        ("DiscretizeObservation", {"bins": [2, 3, 4]}, "observations Discrete(24)"),
        ("DiscretizeAction", {"bins": [5]}, "actions Discrete(5)"),
        ("StickyAction", {"repeat_action_probability": 0.5, "repeat_action_duration": [1, 2]}, ""),
    ],
)
def test_gymnasiums_wrappers_take_plain_values(wrapper, kwargs, space):
    copies = copies_of("Pendulum-v1", env__wrappers=[{"id": wrapper, "kwargs": kwargs}])
    copies.reset([0])
    copies.step(np.zeros((1, *copies.spaces.action.shape), copies.spaces.action.dtype))
    assert space in str(copies.spaces)
    assert copies.faults.drain() == []


@pytest.mark.parametrize(
    ("algo", "theirs", "ours"),
    [
        ("ppo", "algo.n_steps", "collect.block_length"),
        ("dqn", "algo.n_steps", "algo.n_step"),
        ("ppo", "algo.ent_coef", "algo.entropy_weight"),
        ("sac", "algo.ent_coef", "algo.initial_temperature"),
        ("ppo", "n_epochs", "algo.passes"),
        ("ppo", "algo.batch_size", "algo.minibatch_size"),
        ("ppo", "LR", "algo.learning_rate"),
        ("td3", "algo.buffer_size", "replay.rows"),
    ],
)
def test_key_of_another_library_is_answered_with_ours(algo, theirs, ours):
    with pytest.raises(InputError, match=re.escape(f"unknown key {theirs}. Did you mean {ours}?")):
        plan_for("Toy", algo__name=algo, **{theirs: 1})


def test_every_answer_is_a_key():
    assert foreign_keys._OURS.keys() <= config_keys()
