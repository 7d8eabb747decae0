"""Refuses hindsight, curiosity, demonstrations and `critic_only` where they cannot work."""

import numpy as np
from gymnasium.spaces import Dict

from repertory.agent.plan import Plan
from repertory.config.draft import Draft
from repertory.config.schema import NO_ENV
from repertory.errors import InputError, suggestion
from repertory.extend.interface import Buffer, Queue
from repertory.extend.policies import StochasticPolicy
from repertory.planning.kinds import GAME, kind_of
from repertory.spaces.agent import MASK, summary
from repertory.transforms.demonstrations.table import Demonstrations
from repertory.transforms.hindsight.relabelling import ACHIEVED, DESIRED
from repertory.transforms.hindsight.rules import goal_rules
from repertory.transforms.hindsight.trial import try_rewards


def check_keys(draft: Draft, plan: Plan) -> None:
    config, name, is_offline = plan.config, plan.config.algo.name, plan.algorithm.is_offline
    hindsight, data, hidden = (
        config.replay.hindsight,
        config.demonstrations,
        config.network.critic_only,
    )
    is_game, has_env = kind_of(plan.spaces) is GAME, config.env.id != NO_ENV
    shapes = {leaf.name: leaf.field.shape for leaf in plan.spaces.leaves}
    alone = f"is for one agent, and {config.env.id} is a game"
    not_evolving = f"needs an algorithm that learns from steps, which {name} does not. Remove it"
    online = f"needs actors that collect, and {name} is offline. Remove it"
    conflicts = {
        ("algo.name", f"is {name}, which learns from data. Name that with `demonstrations`"): (
            is_offline and not data
        ),
        ("algo.name", f"is {name}, which needs an environment. Name one, or use bc or iql"): (
            not (has_env or is_offline)
        ),
        ("columns", "describes a log. Name that with `demonstrations`"): (
            not data and any(config.columns.model_dump().values())
        ),
        ("logged_spaces", "is for logs without an environment. Remove it"): (
            config.logged_spaces and not data
        ),
        ("demonstrations", alone): data and is_game,
        ("env.episodic_life", alone): config.env.episodic_life and is_game,
        ("curiosity", alone): config.curiosity and is_game,
        ("replay.hindsight", alone): hindsight and is_game,
        ("network.critic_only", f"{alone}. There, mappo and maddpg show critics its state()"): (
            hidden and is_game
        ),
        ("demonstrations", not_evolving): data and plan.trials,
        ("curiosity", not_evolving): config.curiosity and plan.trials,
        ("curiosity", online): config.curiosity and is_offline,
        ("curriculum", online): config.curriculum and is_offline,
        ("episodes", online): config.episodes and is_offline,
        ("env.spaces", online): config.env.spaces is not None and is_offline,
        ("replay.prioritized", online): config.replay.prioritized and is_offline,
        ("replay.shards", online): config.replay.shards > 1 and is_offline,
        ("demonstrations", "make half of each batch, so each shard's share of it must be even"): (
            isinstance(table := plan.table, Buffer)
            and plan.mixes_demonstrations
            and table.windows % (2 * config.replay.shards)
        ),
        ("evaluation.episodes", "needs an environment. Name one"): (
            not has_env and (config.evaluation.episodes or config.video_steps)
        ),
        ("replay.hindsight", f"needs a replay buffer, which {name} lacks. Use sac, td3 or dqn"): (
            hindsight and not isinstance(table, Buffer)
        ),
        (
            "replay.hindsight",
            "needs observations with achieved_goal and desired_goal, alike in shape",
        ): (hindsight and (ACHIEVED not in shapes or shapes[ACHIEVED] != shapes.get(DESIRED))),
        ("replay.hindsight", "relabels single steps, so it takes no memory or stack of frames"): (
            hindsight and (config.network.memory or plan.spaces.stack)
        ),
        ("replay.hindsight", "needs the environment's compute_reward, and there is none to make"): (
            hindsight
            and (not has_env or config.env.spaces is not None or config.env.single_instance)
        ),
        ("network.critic_only", f"needs an algorithm with a critic, which {name} lacks"): (
            hidden and plan.algorithm.critic is None
        ),
    }
    draft.refuse_any(conflicts)


def check_hidden_keys(draft: Draft, plan: Plan) -> None:
    if not (hidden := plan.config.network.critic_only) or kind_of(plan.spaces) is GAME:
        return
    seen, place = (
        plan.spaces.observation,
        f"{draft.place('network.critic_only')}network.critic_only",
    )
    if not isinstance(seen, Dict):
        raise InputError(f"{place} needs a Dict observation, and this is {summary(seen)}.")
    for key in set(hidden) - set(seen):
        raise InputError(f"{place}: the observation has no {key}. {suggestion(key, seen)}")
    if MASK in hidden or all(leaf.path[0] in hidden for leaf in plan.spaces.leaves):
        raise InputError(
            f"{place} hides what the policy needs: its mask, or all that it could see."
        )


def try_all(plan: Plan, is_new: bool = True) -> None:
    config = plan.config
    if config.demonstrations:
        if isinstance(plan.table, Queue) and not isinstance(plan.policy(), StochasticPolicy):
            raise InputError(f"{config.algo.name} has no StochasticPolicy to clone demonstrations.")
        Demonstrations(plan, is_new)
    if config.replay.hindsight:
        rules, goals = goal_rules(config.env, 0), plan.spaces.empty_observations(2)
        for judge in filter(None, [rules.reward, rules.terminated]):
            if not np.isfinite(judge(goals[ACHIEVED], goals[DESIRED])).all():
                raise InputError("compute_reward must be finite for a goal that has been reached.")
        if config.revision > 1:
            try_rewards(plan, rules)
