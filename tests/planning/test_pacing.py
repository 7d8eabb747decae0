"""Where copies run, and whether they wait for each other."""

import json

import pytest

from repertory.config.draft import Draft
from repertory.config.upgrade import upgrade
from repertory.errors import InputError
from repertory.planning.resolve import resolve, stored_plan
from tests.builders import plan_for, slow_toy


@pytest.mark.parametrize(
    ("keys", "balanced"),
    [
        ({"algo": "ppo"}, False),
        ({"algo": "sac"}, False),
        ({"algo": "a2c"}, True),
        ({"algo__max_lag": 0}, True),
        ({"lockstep": True}, True),
        ({"collect__balanced": True}, True),
    ],
)
def test_arrival_order_is_the_default_where_it_keeps_every_promise(keys, balanced):
    plan = plan_for("Toy", **keys)
    assert plan.config.collect.balanced == balanced != plan.layout.spec.in_arrival_order


@pytest.mark.parametrize(
    ("keys", "workers", "slots"),
    [
        ({}, True, 32),
        ({"collect__slots": 2}, True, 2),
        ({"collect__workers": False, "collect__slots": 2}, False, 2),
        ({"lockstep": True}, False, 4),
    ],
)
def test_environment_that_waits_gets_a_worker_and_a_slot_for_each_copy(keys, workers, slots):
    collect = plan_for(slow_toy("Waiting"), **keys).config.collect
    assert (collect.workers, collect.slots) == (workers, slots)


def test_stored_config_without_the_keys_is_balanced_and_has_no_workers():
    plan = plan_for("Toy")
    stored = plan.config.model_dump_json(exclude={"collect": {"balanced", "workers"}})
    collect = stored_plan(stored, plan.spaces.json).config.collect
    assert (collect.balanced, collect.workers) == (True, False)
    resumed = resolve(Draft(upgrade(json.loads(stored))), plan.spaces, resumed=True, is_slow=True)
    assert (resumed.config.collect.balanced, resumed.config.collect.workers) == (True, False)


def test_queue_that_is_too_small_for_arrival_order_is_refused_with_both_cures():
    with pytest.raises(InputError, match=r"Raise it to 8,192 .* set collect\.balanced to true"):
        plan_for("Toy", replay__rows=2 * 32 * 64)
    assert plan_for("Toy", replay__rows=2 * 32 * 64, collect__balanced=True).layout.is_queue


def test_lockstep_refuses_arrival_order():
    with pytest.raises(InputError, match=r"collect\.balanced"):
        plan_for("Toy", lockstep=True, collect__balanced=False)
