"""The folder of a result: what it holds, how distrust is marked, and what a new result may replace."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from itertools import product
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import typer

from navlib.errors import NavlibError
from navlib.io import Convention, Target, atomic_folder
from navlib.io.files import refuse_to_overwrite, replaced_inputs, unfinished_sets
from navlib.io.markups import MARKUPS_SUFFIX, write_markups
from navlib.io.meshes import write_mesh
from navlib.io.structures import Structure
from navlib.model.sites import Site, check_convention, find_sites, locate
from navlib.registration.saving import INDEX_VERSION, MARK, RESULT_NAME, TRACK_INDEX

if TYPE_CHECKING:
    from navlib import Organ, Registration
    from navlib.cli.options import ModelReading

REGISTRATION_INDEX, EXPORT_INDEX = "registration.json", "export.json"
SURFACE, RIGID, PICTURE, NOTICE = "organ.vtp", "rigid.tfm", "overlay.png", "UNTRUSTED.txt"
_FORMATS = {REGISTRATION_INDEX: "navlib-registration", TRACK_INDEX: "navlib-track", EXPORT_INDEX: "navlib-export"}
_NAMED_OUTSIDE = 8


def marked(result: Registration, name: str) -> str:
    """The name of a file that is made from this result."""
    return name if result.trusted else MARK + name


def output_names(targets: list[Target]) -> list[str]:
    """Every name that a result with these targets may write, trusted or not, but for those of stored structures."""
    own = [REGISTRATION_INDEX, NOTICE, SURFACE, RIGID, PICTURE, RESULT_NAME]
    return distinct_names(own, ((target.path, target.path.name) for target in targets))


def distinct_names(own: list[str], added: Iterable[tuple[Path, str]]) -> list[str]:
    """These names and those that inputs add, with and without the mark. No two may be alike."""
    names = [*own, *(MARK + name for name in own)]
    for source, name in added:
        # Case does not tell names apart on macOS and Windows.
        if {name.casefold(), (MARK + name).casefold()} & {other.casefold() for other in names}:
            raise NavlibError(f"{source}: another output would have the same name. Rename this file.")
        names += [name, MARK + name]
    return names


@contextmanager
def result_folder(folder: Path, index: str, names: list[str], inputs: Iterable[Path | None]) -> Iterator[Path]:
    """Yield a folder whose content replaces all of the earlier result in `folder`, and nothing else."""
    folder = folder.expanduser()
    if folder.exists() and not folder.is_dir():
        raise NavlibError(f"{folder}: this is a file. Give --out a folder.")
    earlier = _earlier_outputs(folder, [folder, *unfinished_sets(folder)])
    for source in replaced_inputs(inputs, (folder / name for name in (*earlier, *names))):
        raise NavlibError(f"{source}: the output would replace this input. Give --out another folder.")
    if index == EXPORT_INDEX and earlier & {REGISTRATION_INDEX, TRACK_INDEX}:
        raise NavlibError(f"{folder}: this holds a result, which is kept. Give --out a folder of the export's own.")
    if index == EXPORT_INDEX and (folder.resolve().parent / RESULT_NAME).exists():
        raise NavlibError(f"{folder}: an export inside a result would outlast it. Give --out a folder beside it.")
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
    header = {"format": _FORMATS[index], "version": INDEX_VERSION, "units": "mm", "space": "LPS"}
    record = header | content | {"files": sorted(entry.name for entry in folder.iterdir())}
    (folder / index).write_text(json.dumps(record, indent=1) + "\n", encoding="utf-8")
    return record


def write_notice(folder: Path, reason: str) -> None:
    """Leave a file whose name nobody can overlook."""
    (folder / NOTICE).write_text(f"Do not navigate by these results.\n{reason}\n", encoding="utf-8")


def holding(organ: Organ, files: list[Target]) -> Organ:
    """The organ with the targets among its structures, so that the saved result and its picture show them."""
    added = {target.path.name: Structure.of_target(target) for target in files}
    return replace(organ, stored_structures=organ.stored_structures | added) if added else organ


def announce(reason: str, out: Path) -> None:
    """Say where the files are, and why they are not to be trusted if there is a reason."""
    if reason:
        typer.secho(f"UNTRUSTED: {reason}", err=True, fg="red", bold=True)
    typer.echo(f"Wrote marked files to {out}. Do not navigate by them." if reason else f"Trusted. Wrote {out}")


def warn_of_outside(sites: list[Site]) -> None:
    if outside := [site.name for site in sites if site.outside]:
        more = f" and {len(outside) - _NAMED_OUTSIDE} more" if len(outside) > _NAMED_OUTSIDE else ""
        typer.echo(
            f"Warning: outside the organ, so moved without an error bound: {', '.join(outside[:_NAMED_OUTSIDE])}"
            f"{more}. Likely causes: a neighbouring structure, another scan, or another frame than the model's.",
            err=True,
        )


class ResultWriter:
    """Writes results for one organ, its stored structures and some targets."""

    def __init__(self, organ: Organ, targets: list[Target], reading: ModelReading) -> None:
        """Check that the targets belong to the organ."""
        for target in targets:
            check_convention(target, organ, reading.target_units, reading.target_space)
        self.targets, self._stored = targets, _structure_files(organ, output_names(targets))
        files = {target.path.name: Structure.of_target(target) for target in targets} | self._stored
        self.sites = [site for name, structure in files.items() for site in find_sites(name, structure, organ)]
        warn_of_outside(self.sites)

    def write(self, folder: Path, result: Registration, surface: Convention | None, **notes: str) -> dict[str, Any]:
        """Write the files, and then the index, which is returned."""
        return write_index(folder, REGISTRATION_INDEX, self.write_files(folder, result, surface, **notes))

    def write_files(
        self, folder: Path, result: Registration, surface: Convention | None, **notes: str
    ) -> dict[str, Any]:
        """Write the targets, and the organ and its structures if `surface` gives their convention. Describe them."""
        if surface:
            write_mesh(folder / marked(result, SURFACE), result.surface, surface)
            for name, structure in self._stored.items():
                if name.endswith(MARKUPS_SUFFIX):
                    moved = result.warp(structure.points)
                    write_markups(folder / marked(result, name), structure.labels, moved, surface.space)
                else:
                    write_mesh(folder / marked(result, name), result.warp(structure.mesh()), surface)
        for target in self.targets:
            target.write(folder / marked(result, target.path.name), result.warp(target.points))
        inner = [site for site in self.sites if not site.outside]
        aims = [site.centre for site in inner if site.is_target] or [site.centre for site in inner]
        content = result.summary() | notes
        content["targets"] = locate(self.sites, result)
        content["next_view"] = result.next_view(np.array(aims) if aims else None)
        if not result.trusted:
            write_notice(folder, content["reason"])
        return content


def _structure_files(organ: Organ, taken: list[str]) -> dict[str, Structure]:
    """A file name for each stored structure, which any system accepts and no other output has."""
    files, used = {}, {name.casefold() for name in taken}
    for name, structure in organ.stored_structures.items():
        stem, suffix = re.sub(r"[^\w-]+", "_", name)[:60], MARKUPS_SUFFIX if structure.labels else ".vtp"
        while (stem + suffix).casefold() in used:
            stem += "_"
        files[stem + suffix] = structure
        used |= {(mark + stem + suffix).casefold() for mark in ("", MARK)}
    return files


def _earlier_outputs(folder: Path, places: list[Path]) -> set[str]:
    """The entries of a folder that navlib wrote, by the indexes in these places: a kill may have moved its own."""
    names: set[str] = set()
    for place, (index, kind) in product(places, _FORMATS.items()):
        try:
            record = json.loads((place / index).read_text(encoding="utf-8"))
            if record["format"] == kind:
                names |= {entry.name for entry in folder.iterdir()} & {index, *record["files"]}
        except (OSError, ValueError, KeyError, TypeError):
            continue  # absent, or somebody else's, which is never replaced
    for frame in (folder / name for name in names if (folder / name).is_dir()):
        refuse_to_overwrite(frame, {entry.name for entry in frame.iterdir()} - _earlier_outputs(frame, [frame]))
    return names
