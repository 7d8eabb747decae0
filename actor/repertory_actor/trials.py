"""Plays a group of evolution's candidates at once, each on copies of its own."""

from collections.abc import Generator

import numpy as np
import safetensors.numpy
from torch import Tensor

from repertory.agent.acting import Acting, restore
from repertory.agent.plan import Plan
from repertory.agent.statistics import add_totals
from repertory.envs.step.copies import Copies
from repertory.envs.step.failure_reward import with_failure_reward
from repertory.evaluation.play import Limits, Player, play_each
from repertory.evaluation.scores import step_limit
from repertory.experience.rows import Array
from repertory.extend.evolution import Population, all_at_once
from repertory.networks.optimizer import flatten
from repertory.spaces.agent import Observations
from repertory.v1.experience_pb2 import Episodes, Report
from repertory.v1.run_pb2 import TrialJob, Weights
from repertory_actor import metrics


class CandidatePlayer:
    def __init__(self, plan: Plan) -> None:
        assert plan.trials is not None
        self._plan = plan
        self._population: Population = plan.trainer(plan.policy()).population
        self._population.requires_grad_(False)
        self._give_up = plan.trials.give_up_after, plan.trials.give_up_below

    def play(
        self, job: TrialJob, weights: Weights, copies: Copies
    ) -> Generator[object, None, Report]:
        restore(self._population, safetensors.numpy.load(weights.tensors))
        candidates = self._population.candidates(job.generation, job.candidates)

        def players(episodes: list[int]) -> Player:
            return self._player(candidates[[episode // len(job.seeds) for episode in episodes]])

        copies = with_failure_reward(copies, self._plan.spaces)
        copies.infos.drain()  # What an evaluation left is not this job's.
        sums = {name: _Sums() for name in self._plan.normalized_fields}
        limits = Limits(step_limit(self._plan.config, copies), *self._give_up)
        steps = play_each(copies, players, list(job.seeds) * len(candidates), limits)
        try:
            while True:
                playing = next(steps)
                if playing is not None:
                    for name, its_sums in sums.items():
                        values = copies.observations[name][playing]
                        its_sums.add(values[:, -1] if self._plan.spaces.stack else values)
                yield playing
        except StopIteration as end:
            scores = end.value
        episodes = Episodes(
            returns=scores.returns, lengths=scores.lengths, cut=sum(scores.at_limit)
        )
        report = Report(steps=sum(scores.lengths), episodes=episodes)
        for name, its_sums in sums.items():
            its_sums.write(report, name)
        add_totals(report, copies.infos)
        metrics.STEPS.inc(report.steps)
        metrics.EPISODES.inc(len(scores.returns))
        return report

    def _player(self, weights: Tensor) -> Player:
        """Returns a player that acts for each copy with its own row of `weights`."""
        policy, spaces = self._population.policy, self._plan.spaces
        if together := all_at_once(policy, weights):
            return Acting(policy, spaces, together).player()
        players = []
        for row in weights:
            own = self._plan.lone_policy()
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


class _Sums:
    """Taken about the first value, since a large mean would swamp a small variance."""

    def __init__(self) -> None:
        self._count = 0

    def add(self, values: Array) -> None:
        if len(values):
            if not self._count:
                self._origin = values[0].astype(np.float64)
                self._sum, self._squares = np.zeros((2, *self._origin.shape))
            shifted = values - self._origin
            self._count += len(values)
            self._sum += shifted.sum(axis=0)
            self._squares += np.square(shifted).sum(axis=0)

    def write(self, report: Report, name: str) -> None:
        if self._count:
            shift, moments = self._sum / self._count, report.moments[name]
            moments.mean = (self._origin + shift).tobytes()
            moments.variance = np.maximum(self._squares / self._count - shift**2, 0).tobytes()


Trials = CandidatePlayer
