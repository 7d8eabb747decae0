"""Draws one episode over time, as each of some players played it."""

import math
from collections.abc import Mapping

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from repertory.config.measures import INFO
from repertory.evaluation.traces import ACTION, REWARD, Trace
from repertory.experiments.plots import panels
from repertory.system.text import one_line, shortened

_MAX_PANELS = 24
_COLUMNS = 2
_STYLES = (panels.group_style(0), panels.CONTROLLER)
# In inches.
_WIDTH, _ROW, _MARGINS = 12.0, 1.9, 0.9


def trace_figure(traces: Mapping[str, Trace]) -> Figure:
    """`traces` are by the players' names, the policy's first."""
    every = series_in(traces)
    names = every[:_MAX_PANELS]
    rows = math.ceil(len(names) / _COLUMNS)
    figure = Figure((_WIDTH, _ROW * rows + _MARGINS), layout="constrained")
    section = figure.add_subfigure(figure.add_gridspec(1, 1)[0])
    seed = next(iter(traces.values())).seed
    left_out = f", with {len(names)} of its {len(every)} series" if len(names) < len(every) else ""
    section.suptitle(f"The episode of seed {seed}{left_out}")

    titles = [shortened(one_line(name), 70) for name in names]
    made = panels.panels(section, titles, _COLUMNS, longest(traces))
    for name, axes in zip(names, made, strict=True):
        if axes.get_xlabel():
            axes.set_xlabel("Step")
        draw_series(traces, name, axes)
    labels = [f"{name}: return {trace.total:,.4g}" for name, trace in traces.items()]
    panels.draw_legend(section, list(zip(labels, _STYLES, strict=False)))
    return figure


def series_in(traces: Mapping[str, Trace]) -> list[str]:
    every = dict.fromkeys(name for trace in traces.values() for name in trace.series)
    return sorted(every, key=_place)


def longest(traces: Mapping[str, Trace]) -> int:
    return max(len(trace.series[REWARD]) for trace in traces.values())


def draw_series(traces: Mapping[str, Trace], name: str, axes: Axes) -> None:
    # An observation precedes each action, and what follows is known a step later.
    first = int(name == REWARD or name.startswith(INFO))
    shape = "steps-post" if _is_action(name) else "default"
    for trace, style in zip(traces.values(), _STYLES, strict=False):
        if (values := trace.series.get(name)) is not None:
            marker = "o" if len(values) == 1 else ""
            axes.plot(
                first + np.arange(len(values)), values, marker=marker, drawstyle=shape, **style
            )


def _is_action(name: str) -> bool:
    return name.rpartition(": ")[2].startswith(ACTION)


def _place(name: str) -> int:
    """Where there are too many series, observations are the first to be left out."""
    return 0 if name == REWARD else 2 if name.startswith(INFO) else 1 if _is_action(name) else 3
