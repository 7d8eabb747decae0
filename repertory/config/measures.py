"""Names for what a policy is judged by: `return`, `success_rate`, and those of `info`."""

import math
from collections.abc import Iterable, Mapping, Sequence
from statistics import fmean
from typing import Annotated, Any, NamedTuple

from pydantic import AfterValidator

RETURN, SUCCESS_RATE, INFO = "return", "success_rate", "info/"
INFO_SUM, INFO_MEAN, INFO_MAX = "info_sum/", "info_mean/", "info_max/"
OVER_EPISODES = (INFO_SUM, INFO_MEAN, INFO_MAX)
OF_INFO = (INFO, *OVER_EPISODES)
GROUPS = tuple(prefix.removesuffix("/") for prefix in OF_INFO)
"""A result has these as dicts, each from a key of `info` to a number."""
NOT_FINITE = "not_finite/"
"""With this before it, a key counts the steps on which the key itself was NaN or infinite."""
CONTROLLER, AGAINST_CONTROLLER = "controller", "against_controller"
"""A result has these if a controller has played the same seeds: its result, and the differences."""
SUCCESS_KEY = "is_success"
CORRECTED_SHARE, UNAIDED_EPISODES, UNAIDED_RETURN, LARGEST_CORRECTION = HELP = (
    "corrected_share",
    "unaided_episodes",
    "unaided_return",
    "largest_correction",
)
"""A result has these where an operator or a safety filter may have helped: the share of its steps
that were corrected, and the number and the mean return of its episodes in which none was. An
evaluation adds the mean of each episode's largest correction, as a share of the action's range."""
_SLIGHT_CORRECTION = 0.1
KNOWN = "return, success_rate, info/KEY, info_sum/KEY, info_mean/KEY or info_max/KEY"


class Rank(NamedTuple):
    """A result's place in an order. The greater is the better, and earlier fields count first."""

    is_measured: bool
    completed: float
    """The share of episodes that did not fail. Where steps cost, failing early would pay."""
    independence: float
    """Less help is better, whatever the score. It might be the helper's."""
    limits: tuple[bool, float, bool]
    """How it stands against the run's limits. No score makes up for breaking one."""
    merit: float
    mean_return: float
    """The return decides among equals, such as two that always succeed."""


def measure_name(text: str) -> str:
    if (word := text.strip().lower()) in (RETURN, SUCCESS_RATE):
        return word
    group, _, key = text.strip().partition("/")
    if group.lower() in GROUPS and key:
        return f"{group.lower()}/{key}"
    raise ValueError(f"must be {KNOWN}")


Measure = Annotated[str, AfterValidator(measure_name)]


def reported(totals: Mapping[str, Any], episodes: int) -> dict[str, Any]:
    """`info` and `success_rate`, from each key's sum and count at the episodes' last steps.

    An episode that does not say that it was a success was none.
    """
    found: dict[str, Any] = {"info": {key: total / n for key, (total, n) in totals.items() if n}}
    if SUCCESS_KEY in found["info"]:
        successes, count = totals[SUCCESS_KEY]
        found[SUCCESS_RATE] = successes / max(count, episodes)
    return found


def help_in(
    returns: Sequence[float], lengths: Sequence[int], corrected: Sequence[int]
) -> dict[str, float]:
    """The `HELP` entries of some episodes, from the number of corrected steps in each."""
    unaided = [total for total, steps in zip(returns, corrected, strict=True) if not steps]
    found = {CORRECTED_SHARE: sum(corrected) / sum(lengths), UNAIDED_EPISODES: len(unaided)}
    return found | ({UNAIDED_RETURN: fmean(unaided)} if unaided else {})


def with_help(result: dict[str, Any], corrected_steps: int) -> dict[str, Any]:
    """A run that has had corrected steps says so too of a result that has had none."""
    if CORRECTED_SHARE in result or not corrected_steps:
        return result
    unaided = {UNAIDED_EPISODES: result["episodes"], UNAIDED_RETURN: result["mean_return"]}
    return result | {CORRECTED_SHARE: 0.0, LARGEST_CORRECTION: 0.0} | unaided


def independence(result: Mapping[str, Any]) -> float:
    """Falls in steps, each time that the odds of a correction grow by a factor of about 1.4.

    Shares that are closer mostly differ by chance, and leave it to the scores. So does slight help,
    or a policy that grazes a filter's limit would lose to any that does nothing.
    """
    if not (share := result.get(CORRECTED_SHARE)):
        return math.inf
    # Training episodes do not say how large their corrections were, so those count in full.
    helped = 1 - result.get(UNAIDED_EPISODES, 0) / result.get("episodes", 1)
    if result.get(LARGEST_CORRECTION, helped) < _SLIGHT_CORRECTION:
        return math.inf
    return round(2 * math.log2((1 - share) / share)) if share < 1 else -math.inf


def grouped(measures: Mapping[str, float]) -> dict[str, dict[str, float]]:
    """Returns the measures of `info` as a result has them."""
    groups: dict[str, dict[str, float]] = {group: {} for group in GROUPS}
    for name in sorted(measures):
        group, _, key = name.partition("/")
        if group in groups:
            groups[group][key] = measures[name]
    return groups


def empty_sums(names: Iterable[str]) -> dict[str, float]:
    """A key that only tells of trouble may be missing from whole episodes, whose sum is then 0."""
    return {name: 0.0 for name in names if name.startswith(INFO_SUM)}


def gaps_in(names: Iterable[str]) -> list[str]:
    """For each sum among these measures, the one that counts the steps that it has left out."""
    keys = (name.removeprefix(INFO_SUM) for name in names if name.startswith(INFO_SUM))
    return [INFO_SUM + NOT_FINITE + key for key in keys]


def by_measure(result: Mapping[str, Any]) -> dict[str, float]:
    """The measures in a result of `evaluate`, a summary, or a line of metrics.jsonl."""
    found = {
        RETURN: result.get("evaluation_return", result.get("mean_return")),
        SUCCESS_RATE: result.get(SUCCESS_RATE),
        **{name: result.get(name) for name in HELP},
    }
    for group in GROUPS:
        if isinstance(numbers := result.get(group), dict):
            found |= {f"{group}/{key}": value for key, value in numbers.items()}
    return {name: value for name, value in found.items() if isinstance(value, int | float)}
