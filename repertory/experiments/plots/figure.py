"""Lays out the picture of one run, or the comparison of several, and writes it."""

import io
import math
import textwrap
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import matplotlib
from matplotlib.figure import Figure, SubFigure

from repertory.config.measures import CONTROLLER, RETURN, SUCCESS_KEY, SUCCESS_RATE
from repertory.errors import InputError
from repertory.experiments.plots import measures, panels
from repertory.experiments.plots.curves import Curve, combined, smoothed
from repertory.experiments.plots.history import History, read_history
from repertory.runs.groups import RunGroup, by_environment
from repertory.runs.listing import StoredRun
from repertory.system.files import users_path, write_atomically
from repertory.system.outputs import PLOT_MARK
from repertory.system.text import one_line, shortened

_FORMATS = ("png", "svg", "pdf")
# The titles of panels, by their source in a History.
_GENERATIONS = {"generation": "Scores of each generation"}
_DISTANCES = {
    "from_initial": "Weights: L2 distance from the initial ones",
    "from_previous": "Weights: L2 distance from the previous record",
}
_DIAGNOSTICS = (
    "policy_loss", "value_loss", "entropy", "kl", "clip_fraction", "explained_variance", "q_value",
    "temperature", "gradient_norm", "learning_rate", "mutation", "novelty", "steps_per_second",
)  # fmt: skip
_INFOS = ("info/", "final_info/")
_MAX_DIAGNOSTICS = 32
_MAX_AGENTS = 20
_MAX_LAYERS = 200
_MAX_LABEL_LINES = 4
_NOISY_POINTS = 150

# In inches.
_WIDTH, _ROW, _SMALL_ROW, _LEGEND_ROW, _HEADING = 12.0, 3.4, 2.1, 0.22, 0.4

_STYLE: dict[Any, Any] = {
    "text.parse_math": False,  # Users name their own layers and infos, with any characters.
    "text.usetex": False,
    "axes.formatter.use_mathtext": False,
    "axes.formatter.useoffset": False,
    "font.size": 9,
    "figure.titlesize": 13,
    "figure.titleweight": "bold",
    "axes.titlesize": 10.5,
    "axes.titlelocation": "left",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": "0.6",
    "axes.labelcolor": "0.35",
    "axes.grid": True,
    "axes.axisbelow": True,
    "grid.color": "0.92",
    "xtick.color": "0.35",
    "ytick.color": "0.35",
    "lines.linewidth": 1.7,
    "lines.markersize": 3.5,
    "legend.frameon": False,
    "legend.handlelength": 2.6,
    "svg.fonttype": "none",
}


@dataclass(frozen=True)
class _Section:
    height: float
    draw: Callable[[SubFigure], None]


def plot(runs: Sequence[StoredRun], out: Path, weights: bool = False) -> list[str]:
    """Writes the picture, and returns why any runs were left out. `weights` adds their panels."""
    picture_format(out, "--out")
    histories, problems = read_histories(runs, weights)
    if not histories:
        raise InputError("\n".join(problems))
    write(partial(_draw, runs, histories), out, "--out")
    return problems


def picture_format(out: Path, flag: str) -> str:
    kind = out.suffix.lower().removeprefix(".")
    if kind not in _FORMATS:
        raise InputError(f"{flag} {out}: a plot's name must end in .png, .svg or .pdf.")
    return kind


def write(draw: Callable[[], Figure], out: Path, flag: str) -> None:
    """Draws a figure, and writes it where a `flag` has said."""
    picture = rendered(draw, picture_format(out, flag))
    with users_path(out, flag):
        write_atomically(out, picture)


def rendered(draw: Callable[[], Figure], kind: str) -> bytes:
    """Draws a figure in the style of all our plots."""
    picture = io.BytesIO()
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        draw().savefig(picture, format=kind, dpi=130, metadata={"Creator": PLOT_MARK})
    return picture.getvalue()


def read_histories(
    runs: Sequence[StoredRun], weights: bool = False
) -> tuple[dict[Path, History], list[str]]:
    """Returns those that there is something to draw of, and why the others are left out."""
    histories, problems = {}, []
    for run in runs:
        try:
            history = read_history(run.folder)
        except InputError as error:
            problems.append(str(error))
            continue
        for source in list(history):
            is_evaluation = source.startswith(("evaluation", "measures"))
            # Without evaluations, any such lines are scores of training episodes.
            if (is_evaluation and not run.has_evaluations) or (
                source in _DISTANCES and not weights
            ):
                del history[source]
        if history:
            histories[run.folder.path] = history
        else:
            cure = "Let it train for longer."
            problems.append(f"{run.folder.location} has recorded nothing yet. {cure}")
    return histories, problems


