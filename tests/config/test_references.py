"""Every key that names the user's code gets the same care."""

import pytest

from repertory.config import trust
from repertory.config.draft import Draft
from repertory.config.kept_code import with_code
from repertory.config.relocation import relocations


@pytest.fixture
def draft(tmp_path):
    (folder := tmp_path / "project").mkdir()
    (folder / "mine.py").write_text("class Shaped: ...\n")
    (folder / "run.yaml").write_text(
        "env: CartPole-v1\n"
        "transforms: [mine.py:Shaped, {id: mine.py:Shaped, kwargs: {password: hunter2}}]\n"
    )
    return Draft.read(folder / "run.yaml")


def test_transforms_are_found_beside_the_config_and_lose_their_secrets(draft, tmp_path):
    first, second = draft.config.transforms
    assert first.id == second.id == f"{tmp_path}/project/mine.py:Shaped"
    assert "hunter2" not in draft.config.model_dump_json()
    assert second.arguments == {"password": "hunter2"}


def test_transforms_are_kept_and_need_trust_but_not_for_loading_a_policy(draft):
    values = with_code(draft.values, ["environment"])
    assert values["code"]["environment"]["files"] == ["mine.py"]
    (claim,) = trust.all_claims(values, None)
    assert "mine.py:Shaped" in claim.shown
    assert not trust.policy_claims(values, None)


def test_transforms_are_found_again_after_a_move(draft, tmp_path):
    moved = (tmp_path / "project").rename(tmp_path / "moved")
    found = relocations(draft.values, moved / "run" / "config.yaml")["transforms"]
    assert [found[0], found[1]["id"]] == [f"{moved}/mine.py:Shaped"] * 2
