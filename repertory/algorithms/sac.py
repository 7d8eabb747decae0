"""Soft actor-critic with a learned temperature (Haarnoja et al. 2018, arXiv 1812.05905).

Its current defaults borrow from SimbaV2 (Lee et al. 2025): distributional critics with normalised
layers and weights, a colder policy, and two updates for each step. A model of the dynamics helps
the critics, and they are less pessimistic than the paper's. Further updates imagine some steps.
"""

import math
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

import repertory.extend as rx

_GENTLE_LOG_STD = -2.0

CLASSIC = {
    "batch_size": 256,
    "updates_per_step": 1.0,
    "warmup_steps": 5_000,
    "tau": 0.005,
    "initial_temperature": 0.2,
    "entropy_backup": True,
    "policy_delay": 1,
    "weight_norm": False,
    "pessimism": 1.0,
    "imagined_share": 0.0,
}
"""What `defaults: classic` gives, as do images, a recurrent network and hindsight."""


class SACSettings(rx.ContinuousSettings):
    batch_size: rx.Size = 128
    updates_per_step: rx.Positive = 2.0
    warmup_steps: rx.Whole = 2_000
    tau: rx.Fraction = 0.03
    initial_temperature: rx.Positive = 0.02
    """The initial weight of the entropy bonus, which is then learned."""
    min_temperature: rx.Positive | None = None
    """A floor under the temperature, in units of reward."""
    target_entropy: rx.Number | None = None
    """The entropy that the temperature steers to. With none, minus the size of an action."""
    entropy_backup: bool = False
    """Values include the entropy bonus of later steps. Where that is negative, it rewards ending an
    episode."""
    policy_delay: rx.Size = 2
    """Steps of the critics for each step of the policy."""
    weight_norm: bool = True
    """After each fetch, rescales the weights of `normalized` critics, so that their steps keep
    their effect (Lyle et al. 2024)."""
    pessimism: rx.Fraction = 0.3
    """With 1, values go by the lower of the two critics, and with 0 by their mean. The lower one
    guards against their errors, but also keeps the policy from what it has seldom tried."""
    noise_correlation: rx.Fraction = 0.0
    """The correlation of each step's exploration noise with the last step's."""
    imagined_share: rx.Fraction = 0.5
    """The share of imagined steps in spare updates, and in any others beyond two for each step."""


def defaults(config: rx.Config, spaces: rx.Spaces) -> dict[str, Any]:
    values = rx.off_policy_defaults(config, spaces)
    is_tuned = config.defaults == "current" and not (rx.has_images(spaces) or config.network.memory)
    if config.replay.hindsight or not is_tuned:
        values["algo"] = CLASSIC | values["algo"]
        # Until a goal is in reach, a cold policy follows the critics' errors.
        if config.replay.hindsight:
            first = float(getattr(config.algo, "initial_temperature", 0.05))
            values["algo"] |= {"initial_temperature": first, "min_temperature": min(first, 0.05)}
        return values

    size = math.prod(spaces.action.shape or ())
    values["algo"] |= {
        "schedule": "linear",
        "target_entropy": -size / 2,
        # A few actuators must push one way for a while to get anywhere new. Among many, a lasting
        # error in any one upsets the rest.
        "noise_correlation": round(0.9 / size, 2),
        # A second step curbs the critics' optimism, which grows with the action's size. It also
        # brings that step's noise, which costs precision.
        "n_step": min(size, 2),
    }
    values["network"] |= {
        "head": "normalized",
        "critic_head": "normalized",
        "critic_atoms": 51,
        "dynamics": [128, 128],
        # Each prediction is a path from the action to the value, with an error to exploit.
        "dynamics_weight": 16,
    }
    # Features that are nearly always 0, such as contact forces, would drown the others.
    values["normalize"]["deviations"] = [0.1, 2]
    return values


def squashed_sample(
    mean: Tensor, log_std: Tensor, noise: Tensor | None = None
) -> tuple[Tensor, Tensor]:
    """tanh of a Gaussian sample, [B, size], and its log-density (eq. 26), [B]."""
    noise = torch.randn_like(mean) if noise is None else noise
    sample = torch.addcmul(mean, noise, log_std.exp())
    # The log of tanh's slope is log 4 - 2u - 2 softplus(-2u), which stays finite where tanh is 1.
    varying = 2 * (sample + F.softplus(-2 * sample)) - log_std
    fixed = -0.5 * noise.square() - math.log(4 * math.sqrt(2 * math.pi))
    return sample.tanh(), (varying + fixed).sum(1)


