"""Multi-agent DDPG (Lowe et al. 2017, arXiv 1706.02275).

Each policy acts on what its agent sees, and climbs a critic that sees every agent's features and
action. Discrete actions are differentiated as straight-through Gumbel-softmax samples (Jang et al.
2017).
"""

from collections.abc import Sequence
from typing import Any, Literal

import torch
import torch.nn.functional as F
from gymnasium.spaces import Box
from torch import Tensor, nn

import repertory.extend as rx


class MADDPGSettings(rx.NoiseSettings):
    gamma: rx.Fraction = 0.95
    max_gradient_norm: rx.Positive | None = 0.5
    updates_per_step: rx.Positive = 0.1
    updates_per_fetch: rx.Size = 16
    n_step: Literal[1] = 1
    tau: rx.Fraction = 0.01
    team_critic: bool = False
    """Trains one critic, of the agents' mean reward, in place of one for each agent."""
    critic_module: rx.Reference | None = None
    """Your own critic, made as `Module(state_size, action_size, **kwargs)`. It maps all agents'
    `(state, action)` to one value for each row. Discrete actions are one-hot, and `state` ends with
    a flag for each agent that is still playing."""
    gumbel_temperature: rx.Positive = 1.0
    """The temperature of the Gumbel-softmax samples that carry gradients for discrete actions."""
    output_penalty: rx.NonNegative = 1e-3
    """The weight of a penalty on the policies' squared outputs, which keeps them unsaturated."""


def defaults(config: rx.Config, spaces: rx.Spaces) -> dict[str, Any]:
    return rx.off_policy_defaults(config, spaces) | {
        "steps": 1_000_000,
        "agents": {"policies": "independent"},
        "collect": {"streams": 16, "block_length": 32},
        "evaluation": {"every": 20_000},
    }


class ContinuousPolicy(rx.DeterministicPolicy):
    """A policy whose actions a critic takes scaled from -1 to 1."""

    def taken(self, action: Tensor) -> Tensor:
        return self.scale.to_unit(action)

    def relaxed(self, output: Tensor, mask: Tensor | None) -> Tensor:
        return output.tanh()


class DiscretePolicy(rx.Policy):
    """A policy whose actions a critic takes one-hot. It explores by drawing from its softmax."""

    def __init__(self, settings: MADDPGSettings, config: rx.Config, spaces: rx.Spaces) -> None:
        super().__init__(config, spaces)
        self.distribution = rx.Categorical(spaces.action)
        self.network = rx.MLP(self.torso.size, self.distribution.size, config.network)
        self.warming_up = nn.Buffer(torch.tensor(True))
        self._temperature = settings.gumbel_temperature
        self._width = self.distribution.size // self.distribution.choices.elements

    def explore(self, situation: rx.Situation) -> dict[str, Tensor]:
        logits = torch.where(self.warming_up, 0, self.network(situation.features))
        return {"action": self.distribution.sample(logits, situation.mask)[0]}

    def exploit(self, situation: rx.Situation) -> Tensor:
        return self.distribution.mode(self.network(situation.features), situation.mask)

    def taken(self, action: Tensor) -> Tensor:
        choices = torch.arange(self._width, device=action.device)
        return (action.unsqueeze(-1) == choices).flatten(1).float()

    def relaxed(self, output: Tensor, mask: Tensor | None) -> Tensor:
        choices = self.distribution.choices
        logits = choices.legal(choices.grid(output), mask)
        return F.gumbel_softmax(logits, self._temperature, hard=True).flatten(1)


Actor = ContinuousPolicy | DiscretePolicy
Team = Sequence[tuple[Actor, int]]
"""Each policy, with its number of agents."""


def policy(settings: MADDPGSettings, config: rx.Config, spaces: rx.Spaces) -> Actor:
    kind = ContinuousPolicy if isinstance(spaces.action, Box) else DiscretePolicy
    return kind(settings, config, spaces)


def critics(settings: MADDPGSettings, config: rx.Config, team: Team) -> rx.CentralCritics:
    sizes = [(p.torso.size, p.network.outputs) for p, agents in team for _ in range(agents)]
    return rx.CentralCritics(config, sizes, settings.team_critic, settings.critic_module)


