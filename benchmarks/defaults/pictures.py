"""Draws a sheet's curves, with a line for each seed."""

from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import EngFormatter

from benchmarks.picture import COLORS

COLUMNS = 4
PUBLISHED = {"color": "0.35", "linestyle": "--", "linewidth": 1}


def draw(panels, found, path):
    rows = -(-len(panels) // COLUMNS)
    figure = Figure(figsize=(2.9 * COLUMNS, 2.2 * rows + 0.4), layout="constrained")
    for place, (title, jobs) in enumerate(panels.items(), 1):
        panel = figure.add_subplot(rows, COLUMNS, place)
        panel.set_title(title, fontsize="medium")
        _draw_panel(panel, jobs, found)
    handles = [Line2D([], [], color=COLORS[0], label="Training episodes, on the defaults")]
    if any(job.preset for jobs in panels.values() for job in jobs):
        handles.append(Line2D([], [], color=COLORS[1], label="With the task's preset"))
    handles += [
        Line2D([], [], color="0.35", marker="o", linestyle="", label="The run's score"),
        Line2D([], [], label="A published score", **PUBLISHED),
    ]
    figure.legend(handles=handles, loc="outside upper center", ncols=len(handles), frameon=False)
    figure.supxlabel("Steps", fontsize="medium")
    figure.supylabel("Return", fontsize="medium")
    figure.savefig(path, dpi=100)


def _draw_panel(panel, jobs, found):
    budget, published = jobs[0].keys["steps"], jobs[0].published
    for job in jobs:
        color = COLORS[1] if job.preset else COLORS[0]
        for result in found[job]:
            panel.plot(*zip(*result["curve"], strict=True), color=color, linewidth=1.1)
            panel.plot(budget, result["score"], "o", color=color, markeredgecolor="white")
    if published:
        source = max(published, key=published.get)
        panel.axhline(published[source], **PUBLISHED)
        above = {"xytext": (3, 3), "textcoords": "offset points", "fontsize": "small"}
        panel.annotate(source, (0, published[source]), **above)
    panel.set_xlim(0, 1.04 * budget)
    panel.margins(y=0.12)
    panel.set_xticks([0, budget / 2, budget])
    panel.xaxis.set_major_formatter(EngFormatter(sep=""))
    panel.spines[["top", "right"]].set_visible(False)
