"""The heads that only the learner has. An algorithm is handed them, and names no layer itself."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from repertory.config.schema import Config, NetworkConfig, Reference
from repertory.errors import InputError
from repertory.extend.batch import Inputs
from repertory.extend.interface import Policy
from repertory.extend.minibatches import Transitions
from repertory.extend.policies import BoundedPolicy
from repertory.networks.atoms import Atoms, Returns
from repertory.networks.cnn import default_layers, images
from repertory.networks.dynamics import Dynamics
from repertory.networks.frozen import note_frozen
from repertory.networks.mlp import MLP
from repertory.networks.torso import Torso
from repertory.spaces.agent import CONTEXT
from repertory.system.user_code import check_arguments, find_callable, users_code


class ValueCritic(MLP):
    """A critic of V(s), from the policy's features and `extra_inputs` more."""

    def __init__(self, config: Config, policy: Policy, extra_inputs: int = 0) -> None:
        inputs = policy.torso.size + policy.features.critic_only_size + extra_inputs
        super().__init__(inputs, 1, config.network.for_critics)
        self.orthogonal_(output_gain=1.0)

    def value(self, features: Tensor, inputs: Inputs) -> Tensor:
        """The values, [rows, windows]. A subclass may read more from the features' `inputs`."""
        return self.forward(features).view_as(inputs.is_first)


def cautious_mean(values: Tensor, pessimism: float) -> Tensor:
    """From the mean of critics' [count, B] values, this share of the way to their lowest, [B]."""
    return values.mean(0).lerp(values.amin(0), pessimism)


class Backup(NamedTuple):
    target: Tensor
    """The TD target, [B]."""
    returns: Returns | None = None


class QCritics(MLP):
    """`count` critics of Q(s, a), for actions from -1 to 1.

    With `atoms` they are distributional. With `dynamics`, a model with those hidden layers predicts
    each action's effect for them. With either, they must be trained by `loss`.
    """

    def __init__(
        self,
        config: Config,
        policy: BoundedPolicy,
        count: int,
        atoms: int | None = None,
        dynamics: list[int] | None = None,
    ) -> None:
        _require_hidden_layer(config)
        features, actions = policy.torso.size + policy.features.critic_only_size, policy.scale.size
        inputs = features + actions + (features if dynamics else 0)
        super().__init__(inputs, atoms or 1, config.network.for_critics, count)
        self.atoms = Atoms(atoms, drifts=config.revision > 1) if atoms else None
        weight = config.network.dynamics_weight
        self.dynamics = Dynamics(features, actions, dynamics, weight) if dynamics else None

    def values(self, features: Tensor, action: Tensor) -> Tensor:
        """Each critic's values, [count, B]."""
        return self._means(self.forward(self._inputs(features, action)))

    def first_value(self, features: Tensor, action: Tensor) -> Tensor:
        """The first critic's values, [B]. Gradients reach the arguments, and not the critic."""
        return self._means(self.first_member(self._inputs(features, action)))

    @torch.no_grad()
    def backup(
        self,
        features: Tensor,
        action: Tensor,
        reward: Tensor,
        discount: Tensor,
        pessimism: float = 1.0,
    ) -> Backup:
        """The TD `target`. Call it on the target network, with the next features and action.

        It goes by the critics' `cautious_mean`, which by default is their lowest.
        """
        output = self.forward(self._inputs(features, action))
        values = self._means(output)
        target = reward + discount * cautious_mean(values, pessimism)
        if not self.atoms:
            return Backup(target)
        returns = self.atoms.backed_up(output, reward, discount)
        lowest = returns.mass[values.argmin(0), torch.arange(len(reward), device=reward.device)]
        return Backup(target, returns._replace(mass=returns.mass.mean(0).lerp(lowest, pessimism)))

    def loss(
        self, features: Tensor, action: Tensor, backup: Backup, part: Transitions | None = None
    ) -> tuple[Tensor, Tensor]:
        """The squared error or the cross-entropy, and the values. Each is [count, B].

        With `dynamics`, the loss includes that model's error on the minibatch, `part`.
        """
        inputs = torch.cat([features, action], dim=1)
        if self.dynamics is None:
            return self._td_loss(inputs, backup)
        assert part is not None, "Critics with dynamics need the minibatch."
        # Each loss trains only its own network.
        predicted = self.dynamics.forward(inputs.detach())
        extended = torch.cat([inputs, self.dynamics.gain * predicted.detach()], dim=1)
        loss, values = self._td_loss(extended, backup)
        error = self.dynamics.error(predicted, features.detach(), part.change_from(features))
        return loss + error, values

    def _inputs(self, features: Tensor, action: Tensor) -> Tensor:
        inputs = torch.cat([features, action], dim=1)
        if self.dynamics is None:
            return inputs
        return torch.cat([inputs, self.dynamics.gain * self.dynamics.forward(inputs)], dim=1)

    def _td_loss(self, inputs: Tensor, backup: Backup) -> tuple[Tensor, Tensor]:
        output = self.forward(inputs)
        if self.atoms and backup.returns:
            return self.atoms.cross_entropy(output, backup.returns), self._means(output.detach())
        return (output.squeeze(2) - backup.target).square(), output.squeeze(2)

    def _means(self, output: Tensor) -> Tensor:
        return self.atoms.mean(output) if self.atoms else output.squeeze(-1)


