"""REINFORCE (Williams 1992), as an example of an algorithm of one's own.

repertory train --env CartPole-v1 --algo examples/reinforce.py:REINFORCE --steps 300000
"""

import torch
from gymnasium.spaces import Discrete
from pydantic import PositiveFloat

from repertory.extend import MLP, Adam, Algorithm, Policy, Queue, Settings, Trainer, Update


class ReinforceSettings(Settings):
    """The keys under `algo`, beside `name` and `gamma`."""

    learning_rate: PositiveFloat = 0.01


class Softmax(Policy):
    """What actors run. Its base class brings the CNN, LSTM or module that the config names."""

    def __init__(self, settings, config, spaces):
        super().__init__(config, spaces)
        self.network = MLP(self.torso.size, int(spaces.action.n), config.network)

    def distribution(self, features, mask):
        logits = self.network(features)
        if mask is not None:
            logits = logits.masked_fill(~mask, -1e9)
        return torch.distributions.Categorical(logits=logits)

    def explore(self, situation):
        return {"action": self.distribution(situation.features, situation.mask).sample()}

    def exploit(self, situation):
        return self.distribution(situation.features, situation.mask).mode

    def appraise(self, situation, action):
        """Optional. With it, the policy can imitate an operator's corrections."""
        return {"log_prob": self.distribution(situation.features, situation.mask).log_prob(action)}


class ReinforceTrainer(Trainer):
    """What the learner runs. Every module and buffer that it holds is checkpointed."""

    def __init__(self, settings, config, policy):
        super().__init__()
        self.settings = settings
        self.policy = policy
        self.optimizer = Adam(policy.parameters(), max_norm=1.0)

    def update(self, batch, clock):
        # Tensors are [rows, streams]. An episode's last row is no step, and so ends each sum.
        # With no critic to bootstrap from, a sum also ends where the batch does.
        returns = torch.zeros_like(batch.reward)
        for t in reversed(range(len(returns) - 1)):
            returns[t] = batch.is_step[t] * (batch.reward[t] + self.settings.gamma * returns[t + 1])
        advantage = returns - returns.mean(dim=1, keepdim=True)

        features = self.policy.encode(batch.inputs)
        distribution = self.policy.distribution(features, batch.inputs.flat_mask)
        log_prob = distribution.log_prob(batch.action.flatten()).view_as(returns)
        loss = -(batch.is_step * advantage * log_prob).mean()
        self.optimizer.minimize(loss, self.settings.learning_rate)
        return Update(gradient_steps=1, metrics={"policy_loss": loss.detach()})


def objection(spaces):
    return None if isinstance(spaces.action, Discrete) else "needs Discrete actions"


REINFORCE = Algorithm(
    settings=ReinforceSettings,
    table=lambda settings, config: Queue(max_lag=0),
    policy=Softmax,
    trainer=ReinforceTrainer,
    objection=objection,
)
