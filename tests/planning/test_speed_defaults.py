"""What makes a new run fast, and that a stored run stays as it was."""

import json

import pytest

from repertory.planning.resolve import stored_plan
from tests.builders import plan_for


def choices(plan):
    return plan.config.compile, plan.config.precision, plan.layout.spec.compressed


@pytest.mark.parametrize(
    ("name", "keys", "expected"),
    [
        ("CartPole-v1", {}, ("auto", "auto", False)),
        ("ALE/Pong-v5", {}, ("auto", "auto", True)),
        ("ALE/Pong-v5", {"replay__compressed": False}, ("auto", "auto", False)),
        ("CartPole-v1", {"defaults": "Classic"}, ("auto", "float32", False)),
    ],
)
def test_new_run(name, keys, expected):
    assert choices(plan_for(name, **keys)) == expected


def test_stored_config_without_the_keys_is_eager_exact_and_plain():
    plan = plan_for("ALE/Pong-v5")
    old = plan.config.model_dump(mode="json", exclude={"defaults", "compile", "precision"})
    del old["replay"]["compressed"]
    assert choices(stored_plan(json.dumps(old), plan.spaces.json)) == (False, "float32", False)
