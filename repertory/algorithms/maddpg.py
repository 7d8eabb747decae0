"""Multi-agent DDPG (Lowe et al. 2017, arXiv 1706.02275).

Each policy acts on what its agent sees, and climbs a critic that sees every agent's features and
action. A choice is differentiated as a straight-through Gumbel-softmax sample (Jang et al. 2017).
"""

import copy
import dataclasses
from collections.abc import Sequence
from typing import Any, Literal

import torch
import torch.nn.functional as F
from gymnasium.spaces import Box
from torch import Tensor, nn

from repertory.algorithms.td3 import DeterministicPolicy, NoiseSettings
from repertory.config.schema import Config, Reference
from repertory.config.types import Fraction, NonNegative, Positive, Size
from repertory.extend import policies as continuous
from repertory.extend.batch import TeamBatch
from repertory.extend.gradient_trainer import Due, StaticTrainer
from repertory.extend.interface import Algorithm, Policy, Situation, Update
from repertory.extend.joint import CentralCritics, JointStep, joint_steps
from repertory.extend.settings import buffer, off_policy_defaults
from repertory.extend.transitions import window_errors
from repertory.networks.distributions import Categorical
from repertory.networks.mlp import MLP
from repertory.networks.optimizer import Adam, flatten
from repertory.spaces.agent import Spaces


class MADDPGSettings(NoiseSettings):
    gamma: Fraction = 0.95
    max_gradient_norm: Positive | None = 0.5
    updates_per_step: Positive = 0.1
    updates_per_fetch: Size = 16
    n_step: Literal[1] = 1
    tau: Fraction = 0.01
    team_critic: bool = False
    critic_module: Reference | None = None
    gumbel_temperature: Positive = 1.0
    output_penalty: NonNegative = 1e-3


def defaults(config: Config, spaces: Spaces) -> dict[str, Any]:
    return off_policy_defaults(config, spaces) | {
        "steps": 1_000_000,
        "agents": {"policies": "independent"},
        "collect": {"streams": 16, "block_length": 32},
        "evaluation": {"every": 20_000},
    }


class SteeringPolicy(DeterministicPolicy):
    """For a Box. A critic takes its actions from -1 to 1."""

    def taken(self, action: Tensor) -> Tensor:
        return self.scale.to_unit(action)

    def relaxed(self, output: Tensor, mask: Tensor | None) -> Tensor:
        return output.tanh()


class ChoosingPolicy(Policy):
    """For choices, which a critic takes one-hot. It explores by drawing from its softmax."""

    def __init__(self, settings: MADDPGSettings, config: Config, spaces: Spaces) -> None:
        super().__init__(config, spaces)
        self.distribution = Categorical(spaces.action)
        self.network = MLP(self.torso.size, self.distribution.size, config.network)
        self.warming_up = nn.Buffer(torch.tensor(True))
        self._temperature = settings.gumbel_temperature
        self._width = self.distribution.size // self.distribution.choices.elements

    def explore(self, situation: Situation) -> dict[str, Tensor]:
        logits = self.network(situation.features) * ~self.warming_up
        return {"action": self.distribution.sample(logits, situation.mask)[0]}

    def exploit(self, situation: Situation) -> Tensor:
        return self.distribution.mode(self.network(situation.features), situation.mask)

    def taken(self, action: Tensor) -> Tensor:
        choices = torch.arange(self._width, device=action.device)
        return (action.unsqueeze(-1) == choices).flatten(1).float()

    def relaxed(self, output: Tensor, mask: Tensor | None) -> Tensor:
        choices = self.distribution.choices
        logits = choices.legal(choices.grid(output), mask)
        return F.gumbel_softmax(logits, self._temperature, hard=True).flatten(1)


Actor = SteeringPolicy | ChoosingPolicy


