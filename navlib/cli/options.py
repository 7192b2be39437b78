"""Arguments and options that several commands share."""

import inspect
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass, is_dataclass
from functools import partial, wraps
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

import navlib
from navlib.errors import NavlibError

if TYPE_CHECKING:
    from navlib import Organ
    from navlib.io import Convention, Target

ORGAN_SUFFIX = ".organ"
_LISTS = ("--targets", "--structures", "--images", "--masks", "--camera-poses")


def _units(text: str) -> Any:
    return typer.Option(metavar="mm|cm|m", help=text)


def _space(text: str) -> Any:
    return typer.Option(metavar="LPS|RAS", help=text)


def _files(text: str) -> Any:
    return typer.Option(metavar="FILE...", help=text)


ModelOrOrgan = Annotated[
    Path, typer.Argument(metavar="MODEL_OR_ORGAN", help="A saved .organ file, or a mesh or label map to prepare first.")
]
OutFolder = Annotated[Path, typer.Option(metavar="DIR", help="Where to write. An earlier result there is replaced.")]
Targets = Annotated[
    list[Path] | None, _files("Meshes or point tables in the model's frame, to carry into the patient's.")
]
Label = Annotated[str | None, typer.Option(metavar="VALUE|NAME", help="The organ's label in a label map.")]
Labels = Annotated[
    list[str] | None,
    typer.Option(metavar="VALUE|NAME", help="The organ's label in a label map. Repeat to join several."),
]
Units = Annotated[str | None, _units("Units of the model. Default: mm, and m for glTF.")]
Space = Annotated[str | None, _space("Frame of files that do not state theirs. Default: LPS.")]
CaptureUnits = Annotated[str | None, _units("Units of the capture. Default: mm, and m for glTF.")]


@dataclass(frozen=True)
class ModelReading:
    """How to read the files that were made before surgery."""

    label: Labels = None
    units: Units = None
    space: Space = None
    target_units: Annotated[str | None, _units("Units of targets and structures. Default: as --units.")] = None
    target_space: Annotated[str | None, _space("Their frame, if they do not state it. Default: as --space.")] = None

    @property
    def model(self) -> "Convention":
        from navlib.io import Convention

        return Convention.of(self.units, self.space)

    def organ(self, path: Path, targets: "Sequence[Target]" = ()) -> "Organ":
        organ = load_or_prepare(path, self.label, self.units, self.space)
        self.check_targets(targets, organ)
        return organ

    def check_targets(self, targets: "Sequence[Target]", organ: "Organ") -> None:
        from navlib.model.sites import check_convention

        for target in targets:
            check_convention(target, organ, self.target_units, self.target_space)

    def targets(self, paths: list[Path] | None) -> "list[Target]":
        from navlib.io import read_target

        units, space = self.target_units or self.units, self.target_space or self.space
        return [read_target(path, units=units, space=space) for path in paths or []]


@dataclass(frozen=True)
class Reading(ModelReading):
    """How to read those, and the captures."""

    capture_units: CaptureUnits = None
    capture_space: Annotated[str | None, _space("Frame of a capture that does not state it. Default: as --space.")] = (
        None
    )

    @property
    def patient(self) -> "Convention":
        from navlib.io import Convention

        return Convention.of(self.capture_units, self.capture_space or self.space)


