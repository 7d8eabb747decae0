"""Draws the saved results for slow simulators: shares of the ideal rate, and times to a score."""

from pathlib import Path

from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from benchmarks import results
from benchmarks.picture import COLORS

PICTURE = Path(__file__).parents[1] / "docs/slow-simulators.png"
SYSTEMS = ("repertory", "sb3", "rllib", "sample_factory", "rllib_appo", "preset")


def draw(simulators, path=PICTURE):
    """`simulators` are titles, in order. Nothing is drawn until both panels have results."""
    rows, runs = results.stored("slow", "*"), results.stored("slow_score", "*")
    runs = [run for run in runs if run["system"] in SYSTEMS]
    if not (rows and runs):
        return
    figure = Figure(figsize=(12, 4.6), layout="constrained")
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
    goal = runs[0]["goal"]
    panel.axhline(goal, color="0.3", linestyle="--", linewidth=1)
    for system, color in zip(SYSTEMS, COLORS, strict=True):
        is_ours = system == SYSTEMS[0]
        style = {"color": color, "zorder": 2 + is_ours}
        for number, run in enumerate(run for run in runs if run["system"] == system):
            seconds, scores = ([point[i] for point in run["curve"]] for i in (0, 2))
            label = None if number else run["title"].replace("`", "")
            panel.plot(seconds, scores, ".-", ms=3, lw=1.2 + 0.8 * is_ours, label=label, **style)
            if scores and scores[-1] >= goal:
                panel.plot(seconds[-1], scores[-1], "o", ms=9, markeredgecolor="white", **style)
    panel.set(xlabel="Seconds from the command's start. A line for each seed", ylabel="Return")
    panel.set_title("LunarLander, 32 copies, log-normal steps of 20 ms", loc="left", weight="bold")
    panel.set_xlim(left=0)
    panel.set_ylim(max(panel.get_ylim()[0], -2.5 * goal), goal + 100)  # A crash would flatten it.
    panel.legend(loc="lower right", frameon=False)
