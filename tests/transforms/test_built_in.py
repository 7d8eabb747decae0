"""Each method reaches a tiny task's optimum, and the same run without it does not."""

import numpy as np
import pytest
import torch

import repertory
from repertory.errors import InputError
from repertory.experience.rows import FIRST, STEP, TERMINATED, TRUNCATED
from repertory.transforms.hindsight import relabelling as hindsight
from repertory.transforms.hindsight.relabelling import ACHIEVED, DESIRED, GOALS, GoalRules
from repertory_learner.training import Training
from tests.builders import CPU, a_batch, fit, plan_for, score_of, sparse_toy
from tests.learning import Above, assert_learns
from tests.sparse_toys import Lock

SMALL = {"collect": {"streams": 8, "block_length": 32}, "network": {"hidden": [64, 64]}}
QUICK = {"warmup_steps": 0, "learning_rate": 0.003, "gamma": 0.8, "batch_size": 128}
DQN = {"name": "dqn", **QUICK, "epsilon_decay_steps": 500, "target_period": 16, "n_step": 1}
ROW = [(ACHIEVED, "f4"), (DESIRED, "f4"), (GOALS, "f4", 8), ("reward", "f4"), ("flags", "u1")]


def rows_of(flags, desired=-1):
    """Each row has achieved its own number."""
    rows = np.zeros((1, len(flags)), ROW)
    rows["flags"], rows[ACHIEVED], rows[DESIRED] = flags, range(len(flags)), desired
    return rows


def opens(training):
    return score_of(training, 1)


def assert_only_the_first_opens(helped, plain, fetches):
    """Returns the first one's training."""
    training, fetches = assert_learns(helped, fetches, 1, opens)
    assert opens(fit(plain, fetches)) == 0
    return training


def test_goals_are_later_rows_of_the_same_episode():
    rows = rows_of([STEP, STEP, TRUNCATED, STEP | FIRST, TERMINATED, STEP | FIRST, STEP, 0]).repeat(
        50, 0
    )
    hindsight.store_goals(rows, np.random.default_rng(0))
    found = [set(rows[GOALS][:, t].ravel().tolist()) for t in (0, 1, 3, 5, 6)]
    assert found == [{1, 2}, {2}, {4}, {6, 7}, {7}]


@pytest.mark.parametrize(
    ("goal", "desired", "rewards", "flags"),
    [
        (1, 3, [1, 0, 0], [STEP, TERMINATED, STEP, TERMINATED]),  # The new goal ends it early.
        (9, 3, [0, 0, 0], [STEP, STEP, STEP, TRUNCATED]),  # The old goal's end is none.
        (9, 7, [0, 0, 0], [STEP, STEP, STEP, TERMINATED]),  # A crash stays.
        (3, 7, [0, 0, 1], [STEP, STEP, STEP, TERMINATED]),
    ],
)
def test_rewards_and_ends_follow_the_new_goal(goal, desired, rewards, flags):
    windows = rows_of([STEP, STEP, STEP, TERMINATED], desired).repeat(1000, 0)
    windows[GOALS] = goal
    new = hindsight.relabelled(windows, GoalRules(np.equal, np.equal), np.random.default_rng(0))
    changed = new[(new[DESIRED] == goal).all(1)]
    assert 750 < len(changed) < 850
    assert (changed["reward"][:, :3] == rewards).all()
    assert (changed["flags"] == flags).all()
    assert (new[new[DESIRED][:, 0] != goal] == windows[0]).all()


@pytest.mark.slow
def test_hindsight_flips_the_bits():
    algo = {
        "name": "dqn",
        **QUICK,
        "n_step": 2,
        "epsilon_decay_steps": 2000,
        "updates_per_fetch": 32,
    }
    helped, plain = (
        plan_for(sparse_toy("Bits"), algo=algo, replay__hindsight=x, **SMALL) for x in (True, False)
    )
    _, fetches = assert_learns(helped, 70, Above(0.7), lambda training: score_of(training, 50))
    assert score_of(fit(plain, fetches), 50) < 0.2


@pytest.mark.slow
@pytest.mark.parametrize("algo", [{"name": "ppo", "learning_rate": 0.003}, DQN])
def test_curiosity_opens_the_lock(algo):
    plans = (plan_for(sparse_toy("Lock"), algo=algo, curiosity=x, **SMALL) for x in (True, False))
    curious = assert_only_the_first_opens(*plans, 50)
    assert set(curious.counters.recent_returns) <= {0, 1}


