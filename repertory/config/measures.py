"""Names for what a policy is judged by: `return`, `success_rate`, and `info/KEY`."""

from collections.abc import Mapping
from typing import Annotated, Any, NamedTuple

from pydantic import AfterValidator

RETURN, SUCCESS_RATE, INFO = "return", "success_rate", "info/"
SUCCESS_KEY = "is_success"


class Rank(NamedTuple):
    """A result's place in an order. The greater is the better, and earlier fields count first."""

    is_measured: bool
    completed: float
    """The share of episodes that did not fail. Where steps cost, failing early would pay."""
    merit: float
    mean_return: float
    """The return decides among equals, such as two that always succeed."""


def measure_name(text: str) -> str:
    if (word := text.strip().lower()) in (RETURN, SUCCESS_RATE):
        return word
    if word.startswith(INFO) and word != INFO:
        return INFO + text.strip()[len(INFO) :]
    raise ValueError("must be return, success_rate or info/KEY")


Measure = Annotated[str, AfterValidator(measure_name)]


def info_key(measure: str) -> str | None:
    """What the environment must report for it."""
    return {RETURN: None, SUCCESS_RATE: SUCCESS_KEY}.get(measure, measure.removeprefix(INFO))


def reported(totals: Mapping[str, Any], episodes: int) -> dict[str, Any]:
    """`info` and `success_rate`, from each key's sum and count at the episodes' last steps.

    An episode that does not say that it was a success was none.
    """
    found: dict[str, Any] = {"info": {key: total / n for key, (total, n) in totals.items() if n}}
    if SUCCESS_KEY in found["info"]:
        successes, count = totals[SUCCESS_KEY]
        found[SUCCESS_RATE] = successes / max(count, episodes)
    return found


def by_measure(result: Mapping[str, Any]) -> dict[str, float]:
    """The measures in a result of `evaluate`, a summary, or a line of metrics.jsonl."""
    found = {
        RETURN: result.get("evaluation_return", result.get("mean_return")),
        SUCCESS_RATE: result.get(SUCCESS_RATE),
    }
    if isinstance(info := result.get("info"), dict):
        found |= {INFO + key: value for key, value in info.items()}
    return {name: value for name, value in found.items() if isinstance(value, int | float)}
