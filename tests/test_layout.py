"""Promises about where things are in the source."""

import re
from pathlib import Path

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
    """A game's own classes may still ask whether another object is of their kind."""
    games = {"repertory/spaces/game.py", "repertory/multi_agent/plan.py"}
    assert files_with(r"isinstance\(.*Team") - games == {"repertory/planning/kinds.py"}


def test_there_is_one_atomic_write():
    assert files_with(r"os\.fsync") == {"repertory/system/files.py"}


def test_config_is_validated_once_until_it_changes():
    draft = Draft.read("cartpole-ppo")
    first = draft.config
    assert draft.config is first
    draft.assign(["seed=7"])
    assert (first.seed, draft.config.seed) == (0, 7)
