"""Who plays which agent: the keys under `agents`, checked against a game."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import NoReturn, TypeAlias

import numpy as np

from repertory.config.schema import RANDOM, AgentsConfig
from repertory.errors import InputError, suggestion
from repertory.experience.rows import Array
from repertory.spaces.agent import Spaces
from repertory.spaces.game import TeamSpaces

Agents: TypeAlias = tuple[int, ...]

_TRIED_DRAWS = 1024

OWN = 0
"""The number of the policy set that learns. Then come `PolicyMapping.sources`, and the pool."""


@dataclass(frozen=True, eq=False)
class PolicyMapping:
    config: AgentsConfig
    spaces: TeamSpaces
    place: Callable[[str], str] = lambda key: ""
    """Where a key was set, as the start of a message."""

    @cached_property
    def policies(self) -> dict[str, Agents]:
        """In the order of their first agents."""
        given, names = self.config.policies, self.spaces.names
        if given == "central":
            return {"central": tuple(range(len(names)))}
        if given == "shared":
            kinds = ["" if self.config.pad else own.json for own in self.spaces.members]
            return _named(list(_grouped(kinds).values()), names)
        if isinstance(given, str):
            return _grouped(names)
        self._require_each_once("policies", list(given), "policy")
        return _grouped(given[name] for name in names)

    @cached_property
    def learners(self) -> dict[str, Agents]:
        return {name: its for name, its in self.policies.items() if name not in self.config.frozen}

    @cached_property
    def teams(self) -> dict[str, Agents]:
        teams, names = self.config.teams, self.spaces.names
        if teams:
            self._require_each_once(
                "teams", [name for its in teams.values() for name in its], "team"
            )
        return {team: tuple(map(names.index, its)) for team, its in teams.items() if its}

    @cached_property
    def sides(self) -> list[Agents]:
        """Those that play against each other, where any do."""
        if self.config.frozen and not (self.teams or self.config.pool):
            return [tuple(sorted(self._learning))]  # They all play with or against the frozen.
        if self.teams or len(self.policies) > 1:
            return list((self.teams or self.policies).values())
        return [(agent,) for agent in range(len(self.spaces.names))]

    @property
    def sharers(self) -> tuple[Agents, ...]:
        everyone = [tuple(range(len(self.spaces.names)))]
        return tuple(self.teams.values() or everyone) if self.config.rewards == "shared" else ()

    @cached_property
    def sources(self) -> dict[str, Agents]:
        """Each checkpoint that plays, or RANDOM, with the agents that it may have to play."""
        played: dict[str, set[int]] = {}
        for name, source in self.config.frozen.items():
            played.setdefault(source, set()).update(self.policies[name])
        for side in self._followed_sides:
            if rivals := self._learning - set(side):
                played.setdefault(self.config.opponent, set()).update(rivals)
        return {source: tuple(sorted(played[source])) for source in played}

    @cached_property
    def as_trained(self) -> Array:
        """Each agent's policy set, where no past version or opponent takes its place."""
        policy_sets = np.full(len(self.spaces.names), OWN)
        for name, source in self.config.frozen.items():
            policy_sets[list(self.policies[name])] = 1 + list(self.sources).index(source)
        return policy_sets

    def in_training(self, draw: Array) -> Array:
        """Each agent's policy set, [..., agents], in the episodes with these draws."""
        pool, share = self.config.pool, self.config.pool_share
        if not (pool and share):
            return np.broadcast_to(self.as_trained, (*draw.shape, len(self.as_trained)))
        # First episodes draw neighbouring numbers, which Knuth's multiplier spreads out.
        chance = (draw.astype(np.uint64)[..., None] * 2654435761 % 2**32) / 2**32
        past = 1 + len(self.sources) + (chance / share * pool).astype(np.int64)
        is_replaced = (chance < share) & self._rivals(self._learning_sides, draw)
        return np.where(is_replaced, past, self.as_trained)

    @cached_property
    def draw_without_pool(self) -> int:
        """A draw for which no past version plays, unless they play in every episode."""
        draws = np.arange(_TRIED_DRAWS)
        return int((self.in_training(draws) == self.as_trained).all(axis=1).argmax())

    def in_contest(self, draw: Array) -> Array:
        """Likewise in an evaluation, where the followed policy takes its sides in turn."""
        policy_sets = np.broadcast_to(self.as_trained, (*draw.shape, len(self.as_trained)))
        if not self._followed_sides or self.config.opponent not in self.sources:
            return policy_sets
        opponent = 1 + list(self.sources).index(self.config.opponent)
        return np.where(self._rivals(self._followed_sides, draw), opponent, policy_sets)

    def followed(self, draw: Array) -> Array:
        """Whose returns, [..., agents], make the score of each evaluation's episode."""
        counted = np.ones((*draw.shape, len(self.as_trained)), np.bool_)
        if self.config.follow is not None:
            counted &= self._is_among(self.policies[self.config.follow])
            counted &= ~self._rivals(self._followed_sides, draw)
        return counted

    def check(self) -> None:
        config, names = self.config, self.spaces.names
        for key, named in (("frozen", config.frozen), ("follow", filter(None, [config.follow]))):
            for name in named:
                if name not in self.policies:
                    self._refuse(key, f"names no policy {name}. {suggestion(name, self.policies)}")
        if config.policies == "central":
            for key in ("teams", "frozen", "pool"):
                if getattr(config, key):
                    self._refuse(key, "needs more than the one central policy. Remove one")
            if self.spaces.takes_turns:
                self._refuse("policies", "cannot be central where agents take turns. Use shared")
        elif not config.pad:
            for policy, (first, *others) in self.policies.items():
                ours = self.spaces.members[first]
                for other in others:
                    if (theirs := self.spaces.members[other]).json != ours.json:
                        self._refuse(
                            "policies",
                            f"gives {policy} both to {names[first]}, with {_told(ours, theirs)}, "
                            f"and to {names[other]}, with {_told(theirs, ours)}. Give "
                            f"{names[other]} another policy, or set agents.pad",
                        )
        if not self.learners:
            self._refuse("frozen", "leaves no policy to train. Remove one from it")
        if config.follow in config.frozen:
            self._refuse("follow", f"names {config.follow}, which is frozen. Name one that learns")
        if config.pool and len(self._learning_sides) < 2:
            self._refuse("pool", "needs two sides that learn. Name them under agents.teams")
        if config.rewards == "shared" and not self.teams and config.pool:
            self._refuse("rewards", "would be shared with opponents. Name agents.teams")
        if config.opponent != RANDOM and config.follow is None:
            self._refuse("opponent", "plays against agents.follow. Name a policy there")

    @cached_property
    def _learning(self) -> set[int]:
        return {agent for agents in self.learners.values() for agent in agents}

    @cached_property
    def _learning_sides(self) -> list[Agents]:
        return [side for side in self.sides if self._learning.intersection(side)]

    @cached_property
    def _followed_sides(self) -> list[Agents]:
        if self.config.follow is None:
            return []
        followed = set(self.policies[self.config.follow])
        if self.config.policies == "central":
            return [tuple(followed)]
        return [side for side in self.sides if followed.intersection(side)]

    def _rivals(self, sides: list[Agents], draw: Array) -> Array:
        """The learning agents that are not on the side that is drawn."""
        outside = np.stack([self._is_among(self._learning - set(side)) for side in sides])
        return np.asarray(outside[draw % len(sides)])

    def _is_among(self, agents: Iterable[int]) -> Array:
        flags = np.zeros(len(self.spaces.names), np.bool_)
        flags[list(agents)] = True
        return flags

    def _require_each_once(self, key: str, listed: list[str], what: str) -> None:
        names = self.spaces.names
        for name in listed:
            if name not in names:
                self._refuse(
                    key, f"names {name}, and there is no such agent. {suggestion(name, names)}"
                )
            if listed.count(name) > 1:
                self._refuse(key, f"names {name} twice. Give it one {what}")
        if missing := [name for name in names if name not in listed]:
            self._refuse(key, f"leaves out {', '.join(missing)}. Give each agent a {what}")

    def _refuse(self, key: str, problem: str) -> NoReturn:
        stop = "" if problem.endswith((".", "?")) else "."
        raise InputError(f"{self.place(f'agents.{key}')}agents.{key} {problem}{stop}")


def stem_of(name: str) -> str:
    """An agent's name without its number."""
    return re.sub(r"[\W\d_]+$", "", name)


def _grouped(labels: Iterable[str]) -> dict[str, Agents]:
    groups: dict[str, Agents] = {}
    for agent, label in enumerate(labels):
        groups[label] = (*groups.get(label, ()), agent)
    return groups


def _named(groups: list[Agents], names: list[str]) -> dict[str, Agents]:
    """By their agents' names without the numbers, where that tells them apart."""
    stems = [{stem_of(names[agent]) for agent in group} for group in groups]
    labels = [(len(its) == 1 and min(its)) or "shared" for its in stems]
    if len(set(labels)) < len(labels):
        labels = [names[group[0]] for group in groups]
    return dict(zip(labels, groups, strict=True))


def _told(ours: Spaces, theirs: Spaces) -> str:
    if ours.observation != theirs.observation and str(ours) == str(theirs):
        return f"observations {ours.observation}"
    return f"actions {ours.action}" if str(ours) == str(theirs) else str(ours)