def _draw(runs: Sequence[StoredRun], histories: dict[Path, History]) -> Figure:
    runs = [run for run in runs if run.folder.path in histories]
    if len(runs) == 1:
        sections = _one_run(runs[0], histories[runs[0].folder.path])
    else:
        environments = by_environment(runs).items()
        sections = [_comparison(name, groups, histories) for name, groups in environments]
    heights = [section.height for section in sections]
    figure = Figure((_WIDTH, sum(heights)), layout="constrained")
    figure.get_layout_engine().set(w_pad=0.1, h_pad=0.07)  # type: ignore[union-attr, call-arg]
    grid = figure.add_gridspec(len(sections), 1, height_ratios=heights)
    for index, section in enumerate(sections):
        section.draw(figure.add_subfigure(grid[index]))
    return figure


def _one_run(run: StoredRun, history: History) -> list[_Section]:
    last_step = last_step_in([history])
    large = measures.measures_in([history], run.measure)
    legend = _LEGEND_ROW if measures.scenarios_in(history) or history[CONTROLLER] else 0
    height = _HEADING + _ROW * len(large) + legend
    sections = [_Section(height, partial(_measures, run, history, large, last_step))]

    for titles in (_GENERATIONS, _return_titles("team"), _return_titles("agent"), _DISTANCES):
        names = list(dict.fromkeys(name for source in titles for name in history[source]))
        if titles is _DISTANCES:
            styles = panels.layer_styles(names[:_MAX_LAYERS])
        else:
            styles = {name: panels.group_style(i) for i, name in enumerate(names[:_MAX_AGENTS])}
        if styles:
            rows, _ = panels.legend_shape([_label(name) for name in styles])
            draw = partial(_named_lines, titles, styles, history, last_step)
            sections.append(_Section(_ROW + _LEGEND_ROW * rows, draw))

    recorded = history["training"]
    above = {f"final_{name}" for name in large} | {prefix + SUCCESS_KEY for prefix in _INFOS}
    ours = [name for name in recorded if not name.startswith(_INFOS)]  # A policy's has a prefix.
    names = [name for kind in _DIAGNOSTICS for name in ours if name.rpartition("/")[2] == kind]
    names += sorted(name for name in recorded if name.startswith(_INFOS) and name not in above)
    if curves := {name: recorded[name] for name in names[:_MAX_DIAGNOSTICS]}:
        height = _SMALL_ROW * math.ceil(len(curves) / 4)
        sections.append(_Section(height, partial(_diagnostics, curves, last_step)))
    return sections


def _return_titles(member: str) -> dict[str, str]:
    kinds = ("training", "evaluation")
    return {f"{kind} {member}s": f"{kind.title()} return of each {member}" for kind in kinds}


def _measures(
    run: StoredRun, history: History, names: list[str], last_step: float, section: SubFigure
) -> None:
    seed = run.config.get("seed", "-")
    section.suptitle(_label(f"{run.env_name} with {run.algo_name}, seed {seed}"))
    made = panels.panels(section, _measure_titles([history], names), 2, last_step)
    sources = ["measures", *measures.scenarios_in(history)]
    thin = {"linestyle": "--", "linewidth": 1.2, "markersize": 2}  # So that none hides the first.
    styles = [panels.group_style(i) | (thin if i else {}) for i in range(len(sources))]
    if episodes := history["episodes"].get(RETURN):
        panels.draw_dots(made[0], episodes, styles[0])
    for name, training, evaluation in zip(names, made[::2], made[1::2], strict=True):
        if curve := measures.training_curve(history, name):
            panels.draw_line(training, curve, styles[0])
        for source, style in zip(sources, styles, strict=True):
            if curve := history[source].get(name):
                panels.draw_line(evaluation, curve, style, marked=True)
        panels.draw_level(evaluation, history[CONTROLLER].get(name))
        for axes in (training, evaluation):
            panels.note_if_empty(axes)
            panels.mark_stages(axes, measures.stages_in(history))
            if name == SUCCESS_RATE:
                axes.set_ylim(-0.03, 1.03)
    labels = ["as configured" if len(sources) > 1 else "policy", *map(_label, sources[1:])]
    entries = list(zip(labels, styles, strict=True))
    entries += [(CONTROLLER, panels.CONTROLLER)] if history[CONTROLLER] else []
    if len(entries) > 1:
        panels.draw_legend(section, entries)


