"""Checks that the environment reports the measures that a config names."""

from repertory.agent.plan import Plan
from repertory.config.draft import Draft
from repertory.config.measures import INFO, INFO_SUM, RETURN, SUCCESS_KEY, SUCCESS_RATE
from repertory.config.schema import Config
from repertory.envs.check.attributes import reported_measures
from repertory.errors import InputError, suggestion
from repertory.planning.trial_copy import trial_copy


def try_measures(draft: Draft, plan: Plan) -> None:
    config = plan.config
    if not (wanted := _wanted_measures(config)):
        return
    with trial_copy(draft, "env", plan) as copies:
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


def _learned_from(plan: Plan) -> set[str]:
    return {INFO_SUM + key for key in plan.info_keys}


def _wanted_measures(config: Config) -> dict[str, str]:
    """Those of `info`, each with the config key that wants it."""
    return {
        INFO + SUCCESS_KEY if measure == SUCCESS_RATE else measure: key
        for measure, key in config.named_measures.items()
        if measure != RETURN
    }
