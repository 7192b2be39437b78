"""The folder of a result: its index, how distrust is marked, and what a new result may replace."""

import json
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from itertools import product
from pathlib import Path
from typing import Any

from navlib.errors import FileError
from navlib.io.files import FilePath, atomic_folder, refuse_to_overwrite, replaced_inputs, unfinished_sets
from navlib.registration.result import Registration
from navlib.registration.saving import INDEX_VERSION, TRACK_INDEX
from navlib.transform.exports import MARK

REGISTRATION_INDEX, EXPORT_INDEX = "registration.json", "export.json"
SURFACE, RIGID, PICTURE, NOTICE = "organ.vtp", "rigid.tfm", "overlay.png", "UNTRUSTED.txt"
INDEX_FORMATS = {REGISTRATION_INDEX: "navlib-registration", TRACK_INDEX: "navlib-track", EXPORT_INDEX: "navlib-export"}

Index = dict[str, Any]
Inputs = Iterable[FilePath | None]


def marked(result: Registration, name: str) -> str:
    """The name of a file that is made from this result."""
    return name if result.trusted else MARK + name


def distinct_names(own: list[str], added: Iterable[tuple[FilePath, str]]) -> list[str]:
    """navlib's own file names and those that inputs add, with and without the mark. No two may be alike."""
    names = [*own, *(MARK + name for name in own)]
    # Case does not tell names apart on macOS and Windows.
    taken = {name.casefold() for name in names}
    for source, name in added:
        if taken & (both := {name.casefold(), (MARK + name).casefold()}):
            raise FileError(f"{source}: another output would have the same name. Rename this file.")
        names, taken = [*names, name, MARK + name], taken | both
    return names


def check_folder(folder: FilePath, names: Collection[str], inputs: Inputs) -> set[str]:
    """Refuse a folder in which files of these names would replace an input or a user's file. Return navlib's own."""
    folder = Path(folder).expanduser()
    if folder.exists() and not folder.is_dir():
        raise FileError(f"{folder}: this is a file. Give another `folder`.")
    earlier = _earlier_outputs(folder, [folder, *unfinished_sets(folder)])
    sources = [Path(source) for source in inputs if source]
    for source in replaced_inputs(sources, (folder / name for name in (*earlier, *names))):
        raise FileError(f"{source}: the output would replace this input. Give another `folder`.")
    refuse_to_overwrite(folder, set(names) - earlier)
    return earlier


@contextmanager
def replacing(folder: FilePath, index: str, names: Collection[str], inputs: Inputs) -> Iterator[Path]:
    """Yield an empty folder, whose content replaces all of the earlier result in `folder`, and nothing else."""
    with atomic_folder(folder, index=index, replaces=check_folder(folder, names, inputs)) as new:
        yield new


def write_index(folder: Path, index: str, content: Index, doubts: str) -> Index:
    """Finish a folder: add a notice that nobody can overlook if there are `doubts`, and list what it holds."""
    if doubts:
        (folder / NOTICE).write_text(f"Do not navigate by these results.\n{doubts}\n", encoding="utf-8")
    header = {"format": INDEX_FORMATS[index], "version": INDEX_VERSION, "units": "mm", "space": "LPS"}
    record = header | content | {"files": sorted(entry.name for entry in folder.iterdir())}
    (folder / index).write_text(json.dumps(record, indent=1) + "\n", encoding="utf-8")
    return record


def _earlier_outputs(folder: Path, places: list[Path]) -> set[str]:
    """The entries of a folder that navlib wrote, by the indexes in these places: a kill may have moved its own."""
    names: set[str] = set()
    for place, (index, kind) in product(places, INDEX_FORMATS.items()):
        try:
            record = json.loads((place / index).read_text(encoding="utf-8"))
            if record["format"] == kind:
                names |= {entry.name for entry in folder.iterdir()} & {index, *record["files"]}
        except (OSError, ValueError, KeyError, TypeError):
            continue  # absent, or somebody else's, which is never replaced
    for frame in (folder / name for name in names if (folder / name).is_dir()):
        refuse_to_overwrite(frame, {entry.name for entry in frame.iterdir()} - _earlier_outputs(frame, [frame]))
    return names
