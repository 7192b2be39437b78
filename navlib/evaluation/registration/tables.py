"""A study's figures as people read them, in a terminal or in the report."""

from navlib.evaluation.registration.statistics import ALL, NONE, Difference, Results
from navlib.evaluation.tables import Table

MISSING = "n/a"


def before_after(results: Results, kind: str = ALL) -> Table:
    """Target errors in mm. A change is against no completion, on the same cases."""
    gains = {(gain.method, gain.completer): gain for gain in results.completion_gains if gain.kind == kind}
    header = ["method", "completer", "cases", "mean", "change (95% interval)", "median", "95th", "seen", "hidden"]
    header += ["failed", "trusted", "silent", "coverage", "seconds"]
    refusals = any(each.refused for each in results.summaries)
    header += ["refused"] * refusals
    rows = [
        [
            *(each.method, each.completer, str(each.cases), _mm(each.mean_mm)),
            "" if each.completer == NONE else percent_change(gains[each.method, each.completer]),
            *map(_mm, (each.median_mm, each.p95_mm, each.seen_mm, each.hidden_mm)),
            *map(str, (each.failed, each.trusted, each.silent)),
            MISSING if each.coverage is None else f"{each.coverage:.0%}",
            f"{each.seconds:.2f}",
            *[str(each.refused)] * refusals,
        ]
        for each in results.summaries
        if each.kind == kind
    ]
    return Table(header, rows)


def paired(differences: list[Difference], kind: str, before: str) -> Table:
    header = ["method", "completer", "cases", "deformations", before, "mean", "change in mm (95% interval)", "in %"]
    rows = [
        [
            *(each.method, each.completer, str(each.cases), str(each.deformations)),
            *(_mm(each.before_mm), _mm(each.after_mm)),
            _interval("{:+.2f}", each.change_mm, each.low_mm, each.high_mm),
            percent_change(each),
        ]
        for each in differences
        if each.kind == kind
    ]
    return Table(header, rows)


def percent_change(difference: Difference) -> str:
    return _interval("{:+.0f}%", difference.change_percent, difference.low_percent, difference.high_percent)


def _interval(form: str, middle: float, low: float | None, high: float | None) -> str:
    return form.format(middle) + ("" if low is None else f" ({form.format(low)} to {form.format(high)})")


def _mm(value: float | None) -> str:
    return MISSING if value is None else f"{value:.2f}"
