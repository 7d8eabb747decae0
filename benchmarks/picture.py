"""Draws each system's score against time."""

from matplotlib.figure import Figure
from matplotlib.lines import Line2D

# Okabe and Ito's colours, which stay apart for colour-blind readers.
COLORS = ("#D55E00", "#0072B2", "#009E73", "#CC79A7", "#56B4E9", "#E69F00", "#000000")


def draw(results, path):
    """`results` has, for each task and system, a curve for each seed. The first system is ours."""
    names = list(dict.fromkeys(name for curves in results.values() for name in curves))
    colors = dict(zip(names, COLORS, strict=False))
    figure = Figure(figsize=(11, 6), layout="constrained")
    *panels, key = figure.subplots(2, 3).flat
    for panel, (task, curves) in zip(panels, results.items(), strict=True):
        panel.axhline(task.goal, color="0.3", linestyle="--", linewidth=1)
        for name, seeds in curves.items():
            style = {"color": colors[name], "zorder": 2 + (name == names[0])}
            for curve in filter(None, seeds):
                seconds, _, scores = zip(*curve, strict=True)
                panel.plot(seconds, scores, linewidth=1.1, alpha=0.8, **style)
                if scores[-1] >= task.goal:
                    panel.plot(seconds[-1], scores[-1], "o", markeredgecolor="white", **style)
        panel.set(title=task.title, xlabel="Seconds from the command's start", ylabel="Score")
        panel.set_xlim(left=0)
        if task.goal > 0:  # One bad crash would flatten the rest.
            panel.set_ylim(max(panel.get_ylim()[0], -2.5 * task.goal), max(task.goal + 100, 0))
        panel.spines[["top", "right"]].set_visible(False)
    handles = [Line2D([], [], color=color, label=name) for name, color in colors.items()]
    handles += [
        Line2D([], [], color="0.3", linestyle="--", label="The score to reach"),
        Line2D([], [], color="0.3", marker="o", linestyle="", label="A seed first reaches it"),
    ]
    key.legend(handles=handles, loc="center", frameon=False)
    key.axis("off")
    figure.savefig(path, dpi=110)
