"""Plays a group of evolution's candidates at once, each on copies of its own."""

from collections.abc import Generator
from typing import Any

import numpy as np
from torch import Tensor

from repertory.agent.acting import Acting, restore
from repertory.agent.modes import Evolution
from repertory.agent.plan import Plan
from repertory.agent.statistics import add_totals
from repertory.agent.steering import player_of
from repertory.envs.step.copies import Copies
from repertory.envs.step.failure_reward import with_failure_reward
from repertory.evaluation.play import Limits, Player, play_each
from repertory.evaluation.scores import step_limit
from repertory.experience.moments import merged, moments_of, write_moments
from repertory.experience.rows import Array
from repertory.extend.evolution import Population, all_at_once
from repertory.networks.optimizer import flatten
from repertory.spaces.agent import Observations
from repertory.transport.weights import Weights
from repertory.v1.experience_pb2 import Episodes, Report
from repertory.v1.run_pb2 import TrialJob
from repertory_actor import metrics


class CandidatePlayer:
    def __init__(self, plan: Plan) -> None:
        assert isinstance(plan.mode, Evolution)
        self._plan = plan
        self._population: Population = plan.trainer(plan.policy()).population
        self._population.requires_grad_(False)
        self._give_up = plan.mode.trials.give_up_after, plan.mode.trials.give_up_below

    def play(
        self, job: TrialJob, weights: Weights, copies: Copies
    ) -> Generator[object, None, Report]:
        restore(self._population, weights.state())
        candidates = self._population.candidates(job.generation, job.candidates)

        def players(episodes: list[int]) -> Player:
            weights = candidates[[episode // len(job.seeds) for episode in episodes]]
            return player_of(self._plan, self._player(weights))

        copies = with_failure_reward(copies, self._plan.spaces)
        copies.infos.drain()  # What an evaluation left is not this job's.
        copies.infos.drain_episodes()
        moments: dict[str, Array] = {}
        limits = Limits(step_limit(self._plan.config, copies), *self._give_up)
        steps = play_each(copies, players, list(job.seeds) * len(candidates), limits)
        try:
            while True:
                playing = next(steps)
                if playing is not None:
                    self._add_moments(moments, copies.observations, playing)
                yield playing
        except StopIteration as end:
            scores = end.value
        episodes = Episodes(
            returns=scores.returns, lengths=scores.lengths, cut=sum(scores.at_limit)
        )
        report = Report(steps=sum(scores.lengths), episodes=episodes)
        if any(scores.corrected):
            report.corrected_steps = sum(scores.corrected)
            report.episodes.corrected_steps.extend(scores.corrected)
        for name, own in moments.items():
            write_moments(own, report.moments[name])
        add_totals(report, copies.infos)
        metrics.STEPS.inc(report.steps)
        metrics.EPISODES.inc(len(scores.returns))
        return report

    def _add_moments(self, moments: dict[str, Array], rows: Observations, playing: Any) -> None:
        spaces = self._plan.spaces
        # A residual's spaces have other names for the environment's leaves, in the same order.
        for leaf, given in zip(spaces.leaves, spaces.of_env.leaves, strict=False):
            if (name := leaf.name) not in self._plan.lone_plans[0].normalized_fields:
                continue
            values = rows[given.name][playing]
            if len(values):
                newest = values[:, -1] if self._plan.spaces.stack else values
                moments[name] = merged(moments.get(name), moments_of(newest))

    def _player(self, weights: Tensor) -> Player:
        """Returns a player that acts for each copy with its own row of `weights`."""
        policy, spaces = self._population.policy, self._plan.spaces
        if together := all_at_once(policy, weights):
            return Acting(policy, spaces, together).player()
        players = []
        for row in weights:
            own = self._plan.lone_plans[0].policy()
            own.load_state_dict(policy.state_dict())
            flatten(map(own.get_parameter, self._population.evolved)).copy_(row)
            players.append(Acting(own, spaces).player())

        def in_turn(observations: Observations, flags: Array) -> Array:
            actions = []
            for copy, act in enumerate(players):
                own = slice(copy, copy + 1)
                actions.append(
                    act({k: array[own] for k, array in observations.items()}, flags[own])
                )
            return np.concatenate(actions)

        return in_turn
