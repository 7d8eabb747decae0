"""Checks a config's variants of the environment: its curriculum's stages, and its scenarios."""

import json

from repertory.agent.plan import Plan
from repertory.config.draft import Draft
from repertory.config.schema import Config
from repertory.envs.check.attributes import try_attributes
from repertory.planning.trial_copy import trial_copy


def check_stages(draft: Draft, plan: Plan) -> None:
    stages, evaluation = plan.config.curriculum, plan.config.evaluation
    if any(not stage.until for stage in stages[:-1]):
        draft.refuse("curriculum", "needs `until` in every stage but the last. Add it")
    if stages and stages[-1].until:
        problem = "has `until` in its last stage, which nothing follows. Remove that"
        draft.refuse("curriculum", problem)
    if evaluation.scenarios and not evaluation.episodes:
        draft.refuse("evaluation.scenarios", "needs evaluations, and evaluation.episodes is 0")


def try_variants(draft: Draft, plan: Plan) -> None:
    config = plan.config
    if config.curriculum:
        with trial_copy(draft, "curriculum", plan) as copies:
            for number in range(len(config.curriculum)):
                try_attributes(copies, json.dumps(attributes_at(config, number)))
    for name in config.evaluation.scenarios:
        with trial_copy(draft, f"evaluation.scenarios.{name}", plan, name) as copies:
            copies.reset(range(len(copies)))


def attributes_at(config: Config, stage: int) -> dict[str, object]:
    """A stage keeps what earlier ones have set."""
    return {k: v for each in config.curriculum[: stage + 1] for k, v in each.set.items()}
