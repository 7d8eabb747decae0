"""Sets `algo.max_updates_per_step`, up to which a learner that would idle makes spare updates."""

from repertory.agent.plan import Plan
from repertory.config.draft import Draft
from repertory.config.references import value_at
from repertory.extend.needs import Need
from repertory.extend.settings import OffPolicySettings

_RATIO, _CEILING = "algo.updates_per_step", "algo.max_updates_per_step"


def with_ceiling(given: Draft, draft: Draft, plan: Plan, resumed: bool) -> Draft:
    """`given` has the user's keys. `draft` has the defaults too, and `plan` is made of it."""
    settings = plan.settings
    if not isinstance(settings, OffPolicySettings) or Need.COLLECTING not in plan.mode.provides:
        return draft
    ratio, ceiling = settings.updates_per_step, settings.max_updates_per_step

    def ruled(value: float | None, reason: str) -> Draft:
        return draft.ruled({"algo": {"max_updates_per_step": value}}, f"rule: {reason}")

    is_given = "max_updates_per_step" in given.values.get("algo", {})
    if is_given and not _is_stored(given, _CEILING):
        _check(given, ratio, ceiling, plan.config.lockstep)
        return draft
    if plan.config.lockstep:
        return ruled(None, "lockstep")
    if is_given:  # A stored ceiling belongs to the ratio that it was stored with.
        holds = ceiling is None or (_is_stored(given, _RATIO) and ceiling >= ratio)
        return draft if holds else ruled(None, f"{_RATIO} is set")
    if resumed:
        return ruled(None, "the run began without it")
    if value_at(given.values, _RATIO) is not None:
        return ruled(None, f"{_RATIO} is set")
    if plan.config.defaults == "classic":
        return ruled(None, "classic defaults")
    if ceiling is None and plan.algorithm.spare_factor:
        ceiling = plan.algorithm.spare_factor * ratio
    return draft if ceiling is None else ruled(ceiling, "a learner that would idle updates more")


def _is_stored(given: Draft, key: str) -> bool:
    """Whether the key comes from a run's config, which has every key, even `revision`."""
    file, other = (given.place(each).rpartition(", line")[0] for each in (key, "revision"))
    return bool(file) and file == other


def _check(given: Draft, ratio: float, ceiling: float | None, lockstep: bool) -> None:
    if ceiling is None:
        return
    if lockstep:
        given.refuse(_CEILING, "has no effect in lockstep, which ignores speed. Remove it")
    if ceiling < ratio:
        given.refuse(_CEILING, f"is {ceiling:g}, below the {ratio:g} of {_RATIO}. Raise it")