class ContextEncoder(Torso):
    """Features of a game's `state()`, or else of all its agents' observations. Images get a CNN."""

    def __init__(self, config: Config, policy: Policy) -> None:
        context = policy.features.context
        assert context is not None, 'The algorithm\'s scope must be "context".'
        keys = config.network.model_dump(include={"cnn_size", "item_size", "activation"})
        keys["cnn"] = default_layers(context.spaces) if images(context.spaces) else []
        super().__init__(context.spaces, context, NetworkConfig(**keys))
        self._names, self._normalize = list(context.sizes), context.forward

    def encode(self, inputs: Inputs) -> Tensor:
        """The features of the whole game, [rows * windows, size]."""
        context = {name: inputs.observations[CONTEXT + name].flatten(0, 1) for name in self._names}
        return self.embed(self._normalize(context))


class CentralCritics(nn.Module):
    """Q(s, a) of all agents together: one critic for each agent, or `as_one` for the team."""

    def __init__(
        self, config: Config, sizes: Sequence[tuple[int, int]], as_one: bool, own: Reference | None
    ) -> None:
        """`sizes` are those of each agent's features and action. `own` names a user's module."""
        super().__init__()
        if as_one and len(config.agents.teams) > 1:
            raise InputError("algo.team_critic cannot serve several agents.teams. Remove one.")
        if not own:
            _require_hidden_layer(config)
        self._count = 1 if as_one else len(sizes)
        agents = torch.arange(len(sizes))
        feature_sizes, action_sizes = torch.tensor(sizes).T
        feature_owner = agents.repeat_interleave(feature_sizes)
        action_owner = agents.repeat_interleave(action_sizes)
        self.feature_owner = nn.Buffer(feature_owner, persistent=False)
        self.action_owner = nn.Buffer(action_owner, persistent=False)
        self.may_change = nn.Buffer((action_owner == agents[:, None])[:, None], persistent=False)
        states, actions = len(feature_owner) + len(sizes), len(action_owner)
        self.networks: nn.Module = (
            nn.ModuleList(_own_critic(own, states, actions) for _ in range(self._count))
            if own
            else MLP(states + actions, 1, config.network.for_critics, self._count)
        )

    def forward(self, features: Tensor, actions: Tensor, live: Tensor) -> Tensor:
        """The values, [critics, B]. `actions` may differ by critic. Absent agents are zeros."""
        state = torch.cat([features * live[:, self.feature_owner], live], dim=1)
        actions = actions * live[:, self.action_owner]
        if isinstance(self.networks, nn.ModuleList):
            pairs = zip(self.networks, actions.expand(self._count, -1, -1), strict=True)
            return torch.stack([own(state.clone(), a.clone()).view(-1) for own, a in pairs])
        joined = torch.cat([state.expand(*actions.shape[:-1], -1), actions], dim=-1)
        value: Tensor = self.networks(joined).squeeze(2)
        return value

    def after_change(
        self, features: Tensor, taken: Tensor, chosen: Tensor, live: Tensor, changes: Tensor
    ) -> Tensor:
        """Each critic's value with its agent's `chosen` action; a team's, with all that change."""
        where = changes[:, self.action_owner] if self._count == 1 else self.may_change
        return self.forward(features, torch.where(where, chosen, taken), live)


def _own_critic(reference: Reference, states: int, actions: int) -> nn.Module:
    make = find_callable(reference.id)
    check_arguments(make, reference.kwargs, "algo.critic_module.kwargs", given=2)
    with users_code(f"Trying {reference.id}"):
        module = make(states, actions, **reference.arguments)
        if not isinstance(module, nn.Module):
            raise InputError(f"algo.critic_module: {reference.id} must make a torch.nn.Module.")
        with torch.no_grad():
            trial: Any = module.eval()(torch.zeros(2, states), torch.zeros(2, actions))
    if not (isinstance(trial, Tensor) and trial.numel() == 2):
        raise InputError(f"algo.critic_module: {reference.id} must return one value for each row.")
    note_frozen(module.train())
    return module


def _require_hidden_layer(config: Config) -> None:
    if not config.network.for_critics.hidden:
        key = "hidden" if config.network.critic_hidden is None else "critic_hidden"
        raise InputError(
            f"network.{key} is empty, and {config.algo.name}'s critics need a layer in which to "
            "combine state and action. Give it one, such as [128]."
        )
