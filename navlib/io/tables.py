"""Tables of points, as programs and spreadsheets save them."""

import csv
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from navlib.arrays import Floats
from navlib.errors import FileError
from navlib.io.conventions import MM_PER_UNIT, Convention, marked_space
from navlib.io.files import reading

TABLE_SUFFIXES = (".csv", ".tsv", ".txt", ".xyz", ".fcsv")
_DELIMITERS = ("\t", ";", ",", " ")
_AXIS_NAMES = {"xyz": None, "lps": "LPS", "ras": "RAS"}
_LABEL_NAMES = ("label", "name", "target", "landmark", "id")
_UNIT_NAMES = {unit: unit for unit in (*MM_PER_UNIT, "px")} | {"inch": "in", "inches": "in"}
_UNIT_NAMES |= {
    prefix + name: unit
    for prefix, unit in (("", "m"), ("centi", "cm"), ("milli", "mm"))
    for name in ("meter", "meters", "metre", "metres")
}
_MISSING = ("", "na", "n/a", "#n/a", "null")
_NUMBER = re.compile(r"[+\-\u2212]?((\d+([.,]\d+|\.)?|\.\d+)(e[+-]?\d+)?|nan|inf(inity)?)", re.IGNORECASE)
_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2},\d{3}")
_SNIFFED_LINES = 100
_LONGEST_LINE = 100_000


@dataclass(frozen=True)
class Triple:
    """Three columns that hold a point, and what their names say about it."""

    columns: list[int]
    words: frozenset[str] = frozenset()
    units: str | None = None
    space: str | None = None


