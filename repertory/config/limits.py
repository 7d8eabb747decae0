"""How a result stands against the limits under `constraints`."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from repertory.config.measures import INFO_SUM, NOT_FINITE, by_measure

LIMITS = "limits"
"""In a result, each key's `limit`, its `mean` and `ci95` over `episodes`, and if it is `kept`.

`not_finite` stands only where the key was NaN or infinite, and is the mean number of such steps.
`unreported` stands only where no step of an evaluation had the key.
"""

Limits = Mapping[str, Mapping[str, Any]]


class Standing(NamedTuple):
    """The greater is the better. Results without limits, or clearly within them, are all equal."""

    is_known: bool = True
    """No limit's key was NaN or infinite."""
    closeness: float = 0.0
    """Below 0 by the sum of the relative excesses, so that the nearest miss ranks first."""
    is_clear: bool = True
    """Every mean's whole interval is within its limit."""

    @property
    def is_kept(self) -> bool:
        return self.is_known and self.closeness == 0


def limits_in(result: Mapping[str, Any], constraints: Mapping[str, float]) -> dict[str, Any]:
    """The entry to add to a result, which is none for a run without constraints."""
    measures, limits = by_measure(result), {}
    for key, limit in constraints.items():
        mean = measures.get(INFO_SUM + key, 0.0)
        limits[key] = {
            "limit": limit,
            "mean": mean,
            "ci95": result.get("intervals", {}).get(INFO_SUM + key),
            "episodes": result["episodes"],
            "kept": mean <= limit,
        }
        if steps := measures.get(INFO_SUM + NOT_FINITE + key):  # The mean leaves those out.
            limits[key] |= {"kept": False, "not_finite": steps}
    return {LIMITS: limits} if limits else {}


def standing(limits: Limits) -> Standing:
    broken = [each for each in limits.values() if each["mean"] > each["limit"]]
    excess = sum((x["mean"] - x["limit"]) / (abs(x["limit"]) or 1) for x in broken)
    return Standing(_are_known(limits), -excess, are_kept(limits, margin=1))


def are_kept(limits: Limits, margin: float = 0) -> bool:
    """Whether every mean is within its limit, even with `margin` times its interval added."""
    within = (x["mean"] + margin * (x["ci95"] or 0) <= x["limit"] for x in limits.values())
    return _are_known(limits) and all(within)


def _are_known(limits: Limits) -> bool:
    return not any("not_finite" in each for each in limits.values())
