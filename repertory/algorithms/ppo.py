"""Proximal policy optimisation (Schulman et al. 2017), corrected for policy lag.

Actors collect the next batch while the learner trains on this one, so a batch comes from a
behaviour policy that is a little old. Following Hilton et al. 2021 (arXiv 2110.00641), the ratio
is clipped against the policy at the start of the update, and an importance weight makes up the
difference to the behaviour policy. With no lag that weight is 1, and this is ordinary PPO.

MAPPO, at the end of this file, is the same update with a critic that sees the whole game.
"""

import dataclasses
import math
from collections.abc import Iterator, Sequence
from typing import Any

import torch
from gymnasium.spaces import Box
from torch import Tensor, nn

import repertory.extend as rx

_KL_LIMIT = 0.02


class PPOSettings(rx.OnPolicySettings):
    passes: rx.Size = 8
    """Passes over each batch, which other libraries call epochs."""
    minibatch_size: rx.Size = 256
    """Rows in a gradient step."""
    gae_lambda: rx.Fraction = 0.95
    """The lambda of generalised advantage estimation. With 1, the targets are n-step returns."""
    clip_range: rx.Positive = 0.2
    """The probability ratio is clipped to 1 plus or minus this."""
    kl_limit: rx.Positive | None = None
    """After a batch that moves the policy by a larger KL divergence, the learning rate falls. It
    recovers, up to the scheduled rate, while batches stay below."""
    kl_limit_slows_critic: bool = True
    """Otherwise `kl_limit` only shortens the policy's steps, and the critic keeps its pace."""
    noise_correlation: rx.Fraction = 0.0
    """For continuous actions, the correlation of each step's noise with the last step's."""
    anneal_entropy: bool = False
    """`entropy_weight` follows `schedule`, as the learning rate does."""
    bound_weight: rx.NonNegative = 0.0
    """The weight of a penalty on mean actions beyond their bounds. Clipping makes all actions alike
    there, so nothing else would bring the mean back."""
    max_deviation: rx.Positive | None = None
    """The learned standard deviation does not rise above this. Once noise is clipped, more of it
    costs nothing, so an entropy bonus would raise it without end."""
    final_deviation: rx.Positive | None = None
    """Sets a floor under the learned standard deviation, which falls geometrically from
    `initial_deviation` to this over the budget. The floor never raises the noise. Unlike an
    entropy bonus, it also keeps noise that is costly."""
    max_lag: rx.Whole = 1
    """How many batches the actors may collect ahead of the learner. With 0, they take turns."""
    max_importance_weight: rx.Positive = 2.0
    """The cap on the importance weight that corrects the policy's loss for that lag."""
    truncate_traces: bool = True
    """Corrects advantages and value targets for policy lag as V-trace does, which shortens their
    reach like a lower lambda."""
    refresh_advantages: bool = False
    """Estimates advantages and value targets anew for each pass (Andrychowicz et al. 2021). Returns
    then reach as far as all passes' rollouts together, which makes up for brief ones."""


def defaults(config: rx.Config, spaces: rx.Spaces) -> dict[str, Any]:
    values, is_current = rx.on_policy_defaults(config, spaces), config.defaults == "current"
    if is_costly(spaces):
        values["algo"] |= {"learning_rate": 5e-4, "passes": 4}
    if is_costly(spaces) or config.network.memory:
        values["collect"] = {"block_length": 32}
    elif is_current:  # Small networks can afford more updates, and fresh values for each pass.
        # Limits are on whole episodes, and an outside simulator decides when one ends.
        staggers = not config.constraints and config.env.spaces is None
        values["collect"] = {"block_length": 64, "stagger": staggers}
        values["algo"] |= {"refresh_advantages": True, "kl_limit": _KL_LIMIT}
        values["algo"]["kl_limit_slows_critic"] = False
        if isinstance(spaces.action, Box):
            values["algo"]["learning_rate"] = 1.5e-3
        if config.network.head == "plain":
            values["network"] = {"critic_head": "normalized"}
    if isinstance(spaces.action, Box) and is_current:
        values["algo"] |= continuous_defaults(config, spaces)
    return values


def is_costly(spaces: rx.Spaces) -> bool:
    """Whether the network is large. It has an output for each discrete action."""
    return rx.has_images(spaces) or spaces.mask_size > 1_000


