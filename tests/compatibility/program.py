"""A user's program for the release at d8b8209: `python program.py RUN`. Never change it."""

import json
import sys

import gymnasium
import numpy as np
import torch
from pydantic import PositiveFloat

import repertory
from repertory.client import Replay, Simulator, Table  # noqa: F401
from repertory.demos.catch import Catch  # noqa: F401
from repertory.extend import (
    MLP,
    Adam,
    Algorithm,
    Batch,
    Buffer,
    Clock,
    Field,
    Inputs,
    Policy,
    Queue,
    Settings,
    Situation,
    Trainer,
    Update,
    Window,
)


class Bandit(gymnasium.Env):
    observation_space = gymnasium.spaces.Box(0, 1, (1,), np.float32)
    action_space = gymnasium.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        return np.ones(1, np.float32), {}

    def step(self, action):
        return np.ones(1, np.float32), float(action), True, False, {}


class RegressionSettings(Settings):
    learning_rate: PositiveFloat = 0.05
    buffered: bool = True


class Greedy(Policy):
    def __init__(self, settings, config, spaces):
        super().__init__(config, spaces)
        self.network = MLP(self.torso.size, int(spaces.action.n), config.network)

    def explore(self, situation: Situation):
        action = torch.randint(2, situation.stream.shape)
        return {"action": action, "twice": 2.0 * action}

    def exploit(self, situation: Situation):
        return self.network(situation.features).argmax(1)


class Regression(Trainer):
    def __init__(self, settings, config, policy):
        super().__init__()
        self.settings, self.policy = settings, policy
        self.optimizer = Adam(policy.parameters(), max_norm=1.0)

    def update(self, batch: Batch, clock: Clock):
        assert isinstance(batch.inputs, Inputs)
        values = self.policy.network(self.policy.encode(batch.inputs))
        value = values.gather(1, batch.action.long().view(-1, 1)).view_as(batch.reward)
        error = batch.is_step * (value - batch.reward - batch.memory["twice"])
        self.optimizer.minimize((batch.weight * error.square()).mean(), self.settings.learning_rate)
        return Update(1, {"loss": error.detach().square().mean()}, error.detach().abs().amax(0))


def table(settings, config):
    return Buffer(Window(length=1), 32, ratio=4, warmup_steps=32) if settings.buffered else Queue(0)


REGRESSION = Algorithm(
    settings=RegressionSettings,
    table=table,
    policy=Greedy,
    trainer=Regression,
    defaults=lambda config, spaces: {"collect": {"streams": 2, "block_length": 16}},
    memory=(Field("twice", "float32"),),
)


def main(stored):
    seen = {}

    def look(progress: repertory.Progress):
        if progress.updates and "rows" not in seen:
            with Replay(stored) as replay:
                seen["rows"] = int((replay.table().read()["flags"] & 1).sum())
                replay.stop()

    resumed = repertory.resume(stored, steps=10**6, actors=1, progress=look)
    config = repertory.Config(env=f"{__file__}:Bandit", replay={"prioritized": True})
    run = repertory.train(config, algo=f"{__file__}:REGRESSION", steps=600, out=f"{stored}-own")
    try:
        repertory.train(env=Bandit, algo="td3")
    except repertory.InputError as error:
        seen["refusal"] = str(error)
    action = repertory.load(run.path, checkpoint="latest").act([1.0])
    print(json.dumps(seen | {"reasons": [resumed.reason, run.reason], "action": int(action)}))


if __name__ == "__main__":
    main(sys.argv[1])
