"""Who gets a ceiling for spare updates, and what becomes of a stored one."""

import dataclasses

import pytest
from gymnasium.spaces import Box, Discrete

from repertory.algorithms import td3
from repertory.config.draft import Draft
from repertory.config.files import to_yaml
from repertory.errors import InputError
from repertory.planning.resolve import resolve
from repertory.spaces.agent import Spaces

KEY = "algo.max_updates_per_step"
VECTORS = Spaces.of(Box(-1, 1, (3,)), Box(-1, 1, (1,)))
IMAGES = Spaces.of(Box(0, 255, (36, 36, 3), "uint8"), Box(-1, 1, (1,)))
CHOICES = Spaces.of(Box(-1, 1, (3,)), Discrete(2))


def resolved(*sets, source=None, spaces=VECTORS, resumed=False):
    draft = Draft.read(source)
    draft.assign(sets if source else ["env=Task-v0", "algo=sac", *sets])
    return resolve(draft, spaces, resumed=resumed)


def ceiling(*sets, **options):
    return resolved(*sets, **options).settings.max_updates_per_step


def test_default_is_four_times_the_ratio_or_what_the_algorithm_says():
    assert (ceiling(), ceiling("algo=td3"), ceiling(spaces=IMAGES)) == (8, 4, 0.5)
    plan = resolved("algo=dqn", spaces=CHOICES)
    assert (plan.settings.max_updates_per_step, plan.spare_fetches) == (1, 3)
    assert plan.origins[KEY] == "rule: a learner that would idle updates more"


@pytest.mark.parametrize(
    "key", ["algo.updates_per_step=1", "lockstep=true", "defaults=classic", f"{KEY}=null"]
)
def test_there_is_none_with(key):
    assert (ceiling(key), resolved(key).spare_fetches) == (None, 0)


def test_presets_ratio_is_kept_unless_the_user_gives_a_ceiling():
    assert ceiling(source="pendulum-td3") is None
    assert ceiling(f"{KEY}=3", source="pendulum-td3") == 3


def test_algorithm_that_does_not_ask_gets_none(monkeypatch):
    monkeypatch.setattr(td3, "ALGORITHM", dataclasses.replace(td3.ALGORITHM, spare_factor=None))
    assert ceiling("algo=td3") is None


def test_ceiling_that_cannot_work_is_refused():
    with pytest.raises(InputError, match=r"is 1.5, below the 2 of algo.updates_per_step. Raise"):
        resolved(f"{KEY}=1.5", "algo.updates_per_step=2")
    with pytest.raises(InputError, match="has no effect in lockstep"):
        resolved(f"{KEY}=4", "lockstep=true")


@pytest.mark.parametrize("resumed", [False, True])
def test_stored_ceiling_lasts_until_the_ratio_is_set(tmp_path, resumed):
    values = resolved("collect.balanced=true").config.model_dump(mode="json")
    (path := tmp_path / "config.yaml").write_text(to_yaml(values))
    stored = {"source": path, "resumed": resumed}
    assert ceiling(**stored) == 8
    assert ceiling("algo.updates_per_step=3", **stored) is None
    assert ceiling("algo.updates_per_step=3", f"{KEY}=8", **stored) == 8
    assert ceiling("lockstep=true", **stored) is None

    del values["algo"]["max_updates_per_step"]  # As an earlier release stored it.
    path.write_text(to_yaml(values))
    assert ceiling(**stored) is None


def test_ceiling_in_the_users_own_file_outlasts_another_ratio(tmp_path):
    (path := tmp_path / "config.yaml").write_text(
        f"env: Task-v0\nalgo: {{name: sac, {KEY[5:]}: 16}}"
    )
    assert ceiling("algo.updates_per_step=3", source=path) == 16