class MADDPGTrainer(rx.GradientTrainer):
    settings: MADDPGSettings

    def __init__(
        self, settings: MADDPGSettings, config: rx.Config, team: Team, critics: rx.CentralCritics
    ) -> None:
        super().__init__(settings, config)
        self.actors = [policy for policy, _ in team]
        self.policies = nn.ModuleList(self.actors)
        self.target_networks = nn.ModuleList(rx.target_network(p.network) for p in self.actors)
        self.critics, self.target_critics = critics, rx.target_network(critics)
        heads = [parameter for p in self.actors for parameter in p.network.parameters()]
        torsos = [parameter for p in self.actors for parameter in p.torso.parameters()]
        self.policy_optimizer = rx.Adam(heads, settings.max_gradient_norm)
        self.critic_optimizer = rx.Adam(
            [*critics.parameters(), *torsos],
            settings.max_gradient_norm,
            weight_decay=settings.critic_weight_decay,
        )

    def fit(self, batch: rx.TeamBatch) -> rx.Update:
        settings, actors, errors = self.settings, self.actors, []
        rate = self.policy_rate()
        critic_rate = self.scheduled(settings.critic_learning_rate or settings.learning_rate)
        for part in rx.joint_minibatches(batch, settings, actors, settings.team_critic):
            features, next_features = part.encode()
            taken = part.joined([p.taken(a) for p, a in zip(actors, part.actions, strict=True)])

            with torch.no_grad():  # Eq. 6.
                pairs = zip(self.target_networks, next_features, strict=True)
                next_action = self.relaxed([network(x) for network, x in pairs], part.next_masks)
                next_value = self.target_critics(
                    part.joined(next_features), part.joined(next_action), part.next_live
                )
                target = part.reward + part.discount * next_value

            state = part.joined(features)
            value = self.critics(state, taken, part.live)
            error = value - target
            errors.append(torch.where(part.weight > 0, error, 0))
            self.critic_optimizer.minimize((part.weight * error.square()).mean(), critic_rate)

            # Eq. 5: each agent changes its own action, and the others' stay as they were taken.
            outputs = [p.network(x.detach()) for p, x in zip(actors, features, strict=True)]
            chosen, changes = part.joined(self.relaxed(outputs, part.masks)), part.deciding > 0
            q = self.critics.after_change(state.detach(), taken, chosen, part.live, changes)
            # Large outputs saturate tanh and softmax, and then no gradient brings them back.
            size = part.joined([output.square().mean(1, keepdim=True) for output in outputs])
            policy_loss = (part.deciding * (settings.output_penalty * size - q.T)).mean()
            self.policy_optimizer.minimize(policy_loss, rate)

            rx.polyak_update(self.target_critics, self.critics, settings.tau)
            for target_head, actor in zip(self.target_networks, actors, strict=True):
                rx.polyak_update(target_head, actor.network, settings.tau)

        for actor in actors:
            actor.warming_up.fill_(False)
        metrics = rx.q_metrics(self.critic_optimizer, rate, part.weight, target, value)
        metrics["policy_loss"] = policy_loss.detach()
        return rx.Update(len(errors), metrics, rx.window_errors(batch, settings, errors))

    def relaxed(self, outputs: Sequence[Tensor], masks: Sequence[Tensor | None]) -> list[Tensor]:
        """Each policy's actions as the critics take them, with gradients."""
        each = zip(self.actors, outputs, masks, strict=True)
        return [actor.relaxed(output, mask) for actor, output, mask in each]


def objection(spaces: rx.Spaces) -> str | None:
    if isinstance(spaces.action, Box):
        return rx.needs_bounded_actions(spaces)
    return rx.needs_discrete_actions(spaces)


ALGORITHM = rx.Algorithm(
    settings=MADDPGSettings,
    defaults=defaults,
    table=rx.replay_buffer,
    spare_factor=4,
    policy=policy,
    critic=critics,
    trainer=MADDPGTrainer,
    objection=objection,
    scope="team",
)
