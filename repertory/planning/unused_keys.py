"""Refuses a key that was set, and that nothing in the run would read."""

import itertools
from collections.abc import Iterator
from typing import Any

from gymnasium.spaces import Box

from repertory.agent.plan import Plan
from repertory.algorithms import NAMES
from repertory.config.draft import Draft, flattened, presets
from repertory.config.schema import Config
from repertory.config.types import as_read
from repertory.config.upgrade import upgrade
from repertory.extend.imagination import Imagination
from repertory.extend.needs import Need
from repertory.networks.cnn import images
from repertory.planning.warm_start import WarmStart
from repertory.spaces.actions import parts_of
from repertory.spaces.leaves import Items

_MOSTLY = 0.6

Rule = tuple[str, str, object]
"""Some keys, the reason why they are unused, and whether it applies."""


def check_all_used(draft: Draft, plan: Plan, defaults: dict[str, Any], is_resumed: bool) -> None:
    """Refuses them, unless at a default, since a stored config has every key filled in."""
    # A preset's keys are not the user's, who may well switch off what they belong to.
    given = {k for k, _ in flattened(draft.values) if not draft.place(k).startswith("preset ")}
    if is_resumed:
        given = {key for key in given if _is_changed(draft, key)}
    values = dict(flattened(plan.config.model_dump()))
    for keys, reason, applies in _rules(plan):
        for key in keys.split():
            if applies and key in given and values[key] not in _usual_values(key, plan, defaults):
                draft.refuse(key, f"has no effect {reason}. Remove it")


def _is_changed(draft: Draft, key: str) -> bool:
    """Whether this resume has set the key. What the run has stored was accepted before."""
    place = draft.place(key)
    return bool(place) and "config.yaml" not in place


def _usual_values(key: str, plan: Plan, defaults: dict[str, Any]) -> Iterator[Any]:
    """The values that a stored config may have for a key, although its user never set it."""
    bare = Config.model_construct(env=plan.config.env).model_dump()
    bare["algo"] = plan.algorithm.settings.model_construct().model_dump()
    sources = [bare, defaults, upgrade({})]
    if plan.config.warm_start:
        sources.append(WarmStart(plan.config.warm_start).keys)
    for source in itertools.chain(sources, _presets_behind(plan.config)):
        values = dict(flattened(source))
        if key in values:
            yield values[key]


def _presets_behind(config: Config) -> Iterator[dict[str, Any]]:
    """The keys of each preset that the config mostly repeats, and so may be a copy of."""
    values = dict(flattened(config.model_dump()))
    for path in presets().values():
        dumped = Draft.read(path).config.model_dump(exclude_unset=True)
        keys = {key: as_read(value) for key, value in flattened(dumped)}
        if sum(values.get(key) == value for key, value in keys.items()) > len(keys) * _MOSTLY:
            yield keys


def _rules(plan: Plan) -> list[Rule]:
    config, name = plan.config, plan.config.algo.name
    seen = [own for lone in plan.lone_plans for own in (lone.spaces, lone.spaces.context) if own]
    has_lists = any(isinstance(leaf.space, Items) for own in seen for leaf in own.leaves)
    clones_log = plan.log and plan.starts_from_clone and not config.warm_start
    clones = clones_log or config.clones_controller
    rules: list[Rule] = [
        (
            "normalize.deviations normalize.observation_clip",
            "without normalize.observations",
            not config.normalize.observations,
        ),
        (
            "replay.priority_exponent replay.importance_exponent",
            "without replay.prioritized",
            not config.replay.prioritized,
        ),
        ("replay.compressed", f"with {name}, which stores no experience", not plan.mode.collects),
        ("collect.stagger", "with env.spaces, whose simulators end episodes", config.env.spaces),
        ("collect.stagger", f"with {name}, which has no rollouts", not plan.mode.collects),
        ("network.dynamics_weight", "without network.dynamics", not config.network.dynamics),
        ("curiosity_weight", "without curiosity", not config.curiosity),
        ("cloning_steps", "unless the run starts from a clone", not clones),
        ("agents.pool_every agents.pool_share", "without agents.pool", not config.agents.pool),
        ("evaluation.min_gain", "without evaluation.patience", not config.evaluation.patience),
    ]
    if not config.network.module:  # The user's module may leave images and lists to its critic.
        rules += [
            ("network.cnn_size", "without an image", not any(map(images, seen))),
            ("network.item_size", "without a Sequence in the observation", not has_lists),
        ]
    # What a user's own algorithm reads is not known.
    return rules + _of_built_in(plan) if name in NAMES else rules


def _of_built_in(plan: Plan) -> list[Rule]:
    config, keys, name = plan.config, plan.settings.model_dump(), plan.config.algo.name
    actions = [lone.spaces.action for lone in plan.lone_plans]
    has_continuous = any(parts_of(action)[1] is not None for action in actions)
    are_boxes = [isinstance(action, Box) for action in actions]
    provided = plan.mode.provides
    critic_layers = "network.critic_hidden network.critic_head"
    real_updates = Imagination.REAL_UPDATES
    has_further_updates = plan.spare_fetches or keys.get("updates_per_step", 0) > real_updates
    return [
        (critic_layers, f"with {name}, which has no critic", plan.algorithm.critic is None),
        (critic_layers, "with algo.critic_module", keys.get("critic_module")),
        (
            "network.critic_atoms network.dynamics",
            f"with {name}, since it is for the critics of sac, td3 and ddpg",
            name not in ("sac", "td3", "ddpg"),
        ),
        ("algo.gamma", f"with {name}, which ranks raw returns", Need.BATCHES not in provided),
        (
            "algo.gamma algo.n_step normalize.rewards normalize.reward_clip",
            f"with {name}, which uses no rewards",
            not plan.algorithm.uses_rewards,
        ),
        (
            "algo.updates_per_step algo.warmup_steps algo.random_first_steps "
            "algo.max_updates_per_step algo.policy_warmup_updates",
            f"with {name}, which is offline",
            Need.TRAINING_EPISODES not in provided,
        ),
        (
            "algo.sequence_length algo.burn_in",
            "without a recurrent network",
            not config.network.memory,
        ),
        (
            "algo.initial_deviation algo.final_deviation algo.noise algo.exploration_noise "
            "algo.random_first_steps algo.max_deviation algo.bound_weight",
            "on discrete actions",
            not has_continuous,
        ),
        ("algo.noise_correlation", "unless all actions are continuous", not any(are_boxes)),
        ("algo.gumbel_temperature", "on continuous actions", all(are_boxes)),
        (
            "algo.decay",
            "unless algo.schedule is multiplicative",
            keys.get("schedule") != "multiplicative",
        ),
        (
            "algo.mutation_decay",
            "unless algo.mutation_schedule is multiplicative",
            keys.get("mutation_schedule") != "multiplicative",
        ),
        (
            "algo.least_mutation",
            "while algo.mutation_schedule is constant",
            keys.get("mutation_schedule") == "constant",
        ),
        ("algo.noise_reversion", "on gaussian noise", keys.get("noise") == "gaussian"),
        ("algo.target_noise_clip", "without algo.target_noise", not keys.get("target_noise")),
        (
            "algo.imagined_share",
            f"without spare updates, unless algo.updates_per_step is above {real_updates}",
            keys.get("imagined_share") and not has_further_updates,
        ),
        (
            "algo.weight_norm",
            "unless network.critic_head is normalized",
            config.network.for_critics.head != "normalized",
        ),
    ]
