"""Takes each algorithm, transform and kind of game through a learner on any device."""

from pathlib import Path
from types import SimpleNamespace

import numpy as np
import torch

import repertory
from repertory.accelerate.packing import download
from repertory.agent.modes import Evolution, Offline
from repertory.v1.replay_pb2 import Fetch
from repertory_learner.modes.offline import OfflineSource
from repertory_learner.modes.online import OnlineSource
from repertory_learner.modes.session import Delivery
from repertory_learner.training import Training
from tests.builders import Rollout, game, plan_for, shaped_toy, sparse_toy, windows_in
from tests.toys import Match

TESTS = Path(__file__).parents[1]
HELPED = f"{TESTS}/corrected_toys.py:Helped"
BOX = {"actions": "box"}
STACK = {"id": "FrameStackObservation", "kwargs": {"stack_size": 2}}
PIXELS = {"env__wrappers": [STACK], "network__cnn": [{"channels": 2}], "network__cnn_size": 4}
SHORT = {"collect__streams": 2, "collect__block_length": 8}
PPO = {"algo__name": "ppo", "algo__passes": 1, **SHORT}
FEW = {"algo__updates_per_fetch": 2, "algo__batch_size": 8}
BUFFER = {"algo__warmup_steps": 0, "replay__prioritized": True, **FEW, **SHORT}
DQN = {"algo__name": "dqn", "algo__target_period": 2, **BUFFER}
SEQUENCES = {"algo__sequence_length": 2, "algo__burn_in": 1}
LOGGED = {"demonstrations": "log.npz"}
APART = {"agents__policies": "independent"}

CASES = {
    "ppo-lists": (shaped_toy("Dispatch"), {"masked": True}, PPO),
    "ppo-constraints": (
        f"{TESTS}/limit_toys.py:Furnaces",
        {},
        PPO | {"constraints": {"heat0": 0.1}, "algo__final_deviation": 0.1},
    ),
    "a2c-transforms": (
        "Match",
        {},
        {"algo": "a2c", "curiosity": True, "transforms": [f"{TESTS}/transforms/own.py:Doubled"]}
        | {"normalize__rewards": True, **SHORT},
    ),
    "impala-lstm": ("Forbidden", {}, {"algo": "impala", "network__lstm": 4, **SHORT}),
    "dqn-pixels": ("Lamp", {}, DQN | PIXELS | {"algo__random_shift": 1, "algo__quantiles": 3}),
    "dqn-hindsight": (sparse_toy("Bits"), {}, DQN | {"replay__hindsight": True}),
    "ddpg-gru": ("Match", BOX, {"algo__name": "ddpg", "network__gru": 4, **BUFFER, **SEQUENCES}),
    "td3-demonstrations": ("Match", BOX, {"algo__name": "td3", **BUFFER, **LOGGED}),
    "sac": ("Match", BOX, {"algo__name": "sac", "network__critic_hidden": [8], **BUFFER}),
    "sac-corrections": (HELPED, {}, {"algo__name": "sac", "network__critic_hidden": [8], **BUFFER}),
    "dqn-corrections": (HELPED, {"space": "discrete"}, DQN | {"replay__prioritized": False}),
    "bc": ("Match", BOX, {"algo__name": "bc", **FEW, **LOGGED}),
    "iql": ("Match", BOX, {"algo__name": "iql", **FEW, **LOGGED}),
    "es": ("Match", {}, {"algo__name": "es", "algo__population": 4}),
    "ga": ("Match", {}, {"algo__name": "ga", "algo__population": 4}),
    "mappo": (game("Dials"), {}, PPO | APART | {"algo__name": "mappo"}),
    "maddpg": (game("Dials"), BOX, {"algo__name": "maddpg", **BUFFER}),
    "self-play": (game("Nim"), {}, DQN | {"agents__pool": 1, "agents__pool_every": 20}),
}
WAIT_OFTEN = {"es", "ga", "sac-corrections", "dqn-corrections"}
"""Evolution draws its noise on the host, and imitating corrections looks for their rows."""


def plan_of(case, folder, **more):
    name, kwargs, keys = CASES[case]
    if "demonstrations" in keys:
        keys = keys | {"demonstrations": str(_log_in(folder))}
    return plan_for(name, kwargs, steps=1000, network__hidden=[8], **keys, **more)


def _log_in(folder):
    env, rng = Match(**BOX), np.random.default_rng(0)
    episode = {
        "observations": rng.choice([-1.0, 1.0], (9, 1)),
        "actions": rng.uniform(env.action_space.low, env.action_space.high, (8, 1)),
        "rewards": rng.random(8),
        "terminated": True,
    }
    spaces = (env.observation_space, env.action_space)
    repertory.save_demonstrations(path := folder / "log.npz", [episode], *spaces)
    return path


def collected(plan):
    """A fetch's windows and reports, for a run that has actors collect them."""
    if isinstance(plan.mode, Evolution | Offline):
        return None, []
    rollout, windows, reports = Rollout(plan), [], []
    while not sum(map(len, windows)):
        blocks = rollout.blocks()
        windows.append(windows_in(rollout.segments(blocks), plan.layout))
        reports += [block.report for block in blocks]
    stored = np.concatenate(windows)
    return stored[np.arange(plan.layout.spec.fetch_windows) % len(stored)], reports


class Learning:
    """A learner's own training and source of batches, with this in the replay service's place."""

    def __init__(self, plan, device, experience, saved=None):
        self.training = Training(plan, device, saved)
        self.sent = []
        """The digests of the weights, and the priorities, after each update."""
        self._windows, self._reports = self._experience = experience
        shards = SimpleNamespace(clients={0: None}, sessions={0: self}, is_broken=lambda: False)
        kind = OfflineSource if isinstance(plan.mode, Offline) else OnlineSource
        self._source = None if isinstance(plan.mode, Evolution) else kind(self.training, shards)

    def update(self):
        training = self.training
        if self._source is None:
            scores = torch.arange(4.0).roll(training.counters.updates)
            training.learn(scores, training.clock())
            self.publish(training.weights)
        else:
            training.count(self._source.poll(is_wanted=True).reports, epoch=1)
            self._source.learn(training.clock())

    def publish_withheld(self):
        """It makes no spare updates, and so withholds no weights."""

    def resumed(self, saved, device):
        return Learning(self.training.plan, device, self._experience, saved)

    def take(self):
        return Delivery(Fetch(reports=self._reports), self._source._batch(self._windows, None))

    def acknowledge(self, weights, priorities):
        self.sent.append((weights.digests, priorities))

    def publish(self, weights):
        self.sent.append((weights.digests, b""))

    @property
    def metrics(self):
        return {name: float(x) for name, x in download(self.training.latest_metrics).items()}
