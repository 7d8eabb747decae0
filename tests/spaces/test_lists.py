"""Sequence observations, and the text and graphs that come with them."""

import numpy as np
import pytest
import torch

from repertory.errors import InputError, RunError
from repertory.planning.preflight import prepare
from tests.algorithms.settings import SETTINGS
from tests.builders import Rollout, draft_for, fit, plan_for, shaped_toy
from tests.learning import Above, assert_learns

SMALL = {"env__max_items": 5, "network__item_size": 16, "algo__gamma": 0.5}
JOBS = [{"urgent": 3, "weight": [10.0]}, {"urgent": 4, "weight": [700.0]}]


@pytest.mark.parametrize(
    ("name", "kwargs", "keys"),
    [
        ("Queue", {}, SETTINGS["ppo"]),
        ("Queue", {"stack": True}, SETTINGS["dqn"]),
        ("Queue", {}, SETTINGS["ppo"] | {"network__lstm": 4}),
        ("many", {"name": "Queue", "mode": "SameStep"}, SETTINGS["ppo"]),
        ("Duo", {"name": "Queue"}, SETTINGS["ppo"] | {"algo__name": "mappo"}),
        (
            "Network",
            {},
            SETTINGS["ppo"] | {"env__wrappers": ["repertory.demos.graphs:NodesAndEdges"]},
        ),
    ],
)
def test_learns_from_one_item_among_others(name, kwargs, keys):
    keys = keys | SMALL | {"algo__learning_rate": 0.003}  # At 0.01, about one run in 50 fails.
    assert_learns(plan_for(shaped_toy(name), kwargs, **keys), 20, Above(3.6))


def test_features_follow_the_items_and_not_their_order():
    policy = fit(plan := plan_for(shaped_toy("Queue"), **SETTINGS["ppo"], **SMALL), 2).policy
    (leaf,) = plan.spaces.leaves
    lists = [JOBS, JOBS[::-1], JOBS[:1], [*JOBS, JOBS[0]], []]
    rows = torch.from_numpy(np.stack([leaf.pick({"jobs": jobs}) for jobs in lists]))
    first, turned, *others = policy.torso.embed(policy.features({leaf.name: rows}))
    torch.testing.assert_close(first, turned)
    assert all((first - other).abs().max() > 0.1 and other.isfinite().all() for other in others)


def test_items_are_normalised_by_those_that_are_there():
    plan = plan_for(shaped_toy("Queue"), **SETTINGS["ppo"], **SMALL)
    weight = fit(plan, 6).policy.features.encoders[0].encoders[1]
    # A list has two random jobs on average, a third of them heavy, and half a marked one.
    heavy = (2 / 3 + 1 / 2) / 2.5
    assert weight.mean.item() == pytest.approx(100 + 800 * heavy, rel=0.1)
    assert weight.deviation.item() == pytest.approx(800 * (heavy * (1 - heavy)) ** 0.5, rel=0.05)


def test_list_past_the_limit_is_a_fault_that_names_the_key():
    rollout = Rollout(plan_for(shaped_toy("Queue"), **SETTINGS["ppo"], env__max_items=4))
    rollout.blocks()
    assert "lists 5 items, and env.max_items is 4" in rollout.faults()[0]
    with pytest.raises(RunError, match=r"env\.max_items is 1\."):
        plan_for(shaped_toy("Queue"), {"most": 10**4}, env__max_items=1)


def test_text_is_left_out_and_named():
    prepared = prepare(draft_for(shaped_toy("Queue")))
    assert [leaf.name for leaf in prepared.plan.spaces.leaves] == ["observation/jobs"]
    assert prepared.warnings == [
        "The policy is not shown observation/note, which is text. A wrapper can encode it."
    ]


def test_graph_is_refused_with_its_wrapper():
    with pytest.raises(InputError, match=r"repertory\.demos\.graphs:NodesAndEdges"):
        plan_for(shaped_toy("Network"))
