"""A table of results, as plain text, Markdown, HTML or CSV."""

import csv
from collections.abc import Sequence
from html import escape
from io import StringIO
from pathlib import Path
from typing import Any, NamedTuple

from navlib.io.resuming import write_text
from navlib.io.tables import inert

LABEL_COLUMNS = 2  # these are aligned left, and the figures after them right


class Table(NamedTuple):
    header: Sequence[str]
    rows: Sequence[Sequence[Any]]
    title: str = ""

    def _lines(self) -> list[list[str]]:
        lines = self.header, *self.rows
        return [[f"{cell:.3f}" if isinstance(cell, float) else str(cell) for cell in line] for line in lines]

    def text(self) -> str:
        columns = [
            [(cell.ljust if place < LABEL_COLUMNS else cell.rjust)(max(map(len, column))) for cell in column]
            for place, column in enumerate(zip(*self._lines(), strict=True))
        ]
        return "\n".join("  ".join(line).rstrip() for line in zip(*columns, strict=True))

    def markdown(self) -> str:
        header, *rows = self._lines()
        lines = (f"| {' | '.join(line)} |" for line in (header, ["---"] * len(header), *rows))
        return "\n".join([f"## {self.title}", "", *lines])

    def html(self) -> str:
        """A row whose first label differs from the one above has the class "first"."""
        header, *rows = self._lines()
        lines = ["<tr>" + "".join(f"<th>{escape(cell)}</th>" for cell in header) + "</tr>"]
        for above, row in zip([header, *rows], rows, strict=False):
            start = "<tr>" if row[0] == above[0] else '<tr class="first">'
            lines.append(start + "".join(f"<td>{escape(cell)}</td>" for cell in row) + "</tr>")
        return "\n".join(["<div><table>", *lines, "</table></div>"])

    def write_csv(self, path: Path) -> None:
        """With every digit, and with no cell that a spreadsheet would run as a formula."""
        rows = ([inert(cell) if isinstance(cell, str) else cell for cell in row] for row in self.rows)
        csv.writer(text := StringIO()).writerows([self.header, *rows])
        write_text(path, text.getvalue())
