"""Each update is one graph with static shapes, whose replay learns exactly what the code does."""

import numpy as np
import pytest
import torch

from repertory.agent.acting import snapshot
from repertory.extend.gradient_trainer import GradientTrainer
from repertory.extend.interface import Clock
from repertory_learner.hardware.transfer import to_batch
from repertory_learner.training import Training
from tests.accelerate.cpu_recorder import Tape, TapeRecorder
from tests.algorithms.settings import SETTINGS, actions_for
from tests.builders import CPU, Rollout, a_batch, plan_for, windows_in

UPDATES = 7
FEW = {"algo__updates_per_fetch": 3, "algo__batch_size": 16}
PERIODS = {"td3": FEW, "ddpg": FEW, "sac": FEW, "dqn": FEW | {"algo__target_period": 6}}
PERIODS["ppo"] = {"algo__passes": 2, "algo__minibatch_size": 16, "collect__block_length": 8}
GAME = "mpe/simple_speaker_listener-v4"
SHORT = {"collect__streams": 2, "collect__block_length": 16}


def check_replays(plan, variants=1, spare=()):
    eager, graphed, recorder = Training(plan, CPU), Training(plan, CPU), TapeRecorder()
    trainers = [part for part in graphed.trainer.modules() if isinstance(part, GradientTrainer)]
    for trainer in trainers:
        trainer._accelerated_fit.recorder = recorder
    rollout, rng, updates = Rollout(plan), np.random.default_rng(0), {eager: [], graphed: []}
    for number in range(UPDATES):
        windows = windows_in(rollout.segments(), plan.layout)
        batch = to_batch(rng.choice(windows, plan.layout.spec.fetch_windows), plan, CPU)
        for training, made in updates.items():
            if number == UPDATES - 2:
                training.roll_back(Training(plan, CPU).checkpoint())
            torch.manual_seed(number)
            done = training.counters.updates
            clock = Clock(number / UPDATES, done, 100 * number, is_spare=number in spare)
            made.append(vars(training.learn(batch, clock)))
    torch.testing.assert_close(updates[graphed], updates[eager], rtol=0, atol=0)
    np.testing.assert_equal(snapshot(graphed.trainer), snapshot(eager.trainer))
    assert recorder.recordings == variants * len(trainers)
    assert recorder.replays == (UPDATES - 2 * variants) * len(trainers) > 0


@pytest.mark.parametrize("algo", SETTINGS)
@pytest.mark.parametrize(("env", "network"), [("Match", {}), ("Lamp", {"network__lstm": 4})])
def test_replay_follows_the_batch_the_schedule_and_a_roll_back(algo, env, network):
    keys = SETTINGS[algo] | PERIODS.get(algo, {}) | network | {"algo__schedule": "linear"}
    plan = plan_for(env, {"actions": actions_for(algo)}, **keys)
    check_replays(plan, 2 if algo == "dqn" else getattr(plan.settings, "policy_delay", 1))


@pytest.mark.parametrize("memory", ["gru", "transformer"])
def test_replay_follows_shifts_quantiles_and_residual_heads(memory):
    keys = {"algo__random_shift": 1, "algo__quantiles": 3, "network__head": "residual"}
    keys |= SETTINGS["dqn"] | PERIODS["dqn"] | {"network__hidden": [8, 8], f"network__{memory}": 4}
    check_replays(plan_for("Lamp", **keys), 2)


@pytest.mark.parametrize(("share", "variants"), [(0.5, 2), (0, 1)])
def test_spare_updates_have_their_own_recording_if_they_imagine(share, variants):
    keys = SETTINGS["sac"] | FEW | {"algo__policy_delay": 1, "algo__imagined_share": share}
    check_replays(plan_for("Match", **keys), variants, spare=(1, 2, 4, 6))


def test_replay_follows_masks():
    check_replays(plan_for("Forbidden", **SETTINGS["ppo"] | PERIODS["ppo"]))


@pytest.mark.parametrize(("algo", "keys"), [("maddpg", FEW), ("mappo", {"algo__passes": 1})])
def test_replay_of_a_team(algo, keys):
    keys = keys | SHORT | {"agents__policies": "independent", "network__hidden": [8]}
    check_replays(plan_for(GAME, algo__name=algo, **keys))


@pytest.mark.parametrize(
    "work", [lambda x: x.sum().item(), lambda x: x[x > 0], lambda x: x * torch.tensor(2.0)]
)
def test_tape_refuses_what_a_cuda_graph_cannot_hold(work):
    ones = torch.ones(2)
    with pytest.raises(AssertionError, match="needs the host"), Tape():
        work(ones)


@pytest.mark.parametrize(("done", "due"), [(0, (2, 5)), (2, (0, 3, 6)), (7, (1, 4))])
def test_periods_run_on_from_update_to_update(done, due):
    plan = plan_for("Match", algo__name="td3", algo__policy_delay=3, algo__updates_per_fetch=7)
    training = Training(plan, CPU)
    training.learn(a_batch(plan), Clock(0, done, 0))
    assert tuple(filter(training.trainer.is_due, range(7))) == due
    assert training.trainer.policy_optimizer.steps == len(due)
