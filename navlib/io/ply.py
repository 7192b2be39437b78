"""Check that a PLY file holds just what it declares. VTK crashes on some that do not, and invents parts of others."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from navlib.io.files import damaged
from navlib.io.headers import check_count

_TYPES = {"char": "i1", "uchar": "u1", "short": "i2", "ushort": "u2", "int": "i4", "uint": "u4"}
_TYPES |= {"float": "f4", "double": "f8", "float32": "f4", "float64": "f8"}
_TYPES |= {f"{kind}{8 * size}": f"{kind[0]}{size}" for kind in ("int", "uint") for size in (1, 2, 4)}
_ORDERS = {"ascii": "", "binary_little_endian": "<", "binary_big_endian": ">"}
_CORNERS = {"vertex_indices", "vertex_index"}


class _Element(NamedTuple):
    rows: int
    properties: dict[str, list[np.dtype]]  # the type of a number, or those of a list's length and of its items


def check_ply(path: Path) -> None:
    """Refuse a PLY file whose body does not match its header. Call it within `reading`."""
    header, body = re.split(rb"end_header[ \t]*\r?\n", path.read_bytes(), maxsplit=1)
    is_text, elements = _parse(header.decode("latin-1"))
    for element in elements.values():
        check_count(path, element.rows)
    if is_text:  # from here on, a binary file of doubles
        lines, body = body.rstrip().splitlines(), np.fromstring(body, sep=" ").tobytes()
    runs = np.array([*_runs(elements, body)], int).reshape(-1, 2)
    if is_text:
        whole = np.array_equal([8 * len(line.split()) for line in lines], np.repeat(runs[:, 1], runs[:, 0]))
    else:
        whole = not body[runs.prod(axis=1).sum() :].strip(b"\0 \t\r\n")
    if not whole:
        raise damaged(path, "it holds more or less than its header declares")


def _parse(header: str) -> tuple[bool, dict[str, _Element]]:
    elements: dict[str, _Element] = {}
    (order,) = (_ORDERS[name] for name in re.findall(r"(?m)^format\s+(\S+)", header))
    for keyword, *words in filter(None, map(str.split, header.split("\n"))):
        if keyword == "element":
            name, rows = words
            _require(name not in elements)
            elements[name] = element = _Element(int(rows), {})
        elif keyword == "property":
            kinds = [_TYPES[kind] for kind in (words[1:3] if words[0] == "list" else words[:1])]
            (name,) = words[2 * len(kinds) - 1 :]
            _require(name not in element.properties)
            element.properties[name] = [np.dtype(order + kind if order else float) for kind in kinds]
    _require(all(len(elements["vertex"].properties[axis]) == 1 for axis in "xyz"))
    if (faces := elements.get("face")) and faces.rows:
        _require(any(len(faces.properties.get(name, ())) == 2 for name in _CORNERS))
    return not order, elements


def _runs(elements: dict[str, _Element], body: bytes) -> Iterator[tuple[int, int]]:
    """How many rows in turn have lists of the same lengths, and the bytes in each of those rows."""
    start, vertices = 0, elements["vertex"].rows
    for left, properties in elements.values():
        run = left
        while left:
            width, lists = 0, []
            for name, (kind, *items) in properties.items():
                if items:
                    length = int(np.frombuffer(body, kind, 1, start + width)[0])
                    lists.append((name, kind, items[0], start + width, length))
                    width += length * items[0].itemsize
                width += kind.itemsize
            run = min(2 * run, left, (len(body) - start) // width)
            for _, kind, _, offset, length in lists:
                unlike = np.ndarray(run, kind, body, offset, (width,)) != length
                run = int(unlike.argmax()) if unlike.any() else run
            for name, kind, item, offset, length in lists:
                values = np.ndarray((run, length), item, body, offset + kind.itemsize, (width, item.itemsize))
                _require(
                    name not in _CORNERS or (0 <= values.min() <= values.max() < vertices and not np.any(values % 1))
                )
            _require(run > 0)
            yield run, width
            left, start = left - run, start + run * width


def _require(condition: object) -> None:
    if not condition:
        raise ValueError("not a PLY file")
