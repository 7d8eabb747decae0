import dataclasses

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from repertory.agent.acting import snapshot
from repertory.experience.rows import is_step
from repertory.extend import n_step_returns, transition_minibatches, window_errors
from repertory_learner.hardware.transfer import to_batch
from repertory_learner.training import Training
from tests.algorithms.settings import RAW, SETTINGS, actions_for
from tests.builders import CPU, Rollout, a_batch, plan_for, windows_in

OFF_POLICY = ["dqn", "ddpg", "td3", "sac"]
ROWS = st.lists(
    st.sampled_from(["step", "step", "lost", "terminated", "truncated"]), min_size=6, max_size=12
)


@given(ROWS, st.integers(1, 5))
def test_n_step_returns_match_a_plain_loop(kinds, n):
    reward = torch.arange(1.0, len(kinds) + 1)
    step, terminated = (
        torch.tensor([[k in (kind, "lost")] for k in kinds]) for kind in ("step", "terminated")
    )
    total, discount, reach = n_step_returns(reward[:, None], step, terminated, 0.9, n)
    for t in range(len(kinds) - n):
        end = t
        while end < t + n and (kinds[end] == "step" or (kinds[end], end) == ("lost", t)):
            end += 1
        assert total[t].item() == pytest.approx(
            sum(0.9 ** (k - t) * (k + 1) for k in range(t, end))
        )
        is_over = kinds[end] in ("terminated", "lost")
        assert discount[t].item() == pytest.approx(0.9 ** (end - t) * (not is_over))
        assert reach[t] == end


@pytest.mark.parametrize("lstm", [None, 4])
@pytest.mark.parametrize("ending", ["truncated", "terminated"])
def test_n_step_transitions_stop_at_the_end_of_their_episode(ending, lstm):
    """Step t shows t and pays t, and episodes have 5 steps."""
    keys = {"algo__n_step": 3, "algo__gamma": 0.5, "network__lstm": lstm, **SETTINGS["td3"]}
    plan = plan_for("Counting", {"ending": ending}, **keys)
    rollout, seen = Rollout(plan), set()
    windows = np.resize(windows_in(rollout.segments(), plan.layout), (256, plan.layout.window.rows))
    for part in transition_minibatches(to_batch(windows, plan, CPU), plan.settings, plan.policy()):
        now, later = (features[:, 0] for features in part.encode())
        table = torch.stack([now, later, part.reward, part.discount], dim=1)[part.weight > 0]
        seen |= set(map(tuple, table.tolist()))
    alive = ending == "truncated"
    whole = {(0, 3, 1, 1 / 8), (1, 4, 2.75, 1 / 8), (2, 5, 4.5, alive / 8)}
    assert seen == whole | {(3, 5, 5, alive / 4), (4, 5, 4, alive / 2)}


@pytest.mark.parametrize(("n_step", "lstm"), [(1, None), (3, None), (3, 4)])
@pytest.mark.parametrize("ending", ["truncated", "terminated"])
def test_transitions_also_give_their_first_step_alone(ending, n_step, lstm):
    keys = {"algo__n_step": n_step, "algo__gamma": 0.5, "network__lstm": lstm, **SETTINGS["td3"]}
    plan, seen = plan_for("Counting", {"ending": ending}, **keys), set()
    for part in transition_minibatches(a_batch(plan), plan.settings, plan.policy()):
        step = part.one_step()
        columns = part.encode()[0][:, 0], step.features[:, 0], step.reward, step.discount
        seen |= set(map(tuple, torch.stack(columns, dim=1)[part.weight > 0].tolist()))
    last = (4, 5, 4, 0.5 if ending == "truncated" else 0)
    assert seen == {(t, t + 1, t, 0.5) for t in range(4)} | {last}


def test_sequences_priority_is_mostly_its_largest_error():
    keys = SETTINGS["td3"] | {"algo__updates_per_fetch": 2, "algo__batch_size": 4}
    plan = plan_for("Toy", {"length": 99}, network__lstm=4, **keys)
    errors = [torch.tensor([[1.0, -1, 1, 5]]), torch.tensor([[2.0, 2, 2, 2]])]
    result = window_errors(a_batch(plan), plan.settings, errors)
    assert result.tolist() == pytest.approx([0.9 * 5 + 0.1 * 2, 2])


def state_after(plan, batch):
    training = Training(plan, CPU)
    return training.learn(batch, training.clock()), snapshot(training.trainer)


@pytest.mark.parametrize("algo", OFF_POLICY)
def test_window_counts_by_its_importance_weight_and_reports_its_own_error(algo):
    keys = SETTINGS[algo] | {"network__critic_atoms": None}  # Any reward widens their range.
    plan = plan_for("Match", {"actions": actions_for(algo)}, **keys)
    batch = a_batch(plan)
    batch.weight[0, 70] = 0
    spoiled = dataclasses.replace(batch, reward=batch.reward.clone())
    spoiled.reward[0, 70] = 1000
    update, state = state_after(plan, spoiled)
    np.testing.assert_equal(state, state_after(plan, batch)[1])
    assert (update.errors > 900).nonzero().tolist() == [[70]]


@pytest.mark.parametrize("algo", OFF_POLICY)
def test_rows_of_a_sequence_that_are_no_steps_count_in_no_loss(algo):
    keys = SETTINGS[algo] | {"algo__updates_per_fetch": 2}
    plan = plan_for("Match", {"actions": actions_for(algo)}, network__lstm=4, **keys)
    windows = windows_in(Rollout(plan).segments(), plan.layout)[:32]
    _, clean = state_after(plan, to_batch(windows, plan, CPU))
    windows["reward"][~is_step(windows["flags"])] = 500
    windows["action"][~is_step(windows["flags"])] = 2
    np.testing.assert_equal(state_after(plan, to_batch(windows, plan, CPU))[1], clean)


@pytest.mark.parametrize(
    ("keys", "factor"),
    [
        ({"algo__schedule": "constant"}, 1),
        ({"algo__schedule": "linear", "steps": 400}, 0.75),
        ({"algo__schedule": "multiplicative", "algo__decay": 0.5}, 1 / 8),
    ],
)
@pytest.mark.parametrize("algo", ["a2c", "ddpg"])
def test_learning_rate_follows_its_schedule(algo, keys, factor):
    plan = plan_for("Match", **SETTINGS[algo], **keys)
    training = Training(plan, CPU)
    training.counters.env_steps, training.counters.updates = 100, 3
    update = training.learn(a_batch(plan), training.clock())
    assert update.metrics["learning_rate"] == pytest.approx(0.01 * factor)


@pytest.mark.parametrize("lstm", [None, 4])
def test_change_is_that_of_one_step_however_many_the_return_has(lstm):
    """Step t shows t, also as the last observation of an episode."""
    plan = plan_for("Counting", algo__n_step=3, network__lstm=lstm, **SETTINGS["td3"], **RAW)
    for part in transition_minibatches(a_batch(plan), plan.settings, plan.policy()):
        change = part.change_from(part.encode()[0])[:, 0]
        assert change.tolist() == (part.weight > 0).float().tolist()