def test_curiosity_survives_a_resume():
    training = fit(plan_for("Match", curiosity=True, **SMALL), 2)
    resumed, seen = Training(training.plan, CPU, training.checkpoint()), torch.randn(5, 1)
    before, after = training.transforms["curiosity"], resumed.transforms["curiosity"]
    assert torch.equal(after.errors(seen), before.errors(seen))
    assert after.deviation == before.deviation > 0


@pytest.mark.slow
@pytest.mark.parametrize(("algo", "fetches"), [("ppo", 3), ({"name": "dqn", **QUICK}, 40)])
def test_one_demonstration_opens_the_lock(tmp_path, algo, fetches):
    episode = {"observations": range(11), "actions": Lock.CODE, "rewards": [0] * 9 + [1]}
    spaces, path = (Lock.observation_space, Lock.action_space), tmp_path / "lock.npz"
    repertory.save_demonstrations(path, [episode | {"terminated": True}], *spaces)
    shown = {"demonstrations": str(path)} | ({"cloning_steps": 100} if algo == "ppo" else {})
    plans = (plan_for(sparse_toy("Lock"), algo=algo, **keys, **SMALL) for keys in (shown, {}))
    assert_only_the_first_opens(*plans, fetches)


@pytest.mark.parametrize("name", ["ppo", "a2c", "impala", "sac", "td3", "ddpg"])
def test_critic_learns_from_what_the_policy_never_sees(tmp_path, name):
    is_on_policy = name in ("ppo", "a2c", "impala")
    algo = {"name": name, "learning_rate": 0.01} | (
        {} if is_on_policy else {"warmup_steps": 0, "batch_size": 32}
    )
    keys = {"network": {"critic_only": ["truth"], "hidden": [16]}, "normalize__rewards": False}
    plan = plan_for(
        sparse_toy("Secret"), algo=algo, collect={"streams": 4, "block_length": 16}, **keys
    )
    training = fit(plan, 40 if is_on_policy else 5)
    assert training.latest_metrics["value_loss"] < 0.05  # Without the truth, it is 0.25 at best.

    batch, policy = a_batch(plan), training.policy
    outputs = policy.network(policy.encode(batch.inputs))
    assert torch.allclose(outputs, outputs[0].expand_as(outputs))
    training.checkpoint().save(tmp_path / "a.safetensors")
    loaded = repertory.load(tmp_path / "a.safetensors")
    assert list(loaded.observation_space) == ["seen"]
    assert loaded.act({"seen": [1]}) == loaded.act({"seen": [1], "truth": [1]})


@pytest.mark.slow
@pytest.mark.usefixtures("onnx_exporter")
def test_export_takes_no_hidden_key(command, tmp_path):
    import onnx

    plan = plan_for(sparse_toy("Secret"), network__critic_only=["truth"])
    Training(plan, CPU).checkpoint().save(tmp_path / "a.safetensors")
    command("export", "a.safetensors", "--onnx=a.onnx")
    assert [each.name for each in onnx.load("a.onnx").graph.input] == ["observation/seen"]


@pytest.mark.parametrize(
    ("name", "keys", "complaint"),
    [
        ("Bits", {"replay__hindsight": True}, "needs a replay buffer, which ppo lacks"),
        ("Secret", {"replay__hindsight": True, "algo": "sac"}, "achieved_goal and desired_goal"),
        (
            "Bits",
            {"replay__hindsight": True, "algo": "dqn", "network__gru": 4},
            "takes no recurrent",
        ),
        ("Lock", {"curiosity": True, "algo": "ga"}, "learns from steps"),
        ("Lock", {"algo": "bc"}, "Name them with `demonstrations`"),
        ("Lock", {"network__critic_only": ["a"]}, "needs a Dict observation"),
        ("Secret", {"network__critic_only": ["true"]}, "Did you mean truth?"),
        ("Secret", {"network__critic_only": ["seen", "truth"]}, "all that it could see"),
        ("Secret", {"network__critic_only": ["truth"], "algo": "es"}, "with a critic"),
    ],
)
def test_method_that_cannot_work_is_refused(name, keys, complaint):
    with pytest.raises(InputError, match=complaint):
        plan_for(sparse_toy(name), **keys)
