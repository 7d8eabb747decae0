"""Refuses a run in which something requires what its mode, environment or network lacks."""

from collections.abc import Iterator

from repertory.agent.plan import Plan
from repertory.config.draft import Draft
from repertory.config.schema import NO_ENV, Config
from repertory.errors import InputError
from repertory.extend.needs import Need
from repertory.transforms import transforms_for


def check_transforms(draft: Draft, plan: Plan) -> None:
    """Comes first, since a plan's rows cannot be worked out with a transform that does not fit."""
    for transform in plan.transforms:
        for need in (Need.BATCHES, *transform.kind.requires):
            _require(draft, plan, transform.key, need)
        if not transform.reference:
            try:
                transform.kind(plan.config, plan.spaces)
            except InputError as error:
                raise InputError(f"{draft.place(transform.key)}{error}") from None


def check_requirements(draft: Draft, plan: Plan) -> None:
    for need in plan.mode.requires:
        _require(draft, plan, "algo.name", need, f"is {plan.config.algo.name}, which ")
    for key, need in required(plan.config):
        _require(draft, plan, key, need)


def _require(draft: Draft, plan: Plan, key: str, need: Need, lead: str = "") -> None:
    if need not in _provided(plan):
        problem = need.value.format(algo=plan.config.algo.name, env=plan.config.env.id)
        draft.refuse(key, lead + problem)


def _provided(plan: Plan) -> set[Need]:
    env = plan.config.env
    is_met = {
        Need.CRITIC: plan.algorithm.critic is not None,
        Need.ENVIRONMENT: env.id != NO_ENV,
        Need.OUTSIDE_SIMULATOR: env.spaces is not None,
        Need.NO_OUTSIDE_SIMULATOR: env.spaces is None,
        Need.SPARE_COPY: not env.single_instance,
        Need.SINGLE_FRAMES: plan.spaces.stack is None,
        Need.FEEDFORWARD: plan.config.network.memory is None,
        Need.WHOLE_ACTIONS: plan.config.residual is None,
        Need.INFO: not plan.mixes_log,
        Need.LOG: plan.log is not None,
    }
    return plan.mode.provides | {plan.provides} | {need for need in is_met if is_met[need]}


def required(config: Config) -> Iterator[tuple[str, Need]]:
    """What the config's transforms and other keys require, each with the key that asks for it."""
    for transform in transforms_for(config):
        for need in (Need.BATCHES, *transform.kind.requires):
            yield transform.key, need
    for key, is_used, *needs in _keys(config):
        if is_used:
            yield from ((key, need) for need in needs)


def _keys(config: Config) -> list[tuple[str, object, *tuple[Need, ...]]]:
    env, collect, replay = config.env, config.collect, config.replay
    made_here = Need.NO_OUTSIDE_SIMULATOR
    return [
        ("agents", config.agents.model_dump(exclude_defaults=True), Need.GAME),
        ("collect.workers", collect.workers, made_here, Need.SPARE_COPY),
        ("columns", any(config.columns.model_dump().values()), Need.LOG),
        ("controller", config.controller, Need.ENVIRONMENT),
        ("curriculum", config.curriculum, Need.COLLECTING, made_here),
        ("env.backend", env.backend != "gymnasium", made_here),
        ("env.episodic_life", env.episodic_life, Need.ONE_AGENT, made_here),
        ("env.kwargs", env.kwargs, made_here),
        ("env.max_episode_steps", env.max_episode_steps, made_here),
        ("env.realtime", env.realtime, Need.OUTSIDE_SIMULATOR),
        ("env.single_instance", env.single_instance, made_here),
        ("env.spaces", env.spaces is not None, Need.COLLECTING),
        ("env.wrappers", env.wrappers, made_here),
        ("episodes", config.episodes, Need.TRAINING_EPISODES),
        ("evaluation.episodes", config.evaluation.episodes, Need.ENVIRONMENT),
        ("generations", config.generations, Need.GENERATIONS),
        ("keep_generations", config.keep_generations, Need.GENERATIONS),
        ("lockstep", config.lockstep, made_here),
        ("logged_spaces", config.logged_spaces, Need.LOG),
        ("network.critic_only", config.network.critic_only, Need.ONE_AGENT, Need.CRITIC),
        ("replay.prioritized", replay.prioritized, Need.COLLECTING, Need.BUFFER),
        ("replay.shards", replay.shards > 1, Need.COLLECTING),
        ("video_steps", config.video_steps, Need.ENVIRONMENT, made_here, Need.SPARE_COPY),
    ]
