"""Check that a PLY file is whole. VTK crashes on a short binary one and invents the rest of a short text one."""

import re
from pathlib import Path

from navlib.io.files import damaged

_BYTES = {"char": 1, "uchar": 1, "short": 2, "ushort": 2, "int": 4, "uint": 4, "float": 4, "double": 8}
_BYTES |= {f"{kind}{bits}": bits // 8 for kind in ("int", "uint", "float") for bits in (8, 16, 32, 64)}

# How many rows an element has, and the type words of each property: ["float"] or ["list", "uchar", "int"].
Element = tuple[int, list[list[str]]]


def check_ply(path: Path) -> None:
    """Raise unless the file holds every row that its header declares."""
    header, body = re.split(rb"end_header[ \t]*\r?\n", path.read_bytes(), maxsplit=1)
    elements: list[Element] = []
    for words in map(str.split, header.decode("latin-1").splitlines()):
        if words[:1] == ["element"]:
            elements.append((int(words[2]), []))
        elif words[:1] == ["property"]:
            elements[-1][1].append(words[1:-1])
    if b"format ascii" in header:
        whole = _text_is_whole(elements, body.rstrip().splitlines())
    else:
        whole = _binary_is_whole(elements, body, big_endian=b"format binary_big_endian" in header)
    if not whole:
        raise damaged(path, "it holds less than its header declares")


def _text_is_whole(elements: list[Element], lines: list[bytes]) -> bool:
    end = 0
    for rows, properties in elements:
        end += rows
        if end > len(lines):
            return False
        if rows:
            last, used = lines[end - 1].split(), 0
            for kind in properties:
                used += 1 + int(last[used]) if kind[0] == "list" else 1
            if used > len(last):
                return False
    return True


def _binary_is_whole(elements: list[Element], body: bytes, big_endian: bool) -> bool:
    end = 0
    for rows, properties in elements:
        sizes = [(_BYTES[kind[1]] if kind[0] == "list" else 0, _BYTES[kind[-1]]) for kind in properties]
        if not any(count_size for count_size, _ in sizes):
            end += rows * sum(size for _, size in sizes)
            continue
        for _ in range(rows):
            for count_size, size in sizes:
                count = int.from_bytes(body[end : end + count_size], "big" if big_endian else "little")
                end += count_size + count * size if count_size else size
            if end > len(body):
                return False
    return end <= len(body)
