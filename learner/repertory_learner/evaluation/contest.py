"""What a checkpoint has to play before it is judged.

Each procedure is a generator that yields a request and is sent its scores, so that it reads in
order while training goes on between its lines.
"""

import dataclasses
from collections.abc import Generator, Sequence
from typing import Any, TypeVar

from repertory.agent.acting import restore, snapshot
from repertory.agent.plan import Plan
from repertory.config.limits import LIMITS
from repertory.config.measures import CONTROLLER
from repertory.runs.checkpoint import Checkpoint
from repertory.system.seeds import selection_seeds
from repertory_learner.evaluation.limit_trials import LimitTrials
from repertory_learner.evaluation.scoring_call import Request, Scored
from repertory_learner.evaluation.selection import ModelSelection
from repertory_learner.training import Training

Outcome = TypeVar("Outcome")
Procedure = Generator[Request, Scored, Outcome]
Result = dict[str, Any]


class Contest:
    def __init__(self, training: Training, selection: ModelSelection) -> None:
        self._training = training
        self._config = training.plan.config
        self._selection = selection
        self._limit_trials = LimitTrials(self._config)
        self._is_controller_waiting = bool(self._config.residual)
        self.usual_steps = 0
        """Those of the latest evaluation's first episodes, with its scenarios."""

    def enter(self, checkpoint: Checkpoint) -> Procedure[None]:
        """Scores new weights, and has them judged."""
        evaluation, selection = self._config.evaluation, self._selection
        first = yield from self._play(checkpoint, evaluation.episodes, list(evaluation.scenarios))
        self.usual_steps = first.steps

        is_certain = first.result["episodes"] >= evaluation.confirm_episodes
        if not is_certain and selection.may_be_at_target(first.result):
            confirming = yield from self._play(checkpoint, evaluation.confirm_episodes)
            fullest = _with_part("scenarios", confirming.result, of=first.result)
            if selection.accepts(first.result, fullest):
                self._training.new_evaluations.append(fullest)
                selection.judge(checkpoint, fullest, confirming.agent_returns)
                return
        else:
            fullest = yield from self._try_limits(checkpoint, first.result)

        # Only its first episodes are those by which the others are ranked.
        result = _with_part(LIMITS, first.result, of=fullest)
        yield from self._enter_controller(checkpoint, result)
        self._training.new_evaluations.append(_with_part("scenarios", fullest, of=result))
        selection.judge(checkpoint, result, first.agent_returns)

    def score_again(self, best: Checkpoint) -> Procedure[None]:
        """Gives the best of an earlier start its score on the task as it is now."""
        first = yield from self._play(best, self._config.evaluation.episodes)
        fullest = yield from self._try_limits(best, first.result)
        self._selection.make_best(best, _with_part(LIMITS, first.result, of=fullest))

    def _enter_controller(self, checkpoint: Checkpoint, rival: Result) -> Procedure[None]:
        """Makes a residual of zero the best, if its controller beats the checkpoints so far.

        Once is enough, since only a better one replaces the best.
        """
        if not self._is_controller_waiting:
            return
        first, selection = rival[CONTROLLER], self._selection
        if selection.beats_all(first | {LIMITS: {}}, rival):
            zero = without_residual(self._training.plan, checkpoint)
            fullest = yield from self._try_limits(zero, first)
            result = _with_part(LIMITS, first, of=fullest)
            if selection.beats_all(result, rival):
                selection.make_best(zero, result)
            self._is_controller_waiting = False

    def _try_limits(self, checkpoint: Checkpoint, first: Result) -> Procedure[Result]:
        """Plays more episodes for as long as the limits need them, and returns the last result."""
        result, may_be_best = first, self._selection.is_best_but_for_limits(first)
        counters, trials = self._training.counters, self._limit_trials
        while episodes := trials.next_episodes(result, may_be_best, counters.wall_seconds):
            result = (yield from self._play(checkpoint, episodes)).result
        return result

    def _play(
        self, checkpoint: Checkpoint, episodes: int, scenarios: Sequence[str] = ()
    ) -> Procedure[Scored]:
        scored = yield Request(checkpoint, selection_seeds(self._config.seed, episodes), scenarios)
        self._limit_trials.time(scored.steps, scored.seconds)
        return scored


def without_residual(plan: Plan, checkpoint: Checkpoint) -> Checkpoint:
    """One that acts as the policy did at step 0. It keeps the critics, for a roll-back to use."""
    policy = plan.policy()
    restore(policy, checkpoint.parts["policy"])
    for each in plan.learning_policies(policy):
        each.start_as_residual()
    return dataclasses.replace(
        checkpoint,
        counters=checkpoint.counters | {"env_steps": 0},
        parts=checkpoint.parts | {"policy": snapshot(policy)},
    )


def _with_part(key: str, result: Result, of: Result) -> Result:
    """The result with another's entry for that key, if that has one."""
    return result | {key: of[key]} if key in of else result
