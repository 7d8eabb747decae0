"""Says how a score stands against the run's limits."""

from repertory.cli.display import score, with_interval
from repertory.config.limits import Limits, are_kept
from repertory.system.text import one_line


def limits_verdict(limits: Limits, unfinished: int = 0) -> str:
    """Such as: keeps its limit (overheat 0.41 +/- 0.03, where the most is 0.5).

    The sums lack the rest of the `unfinished` episodes, which have failed or were cut.
    """
    if not are_kept(limits):
        limits = {key: each for key, each in limits.items() if not each["kept"]}
        verb = "BREAKS"
    else:
        verb = "keeps" if is_beyond_doubt(limits, unfinished) else "keeps, though not beyond doubt,"
    figures = "; ".join(_figures(key, limits) for key in limits)
    return f"{verb} its limit{'s' if len(limits) > 1 else ''} ({figures})"


def is_beyond_doubt(limits: Limits, unfinished: int) -> bool:
    is_reported = not any("unreported" in each for each in limits.values())
    return are_kept(limits, margin=1) and is_reported and not unfinished


def _figures(key: str, limits: Limits) -> str:
    mean, ci95, limit = (limits[key][name] for name in ("mean", "ci95", "limit"))
    shown = with_interval(mean, ci95)
    if mean > limit and score(mean) == score(limit):  # Rounding would hide the excess.
        shown = shown.replace(score(mean), f"{mean:.10g}", 1)
    if steps := limits[key].get("not_finite"):
        shown += f" and NaN or infinite on {score(steps)} steps an episode"
    if "unreported" in limits[key]:
        shown = "was reported by no step"
    return f"{one_line(key)} {shown}, where the most is {limit:g}"
