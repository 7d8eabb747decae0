"""Copies that disturb each other in one process get a worker each."""

import pytest

from repertory.errors import InputError
from repertory.planning import isolation
from repertory.planning.preflight import prepare
from tests.builders import draft_for, plan_for, quirky_toy


@pytest.fixture(autouse=True)
def toys_are_tried(monkeypatch):
    monkeypatch.setattr(isolation, "SOUND_PACKAGES", ())


@pytest.mark.parametrize(
    ("kwargs", "keys"), [({}, {"lockstep": True}), ({"second": "segfault"}, {})]
)
def test_copies_that_share_their_state_get_workers(kwargs, keys):
    prepared = prepare(draft_for(quirky_toy("OneWorld"), kwargs, **keys))
    assert prepared.plan.config.collect.workers is True
    assert "disturb each other" in prepared.notes[-1]


def test_such_copies_are_refused_where_workers_are_ruled_out():
    with pytest.raises(InputError, match=r"collect\.workers is false.*disturb each other"):
        plan_for(quirky_toy("OneWorld"), collect__workers=False)


def test_copies_that_share_only_generators_stay_in_one_process():
    assert plan_for(quirky_toy("Tombola"), lockstep=True).config.collect.workers is False


@pytest.mark.parametrize("name", ["CartPole-v1", "mpe/simple_spread-v4", "classic/tictactoe-v3"])
def test_environment_of_a_sound_package_is_not_tried(name, monkeypatch):
    monkeypatch.undo()
    monkeypatch.setattr(isolation, "copies_interfere", lambda *_: True)
    assert plan_for(name, collect__workers=False).config.collect.workers is False