class Table:
    """A text file with a point, or a pair of points, on each row. Titles, comments and blank rows are skipped."""

    def __init__(self, path: Path) -> None:
        self.path = path
        with reading(path):
            self._lines = path.read_text(encoding="utf-8-sig").split("\n")
        if max(map(len, self._lines)) > _LONGEST_LINE:
            raise FileError(f"{path}: a line has over {_LONGEST_LINE:,} characters. Give one point on each line.")
        opening = self._lines[:_SNIFFED_LINES]
        self._delimiter = max(
            _DELIMITERS, key=lambda mark: sum(min(_numbers(_split(line, mark)), 3) ** 3 for line in opening)
        )
        self._header, self._start = self._find_header(opening)
        preamble = "\n".join(self._lines[: self._start])
        fcsv = re.search(r"CoordinateSystem *= *(\w+)", preamble)
        self._space = {"0": "RAS", "1": "LPS"}.get(fcsv[1], fcsv[1]) if fcsv else marked_space(preamble)

    def triples(self, count: int, *, extras: bool = False) -> list[Triple]:
        """The columns of the `count` points on each row. With `extras`, unnamed numbers such as colours may follow."""
        named = self._named_triples(self._header)
        if len(named) >= count:
            return named[:count]
        rows = [cells for _, cells in self._rows(_SNIFFED_LINES)]
        if not rows:
            raise FileError(f"{self.path}: no row holds three numbers. Give a table with the columns x, y and z.")
        numeric = [c for c in range(len(rows[0])) if 2 * _numbers([r[c] for r in rows if c < len(r)]) >= len(rows)]
        if len(numeric) > 3 * count and all("".join(row[numeric[0] :][:1]).isdecimal() for row in rows):
            ids = [float(row[numeric[0]]) for row in rows]
            if ids[0] > 1 or np.any(np.diff(ids) != 1):
                raise FileError(
                    f"{self.path}: the first number on each row may be an id or x. Add a header that names x, y and z."
                )
            numeric = numeric[1:]
        if len(numeric) < 3 * count:
            raise FileError(
                f"{self.path}: {len(numeric)} columns hold numbers, and {3 * count} are needed. Check the table."
            )
        if len(numeric) > 3 * count and not extras:
            raise FileError(f"{self.path}: {len(numeric)} columns hold numbers. Add a header that names x, y and z.")
        return [Triple(numeric[first : first + 3]) for first in range(0, 3 * count, 3)]

    def convention(self, triple: Triple, assumed: Convention) -> Convention:
        """The units and frame of these columns."""
        return assumed.unless_stated(triple.units, triple.space or self._space)

    def coordinates(self, triple: Triple, *, finite: bool) -> Floats:
        """The (n, 3) numbers in these columns. A missing one is an error if `finite`, and NaN otherwise."""
        if not finite and next(self._rows(), None):
            try:
                return self._plain_coordinates(triple)
            except ValueError:
                pass  # read it cell by cell, which names the line at fault
        self._refuse_ambiguous_commas(triple)
        values = [[self._value(line, cells, column, finite) for column in triple.columns] for line, cells in self._body]
        return np.array(values, dtype=float).reshape(-1, 3)

    def labels(self, triple: Triple) -> list[str]:
        """Each row's name, or its number if it has none."""
        names = [" ".join(_words(cell)) for cell in self._header]
        first_row = self._body[0][1] if self._body else []
        candidates = [column for wanted in _LABEL_NAMES for column, name in enumerate(names) if wanted in name.split()]
        candidates += [column for column, cell in enumerate(first_row) if cell and not _NUMBER.fullmatch(cell)]
        candidates += range(min(triple.columns))
        labels = [cells[candidates[0] :][:1] if candidates else [] for _, cells in self._body]
        return [label[0] if any(label) else str(number) for number, label in enumerate(labels, 1)]

    def write(self, path: Path, triple: Triple, coordinates: Floats) -> None:
        """Write the table again with other numbers in these columns."""
        decimal_comma = any("," in cells[column] for _, cells in self._body for column in triple.columns)
        rows = [_split(line, self._delimiter) for line in self._lines[: self._start]]
        with path.open("w", encoding="utf-8", newline="") as file:
            writer = csv.writer(file, delimiter=self._delimiter, lineterminator="\n")
            quoting_writer = csv.writer(
                file, writer.dialect, quoting=csv.QUOTE_ALL
            )  # for labels that look like comments
            for line, cells in zip(self._lines, rows, strict=False):
                if not _is_data(line):
                    file.write("".join(map(inert, re.split(r"([,;\t])", line))) + "\n")
                else:
                    writer.writerow(map(inert, cells))
            for (_, cells), point in zip(self._body, coordinates, strict=True):
                moved = {column: f"{value:.9g}" for column, value in zip(triple.columns, point, strict=True)}
                if decimal_comma:
                    moved = {column: text.replace(".", ",") for column, text in moved.items()}
                row = [moved.get(column, inert(cell)) for column, cell in enumerate(cells)]
                (writer if _is_data(row[0]) else quoting_writer).writerow(row)

    def _find_header(self, opening: list[str]) -> tuple[list[str], int]:
        """The names of the columns, if any, and the index of the line after them."""
        rows = [_split(line, self._delimiter) for line in opening]
        first = next((n for n, row in enumerate(rows) if _numbers(row) >= 3 and _is_data(opening[n])), len(rows))
        for n in reversed(range(first)):
            line = re.sub(r"^(#|//) *(columns *= *)?", "", opening[n])
            for delimiter in (self._delimiter, *_DELIMITERS):
                if self._named_triples(names := _split(line, delimiter)):
                    return names, n + 1
        # pandas heads nameless columns with 0, 1, 2.
        if rows[0] in (["0", "1", "2"], ["", "0", "1", "2"]) and "." in "".join(opening[1:2]):
            return [], 1
        # A first row with a slip in it must not pass for a title.
        while 0 < first < len(rows) and _is_like(rows[first - 1], rows[first]):
            first -= 1
        return [], first

    def _named_triples(self, header: list[str]) -> list[Triple]:
        """The points that a header names, as in 'x', 'X (mm)' or 'model_x'. Plain names come first."""
        words = [_words(name) for name in header]
        triples = []
        for axes, space in _AXIS_NAMES.items():
            found = [[column for column, name in enumerate(words) if axis in name] for axis in axes]
            for columns in zip(*found, strict=False):
                if len(set(columns)) < 3:
                    continue
                units = {_UNIT_NAMES[word] for column in columns for word in words[column] if word in _UNIT_NAMES}
                if len(units) > 1 or units - set(MM_PER_UNIT):
                    raise FileError(f"{self.path}: give x, y and z in the same units: mm, cm or m.")
                shared = frozenset.intersection(*(frozenset(words[column]) for column in columns))
                stated = space or next((word.upper() for word in shared if word in ("lps", "ras")), None)
                others = shared - {"lps", "ras", *_UNIT_NAMES}
                triples.append(Triple(list(columns), others, next(iter(units), None), stated))
        return sorted(triples, key=lambda triple: (bool(triple.words), min(triple.columns)))

    def _rows(self, limit: int | None = None) -> Iterator[tuple[int, list[str]]]:
        lines = self._lines[self._start :][:limit]
        undefined = self._header.index("defined") if "defined" in self._header else None  # a column of 3D Slicer's
        for number, line in enumerate(lines, self._start + 1):
            cells = _split(line, self._delimiter)
            is_point = any(cells) and _is_data(line) and cells != self._header
            if is_point and (undefined is None or cells[undefined:][:1] != ["0"]):
                yield number, cells

    @cached_property
    def _body(self) -> list[tuple[int, list[str]]]:
        body = list(self._rows())
        width = len(self._header) or (len(body[0][1]) if body else 0)
        for line, cells in body:
            if cells[0].lower() in ("total", "sum", "average"):
                raise FileError(f"{self.path}, line {line}: {cells[0]!r} seems to be no point. Remove or rename it.")
            if any(cells[width:]) and self.path.suffix.lower() != ".fcsv":
                raise FileError(
                    f"{self.path}, line {line}: there are {len(cells)} cells for {width} columns."
                    " Put quotes around any cell that holds the delimiter."
                )
        return body

    def _plain_coordinates(self, triple: Triple) -> Floats:
        """Read a dense cloud at NumPy's speed."""
        if "defined" in self._header:
            raise ValueError
        delimiter = None if self._delimiter == " " else self._delimiter
        lines = self._lines[self._start :]
        values = np.loadtxt(lines, delimiter=delimiter, ndmin=2)
        if values.shape[1] <= max(triple.columns) or len(self._header) not in (0, values.shape[1]):
            raise ValueError
        return values[:, triple.columns]

    def _value(self, line: int, cells: list[str], column: int, finite: bool) -> float:
        if column >= len(cells):
            raise FileError(f"{self.path}, line {line}: the row is cut short. Complete it or remove it.")
        cell = cells[column]
        value = _number(cell) if _NUMBER.fullmatch(cell) else np.nan if cell.lower() in _MISSING else None
        if value is None or (finite and not np.isfinite(value)):
            raise FileError(f"{self.path}, line {line}: {cell!r} is not a coordinate. Write a number, such as -12.5.")
        return value

    def _refuse_ambiguous_commas(self, triple: Triple) -> None:
        cells = [(line, row[column]) for line, row in self._body for column in triple.columns if column < len(row)]
        commas = [(line, cell) for line, cell in cells if "," in cell and _NUMBER.fullmatch(cell)]
        dots = [(line, cell) for line, cell in cells if "." in cell and _NUMBER.fullmatch(cell)]
        may_be_thousands = self._delimiter != ";" and all(_THOUSANDS.fullmatch(cell) for _, cell in commas)
        if commas and (dots or may_be_thousands):
            line, cell = min(commas, dots or commas, key=len)[0]
            raise FileError(
                f"{self.path}, line {line}: the mark in {cell!r} may separate decimals or thousands."
                " Write every number with a decimal point and nothing else."
            )


