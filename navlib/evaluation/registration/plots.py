"""Plots of the target registration error (TRE), with a panel for each method."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter

from navlib.evaluation.registration.statistics import FAILED_MM, NONE, TRUTH, Row, mean_interval

COLUMNS = 4
MOST_LEVELS = 6
LEAST_GAP = 0.1  # between levels, as a share of their range
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9")  # told apart by the colour-blind too
MARKERS = "sD^vP<"
SPREAD = 0.45  # of the gap between levels, over which the completers stand side by side

Series = dict[str, dict[str, list[Row]]]  # by method and completer. Every list has the same cases, in the same order
Styles = dict[str, dict[str, Any]]


def styles_of(rows: Sequence[Row]) -> Styles:
    """Each completer's colour and marker, which are the same in every plot."""
    names = dict.fromkeys(row.completer for row in rows if row.completer not in (NONE, TRUTH))
    styles = {name: {"color": COLOURS[n % 6], "marker": MARKERS[n % 6]} for n, name in enumerate(names)}
    return {NONE: {"color": "black", "marker": "o"}, **styles, TRUTH: {"color": "0.5", "marker": "X"}}


def comparable_series(rows: Sequence[Row]) -> Iterator[Series]:
    """For each set of cases that a completer ran on, largest first: all completers that have those, on those alone."""
    cases = defaultdict(set)
    for row in rows:
        cases[row.completer].add(row.case)
    for shared in sorted(dict.fromkeys(map(frozenset, cases.values())), key=len, reverse=True):
        series: Series = defaultdict(lambda: defaultdict(list))
        for row in sorted(rows, key=lambda row: row.completer == TRUTH):
            if row.case in shared <= cases[row.completer]:
                series[row.method][row.completer].append(row)
        yield series


def paired_plot(series: Series, styles: Styles) -> Figure:
    """Every case under each completer, joined by a line."""
    figure, panels = _panels(series, "Completer")
    for panel, completers in zip(panels, series.values(), strict=True):
        errors = np.array([[row.score.error_mm for row in rows] for rows in completers.values()])
        places = np.arange(len(errors))[:, None] + np.linspace(-0.25, -0.1, errors.shape[1])
        panel.plot(places, errors, color="0.5", linewidth=0.4, alpha=_opacity(errors.shape[1]) / 2, zorder=1)
        for place, (name, rows) in enumerate(completers.items()):
            _draw(panel, rows, places[place], place + 0.1, styles[name])
        panel.set_xticks(range(len(errors)), list(completers), rotation=30, ha="right", parse_math=False)
        panel.set_xlim(-0.6, len(errors) - 0.5)
    return figure


def condition_plot(series: Series, styles: Styles, condition: Callable[[Row], float], label: str) -> Figure | None:
    """TRE against a condition of the capture, or None if that never varies. Crowded levels share quartiles."""
    cases = next(iter(next(iter(series.values())).values()))
    values = np.array([condition(row) for row in cases])
    if len(levels := np.unique(values)) == 1:
        return None
    pooled = len(levels) > MOST_LEVELS or np.diff(levels).min() < LEAST_GAP * np.ptp(levels)
    edges = np.quantile(values, (0.25, 0.5, 0.75, 1)) if pooled else levels
    numbers = np.searchsorted(edges, values)
    bins = [np.flatnonzero(numbers == number) for number in np.unique(numbers)]
    # A line between other deformations would show their difference as if it were the condition's.
    joined = len({frozenset(cases[i].case[:2] for i in members) for members in bins}) == 1
    names, centres = list(next(iter(series.values()))), np.array([values[each].mean() for each in bins])
    step = SPREAD * (LEAST_GAP * np.ptp(values) if pooled else np.diff(levels).min()) / len(names)
    figure, panels = _panels(series, label)
    for panel, completers in zip(panels, series.values(), strict=True):
        for place, (name, rows) in enumerate(completers.items()):
            places = centres + step * (place - (len(completers) - 1) / 2)
            means = [
                _draw(
                    panel,
                    [rows[i] for i in each],
                    values[each] if pooled else [x - step / 3] * len(each),
                    x,
                    styles[name],
                )
                for each, x in zip(bins, places, strict=True)
            ]
            panel.plot(places, means, linestyle="-" if joined else "", linewidth=1, markersize=4, **styles[name])
        if not pooled:
            panel.set_xticks(levels, [f"{level:.3g}" for level in levels])
    keys = [panels[0].plot([], [], linestyle="", **styles[name])[0] for name in names]
    for text in figure.legend(keys, names, loc="outside upper center", ncols=5, frameon=False).get_texts():
        text.set_parse_math(False)  # a user's name may hold dollar signs
    return figure


def _draw(panel: Axes, rows: Sequence[Row], places: Any, centre: float, style: dict[str, Any]) -> float:
    """The single cases, and their mean with its 95% interval. Returns the mean."""
    errors = [row.score.error_mm for row in rows]
    panel.scatter(places, errors, 7, color=style["color"], alpha=_opacity(len(rows)), linewidths=0, zorder=2)
    mean, low, high = mean_interval(errors, rows)
    bar = None if low is None or high is None else [[mean - low], [high - mean]]
    panel.errorbar(centre, mean, bar, markersize=4.5, linewidth=1.2, capsize=2, zorder=3, **style)
    return mean


def _opacity(count: int) -> float:
    return float(np.clip(2 / np.sqrt(count), 0.15, 0.5))


def _panels(series: Series, label: str) -> tuple[Figure, list[Axes]]:
    """Their shared axis is logarithmic, since one lost pose outweighs many fits. It spans the cases, not the bars."""
    errors = [row.score.error_mm for completers in series.values() for rows in completers.values() for row in rows]
    low, high = max(min(errors), 0.01) / 1.3, max(*errors, 0.02) * 1.3
    height = -(-len(series) // COLUMNS)
    columns = -(-len(series) // height)
    figure = Figure((max(2.7 * columns, 5), 2.7 * height + 0.8), layout="constrained")
    panels = [figure.add_subplot(height, columns, number + 1) for number in range(len(series))]
    for panel, method in zip(panels, series, strict=True):
        panel.set_title(method, parse_math=False)
        panel.set(yscale="log", ylim=(low, high))
        panel.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5) if high > 15 * low else (1, 1.5, 2, 3, 5, 7)))
        panel.yaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
        panel.yaxis.set_minor_formatter(NullFormatter())
        panel.axhline(FAILED_MM, color="0.6", linestyle=":", linewidth=1)
        panel.grid(axis="y", color="0.93")
        panel.set_axisbelow(True)
        panel.spines[["top", "right"]].set_visible(False)
    figure.supxlabel(label, fontsize="medium")
    figure.supylabel("TRE, mm", fontsize="medium")
    return figure, panels
