"""The places that a result reports on: each point of a table, and each separate part of a mesh."""

from dataclasses import dataclass

import numpy as np

from navlib.arrays import Floats, Mask
from navlib.errors import NavlibError
from navlib.io import Convention, Target
from navlib.io.models import Assumed
from navlib.io.segments import kind_of
from navlib.io.structures import Structure
from navlib.model.organ import Organ

MAX_SITES = 1000  # a file with more is reported as a whole
MAX_PARTS = 50  # in one structure: more are fragments, or a cloud
SAMPLES = 200
MARGIN_MM = 4.0  # a point picked on the surface, or a tumour that bulges from it, still belongs to the organ
_PROBES = MARGIN_MM * np.vstack([np.zeros(3), np.eye(3), -np.eye(3)])


@dataclass(frozen=True, eq=False)
class Site:
    """A named place in the model's frame."""

    file: str
    label: str
    centre: Floats
    samples: Floats
    outside: bool
    is_target: bool  # a place to aim for, unlike a piece of a vessel

    @property
    def name(self) -> str:
        return site_name(self.file, self.label)


def site_name(file: str, label: str) -> str:
    return f"{file} ({label})" if label else file


def find_sites(name: str, structure: Structure, organ: Organ) -> list[Site]:
    """The sites of one file or stored structure."""
    parts = _parts(structure)
    samples = [_sample(points) for _, points in parts]
    inside = np.split(_in_organ(organ, np.vstack(samples)), np.cumsum([len(points) for points in samples]))
    corners = structure.cells.shape[1]
    is_vessel = corners == 2 or (corners == 3 and kind_of(name) == "vessel")
    is_target = not is_vessel and (len(structure.points) if corners == 1 else len(parts)) <= MAX_PARTS
    return [
        Site(name, label, points.mean(axis=0), sample, bool(within.mean() < 0.5), is_target)
        for (label, points), sample, within in zip(parts, samples, inside, strict=False)
    ]


def check_convention(target: Target, organ: Organ, units: str | None, space: str | None) -> None:
    """Refuse a target that fits the organ only in units or a frame other than those it was read in.

    `units` and `space` are what the user has said of the targets. That is never doubted.
    """
    if doubt := _doubt(target.points, target.convention, organ, units, space):
        cause, other = doubt
        raise NavlibError(
            f"{target.path}: {cause}. Settle it with the target's `units={other.units!r}, space={other.space!r}`, "
            "or correct the model's `units` and `space`. In Python, give what navlib.io.read_target returns for those."
        )


def check_assumed(structures: list[Assumed], organ: Organ, units: str | None, space: str | None) -> None:
    """The same for an organ's structures. `units` and `space` are what the user has said of the model."""
    for each in structures:
        if isinstance(each, Target):
            check_convention(each, organ, None, None)
        elif doubt := _doubt(each[1], Convention.of(units, space), organ, units, space):
            raise NavlibError(f"{each[0]}: {doubt[0]}. The model may have been misread. State `units` and `space`.")


def _doubt(
    points: Floats, read_as: Convention, organ: Organ, units: str | None, space: str | None
) -> tuple[str, Convention] | None:
    points = _sample(points)
    # Metres taken for millimetres huddle at the origin, which may well be inside the organ.
    huddled = units is None and 0 < np.abs(points).max() < 2
    share = 0.0 if huddled else _in_organ(organ, points).mean()
    for other_units in (read_as.units,) if units else (read_as.units, "m", "mm", "cm"):
        for other_space in (read_as.space,) if space else (read_as.space, "LPS", "RAS"):
            other = Convention(other_units, other_space)
            trial = other.to_navlib(read_as.from_navlib(points))
            if np.abs(trial).max() >= 2 and _in_organ(organ, trial).mean() >= max(0.8, share + 0.3):
                place = "at the origin" if huddled else "outside the organ"
                cause = f"read in {read_as.units} and {read_as.space}, this target lies {place}"
                return f"{cause}; in {other.units} and {other.space} it lies inside", other
    return None


def _parts(structure: Structure) -> list[tuple[str, Floats]]:
    if structure.cells.shape[1] == 1:
        if len(structure.points) > MAX_SITES:
            return [("", structure.points)]
        labels = structure.labels or [str(number + 1) for number in range(len(structure.points))]
        return list(zip(labels, structure.points[:, None], strict=True))
    surface = structure.mesh().clean().connectivity()
    regions, points = surface.point_data["RegionId"], np.asarray(surface.points)
    if not 0 < regions.max() < MAX_SITES:
        return [("", points)]
    return [(f"part {region + 1}", points[regions == region]) for region in range(regions.max() + 1)]


def _sample(points: Floats) -> Floats:
    return points[:: -(-len(points) // SAMPLES)]


def _in_organ(organ: Organ, points: Floats) -> Mask:
    probes = points[:, None] + _PROBES
    return np.any(organ.contains(probes.reshape(-1, 3)).reshape(len(points), -1), axis=1)
