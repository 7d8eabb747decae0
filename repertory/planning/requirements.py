"""Refuses a run in which something requires what its mode, environment or network lacks."""

from collections.abc import Iterator

from repertory.agent.plan import Plan
from repertory.config.draft import Draft
from repertory.config.schema import NO_ENV, Config
from repertory.extend.needs import Need
from repertory.transforms import transforms_for


def check_requirements(draft: Draft, plan: Plan) -> None:
    provided = plan.mode.provides | {need for need, is_met in _of_task(plan).items() if is_met}
    for need in plan.mode.requires:
        if need not in provided:
            draft.refuse("algo.name", f"is {plan.config.algo.name}, which {_refusal(need, plan)}")
    for key, need in required(plan.config):
        if need not in provided:
            draft.refuse(key, _refusal(need, plan))


def check_transforms(draft: Draft, plan: Plan) -> None:
    """Checks what it can before there are defaults, so that none is made on the wrong spaces."""
    lacking = {need for need, is_met in _of_task(plan).items() if not is_met}
    for transform in plan.transforms:
        for need in transform.kind.requires:
            if need in lacking:
                draft.refuse(transform.key, _refusal(need, plan))


def _refusal(need: Need, plan: Plan) -> str:
    return need.value.format(algo=plan.config.algo.name, env=plan.config.env.id)


def _of_task(plan: Plan) -> dict[Need, bool]:
    """Whether each need is met that is not for the mode to meet."""
    env = plan.config.env
    return {
        Need.ONE_AGENT: plan.provides is Need.ONE_AGENT,
        Need.GAME: plan.provides is Need.GAME,
        Need.CRITIC: plan.algorithm.critic is not None,
        Need.ENVIRONMENT: env.id != NO_ENV,
        Need.OUTSIDE_SIMULATOR: env.spaces is not None,
        Need.NO_OUTSIDE_SIMULATOR: env.spaces is None,
        Need.SPARE_COPY: not env.single_instance,
        Need.SINGLE_FRAMES: plan.spaces.stack is None,
        Need.FEEDFORWARD: plan.config.network.memory is None,
        Need.LOG: plan.log is not None,
    }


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
        ("collect.device", collect.device != "cpu", Need.BATCHES),
        ("collect.workers", collect.workers, made_here, Need.SPARE_COPY),
        ("columns", any(config.columns.model_dump().values()), Need.LOG),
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
