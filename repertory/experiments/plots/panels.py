"""What goes on one pair of axes."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import SubFigure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.ticker import EngFormatter, MaxNLocator
from matplotlib.transforms import offset_copy

from repertory.experiments.plots.curves import Curve, band, thinned

Style = dict[str, Any]

BAND: Style = {"color": "0.4", "alpha": 0.25, "linewidth": 0}
"""The style of a band's entry in a legend."""
CONTROLLER: Style = {"color": "0.25", "linestyle": "--", "linewidth": 1.2}

_DASHES = ("-", "--", ":", "-.")
_SHADES = ("Blues", "Oranges", "Greens", "Purples", "Reds", "Greys")
_MAX_MARKERS = 40
_MAX_DOTS = 4_000
_LEGEND_CHARACTERS = 150


def panels(section: SubFigure, titles: Sequence[str], columns: int, last_step: float) -> list[Axes]:
    grid = section.add_gridspec(math.ceil(len(titles) / columns), columns)
    made = []
    for index, title in enumerate(titles):
        axes = section.add_subplot(grid[divmod(index, columns)])
        axes.set_title(title)
        scale_steps(axes, last_step, 12 // columns + 1)
        if index >= len(titles) - columns:
            axes.set_xlabel("Environment steps")
        made.append(axes)
    return made


def scale_steps(axes: Axes, last_step: float, ticks: int) -> None:
    axes.set_xlim(0, 1.02 * max(last_step, 1))
    axes.xaxis.set_major_locator(MaxNLocator(ticks, steps=[1, 2, 5], integer=True))
    axes.xaxis.set_major_formatter(EngFormatter(sep=""))


def group_style(index: int) -> Style:
    return {"color": f"C{index % 10}", "linestyle": _DASHES[index // 10 % len(_DASHES)]}


def layer_styles(layers: Sequence[str]) -> dict[str, Style]:
    """Gives each network one hue, which darkens from its first layer to its last."""
    networks: dict[str, list[str]] = {}
    for layer in layers:
        networks.setdefault(layer.partition(".")[0], []).append(layer)
    return {
        layer: {
            "color": colormaps[_SHADES[hue % len(_SHADES)]](0.4 + 0.6 * (depth + 0.5) / len(names)),
            "linestyle": _DASHES[depth % len(_DASHES)],
            "linewidth": 1.3,
        }
        for hue, names in enumerate(networks.values())
        for depth, layer in enumerate(names)
    }


def draw_line(axes: Axes, curve: Curve, style: Style, marked: bool = False) -> None:
    has_markers = len(curve.steps) <= (_MAX_MARKERS if marked else 1)
    axes.plot(curve.steps, curve.values, marker="o" if has_markers else "", **style)


def draw_level(axes: Axes, curve: Curve | None) -> None:
    """Draws a controller's latest score across the whole run."""
    if curve:
        axes.axhline(curve.values[-1], **CONTROLLER)


def draw_dots(axes: Axes, curve: Curve, style: Style) -> None:
    steps, values = thinned(curve.steps, _MAX_DOTS), thinned(curve.values, _MAX_DOTS)
    alpha = float(np.clip(6 / np.sqrt(len(steps)), 0.1, 0.4))
    axes.scatter(steps, values, 7, style["color"], alpha=alpha, linewidths=0, rasterized=True)


def draw_group(axes: Axes, curves: Sequence[Curve], style: Style, marked: bool) -> None:
    """Draws a mean in a band as far as all runs go, and from there each that goes on, thinly."""
    if len(curves) < 2:
        for curve in curves:
            draw_line(axes, curve, style, marked)
        return
    shared = band(curves)
    end = shared.steps[-1] if len(shared.steps) else -np.inf
    if len(shared.steps):
        draw_line(axes, Curve(shared.steps, shared.mean), style)
        color = style["color"]
        axes.fill_between(shared.steps, shared.low, shared.high, color=color, alpha=0.18, lw=0)
    for curve in curves:
        if curve.steps[-1] > end:
            steps = np.unique(np.maximum(curve.steps, end))
            rest = Curve(steps, np.interp(steps, curve.steps, curve.values))
            draw_line(axes, rest, style | {"linewidth": 0.8, "alpha": 0.7}, marked and end < 0)


def mark_stages(axes: Axes, stages: Mapping[int, float]) -> None:
    beside = offset_copy(axes.get_xaxis_transform(), axes.figure.figure, x=2, units="points")
    for stage, step in stages.items():
        axes.axvline(step, color="0.55", linewidth=0.8, linestyle="--", zorder=1)
        place = {"transform": beside, "rotation": 90, "fontsize": 8}
        axes.text(step, 0.02, f"stage {stage}", place | {"color": "0.4"})


def note_if_empty(axes: Axes) -> None:
    if not axes.lines:
        axes.set_yticks([])
        axes.text(0.5, 0.5, "None recorded", ha="center", color="0.5", transform=axes.transAxes)


def legend_shape(labels: Sequence[str]) -> tuple[int, int]:
    """Returns the rows and columns of a legend with these labels."""
    widest = max(len(line) for label in labels for line in label.split("\n"))
    columns = max(1, min(len(labels), _LEGEND_CHARACTERS // (widest + 10)))
    lines = sum(label.count("\n") + 1 for label in labels)
    return math.ceil(lines / columns), columns


def draw_legend(section: SubFigure, entries: Sequence[tuple[str, Style]]) -> None:
    handles = [Patch(**style) if style is BAND else Line2D([], [], **style) for _, style in entries]
    labels = [label for label, _ in entries]
    columns = legend_shape(labels)[1]
    # Matplotlib leaves out a label that starts with an underscore.
    labels = [f" {label}" if label.startswith("_") else label for label in labels]
    section.legend(handles, labels, loc="outside lower center", ncols=columns)