def continuous_defaults(config: rx.Config, spaces: rx.Spaces) -> dict[str, Any]:
    """The settings for a continuous action, which follow the number of its elements."""
    size = math.prod(spaces.action.shape or ())
    deviation = rx.initial_deviation(size)
    keys = {
        "kl_limit": _KL_LIMIT,
        # Each element's noise adds to the variance of the rewards that follow an action.
        "gae_lambda": round(max(0.98**size, 0.8), 3),
        "truncate_traces": False,
        "initial_deviation": deviation,
        # A few actuators must push one way for a while to get anywhere new. Among many, a lasting
        # error in any one upsets the rest. And a regulator learns too high a gain against it.
        "noise_correlation": round(1.2 / (size + 1), 2),
        "bound_weight": 0.1,
    }
    is_bounded = rx.needs_bounded_actions(spaces) is None
    if is_bounded and not config.starts_gently:  # Hardware should get as little noise as will do.
        # The bonus widens noise that costs little. Its weight falls with an element's share in the
        # advantage.
        keys["entropy_weight"] = round(0.04 / math.sqrt(size), 4)
        keys["anneal_entropy"] = True
        first = float(getattr(config.algo, "initial_deviation", deviation))
        keys["max_deviation"] = float(f"{size**-0.4 * first / deviation:.2g}")
    return keys


