"""Checks a config's curriculum, scenarios, measures and controller against its environment."""

import json
from collections.abc import Iterator
from contextlib import closing, contextmanager

from repertory.agent.plan import Plan
from repertory.config.draft import Draft
from repertory.config.measures import INFO, INFO_SUM, RETURN, SUCCESS_KEY, SUCCESS_RATE
from repertory.config.scenarios import in_scenario
from repertory.config.schema import Config
from repertory.envs.check.attributes import reported_measures, try_attributes
from repertory.envs.make.factory import EnvFactory
from repertory.envs.step.copies import Copies, make_copies, require_spaces
from repertory.errors import InputError, suggestion
from repertory.planning.controller import try_controller
from repertory.system.watchdog import Heartbeat, watching


def check_stages(draft: Draft, plan: Plan) -> None:
    stages, evaluation = plan.config.curriculum, plan.config.evaluation
    if any(not stage.until for stage in stages[:-1]):
        draft.refuse("curriculum", "needs `until` in every stage but the last. Add it")
    if stages and stages[-1].until:
        problem = "has `until` in its last stage, which nothing follows. Remove that"
        draft.refuse("curriculum", problem)
    if evaluation.scenarios and not evaluation.episodes:
        draft.refuse("evaluation.scenarios", "needs evaluations, and evaluation.episodes is 0")


def try_all(draft: Draft, plan: Plan) -> None:
    """Each copy is closed before the next is made, in case it holds a port."""
    config = plan.config
    if wanted := _wanted_measures(config):
        with _copy(draft, "env", config, plan) as copies:
            seen, has_ended = reported_measures(copies, wanted)
        if not has_ended:  # Any may yet come. But what is learned from must not be a misspelling.
            wanted = {name: wanted[name] for name in wanted if name in _learned_from(plan)}
        if missing := sorted(wanted.keys() - seen):
            asker = wanted[missing[0]]
            group, _, key = missing[0].partition("/")
            keys = {name.partition("/")[2] for name in seen if name.startswith(f"{group}/")}
            cure = (keys and suggestion(key, keys)) or "Add it, even where it is 0."
            when = " at each episode's last step" if f"{group}/" == INFO else ""
            raise InputError(
                f"{draft.place(asker)}{asker} needs {key} in `info`{when}, "
                f"and {config.env.id} does not report it. {cure}"
            )
    if config.controller:
        with _copy(draft, "controller", config, plan) as copies:
            try_controller(plan, copies)
    if config.curriculum:
        with _copy(draft, "curriculum", config, plan) as copies:
            for number in range(len(config.curriculum)):
                try_attributes(copies, json.dumps(attributes_at(config, number)))
    for name in config.evaluation.scenarios:
        with _copy(draft, f"evaluation.scenarios.{name}", config, plan, name) as copies:
            copies.reset(range(len(copies)))


def attributes_at(config: Config, stage: int) -> dict[str, object]:
    """A stage keeps what earlier ones have set."""
    return {k: v for each in config.curriculum[: stage + 1] for k, v in each.set.items()}


def _learned_from(plan: Plan) -> set[str]:
    return {INFO_SUM + key for key in plan.learned_keys}


def _wanted_measures(config: Config) -> dict[str, str]:
    """Those of `info`, each with the config key that wants it."""
    return {
        INFO + SUCCESS_KEY if measure == SUCCESS_RATE else measure: key
        for measure, key in config.named_measures.items()
        if measure != RETURN
    }


@contextmanager
def _copy(
    draft: Draft, key: str, config: Config, plan: Plan, scenario: str | None = None
) -> Iterator[Copies]:
    try:
        env = config.env if scenario is None else in_scenario(config, scenario).env
        heartbeat = Heartbeat()
        factory = EnvFactory(env, seeds_each=bool(config.curriculum))
        with (
            watching(heartbeat, env.timeout),
            closing(make_copies(factory, 0, 1, heartbeat)) as copies,
        ):
            require_spaces(copies, plan.spaces, env.id)
            yield copies
    except InputError as error:
        raise InputError(f"{draft.place(key)}{key}: {error}") from None
