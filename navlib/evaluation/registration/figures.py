"""The figures of a study's report, each with a title and a caption that could go into a paper."""

from collections.abc import Iterator, Sequence

from matplotlib.figure import Figure

from navlib.evaluation.registration.pictures import completion_picture
from navlib.evaluation.registration.plots import comparable_series, condition_plot, paired_plot, styles_of
from navlib.evaluation.registration.scoring import Example
from navlib.evaluation.registration.statistics import FAILED_MM, Row

MARKS = (
    "Dots are cases, and markers their mean. Bars are the mean's 95% interval over deformations, cut off at the edge. "
    f"The dotted line is a failure, {FAILED_MM:g} mm. To compare two means, use the paired interval in the tables."
)
JOINED = "Means are joined only if they are of the same deformations."


def figures(rows: Sequence[Row], examples: Sequence[Example]) -> Iterator[tuple[str, str, Figure]]:
    styles, estimated = styles_of(rows), ", as navlib estimates it"
    seen = estimated * any(row.visible == row.score.estimated_visible for row in rows)
    noise = estimated * any(row.noise == row.score.estimated_noise for row in rows)
    conditions = {
        "TRE against visibility": (lambda row: 100 * row.visible, f"Surface seen, %{seen}"),
        "TRE against noise": (lambda row: row.noise, f"Noise, mm{noise}"),
    }
    for series in comparable_series(rows):
        cases = [row.case for row in next(iter(next(iter(series.values())).values()))]
        same = f"The same cases throughout: {len(cases)}. Deformations: {len({case[:2] for case in cases})}."
        yield "TRE of every case", f"{same} Grey lines join a case. {MARKS}", paired_plot(series, styles)
        for title, (condition, label) in conditions.items():
            if figure := condition_plot(series, styles, condition, label):
                yield title, f"{same} {MARKS} {JOINED}", figure
    for example in examples:
        yield "Completions", example.caption, completion_picture(example)