class PPOTrainer(rx.GradientTrainer):
    settings: PPOSettings

    def __init__(
        self,
        settings: PPOSettings,
        config: rx.Config,
        policy: rx.StochasticPolicy,
        critic: rx.ValueCritic,
        overview: rx.ContextEncoder | None = None,
    ) -> None:
        """MAPPO's `overview` gives the critic features of the whole game."""
        super().__init__(settings, config)
        # In eval mode, as on the actors, or dropout would pass for a change of policy.
        self.policy, self.overview, self.critic = policy.eval(), overview, critic
        self.optimizer = rx.Adam(self.parameters(), settings.max_gradient_norm, epsilon=1e-5)
        self.learning_rate_scale = nn.Buffer(torch.ones(()))  # What `kl_limit` leaves of it.

    def update(self, batch: rx.Batch, clock: rx.Clock) -> rx.Update:
        """Fits the batch, and stops the standard deviation from leaving its range."""
        first, final = self.settings.initial_deviation, self.settings.final_deviation
        floor = math.log(first) + clock.progress * math.log(final / first) if final else -math.inf
        ceiling = math.log(self.settings.max_deviation or math.inf)
        named = self.policy.named_parameters()
        logs = [log.detach() for name, log in named if name.endswith("log_deviation")]
        # What is outside already may stay there.
        ranges = [(log.clamp(max=floor), log.clamp(min=ceiling)) for log in logs]
        update = super().update(batch, clock)
        for log, (least, most) in zip(logs, ranges, strict=True):
            log.clamp_(least, most)
        return update

    def value(self, features: Tensor, inputs: rx.Inputs) -> Tensor:
        if self.overview is not None:
            features = torch.cat([features, self.overview.encode(inputs)], dim=1)
        return self.critic.value(features, inputs)

    @torch.no_grad()
    def estimates(self, batch: rx.Batch, old_log_prob: Tensor | None = None) -> tuple[Tensor, ...]:
        """What stays fixed during a pass, each [T, B]. The batch has one more row.

        Without `old_log_prob`, the policy is as it was at the start of the update.
        """
        settings, policy, is_step = self.settings, self.policy, batch.is_step[:-1]
        features = policy.encode(batch.inputs)
        value = self.value(features, batch.inputs)
        if old_log_prob is None:
            old_log_prob = policy.log_prob_and_entropy(features, batch.inputs, batch.action)[0][:-1]
        importance = torch.where(is_step, (old_log_prob - batch.memory["log_prob"][:-1]).exp(), 0)
        truncated = importance.clamp(max=1) if settings.truncate_traces else is_step.float()

        # Eqs. 11 and 12, with the truncated traces of V-trace.
        discount = torch.where(batch.terminated[1:], 0, settings.gamma)
        trace = settings.gae_lambda * truncated
        advantage = rx.advantages(batch.reward[:-1], discount, value, trace)
        target = value[:-1] + truncated * advantage

        weight = rx.step_weights(batch.weight * is_step)
        advantage = rx.standardized(advantage, weight)
        advantage *= importance.clamp(max=settings.max_importance_weight)
        return batch.action[:-1], old_log_prob, advantage, target, weight

    def minibatches(self, batch: rx.Batch) -> Iterator[tuple[rx.Inputs, Sequence[Tensor]]]:
        """Those of all passes, each with its part of the `estimates`."""
        rollout, columns = batch.inputs.rows(0, -1), self.estimates(batch)
        for number in range(self.settings.passes):
            if number and self.settings.refresh_advantages:
                columns = self.estimates(batch, old_log_prob=columns[1])
            yield from rx.rollout_minibatches(rollout, columns, self.settings.minibatch_size, 1)

    def fit(self, batch: rx.Batch) -> rx.Update:
        settings, policy, steps = self.settings, self.policy, 0
        scheduled = self.scheduled(settings.learning_rate)
        rate = self.learning_rate_scale * scheduled
        clip, bonus = settings.clip_range, settings.entropy_weight
        entropy_weight = self.scheduled(bonus) if settings.anneal_entropy else bonus
        for inputs, (action, old_log_prob, advantage, target, weight) in self.minibatches(batch):
            features = policy.encode(inputs)
            output = policy.network(features)
            log_prob, entropy = policy.judge(output, inputs, action)
            # Padding can hold actions so unlikely that their ratio would overflow.
            log_ratio = (log_prob - old_log_prob).clamp(max=20)
            ratio = log_ratio.exp()

            # Eqs. 7 and 9, for each row.
            objective = torch.min(ratio * advantage, ratio.clamp(1 - clip, 1 + clip) * advantage)
            value = self.value(features, inputs)
            loss = settings.value_weight * (value - target).square() - objective
            loss = loss - entropy_weight * entropy
            if settings.bound_weight:
                overshoot = policy.distribution.overshoot(output).view_as(loss)
                loss = loss + settings.bound_weight * overshoot
            if settings.kl_limit_slows_critic:
                self.optimizer.minimize((weight * loss).mean(), rate)
            else:
                with self.optimizer.slowing(policy, self.learning_rate_scale):
                    self.optimizer.minimize((weight * loss).mean(), scheduled)
            steps += 1

        by_row = {"policy_loss": -objective, "value": value, "entropy": entropy}
        by_row |= {"kl": ratio - 1 - log_ratio, "clip_fraction": (ratio - 1).abs() > clip}
        if settings.kl_limit:  # The divergence grows about as the square of the rate.
            divergence = rx.weighted_mean(by_row["kl"].detach(), weight)
            room = settings.kl_limit / divergence.clamp(min=1e-8)
            self.learning_rate_scale.mul_(room.sqrt().clamp(0.7, 1.2)).clamp_(0.01, 1)
        return rx.Update(steps, rx.rollout_metrics(self.optimizer, rate, weight, target, **by_row))


ALGORITHM = rx.Algorithm(
    settings=PPOSettings,
    defaults=defaults,
    discounts_by_length=True,
    for_brief_rollouts={"refresh_advantages": True},
    table=lambda settings, config: rx.Queue(settings.max_lag, balanced=False, shortest_rollout=4),
    policy=rx.CorrelatedPolicy,
    critic=lambda settings, config, policy: rx.ValueCritic(config, policy),
    trainer=PPOTrainer,
    memory=(rx.LOG_PROB,),
)


def central_critic(
    settings: PPOSettings, config: rx.Config, policy: rx.Policy
) -> tuple[rx.ValueCritic, rx.ContextEncoder]:
    """The value of the agent-specific global state (Yu et al. 2022, section 5.2).

    The critic sees its agent's features and the game's `state()`, or else all agents' observations.
    """
    overview = rx.ContextEncoder(config, policy)
    return rx.ValueCritic(config, policy, extra_inputs=overview.size), overview


MAPPO = dataclasses.replace(
    ALGORITHM,
    critic=central_critic,
    trainer=lambda settings, config, policy, heads: PPOTrainer(settings, config, policy, *heads),
    scope="context",
)