@dataclass(frozen=True)
class Depth:
    """The camera behind each capture."""

    intrinsics: Annotated[
        Path | None, typer.Option(metavar="FILE", help="The camera's fx, fy, cx, cy. Captures are then depth images.")
    ] = None
    masks: Annotated[list[Path] | None, _files("Pictures that are black off the organ: one, or one an image.")] = None
    camera_poses: Annotated[
        list[Path] | None, _files("4x4 camera-to-patient matrices in the capture's units: one a capture.")
    ] = None
    depth_units: Annotated[
        str | None,
        typer.Option(
            metavar="mm|m|NUMBER", help="Units of depth, or the mm in one count. Default: as --capture-units."
        ),
    ] = None

    @property
    def suffixes(self) -> tuple[str, ...]:
        from navlib.io.clouds import CLOUD_SUFFIXES
        from navlib.io.depth import DEPTH_SUFFIXES

        return DEPTH_SUFFIXES if self.intrinsics else CLOUD_SUFFIXES

    @property
    def inputs(self) -> list[Path | None]:
        return [self.intrinsics, *(self.masks or []), *(self.camera_poses or [])]

    @property
    def units(self) -> str | float | None:
        """Of depth, as a DepthImage takes them."""
        try:
            return float(self.depth_units or "")
        except ValueError:
            return self.depth_units

    def views(self, paths: list[Path], reading: Reading) -> list[Callable[[], Any]]:
        """For each file, a call that gives it as the library takes a capture."""
        if not self.intrinsics and (self.masks or self.depth_units):
            raise NavlibError("--masks and --depth-units are for depth images. Give the camera's --intrinsics too.")
        masks: list[Any] = self.masks or [None]
        masks = masks * len(paths) if len(masks) == 1 else masks
        poses: list[Any] = self.camera_poses or [None] * len(paths)  # type: ignore[list-item]
        for option, files in (("--masks", masks), ("--camera-poses", poses)):
            if len(files) != len(paths):
                raise NavlibError(f"{option} names {len(files)} files for {len(paths)} captures. Give one for each.")
        return [partial(self._view, *files, reading) for files in zip(paths, masks, poses, strict=True)]

    def _view(self, path: Path, mask: Path | None, pose_file: Path | None, reading: Reading) -> Any:
        from navlib import io

        # The library turns the posed points into LPS, so the pose changes only its units here.
        pose = io.read_matrix(pose_file, patient=io.Convention(reading.patient.units)) if pose_file else None
        try:
            pose = pose if pose is None else io.depth.checked_camera_pose(pose)
        except NavlibError as error:
            mend = "Or state the poses' units with --capture-units, and the depths' with --depth-units."
            raise NavlibError(f"{pose_file}: {error} {mend}") from error
        if self.intrinsics:
            return io.DepthImage.read(path, self.intrinsics, mask, pose, self.units or reading.capture_units)
        if path.suffix.lower() in (".png", ".tif", ".tiff"):
            raise NavlibError(f"{path}: a depth image needs its camera's fx, fy, cx and cy. Give --intrinsics.")
        io.files.input_file(path, "capture", self.suffixes)
        return path if pose is None else (path, pose)


def is_organ(path: Path) -> bool:
    """Whether a file has the outward form of a saved organ, whatever its name."""
    import zipfile

    return path.is_file() and (path.suffix.lower() == ORGAN_SUFFIX or zipfile.is_zipfile(path))


def load_or_prepare(
    path: Path,
    label: str | list[str] | None,
    units: str | None,
    space: str | None,
    structures: Sequence[Any] = (),
    rigid: bool = False,
) -> "Organ":
    """The organ that a file holds, or that is made from it."""
    if path.suffix.lower() != ORGAN_SUFFIX and not is_organ(path):
        if sys.stderr.isatty():
            typer.echo("Preparing the organ (the first run also compiles navlib's kernels)...", err=True)
        return navlib.prepare(path, label=label or None, structures=structures, units=units, space=space, rigid=rigid)
    if label:
        raise NavlibError(f"{path}: a saved organ has no labels. Give --label to `navlib prepare`.")
    return navlib.Organ.load(path)


def expanded(command: Callable[..., None]) -> Callable[..., None]:
    """Show Typer the fields of each parameter that is a dataclass as options of the command's own."""
    own = inspect.signature(command, eval_str=True).parameters
    groups: dict[str, Any] = {name: given.annotation for name, given in own.items() if is_dataclass(given.annotation)}
    members = {name: inspect.signature(group).parameters for name, group in groups.items()}
    flat = [each.replace(kind=each.KEYWORD_ONLY) for name in own for each in members.get(name, {0: own[name]}).values()]  # type: ignore[dict-item]

    @wraps(command)
    def gathered(**values: Any) -> None:
        built = {name: group(**{key: values.pop(key) for key in members[name]}) for name, group in groups.items()}
        command(**values, **built)

    gathered.__signature__ = inspect.Signature(flat)  # type: ignore[attr-defined]
    gathered.__annotations__ = {each.name: each.annotation for each in flat}
    return gathered


def spread_lists(words: list[str]) -> list[str]:
    """Rewrite `--targets a b` as `--targets a --targets b`, since an option of Typer's takes one value."""
    spread: list[str] = []
    option = ""
    for word in words:
        if word.startswith("-"):
            option = word.partition("=")[0]
        elif option in _LISTS and spread[-1] != option:
            spread.append(option)
        spread.append(word)
    return spread
