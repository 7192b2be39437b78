"""Target error against a condition of the capture, with a panel for each method."""

from collections.abc import Callable
from io import BytesIO

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter

from navlib.arrays import Floats
from navlib.evaluation.registration.statistics import ALL, NONE, TRUTH, Results, Row

COLUMNS = 4
MOST_LEVELS = 6
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9")  # told apart by the colour-blind too
MARKERS = "sD^vP<"


def error_plot(results: Results, condition: Callable[[Row], float], label: str) -> bytes:
    """An SVG picture of mean errors. Their axis is logarithmic, since one lost pose outweighs many fits."""
    groups = {key[1:]: rows for key, rows in results.groups.items() if key[0] == ALL}
    methods, completers = (list(dict.fromkeys(names)) for names in zip(*groups, strict=True))
    edges = _edges(np.array([condition(row) for row in results.rows]))
    columns = min(len(methods), COLUMNS)
    height = -(-len(methods) // columns)
    figure = Figure((max(2.7 * columns, 6), 2.6 * height + 0.8), layout="constrained")
    panels = figure.subplots(height, columns, sharey=True, squeeze=False).ravel()
    lines = {}
    for (method, completer), rows in groups.items():
        places, errors = np.array([(condition(row), row.score.error_mm) for row in rows]).T
        bins = np.unique(np.searchsorted(edges, places), return_inverse=True)[1]
        means = [np.bincount(bins, values) / np.bincount(bins) for values in (places, errors)]
        style = _style(completer, completers.index(completer) - 1)
        (lines[completer],) = panels[methods.index(method)].plot(*means, style[0], color=style[1], markersize=4)
    low, high = panels[0].get_ylim()
    for panel, method in zip(panels, methods, strict=False):
        panel.set(title=method, yscale="log")
        panel.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5) if high > 30 * max(low, 1) else (1, 1.5, 2, 3, 5, 7)))
        panel.yaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
        panel.yaxis.set_minor_formatter(NullFormatter())
        panel.locator_params("x", nbins=4)
        panel.grid(color="0.9")
        panel.spines[["top", "right"]].set_visible(False)
    for panel in panels[len(methods) :]:
        panel.remove()
    figure.supxlabel(label, fontsize="medium")
    figure.supylabel("Mean target error, mm", fontsize="medium")
    legend = figure.legend([lines[name] for name in completers], completers, loc="outside upper center", ncols=6)
    legend.set_frame_on(False)
    for text in legend.get_texts():
        text.set_parse_math(False)  # a user's name may hold dollar signs
    figure.savefig(picture := BytesIO(), format="svg", metadata={"Date": None})
    return picture.getvalue()


def _edges(values: Floats) -> Floats:
    """The upper ends of bins: a few levels keep their own, and many share quartiles."""
    levels = np.unique(values)
    return levels if len(levels) <= MOST_LEVELS else np.quantile(values, (0.25, 0.5, 0.75, 1))


def _style(completer: str, number: int) -> tuple[str, str]:
    fixed = {NONE: ("o-", "black"), TRUTH: ("x--", "0.5")}
    return fixed.get(completer, (f"{MARKERS[number % len(MARKERS)]}-", COLOURS[number % len(COLOURS)]))
