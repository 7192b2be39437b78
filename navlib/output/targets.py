"""An organ's structures and the user's targets, moved into the patient's frame and described for the index."""

import re
from collections.abc import Iterable
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from navlib.io import Convention, Target, read_target
from navlib.io.files import FilePath
from navlib.io.markups import MARKUPS_SUFFIX, write_markups
from navlib.io.meshes import write_mesh
from navlib.io.structures import Structure
from navlib.model.organ import Organ
from navlib.model.sites import Site, check_convention, find_sites
from navlib.output.folders import NOTICE, PICTURE, REGISTRATION_INDEX, RIGID, SURFACE, Index, distinct_names, marked
from navlib.registration.result import VOUCHED_MM, Registration
from navlib.registration.saving import RESULT_NAME
from navlib.transform.exports import MARK

Targets = Iterable[FilePath | Target] | FilePath | Target


class Carried:
    """All that a result moves besides the organ: its stored structures, and target files."""

    def __init__(self, organ: Organ, targets: Targets) -> None:
        given = [targets] if isinstance(targets, str | PathLike | Target) else targets
        self.targets = [each if isinstance(each, Target) else _read_checked(each, organ) for each in given]
        self.names = output_names(self.targets)
        added = {target.path.name: Structure.of_target(target) for target in self.targets}
        # With the targets among its structures, the saved result and its picture show them.
        self.organ = replace(organ, stored_structures=organ.stored_structures | added) if added else organ
        self._stored = _structure_files(organ, self.names)
        self.sites = [site for item in (added | self._stored).items() for site in find_sites(*item, organ)]

    def write(self, folder: Path, result: Registration, meshes: Convention | None) -> Index:
        """Write the targets, and the organ and its structures if `meshes` gives their convention. Describe them."""
        if meshes:
            write_mesh(folder / marked(result, SURFACE), result.surface, meshes)
            for name, structure in self._stored.items():
                path = folder / marked(result, name)
                if structure.labels:
                    write_markups(path, structure.labels, result.warp(structure.points), meshes.space)
                else:
                    write_mesh(path, result.warp(structure.mesh()), meshes)
        for target in self.targets:
            target.write(folder / marked(result, target.path.name), result.warp(target.points))
        inner = [site for site in self.sites if not site.outside]
        aims = [site.centre for site in inner if site.is_target] or [site.centre for site in inner]
        return {"targets": locate(self.sites, result), "next_view": result.next_view(np.array(aims) if aims else None)}


def output_names(targets: list[Target]) -> list[str]:
    """Every name that a result with these targets may write, trusted or not, but for those of stored structures."""
    own = [REGISTRATION_INDEX, NOTICE, SURFACE, RIGID, PICTURE, RESULT_NAME]
    return distinct_names(own, ((target.path, target.path.name) for target in targets))


def locate(sites: list[Site], result: Registration) -> list[dict[str, Any]]:
    """Where each site is in the patient, and how well that is known. Outside the organ there is no bound."""
    if not sites:
        return []
    centres = np.array([site.centre for site in sites])
    radii = result.error_radius(np.vstack([centres, *(site.samples for site in sites)]))
    starts = np.cumsum([len(sites), *(len(site.samples) for site in sites[:-1])])
    # A vessel may leave the organ, and its bound is for the part inside.
    worst = np.maximum(np.maximum.reduceat(np.where(radii < np.inf, radii, 0), starts), radii[: len(sites)])
    return [
        {
            "file": site.file,
            "label": site.label,
            "position": np.round(position, 3).tolist(),
            "error_radius_95": None if site.outside else _millimetres(radius),
            "largest_error_radius_95": None if site.outside else _millimetres(largest),
            "vouched": bool(result.trusted and not site.outside and largest <= VOUCHED_MM),
            "outside_organ": site.outside,
            "is_target": site.is_target,
        }
        for site, position, radius, largest in zip(sites, result.warp(centres), radii, worst, strict=False)
    ]


def _millimetres(value: float) -> float | None:
    return round(float(value), 2) if np.isfinite(value) else None


def _read_checked(path: FilePath, organ: Organ) -> Target:
    check_convention(target := read_target(path), organ, None, None)
    return target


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
