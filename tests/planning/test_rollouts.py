"""More copies share the steps of the usual ones, so that batches and updates stay the same."""

import pytest

from repertory.config.draft import Draft
from repertory.errors import InputError
from repertory.planning.preflight import prepare
from repertory.planning.resolve import resolve, stored_plan
from repertory.planning.rollouts import most_copies
from repertory.runs.edits import continuation
from tests.builders import draft_for, plan_for
from tests.learner.test_loop import new_folder

REINFORCE = "examples/reinforce.py:REINFORCE"
CLASSIC_PPO = {"algo": "ppo", "defaults": "classic"}


@pytest.fixture(scope="module")
def spaces():
    return plan_for("Match", {"actions": "discrete"}).spaces


def planned(spaces, copies=None, warnings=None, vector_size=None, is_slow=False, **keys):
    draft = draft_for("Toy", **keys, **({"collect__streams": copies} if copies else {}))
    warn = (warnings if warnings is not None else []).append
    return resolve(draft, spaces, vector_size, is_slow=is_slow, on_warning=warn)


@pytest.mark.parametrize("is_slow", [False, True])
@pytest.mark.parametrize(
    "keys",
    [
        {"algo": "ppo"},
        {"algo": "ppo", "network__lstm": 8},
        {"algo": "ppo", "replay__shards": 2},
        {"algo": "ppo", "collect__balanced": True},
        {"algo": "a2c"},
        {"algo": "impala"},
        {"algo": REINFORCE},
    ],
    ids=str,
)
def test_on_policy_batch_does_not_follow_the_copies(spaces, keys, is_slow):
    usual = planned(spaces, **keys).layout.fetch_rows
    for copies in (64, 256, 1024, 4096):
        assert planned(spaces, copies, is_slow=is_slow, **keys).layout.fetch_rows == usual
    for copies in (50, 100, 768, 1500):
        plan = planned(spaces, copies, is_slow=is_slow, **keys)
        assert plan.layout.fetch_rows == pytest.approx(usual, rel=0.35)
        assert stored_plan(plan.config.model_dump_json(), spaces.json).layout == plan.layout


@pytest.mark.parametrize(
    ("keys", "copies", "length", "rollouts"),
    [
        ({"algo": "ppo"}, 8, 64, None),
        ({"algo": "ppo"}, 256, 8, None),
        ({"algo": "ppo"}, 4096, 4, 512),
        ({"algo": "ppo", "network__gru": 8}, 256, 32, 32),
        ({"algo": REINFORCE}, 256, 128, 32),  # It has no critic to bootstrap from.
        ({"algo": "ppo", "collect__block_length": 50}, 256, 50, None),
        ({"algo": "ppo", "collect__rollouts": 64}, 256, 32, 64),
        ({"algo": "ppo", "lockstep": True}, 256, 64, None),
        ({"algo": "dqn"}, 64, 8, None),
        ({"algo": "dqn"}, 512, 6, None),  # Twice the three rows that it shares with the next.
        ({"algo": "dqn", "steps": 110_000}, 512, 2, None),  # A hundredth of the budget.
        ({"algo": "dqn", "network__gru": 8}, 64, 32, None),
    ],
    ids=str,
)
def test_blocks_shorten_as_far_as_they_can_and_chosen_keys_hold(
    spaces, keys, copies, length, rollouts
):
    collect = planned(spaces, copies, **keys).config.collect
    assert (collect.streams, collect.block_length, collect.rollouts) == (copies, length, rollouts)


def test_vector_environment_shortens_rollouts_and_keeps_its_slots(spaces):
    collect = planned(spaces, vector_size=2048).config.collect
    assert (collect.slots, collect.block_length, collect.rollouts) == (4, 4, 2048)


def test_game_of_turns_keeps_as_many_moves_for_each_agent():
    plan = plan_for("pettingzoo.classic.tictactoe_v3:env", collect__streams=1024)
    assert (plan.config.collect.block_length, plan.layout.fetch_rows) == (2 * 4, 2048)


def test_classic_ppo_refreshes_advantages_only_where_copies_made_rollouts_brief(spaces):
    def refreshes(copies, **keys):
        return planned(spaces, copies, **CLASSIC_PPO, **keys).settings.refresh_advantages

    assert refreshes(256)
    assert not refreshes(128)
    assert not refreshes(64, collect__block_length=16)
    assert not refreshes(256, collect__block_length=32)
    assert not refreshes(256, algo__refresh_advantages=False)


@pytest.mark.parametrize(
    ("keys", "copies", "text"),
    [
        ({"algo": "ppo"}, 2048, None),
        ({"algo": "dqn"}, 1024, None),
        ({"algo": "a2c"}, 64, None),
        ({"algo": "a2c"}, 256, "Only 64 of the 256 copies step at a time"),
        ({"algo": "ppo", "network__lstm": 8}, 256, "a rollout of 32 steps lasts 8 batches"),
        ({"algo": "ppo", "collect__block_length": 128}, 1024, "send 131,072 steps at a time"),
    ],
    ids=str,
)
def test_cost_that_cannot_be_helped_is_named(spaces, keys, copies, text):
    planned(spaces, copies, warnings := [], **keys)
    assert [text in warning for warning in warnings] == ([True] if text else [])


@pytest.mark.parametrize(
    ("keys", "problem"),
    [
        ({"algo": "dqn"}, "not on-policy"),
        ({"lockstep": True}, "lockstep"),
        ({"collect__streams": 8}, "at most the 8 of collect.streams"),
        ({"collect__slots": 1}, "a multiple of the 32 copies"),
    ],
)
def test_rollouts_that_make_no_batch_are_refused(spaces, keys, problem):
    with pytest.raises(InputError, match=f"collect.rollouts .*{problem}"):
        planned(spaces, collect__rollouts=16, **keys)


@pytest.mark.parametrize(
    ("keys", "lengths"),
    [
        ({"algo": "ppo"}, [64, 4, 32]),
        (CLASSIC_PPO, [128, 4, 64]),
        ({"algo": "ppo", "collect__block_length": 20}, [20, 20, 20]),
        ({"algo": "sac"}, [64, 64, 64]),  # Its buffer holds blocks of that length.
    ],
    ids=str,
)
def test_resume_with_other_copies_keeps_the_batch_unless_the_length_is_fixed(
    tmp_path, keys, lengths
):
    folder, given = new_folder(tmp_path), draft_for("Toy", **keys)
    prepared = prepare(given)
    prepared.settle(folder, given)
    found = [prepared.plan.config.collect.block_length]
    for copies in (2048, 64):
        (changes := Draft()).assign([f"collect.streams={copies}"])
        prepared = prepare(continuation(folder, changes), folder)
        prepared.settle(folder, changes)
        found.append(prepared.plan.config.collect.block_length)
        if keys == {"algo": "ppo"}:
            assert prepared.plan.layout.fetch_rows == 2048
        if keys == CLASSIC_PPO:
            assert prepared.plan.settings.refresh_advantages == (copies == 2048)
    assert found == lengths


@pytest.mark.parametrize(
    ("keys", "most"),
    [
        ({"algo": "a2c"}, 64),
        ({"algo": REINFORCE}, 32),
        ({"algo": "ppo", "network__lstm": 8}, 128),
        ({"algo": "dqn", "collect__block_length": 100}, 500),
    ],
    ids=str,
)
def test_most_copies_that_check_may_advise_are_the_most_without_a_warning(spaces, keys, most):
    assert most_copies(planned(spaces, **keys)) == most
    for copies in (most, 2 * most):
        planned(spaces, copies, warnings := [], **keys)
        assert bool(warnings) == (copies > most)
