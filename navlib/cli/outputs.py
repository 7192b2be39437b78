"""The folder of a result: what it holds, how distrust is marked, and what a new result may replace."""

from __future__ import annotations

import json
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import typer

from navlib.errors import NavlibError
from navlib.io import Convention, Target, atomic_folder
from navlib.io.files import refuse_to_overwrite
from navlib.io.meshes import write_mesh
from navlib.io.structures import Structure
from navlib.registration.sites import check_convention, find_sites, locate

if TYPE_CHECKING:
    from navlib import Organ, Registration

VERSION = 1
REGISTRATION_INDEX, TRACK_INDEX = "registration.json", "track.json"
SURFACE = "organ.vtp"
MARK, NOTICE = "UNTRUSTED_", "UNTRUSTED.txt"
_FORMATS = {REGISTRATION_INDEX: "navlib-registration", TRACK_INDEX: "navlib-track"}
_NAMED_OUTSIDE = 8


def output_names(targets: list[Target]) -> list[str]:
    """Every name that a result with these targets may write, trusted or not. No two may be alike."""
    names = [REGISTRATION_INDEX, NOTICE, SURFACE, MARK + SURFACE]
    for target in targets:
        own = [target.path.name, MARK + target.path.name]
        # Case does not tell names apart on macOS and Windows.
        if {name.casefold() for name in own} & {name.casefold() for name in names}:
            raise NavlibError(f"{target.path}: another output would have the same name. Rename this target.")
        names += own
    return names


@contextmanager
def result_folder(folder: Path, index: str, names: list[str], inputs: Iterable[Path | None]) -> Iterator[Path]:
    """Yield a folder whose content replaces all of the earlier result in `folder`, and nothing else."""
    folder = folder.expanduser()
    if folder.exists() and not folder.is_dir():
        raise NavlibError(f"{folder}: this is a file. Give --out a folder.")
    earlier = _earlier_outputs(folder)
    doomed = {folder.resolve() / name for name in (*earlier, *names)}
    for source in filter(None, inputs):
        real = source.expanduser().resolve()
        if doomed & {real, *real.parents}:
            raise NavlibError(f"{source}: the output would replace this input. Give --out another folder.")
    refuse_to_overwrite(folder, set(names) - earlier)
    with atomic_folder(folder, index=index, replaces=earlier) as new:
        yield new


@contextmanager
def disowning_earlier_result(folder: Path) -> Iterator[None]:
    """If the block fails, say that what the folder holds is not this run's."""
    try:
        yield
    except NavlibError as error:
        if any((folder / index).is_file() for index in _FORMATS):
            raise NavlibError(f"{error} Nothing was written: {folder} still holds an EARLIER result.") from error
        raise


def write_index(folder: Path, index: str, content: dict[str, Any]) -> dict[str, Any]:
    """Describe a finished folder, and list what is in it."""
    header = {"format": _FORMATS[index], "version": VERSION, "units": "mm", "space": "LPS"}
    record = header | content | {"files": sorted(entry.name for entry in folder.iterdir())}
    (folder / index).write_text(json.dumps(record, indent=1) + "\n", encoding="utf-8")
    return record


def write_notice(folder: Path, reason: str) -> None:
    """Leave a file whose name nobody can overlook."""
    (folder / NOTICE).write_text(f"Do not navigate by these results.\n{reason}\n", encoding="utf-8")


class ResultWriter:
    """Writes results for one organ and its targets."""

    def __init__(self, organ: Organ, targets: list[Target], units: str | None, space: str | None) -> None:
        """Check that the targets belong to the organ. `units` and `space` are what the user has said of them."""
        for target in targets:
            check_convention(target, organ, units, space)
        self.targets = targets
        self.sites = [
            site for target in targets for site in find_sites(target.path.name, Structure.of_target(target), organ)
        ]
        if outside := [site.name for site in self.sites if site.outside]:
            more = f" and {len(outside) - _NAMED_OUTSIDE} more" if len(outside) > _NAMED_OUTSIDE else ""
            typer.echo(
                f"Warning: outside the organ, so moved without an error bound: {', '.join(outside[:_NAMED_OUTSIDE])}"
                f"{more}. Likely causes: a neighbouring structure, another scan, or another frame than the model's.",
                err=True,
            )

    def write(self, folder: Path, result: Registration, surface: Convention | None, **notes: str) -> dict[str, Any]:
        """Write the targets, the organ if `surface` gives its convention, and the index, which is returned."""
        mark = "" if result.trusted else MARK
        if surface:
            write_mesh(folder / (mark + SURFACE), result.surface, surface)
        for target in self.targets:
            target.write(folder / (mark + target.path.name), result.warp(target.points))
        inner = [site.centre for site in self.sites if not site.outside]
        content = result.summary() | notes
        content["targets"] = locate(self.sites, result)
        content["next_view"] = result.next_view(np.array(inner) if inner else None)
        if not result.trusted:
            write_notice(folder, content["reason"])
        return write_index(folder, REGISTRATION_INDEX, content)


def _earlier_outputs(folder: Path) -> set[str]:
    """The entries of a folder that its own index says navlib wrote."""
    names: set[str] = set()
    for index, kind in _FORMATS.items():
        try:
            record = json.loads((folder / index).read_text(encoding="utf-8"))
            if record["format"] == kind:
                names |= {index} | {entry.name for entry in folder.iterdir()} & set(record["files"])
        except (OSError, ValueError, KeyError, TypeError):
            continue  # absent, or somebody else's, which is never replaced
    for frame in (folder / name for name in names if (folder / name).is_dir()):
        refuse_to_overwrite(frame, {entry.name for entry in frame.iterdir()} - _earlier_outputs(frame))
    return names
