"""Promises about where things are in the source."""

import re
from pathlib import Path

import pytest

from repertory.config.draft import Draft

ROOT = Path(__file__).parents[1]


def files_with(pattern):
    folders = ("repertory", "actor", "learner", "replay")
    sources = [path for folder in folders for path in (ROOT / folder).rglob("*.py")]
    return {str(p.relative_to(ROOT)) for p in sources if re.search(pattern, p.read_text())}


def test_root_holds_only_the_public_face():
    names = {path.stem for path in (ROOT / "repertory").glob("*.py")}
    assert names == {"__init__", "__main__", "api", "errors"}


def test_one_place_decides_between_one_agent_and_several():
    """A game's own code may still test for a game's classes."""
    asks = (
        r"isinstance\(.*Team|kind_of\(.*\) is|\bany\([\w.]*names\)|len\([\w.]*spaces\.names\) *[>=]"
    )
    games = {"spaces/game.py", "multi_agent/plan.py", "envs/step/multi_agent.py"}
    assert files_with(asks) - {f"repertory/{path}" for path in games} == {
        "repertory/planning/kinds.py",
        "actor/repertory_actor/outside/wire.py",  # In the protocol, a lone agent has no name.
    }


@pytest.mark.parametrize(
    ("home", "names"),
    [
        ("hindsight", "(?i)hindsight"),
        ("demonstrations", "(?i)demonstration"),
        ("symmetry", "(?i)symmetr"),
        ("curiosity", "(?i)curiosity"),
        ("reward_scaling", r"reward_scaling|RewardScaling|\.normalize\.reward"),
    ],
)
def test_transform_is_named_by_at_most_four_other_files(home, names):
    found = files_with(names)
    own = {path for path in found if path.startswith(f"repertory/transforms/{home}")}
    assert own
    assert len(found - own) <= 4


def test_there_is_one_atomic_write():
    assert files_with(r"os\.fsync") == {"repertory/system/files.py"}


def test_config_is_validated_once_until_it_changes():
    draft = Draft.read("cartpole-ppo")
    first = draft.config
    assert draft.config is first
    draft.assign(["seed=7"])
    assert (first.seed, draft.config.seed) == (0, 7)
