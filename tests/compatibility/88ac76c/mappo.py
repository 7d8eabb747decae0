"""Multi-agent PPO (Yu et al. 2022, arXiv 2103.01955).

The policies see only what their agents do. The critic sees the game's `state()` too, or else all
agents' observations. Policy lag is corrected as in ppo.py.
"""

from typing import Any

import torch
from torch import Tensor

import repertory.extend as rx


class MAPPOSettings(rx.OnPolicySettings):
    passes: rx.Size = 8  # Over each batch.
    minibatch_size: rx.Size = 256
    gae_lambda: rx.Fraction = 0.95
    clip_range: rx.Positive = 0.2
    max_lag: rx.Whole = 1  # Batches that actors may collect ahead.
    max_importance_weight: rx.Positive = 2.0  # Caps the correction for that lag.


def defaults(config: rx.Config, spaces: rx.Spaces) -> dict[str, Any]:
    values = rx.on_policy_defaults(config, spaces)
    is_costly = rx.has_images(spaces) or spaces.mask_size > 1_000  # Each choice is an output.
    if is_costly:
        values["algo"] |= {"learning_rate": 5e-4, "passes": 4}
    if is_costly or config.network.memory:
        values["collect"] = {"block_length": 32}
    return values


Critic = tuple[rx.ContextEncoder, rx.ValueCritic]


def central_critic(settings: MAPPOSettings, config: rx.Config, policy: rx.Policy) -> Critic:
    overview = rx.ContextEncoder(config, policy)
    return overview, rx.ValueCritic(config, policy, extra_inputs=overview.size)


class MAPPOTrainer(rx.GradientTrainer):
    settings: MAPPOSettings

    def __init__(
        self,
        settings: MAPPOSettings,
        config: rx.Config,
        policy: rx.StochasticPolicy,
        critic: Critic,
    ) -> None:
        super().__init__(settings, config)
        # In eval mode, as on the actors, or dropout would pass for a change of policy.
        self.policy, (self.overview, self.critic) = policy.eval(), critic
        self.optimizer = rx.Adam(self.parameters(), settings.max_gradient_norm, epsilon=1e-5)

    def value(self, features: Tensor, inputs: rx.Inputs) -> Tensor:
        """Of the agent-specific global state (section 5.2)."""
        return self.critic.value(torch.cat([features, self.overview.encode(inputs)], 1), inputs)

    @torch.no_grad()
    def estimates(self, batch: rx.Batch) -> tuple[Tensor, ...]:
        """What stays fixed during an update, each [T, B]. The batch has one more row."""
        settings, policy, is_step = self.settings, self.policy, batch.is_step[:-1]
        features = policy.encode(batch.inputs)
        value = self.value(features, batch.inputs)
        old_log_prob = policy.log_prob_and_entropy(features, batch.inputs, batch.action)[0][:-1]
        importance = torch.where(is_step, (old_log_prob - batch.memory["log_prob"][:-1]).exp(), 0)
        truncated = importance.clamp(max=1)

        # Generalised advantage estimates, with the truncated traces of V-trace.
        discount, trace = settings.gamma * ~batch.terminated[1:], settings.gae_lambda * truncated
        advantage = rx.advantages(batch.reward[:-1], discount, value, trace)
        target = value[:-1] + truncated * advantage

        weight = rx.step_weights(is_step)
        advantage = rx.standardized(advantage, weight)
        advantage *= importance.clamp(max=settings.max_importance_weight)
        return batch.action[:-1], old_log_prob, advantage, target, weight

    def fit(self, batch: rx.Batch) -> rx.Update:
        settings, policy, steps = self.settings, self.policy, 0
        rate, clip = self.scheduled(settings.learning_rate), settings.clip_range
        rollout, columns = batch.inputs.rows(0, -1), self.estimates(batch)
        parts = rx.rollout_minibatches(rollout, columns, settings.minibatch_size, settings.passes)
        for inputs, (action, old_log_prob, advantage, target, weight) in parts:
            features = policy.encode(inputs)
            log_prob, entropy = policy.log_prob_and_entropy(features, inputs, action)
            # Padding can hold actions so unlikely that their ratio would overflow.
            log_ratio = (log_prob - old_log_prob).clamp(max=20)
            ratio = log_ratio.exp()

            # The clipped objective and the critic's loss (appendix A), for each row.
            objective = torch.min(ratio * advantage, ratio.clamp(1 - clip, 1 + clip) * advantage)
            value = self.value(features, inputs)
            loss = settings.value_weight * (value - target).square() - objective
            loss = loss - settings.entropy_weight * entropy
            self.optimizer.minimize((weight * loss).mean(), rate)
            steps += 1

        by_row = {"policy_loss": -objective, "value": value, "entropy": entropy}
        by_row |= {"kl": ratio - 1 - log_ratio, "clip_fraction": (ratio - 1).abs() > clip}
        return rx.Update(steps, rx.rollout_metrics(self.optimizer, rate, weight, target, **by_row))


ALGORITHM = rx.Algorithm(
    settings=MAPPOSettings,
    defaults=defaults,
    table=lambda settings, config: rx.Queue(settings.max_lag, balanced=False),
    policy=rx.StochasticPolicy,
    critic=central_critic,
    trainer=MAPPOTrainer,
    memory=(rx.LOG_PROB,),
    scope="context",
)