def _split(line: str, delimiter: str) -> list[str]:
    """The cells of a line, without the spaces around them."""
    if delimiter == " ":
        line = " ".join(line.split())
    cells = (
        next(csv.reader([line], delimiter=delimiter, skipinitialspace=True)) if '"' in line else line.split(delimiter)
    )
    return [cell.strip() for cell in cells]


def _number(cell: str) -> float:
    """The value of a cell that may have a decimal comma or a typographic minus."""
    return float(cell.replace(",", ".").replace("\u2212", "-"))


def _numbers(cells: list[str]) -> int:
    return sum(bool(_NUMBER.fullmatch(cell)) for cell in cells)


def _is_data(line: str) -> bool:
    """Whether a line is no comment. A row may be labelled '#1', or start with a spreadsheet's error."""
    return not re.match(r"\s*(#(?!\d|N/A\b|[A-Z/0]+[!?])|//)", line)


def _words(name: str) -> list[str]:
    name = re.sub(r"[(\[]in[)\]]", " inch", name)
    return [word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", re.sub("[\u00b5\u03bc]", "u", name))]


def _is_like(cells: list[str], point: list[str]) -> bool:
    return _numbers(cells) >= 2 or (_numbers(cells) == 1 and len(cells) == len(point))


def inert(cell: str) -> str:
    """Text that a spreadsheet shows and does not run."""
    return f"'{cell}" if cell.startswith(("=", "+", "-", "@")) and not _NUMBER.fullmatch(cell) else cell
