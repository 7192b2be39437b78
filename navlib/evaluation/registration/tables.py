"""A study's figures as people read them, in a terminal or in the report."""

from collections.abc import Callable

from navlib.evaluation.registration.statistics import ALL, NONE, Difference, Results, Summary
from navlib.evaluation.tables import Table

MISSING = "n/a"
CHANGE = "change (95% interval)"


def before_after(results: Results, kind: str = ALL) -> Table:
    """Target errors in mm. A change is against no completion, on the same cases."""
    gains = {(gain.method, gain.completer): gain for gain in results.completion_gains if gain.kind == kind}
    summaries = [each for each in results.summaries if each.kind == kind]
    columns: dict[str, Callable[[Summary], object]] = {
        "method": lambda each: each.method,
        "completer": lambda each: each.completer,
        "cases": lambda each: each.cases,
        "mean": lambda each: each.mean_mm,
        CHANGE: lambda each: "" if each.completer == NONE else change(gains[each.method, each.completer]),
        "median": lambda each: each.median_mm,
        "95th": lambda each: each.p95_mm,
        "seen": lambda each: each.seen_mm,
        "hidden": lambda each: each.hidden_mm,
        "FRE": lambda each: each.fre_mm,
        "failed": lambda each: each.failed,
        "trusted": lambda each: each.trusted,
        "silent": lambda each: each.silent,
        "coverage": lambda each: None if each.coverage is None else f"{each.coverage:.0%}",
        "seconds": lambda each: each.seconds,
        "alone": lambda each: each.method_seconds,
        "refused": lambda each: each.refused,
    }
    header = [name for name, cell in columns.items() if name not in ("FRE", "refused") or any(map(cell, summaries))]
    return Table(header, [[_cell(columns[name](each)) for name in header] for each in summaries])


def paired(differences: list[Difference], kind: str, before: str) -> Table:
    header = ["method", "completer", "cases", "deformations", before, "mean", CHANGE, "in %"]
    rows = [
        [
            *(each.method, each.completer, str(each.cases), str(each.deformations)),
            *(_cell(each.before_mm), _cell(each.after_mm)),
            *(change(each), f"{each.change_percent:+z.0f}%"),
        ]
        for each in differences
        if each.kind == kind
    ]
    return Table(header, rows)


def change(each: Difference) -> str:
    """In mm, with the comparison's one interval."""
    return f"{each.change_mm:+z.2f}" + (
        "" if each.low_mm is None else f" ({each.low_mm:+z.2f} to {each.high_mm:+z.2f})"
    )


def _cell(value: object) -> str:
    return MISSING if value is None else f"{value:.2f}" if isinstance(value, float) else str(value)
