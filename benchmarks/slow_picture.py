"""Draws the saved results for slow simulators: shares of the ideal rate, and times to a score."""

import math
from pathlib import Path

from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from benchmarks import results
from benchmarks.picture import COLORS

PICTURE = Path(__file__).parents[1] / "docs/slow-simulators.png"
SYSTEMS = ("repertory", "sample_factory", "rllib", "rllib_appo", "sb3")


def draw(simulators, path=PICTURE):
    """`simulators` are titles, in order. Nothing is drawn until both panels have results."""
    rows, runs = results.stored("slow", "*"), results.stored("slow_score", "*")
    runs = [run for run in runs if run["system"] in SYSTEMS]
    if not (rows and runs):
        return
    figure = Figure(figsize=(12, 4), layout="constrained")
    left, right = figure.subplots(1, 2, width_ratios=(1, 1.25))
    _shares(left, simulators, rows)
    _race(right, runs)
    for panel in (left, right):
        panel.spines[["top", "right"]].set_visible(False)
    figure.savefig(path, dpi=120)


def _shares(panel, simulators, rows):
    shares = {t: [r["rate"] / r["ideal"] for r in rows if r["simulator"] == t] for t in simulators}
    lowest = {title: min(values) for title, values in shares.items() if values}
    panel.barh(list(lowest), 1, height=0.66, color="0.9")
    panel.barh(list(lowest), list(lowest.values()), height=0.66, color=COLORS[0])
    for place, share in enumerate(lowest.values()):
        panel.text(max(share, 1) + 0.02, place, f"{share:.0%}", va="center", weight="bold")
    panel.invert_yaxis()
    panel.set(xlim=(0, 1.13), xlabel="Share of the ideal rate, with the slowest algorithm tried")
    panel.set_title("Repertory on default settings", loc="left", weight="bold")
    panel.xaxis.set_major_formatter(PercentFormatter(1))
    panel.tick_params(axis="y", length=0)
    panel.spines["left"].set_visible(False)


def _race(panel, runs):
    """Each system's median seed. A hatched bar is of a run that was stopped without the score."""
    goal = runs[0]["goal"]
    for system in SYSTEMS:
        if not (own := [_outcome(run) for run in runs if run["system"] == system]):
            continue
        seconds, best, title = sorted(own)[len(own) // 2]
        style = {"color": COLORS[0]} if system == SYSTEMS[0] else {"color": "0.6"}
        label = f"{seconds:.0f} s"
        if best < goal:
            style |= {"hatch": "//", "facecolor": "0.9", "edgecolor": "0.6"}
            label = f"stopped; best {best:.0f}"
        bars = panel.barh(title, seconds, height=0.6, **style)
        panel.bar_label(bars, [label], padding=5, weight="bold" if best >= goal else "normal")
    panel.invert_yaxis()
    panel.margins(x=0.36)
    panel.set(xlabel=f"Seconds from the command's start to a return of {goal:.0f}")
    panel.set_title("LunarLander, 32 copies, log-normal steps of 20 ms", loc="left", weight="bold")
    panel.tick_params(axis="y", length=0)
    panel.spines["left"].set_visible(False)


def _outcome(run):
    best = max((score for *_, score in run["curve"]), default=-math.inf)
    return run["curve"][-1][0] if best >= run["goal"] else run["lasted"], best, run["title"]
