"""Small pictures of one panel each, for a page to lay out. They hold none of the user's text."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial

from matplotlib.axes import Axes
from matplotlib.colors import to_hex
from matplotlib.figure import Figure

from repertory.config.measures import CONTROLLER, INFO, INFO_SUM
from repertory.evaluation.traces import Trace
from repertory.experiments.plots import figure, measures, panels, traces
from repertory.experiments.plots.curves import Curve, smoothed
from repertory.experiments.plots.history import SCENARIO, History

MAX_TILES = 12
"""For the curves of a group of runs, and for an episode."""

_INCHES = (4.4, 2.1)
_TICKS = 6
_LIMIT: panels.Style = {"color": "#b42318", "linestyle": ":", "linewidth": 1.5}


@dataclass(frozen=True)
class Tile:
    title: str
    svg: bytes


@dataclass(frozen=True)
class _Panel:
    title: str
    curves: Sequence[Curve | None]
    """One for each run."""
    is_evaluation: bool = False
    controller: Curve | None = None
    limit: float | None = None


def colour_of(group: int) -> str:
    return to_hex(panels.group_style(group)["color"])


def learning(histories: Sequence[History], measure: str, limits: Mapping[str, float]) -> list[Tile]:
    """The curves of runs that differ only in their seeds."""
    found = [panel for panel in _panels(histories, measure, limits) if any(panel.curves)]
    if not found:  # An offline run without an environment has only these.
        found = list(_losses(histories))
    last_step = figure.last_step_in(histories) if found else 0

    def draw(panel: _Panel, axes: Axes) -> None:
        curves = [curve for curve in panel.curves if curve]
        panels.draw_group(axes, curves, panels.group_style(0), panel.is_evaluation)
        panels.draw_level(axes, panel.controller)
        if panel.limit is not None:
            axes.axhline(panel.limit, **_LIMIT)
        if len(histories) == 1:
            panels.mark_stages(axes, measures.stages_in(histories[0]))

    return [_tile(x.title, partial(draw, x), last_step) for x in found[:MAX_TILES]]


def side_by_side(groups: Sequence[Sequence[History]], measure: str) -> list[Tile]:
    """One measure of several groups, each in its `colour_of`."""
    title = measures.title_of(measure)

    def draw(curves: list[list[Curve]], is_evaluation: bool, axes: Axes) -> None:
        for index, own in enumerate(curves):
            panels.draw_group(axes, own, panels.group_style(index), is_evaluation)

    def curves_of(pick: Callable[[History], Curve | None]) -> list[list[Curve]]:
        return [list(filter(None, map(pick, histories))) for histories in groups]

    evaluated = curves_of(lambda history: history["measures"].get(measure))
    trained = curves_of(lambda history: measures.training_curve(history, measure))
    kinds = {f"Evaluation: {title}": evaluated, f"Training: {title}": trained}
    everyone = [history for histories in groups for history in histories]
    return [
        _tile(name, partial(draw, curves, curves is evaluated), figure.last_step_in(everyone))
        for name, curves in kinds.items()
        if any(curves)
    ]


def episode(by_player: Mapping[str, Trace], foremost: Sequence[str]) -> list[Tile]:
    """The keys of `info` that the `foremost` measures are made of come first."""
    wanted = {INFO + measure.partition("/")[2] for measure in foremost}
    names = sorted(traces.series_in(by_player), key=lambda name: name not in wanted)
    steps = traces.longest(by_player)
    return [
        _tile(name, partial(traces.draw_series, by_player, name), steps, "Step of the episode")
        for name in names[:MAX_TILES]
    ]


def _panels(
    histories: Sequence[History], measure: str, limits: Mapping[str, float]
) -> Iterator[_Panel]:
    bounds = {INFO_SUM + key: limit for key, limit in limits.items()}
    names = [measure, *bounds, *measures.measures_in(histories, measure)]
    # What `info` has at an episode's last step seldom matters, unless the run is judged by it.
    for name in dict.fromkeys(x for x in names if x == measure or not x.startswith(INFO)):
        title, limit = measures.title_of(name), bounds.get(name)
        evaluated = [history["measures"].get(name) for history in histories]
        level = histories[0][CONTROLLER].get(name)
        yield _Panel(f"Evaluation: {title}", evaluated, True, level, limit)
        trained = [measures.training_curve(history, name) for history in histories]
        yield _Panel(f"Training: {title}", trained, limit=limit)
    best = [history["generation"].get("best") for history in histories]
    yield _Panel("The best score of each generation", best)
    for source in measures.scenarios_in(histories[0]):
        name = source.removeprefix(SCENARIO)
        curves = [history[source].get(measure) for history in histories]
        level = histories[0][f"{CONTROLLER} {source}"].get(measure)
        yield _Panel(f"Scenario {name}: {measures.title_of(measure)}", curves, True, level)


def _losses(histories: Sequence[History]) -> Iterator[_Panel]:
    for name in dict.fromkeys(name for history in histories for name in history["training"]):
        if name.endswith("_loss"):
            curves = [history["training"].get(name) for history in histories]
            smooth = [curve and smoothed(curve, measures.SMOOTHING) for curve in curves]
            yield _Panel(f"Training: {measures.title_of(name)}", smooth)


def _tile(
    title: str, draw: Callable[[Axes], None], last_step: float, label: str = "Steps of training"
) -> Tile:
    def whole() -> Figure:
        made = Figure(_INCHES)
        # Fixed margins keep the tiles of a page aligned.
        axes = made.add_axes((0.13, 0.21, 0.84, 0.71), xlabel=label)
        panels.scale_steps(axes, last_step, _TICKS)
        axes.ticklabel_format(axis="y", scilimits=(-3, 5))
        draw(axes)
        return made

    return Tile(title, figure.rendered(whole, "svg"))
