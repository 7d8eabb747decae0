"""Warns of what would let a run train without learning, from what a probe has seen."""

from collections.abc import Iterator

import numpy as np
from gymnasium.spaces import Box

from repertory.agent.plan import Plan
from repertory.config.schema import LONGEST_EPISODE
from repertory.envs.check.survey import Range, Survey
from repertory.extend.interface import Buffer

ALIKE = (
    "Two copies with different seeds gave the same observations and rewards. Unless the "
    "environment is meant to be deterministic, draw from self.np_random after "
    "super().reset(seed=seed), or let its class or function take a `seed`."
)

# Fewer steps than these say too little of an environment.
_FEW_STEPS, _MANY_STEPS = 30, 200
_FAINT = 0.02
_LEAST_DEVIATION = 1e-12


def at_a_glance(plan: Plan, survey: Survey | None) -> Iterator[str]:
    """What a few steps are enough to tell."""
    if names := [name for name in plan.spaces.left_out if name not in plan.config.env.ignored]:
        yield f"The policy is not shown {', '.join(names)}, which is text. A wrapper can encode it."
    if survey is None:
        return
    for seen in survey.ranges.values():
        if (value := _far_outside(seen)) is not None:
            yield (
                f"{_title(seen)} reached {value:g}, far outside its space. Check its units, or "
                "correct observation_space."
            )


def on_reflection(plan: Plan, survey: Survey, limits_episodes: bool) -> Iterator[str]:
    """What takes a longer probe."""
    tried = f"in {survey.steps:,} random steps"
    if survey.steps < _FEW_STEPS:
        return
    if all((seen.low == seen.high).all() for seen in survey.ranges.values()):
        yield (
            f"The observation never changed {tried}, so a policy has nothing to go by. Check that "
            "`step` returns the new one."
        )
    for seen in survey.ranges.values():
        if cure := _cure_if_faint(seen, plan):
            yield f"{_title(seen)} is all but constant once it is scaled for the network. {cure}."
    # A constant reward is a signal too, if episodes end sooner or later by what is done.
    is_signal = len(survey.rewards) > 1 or (any(survey.rewards) and len(set(survey.lengths)) > 1)
    if not is_signal:
        yield (
            f"The reward was always {min(survey.rewards):g} {tried}. Until exploration finds "
            "another, nothing can be learned. Check `step`, or reward progress toward the goal."
        )
    if not (survey.lengths or limits_episodes) and survey.steps >= _MANY_STEPS:
        longest = plan.config.evaluation.max_episode_steps or LONGEST_EPISODE
        yield (
            f"No episode ended {tried}. If none ever does, training shows no return, and each "
            f"evaluation is cut at the {longest:,} steps of "
            "evaluation.max_episode_steps. Set env.max_episode_steps."
        )
    episodes, table = plan.config.episodes, plan.table
    if episodes and survey.lengths and isinstance(table, Buffer):
        steps = round(episodes * np.mean(survey.lengths))
        if steps <= table.warmup_steps:
            yield (
                f"{episodes:,} episodes take about {steps:,} steps, and no update comes before the "
                f"{table.warmup_steps:,} of algo.warmup_steps. Raise `episodes`, or lower that."
            )


def _title(seen: Range) -> str:
    return f"{seen.agent}: {seen.leaf.name}" if seen.agent else seen.leaf.name


def _far_outside(seen: Range) -> float | None:
    """Further from a bound than the two are apart, or than a lone one is from 0."""
    if not isinstance(space := seen.leaf.space, Box):
        return None
    low, high = space.low.astype(float), space.high.astype(float)
    for values, excess in ((seen.low, low - seen.low), (seen.high, seen.high - high)):
        margin = np.where(np.isfinite(high - low), high - low, 1 + np.minimum(abs(low), abs(high)))
        if (far := np.asarray(excess > margin)).any():
            return float(np.asarray(values)[far].flat[0])
    return None


def _cure_if_faint(seen: Range, plan: Plan) -> str | None:
    """For a leaf that changes, but by too little for a network to notice."""
    leaf, normalize = seen.leaf, plan.config.normalize
    low, high = np.asarray([seen.low, seen.high], float)
    spread = float(np.max(high - low, initial=0))
    if not (spread and isinstance(leaf.space, Box)):
        return None
    if leaf.is_pixels and leaf.name not in normalize.codes:
        is_faint = spread / leaf.space.high.max() < _FAINT and not seen.is_item
        return "If it is no picture, list it in normalize.codes" if is_faint else None
    if normalize.observations:
        return "Multiply it by a large number" if spread < _LEAST_DEVIATION else None
    size = np.abs([low, high]).max(initial=1)
    return "Set normalize.observations, or rescale it" if spread / size < _FAINT else None