def _measure_titles(histories: Sequence[History], names: Sequence[str]) -> list[str]:
    note = ""
    if any("cut_episodes" in history["evaluation"] for history in histories):
        note += ", of episodes cut at evaluation.max_episode_steps"
    failures = (history["evaluation"].get("failed_episodes") for history in histories)
    if any(curve and curve.values.any() for curve in failures):
        note += ", with failed episodes"
    titles = []
    for name in names:
        title = _label(measures.title_of(name), 50)
        titles += [f"Training {title}, smoothed", f"Evaluation {title}{note}"]
    return titles


def _named_lines(
    titles: dict[str, str],
    styles: dict[str, panels.Style],
    history: History,
    last_step: float,
    section: SubFigure,
) -> None:
    """Draws a panel for each source, with a line for each name that has a style."""
    made = panels.panels(section, list(titles.values()), len(titles), last_step)
    for axes, source in zip(made, titles, strict=True):
        is_marked = source.startswith(("evaluation", "generation"))
        for name, curve in history[source].items():
            if name in styles:
                panels.draw_line(axes, curve, styles[name], is_marked)
        if source in _DISTANCES:
            axes.set_ylim(bottom=0)
        panels.note_if_empty(axes)
    panels.draw_legend(section, [(_label(name), style) for name, style in styles.items()])


def _diagnostics(curves: dict[str, Curve], last_step: float, section: SubFigure) -> None:
    made = panels.panels(section, [_label(name, 30) for name in curves], 4, last_step)
    style = {"color": "0.25", "linewidth": 1.2}
    for axes, curve in zip(made, curves.values(), strict=True):
        if len(curve.steps) > _NOISY_POINTS:
            panels.draw_line(axes, curve, {"color": "0.8", "linewidth": 0.6})
            curve = smoothed(curve, measures.SMOOTHING)
        panels.draw_line(axes, curve, style)


def _comparison(name: str, groups: list[RunGroup], histories: dict[Path, History]) -> _Section:
    members = [[histories[run.folder.path] for run in group.runs] for group in groups]
    everyone = [history for group in members for history in group]
    judged = groups[0].runs[0].measure
    names = measures.measures_in(everyone, judged)
    scenarios = dict.fromkeys(x for history in everyone for x in measures.scenarios_in(history))
    titles = _measure_titles(everyone, names)
    titles += [_label(f"Evaluation {measures.title_of(judged)} in {x}", 70) for x in scenarios]
    if any(history["from_initial"] for history in everyone):
        titles += _DISTANCES.values()
    labels = [_label(group.label, 130) for group in groups]
    styles = [panels.group_style(index) for index in range(len(groups))]

    if any(len(group) > 1 for group in members):
        labels.append("Band: from the lowest seed to the highest, around their mean")
        styles.append(panels.BAND)

    def curves_of(history: History) -> list[Curve | None]:
        """Returns a run's curve for each panel."""
        pairs = [(measures.training_curve(history, x), history["measures"].get(x)) for x in names]
        distances = [list(history[source].values()) for source in _DISTANCES]
        return [
            *(curve for pair in pairs for curve in pair),
            *(history.get(source, {}).get(judged) for source in scenarios),
            *(combined(layers) if layers else None for layers in distances),
        ]

    def draw_section(section: SubFigure) -> None:
        section.suptitle(_label(name))
        made = panels.panels(section, titles, 2, last_step_in(everyone))
        for group, style in zip(members, styles, strict=False):
            by_panel = zip(*map(curves_of, group), strict=True)
            for axes, title, curves in zip(made, titles, by_panel, strict=False):
                found = [curve for curve in curves if curve]
                panels.draw_group(axes, found, style, title.startswith("Evaluation"))
        for axes in made:
            panels.note_if_empty(axes)
        panels.draw_legend(section, list(zip(labels, styles, strict=True)))

    legend = _LEGEND_ROW * panels.legend_shape(labels)[0]
    return _Section(_HEADING + _ROW * math.ceil(len(titles) / 2) + legend, draw_section)


def last_step_in(histories: Sequence[History]) -> float:
    sources = [source for history in histories for source in history.values()]
    return float(max(curve.steps[-1] for source in sources for curve in source.values()))


def _label(text: str, width: int = 90) -> str:
    """Wraps a label, and escapes control characters, which would make an SVG file invalid."""
    return textwrap.fill(shortened(one_line(text), _MAX_LABEL_LINES * width), width)
