"""Tables of results, as CSV and Markdown."""

import csv
from dataclasses import dataclass
from pathlib import Path

from navlib.io.files import atomic_path

Cell = str | float


@dataclass(frozen=True)
class Table:
    name: str  # of its CSV file
    title: str
    header: list[str]
    rows: list[list[Cell]]

    def markdown(self) -> str:
        lines = [self.header, ["---"] * len(self.header)]
        lines += [[cell if isinstance(cell, str) else f"{cell:.3f}" for cell in row] for row in self.rows]
        return "\n".join([f"## {self.title}", "", *(f"| {' | '.join(line)} |" for line in lines)])


def write_tables(folder: Path, preamble: str, tables: list[Table]) -> str:
    """One CSV file for each table, and results.md with them all, whose text is returned."""
    for table in tables:
        with atomic_path(folder / f"{table.name}.csv") as path, path.open("w", newline="", encoding="utf-8") as file:
            csv.writer(file).writerows([table.header, *table.rows])
    text = "\n\n".join([preamble, *(table.markdown() for table in tables)]) + "\n"
    with atomic_path(folder / "results.md") as path:
        path.write_text(text, encoding="utf-8")
    return text