class MADDPGTrainer(StaticTrainer):
    def __init__(
        self, settings: MADDPGSettings, config: Config, members: Sequence[tuple[Actor, int]]
    ) -> None:
        super().__init__(settings, config, own_code=settings.critic_module is not None)
        self.settings = settings
        self._policies = [policy for policy, _ in members]
        self.policies = nn.ModuleList(self._policies)
        self._targets = [copy.deepcopy(p.network).requires_grad_(False) for p in self._policies]
        self.target_networks = nn.ModuleList(self._targets)
        sizes = [(p.torso.size, p.network.outputs) for p, count in members for _ in range(count)]
        self.critics = CentralCritics(sizes, config, settings.team_critic, settings.critic_module)
        self.target_critics = copy.deepcopy(self.critics).requires_grad_(False).eval()

        heads = [parameter for p in self._policies for parameter in p.network.parameters()]
        torsos = [parameter for p in self._policies for parameter in p.torso.parameters()]
        self.policy_optimizer = Adam(heads, settings.max_gradient_norm)
        self.critic_optimizer = Adam(
            [*self.critics.parameters(), *torsos],
            settings.max_gradient_norm,
            weight_decay=settings.critic_weight_decay,
        )
        pairs = zip(self.target_critics.parameters(), self.critics.parameters(), strict=True)
        slow = flatten(follower for follower, leader in pairs if leader.requires_grad)
        self._followers = [
            (slow, self.critic_optimizer.flat[: len(slow)]),
            (flatten(self.target_networks.parameters()), self.policy_optimizer.flat),
        ]

    def fit(self, batch: TeamBatch, due: Due) -> Update:
        settings, errors = self.settings, []
        policy_rate, critic_rate = settings.learning_rates(self.learning_rate_scale)
        for step in joint_steps(batch, settings, self._policies, settings.team_critic):
            features, next_features = step.encode()
            pairs = zip(self._policies, step.actions, strict=True)
            taken = step.joined([policy.taken(action) for policy, action in pairs])

            with torch.no_grad():  # Eq. 6.
                next_actions, _ = self._relaxed(self._targets, next_features, step.next_masks)
                next_value = self.target_critics(
                    step.joined(next_features), step.joined(next_actions), step.next_live
                )
                target = torch.addcmul(step.reward, step.discount, next_value)
            value = self.critics(step.joined(features), taken, step.live)
            error = self.critic_optimizer.regress(value, target, step.weight, critic_rate)
            errors.append(error * (step.weight > 0))

            policy_loss = self._policy_loss(step, [part.detach() for part in features], taken)
            self.policy_optimizer.minimize(policy_loss, policy_rate)
            for follower, leader in self._followers:
                follower.lerp_(leader, settings.tau)
        for policy in self._policies:
            policy.warming_up.fill_(False)
        weight = step.weight / step.weight.mean()
        metrics = {
            "policy_loss": policy_loss.detach(),
            "value_loss": (weight * errors[-1].square()).mean(),
            "q_value": (weight * value.detach()).mean(),
            "gradient_norm": self.critic_optimizer.gradient_norm,
            "learning_rate": policy_rate,
        }
        as_one = dataclasses.replace(batch.policies[0], is_step=batch.is_step)
        return Update(len(errors), metrics, window_errors(as_one, settings, errors))

    def _policy_loss(self, step: JointStep, features: list[Tensor], taken: Tensor) -> Tensor:
        """Eq. 5: each agent changes its own action, and the others' stay as they were taken."""
        networks = [policy.network for policy in self._policies]
        chosen, outputs = self._relaxed(networks, features, step.masks)
        value = self.critics.after_change(
            step.joined(features), taken, step.joined(chosen), step.live, step.deciding > 0
        )
        # Large outputs saturate tanh and softmax, and then no gradient brings them back.
        size = step.joined([output.square().mean(1, keepdim=True) for output in outputs])
        return (step.deciding * (self.settings.output_penalty * size - value.T)).mean()

    def _relaxed(
        self, networks: Sequence[MLP], features: Sequence[Tensor], masks: Sequence[Tensor | None]
    ) -> tuple[list[Tensor], list[Tensor]]:
        """Each policy's actions, and the outputs that they come from."""
        outputs = [network.forward(x) for network, x in zip(networks, features, strict=True)]
        parts = zip(self._policies, outputs, masks, strict=True)
        return [policy.relaxed(output, mask) for policy, output, mask in parts], outputs


def policy(settings: MADDPGSettings, config: Config, spaces: Spaces) -> Actor:
    kind = SteeringPolicy if isinstance(spaces.action, Box) else ChoosingPolicy
    return kind(settings, config, spaces)


def objection(spaces: Spaces) -> str | None:
    return continuous.objection(spaces) if isinstance(spaces.action, Box) else None


ALGORITHM = Algorithm(
    settings=MADDPGSettings,
    defaults=defaults,
    table=buffer,
    policy=policy,
    trainer=MADDPGTrainer,
    objection=objection,
    scope="team",
)
