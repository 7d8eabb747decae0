"""The curves of the return and of the user's own measures, which come first in a picture."""

from collections.abc import Sequence

from repertory.config.measures import INFO, RETURN, SUCCESS_KEY, SUCCESS_RATE
from repertory.experiments.plots.curves import Curve, smoothed
from repertory.experiments.plots.history import SCENARIO, History

SMOOTHING = 0.04

_MAX_MEASURES = 5


def measures_in(histories: Sequence[History], chosen: str) -> list[str]:
    """The return, and the foremost others. `chosen` is the one that a run is judged by."""
    known = {name for history in histories for name in history["measures"]}
    known |= {
        name.removeprefix("final_") for h in histories for name in h["training"] if "final_" in name
    }
    known |= {SUCCESS_RATE for history in histories if SUCCESS_RATE in history["training"]}
    infos = sorted(name for name in known if name.startswith(INFO) and name != INFO + SUCCESS_KEY)
    ordered = dict.fromkeys(name for name in (chosen, SUCCESS_RATE, *infos) if name in known)
    return [RETURN, *(name for name in ordered if name != RETURN)][:_MAX_MEASURES]


def title_of(measure: str) -> str:
    if measure.startswith(INFO):
        return f"{measure.removeprefix(INFO)} at the last step"
    return measure.replace("_", " ")


def training_curve(history: History, measure: str) -> Curve | None:
    if measure == RETURN:
        curve = history["episodes"].get(RETURN)
    else:
        curve = history["training"].get(measure if measure == SUCCESS_RATE else f"final_{measure}")
    return curve and smoothed(curve, SMOOTHING)


def scenarios_in(history: History) -> list[str]:
    return [source for source in history if source.startswith(SCENARIO)]


def stages_in(history: History) -> dict[int, float]:
    """The step at which each began, but for the first."""
    curve, began = history["stage"].get("stage"), dict[int, float]()
    for step, stage in zip(curve.steps, curve.values, strict=True) if curve else ():
        if stage > 1:
            began.setdefault(int(stage), float(step))
    return began
