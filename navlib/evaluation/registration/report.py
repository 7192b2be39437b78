"""A study's files: CSV, JSON and one page that needs nothing else."""

import json
from base64 import b64encode
from collections.abc import Sequence
from dataclasses import asdict, fields
from html import escape
from importlib.metadata import version
from io import BytesIO
from pathlib import Path

from matplotlib import rc_context
from matplotlib.backends.backend_pdf import PdfPages

from navlib.evaluation.registration.figures import figures
from navlib.evaluation.registration.scoring import SEEN_MM, Example
from navlib.evaluation.registration.statistics import ALL, FAILED_MM, Difference, Results
from navlib.evaluation.registration.store import VERSION
from navlib.evaluation.registration.tables import before_after, paired
from navlib.evaluation.tables import Table
from navlib.io.files import atomic_path
from navlib.io.resuming import write_text

PAGE, FIGURES = "report.html", "figures.pdf"
TITLE = "Registration before and after completion"
STYLE = """
body { font: 15px/1.45 system-ui, sans-serif; color: #1a1a1a; background: white; max-width: 78em; margin: 2em auto;
  padding: 0 1em }
table { border-collapse: collapse; font-size: 13px; font-variant-numeric: tabular-nums; margin: 1em 0 }
th, td { padding: 0.2em 0.6em; text-align: right; white-space: nowrap }
th:nth-child(-n+2), td:nth-child(-n+2) { text-align: left }
tr.first td { border-top: 1px solid #bbb }
div { overflow-x: auto }
img { max-width: 100% }
summary { cursor: pointer; padding: 0.3em 0 }
"""
LEGEND = f"""
<p>Errors are target registration errors (TRE) in mm, and a case's error is its mean over the targets. A negative
<b>change</b> is a gain over no completion, on the same cases. Its interval is Student's t on the paired differences,
with all captures of one deformation as one trial, and is not corrected for the number of comparisons.
<b>Seen</b> targets lie within {SEEN_MM:g} mm of the capture, and <b>hidden</b> ones further off.
A case has <b>failed</b> beyond {FAILED_MM:g} mm, and is <b>silent</b> if navlib trusted it all the same.
<b>Coverage</b> is the share of trusted cases' targets inside their 95% ellipsoids.
<b>FRE</b> is the fiducial registration error: the mean at the landmarks that the methods were given.
<b>Seconds</b> is the median of a whole registration, with navlib's own fit, which gives every method its start, and
the completion; <b>alone</b> leaves those two out. The completer <b>truth</b> is the true surface:
what a perfect completion of the surface would give.
A case that a completer <b>refused</b> is scored without completion, and cases.csv gives the reason.</p>
"""


def write_report(folder: Path, results: Results, examples: Sequence[Example]) -> None:
    cases = [asdict(row) for row in results.rows]
    tables = {
        "cases": [{name: value for name, value in row.items() if name != "score"} | row["score"] for row in cases],
        "summary": [asdict(summary) for summary in results.summaries],
        "differences": [asdict(each) for each in (*results.completion_gains, *results.method_gaps)],
    }
    for name, records in tables.items():
        header = list(records[0]) if records else [field.name for field in fields(Difference)]
        Table(header, [list(record.values()) for record in records]).write_csv(folder / f"{name}.csv")
    write_text(
        folder / "results.json", json.dumps({"version": VERSION, "navlib": version("navlib")} | tables, indent=1)
    )
    write_text(folder / PAGE, _page(results, _figures(folder, results, examples)))


def _page(results: Results, figures: list[str]) -> str:
    cases = {row.case for row in results.rows}
    patients = ", ".join(dict.fromkeys(row.patient for row in results.rows))
    kinds = list(dict.fromkeys(row.kind for row in results.rows))
    parts = [
        f'<!doctype html>\n<html lang="en"><head><meta charset="utf-8"><title>{TITLE}</title>',
        f'<meta name="viewport" content="width=device-width"><style>{STYLE}</style></head><body><h1>{TITLE}</h1>',
        f"<p>Cases: {len(cases)}. Deformations: {len({case[:2] for case in cases})}. Organs: {escape(patients)}. "
        f"navlib {version('navlib')}, for research only.</p>",
        *("<h2>All cases</h2>", before_after(results).html(), LEGEND),
        *_paired_tables(results, ALL, "h2"),
        *figures,
    ]
    if len(kinds) > 1:
        parts.append("<h2>Each kind of capture</h2>")
        for kind in kinds:
            parts += [f"<details><summary>{escape(kind)}</summary>", before_after(results, kind).html()]
            parts += [*_paired_tables(results, kind, "h3"), "</details>"]
    return "\n".join([*parts, "</body></html>\n"])


def _figures(folder: Path, results: Results, examples: Sequence[Example]) -> list[str]:
    """Write each figure as a page of the PDF file, and return it as HTML."""
    parts = []
    # Journals refuse Type 3 fonts, which are matplotlib's default.
    with rc_context({"pdf.fonttype": 42}), atomic_path(folder / FIGURES) as path, PdfPages(path) as pages:
        for number, (title, caption, figure) in enumerate(figures(results.rows, examples), 1):
            pages.savefig(figure, dpi=300)
            figure.savefig(picture := BytesIO(), format="svg", dpi=120, metadata={"Date": None})
            source = f"data:image/svg+xml;base64,{b64encode(picture.getvalue()).decode()}"
            parts.append(f'<h2>Figure {number}. {title}</h2><img alt="{title}" src="{source}"><p>{escape(caption)}</p>')
    return parts


def _paired_tables(results: Results, kind: str, heading: str) -> list[str]:
    tables = {
        "What completion changes": paired(results.completion_gains, kind, "without"),
        "Each method against the elastic one": paired(results.method_gaps, kind, "elastic"),
    }
    return [f"<{heading}>{title}</{heading}>{table.html()}" for title, table in tables.items() if table.rows]