class SACPolicy(rx.BoundedPolicy):
    learns_noise = True

    def __init__(self, settings: SACSettings, config: rx.Config, spaces: rx.Spaces) -> None:
        super().__init__(settings, config, spaces)
        self.network = rx.MLP(self.torso.size, 2 * self.scale.size, config.network)
        self._correlation = settings.noise_correlation
        if self._correlation:
            self.scratch_size += self.scale.size

    def sample(self, features: Tensor, noise: Tensor | None = None) -> tuple[Tensor, Tensor]:
        mean, log_std = self.network(features).chunk(2, dim=1)
        return squashed_sample(mean, log_std.clamp(-20, 2), noise)

    def sampled_action(self, features: Tensor) -> Tensor:
        return self.sample(features)[0]

    def start_gently(self) -> None:
        """A new network's log std is near 0, whose noise would fill the whole range."""
        super().start_gently()
        last, log_std = self.network.layers[-1], slice(self.scale.size, None)
        state = last.state_dict()
        state["weight"][log_std], state["bias"][:, log_std] = 0, _GENTLE_LOG_STD

    def noisy(self, situation: rx.Situation) -> Tensor:
        noise = self._lasting_noise(situation) if self._correlation else None
        return self.sample(situation.features, noise)[0]

    def random(self, situation: rx.Situation) -> Tensor:
        if not self._correlation:
            return super().random(situation)
        return torch.erf(self._lasting_noise(situation) / math.sqrt(2))  # Normal to uniform.

    def _lasting_noise(self, situation: rx.Situation) -> Tensor:
        return rx.correlated_noise(situation.scratch[:, : self.scale.size], self._correlation)

    def exploit(self, situation: rx.Situation) -> Tensor:
        return self.scale.to_env(self.network(situation.features)[:, : self.scale.size].tanh())

    def appraise(self, situation: rx.Situation, action: Tensor) -> dict[str, Tensor]:
        mean, log_std = self.network(situation.features).chunk(2, dim=1)
        unit, log_std = self.scale.to_unit(action).clamp(-1 + 1e-6, 1 - 1e-6), log_std.clamp(-20, 2)
        _, log_prob = squashed_sample(mean, log_std, (unit.atanh() - mean) / log_std.exp())
        return {"log_prob": log_prob - self.scale.log_volume}


class SACTrainer(rx.GradientTrainer):
    settings: SACSettings

    def __init__(
        self, settings: SACSettings, config: rx.Config, policy: SACPolicy, critics: rx.QCritics
    ) -> None:
        imagines = settings.imagined_share > 0
        super().__init__(settings, config, period=settings.policy_delay, tells_spare=imagines)
        self.policy, self.critics, self.target_critics = policy, critics, rx.target_network(critics)
        self.policy_optimizer = rx.Adam(policy.network.parameters(), settings.max_gradient_norm)
        # Only the critics' loss trains the torso, which has no target (Yarats et al. 2021).
        self.critic_optimizer = rx.Adam(
            [*critics.parameters(), *policy.torso.parameters()],
            settings.max_gradient_norm,
            weight_decay=settings.critic_weight_decay,
        )
        given = settings.target_entropy
        self.target_entropy = -policy.scale.size if given is None else given
        self.log_temperature = nn.Parameter(torch.tensor(math.log(settings.initial_temperature)))
        self.temperature_optimizer = rx.Adam([self.log_temperature], max_norm=None)
        self.imagination = rx.Imagination(policy, settings.gamma) if imagines else None

    def fit(self, batch: rx.Batch) -> rx.Update:
        settings, policy, metrics, errors = self.settings, self.policy, {}, []
        rate = self.policy_rate()
        critic_rate = self.scheduled(settings.critic_learning_rate or settings.learning_rate)
        for step, part in enumerate(rx.transition_minibatches(batch, settings, policy)):
            if self.imagination and (share := self.imagined_share()):
                part = self.imagination.varied(part, share, policy.sampled_action, critic_rate)
            features, next_features = part.encode()

            with torch.no_grad():  # Eq. 3.
                if settings.min_temperature:
                    self.log_temperature.clamp_(min=math.log(settings.min_temperature))
                temperature, reward = self.log_temperature.exp(), part.reward
                next_action, log_prob = policy.sample(next_features)
                if settings.entropy_backup:
                    reward = reward - part.discount * temperature * log_prob
            backup = self.target_critics.backup(
                next_features, next_action, reward, part.discount, settings.pessimism
            )

            action = policy.scale.to_unit(part.action)
            loss, value = self.critics.loss(features, action, backup, part)
            errors.append(value - backup.target)
            self.critic_optimizer.minimize((part.weight * loss).mean(), critic_rate)  # Eq. 5.

            if self.is_due(step):
                metrics = self.improve(features.detach(), part.weight, temperature, rate)
            rx.polyak_update(self.target_critics, self.critics, settings.tau)

        if settings.weight_norm:
            self.critics.normalize_weights_()
        policy.warming_up.fill_(False)
        metrics |= rx.q_metrics(self.critic_optimizer, rate, part.weight, backup.target, value)
        metrics["temperature"] = temperature
        return rx.Update(len(errors), metrics, rx.window_errors(batch, settings, errors))

    def imagined_share(self) -> float:
        """That of this update. The updates that are due all get an equal part of theirs."""
        real = 0 if self.is_spare else rx.Imagination.REAL_UPDATES / self.settings.updates_per_step
        return self.settings.imagined_share * max(1 - real, 0)

    def improve(
        self, features: Tensor, weight: Tensor, temperature: Tensor, rate: Tensor
    ) -> dict[str, Tensor]:
        """A step of the policy (eq. 9), and one of the temperature's logarithm (eq. 18)."""
        action, log_prob = self.policy.sample(features)
        q = rx.cautious_mean(self.critics.values(features, action), self.settings.pessimism)
        loss = (weight * (temperature * log_prob - q)).mean()
        self.policy_optimizer.minimize(loss, rate)

        surplus = (weight * (-log_prob.detach() - self.target_entropy)).mean()
        self.temperature_optimizer.minimize(self.log_temperature * surplus, rate)
        return {
            "policy_loss": loss.detach(),
            "entropy": self.target_entropy + surplus / weight.mean(),
        }


ALGORITHM = rx.Algorithm(
    settings=SACSettings,
    defaults=defaults,
    discounts_by_length=True,
    table=rx.replay_buffer,
    spare_factor=4,
    policy=SACPolicy,
    critic=lambda settings, config, policy: rx.QCritics(
        config, policy, 2, config.network.critic_atoms, config.network.dynamics
    ),
    trainer=SACTrainer,
    objection=rx.needs_bounded_actions,
)
