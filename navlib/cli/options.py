"""Arguments and options that several commands share."""

from pathlib import Path
from typing import Annotated, Any

import typer


def _units(text: str) -> Any:
    return typer.Option(metavar="mm|cm|m", help=text)


def _space(text: str) -> Any:
    return typer.Option(metavar="LPS|RAS", help=text)


ModelOrOrgan = Annotated[
    Path, typer.Argument(metavar="MODEL_OR_ORGAN", help="A saved .organ file, or a mesh or label map to prepare first.")
]
OutFolder = Annotated[Path, typer.Option(metavar="DIR", help="Where to write. An earlier result there is replaced.")]
Targets = Annotated[
    list[Path] | None,
    typer.Option(metavar="FILE...", help="Meshes or point tables in the model's frame, to carry into the patient's."),
]
Label = Annotated[str | None, typer.Option(metavar="VALUE|NAME", help="The organ's label in a label map.")]
Units = Annotated[str | None, _units("Units of the model. Default: mm, and m for glTF.")]
Space = Annotated[str | None, _space("Frame of files that do not state theirs. Default: LPS.")]
TargetUnits = Annotated[str | None, _units("Units of the targets. Default: as --units.")]
TargetSpace = Annotated[str | None, _space("Frame of targets that do not state theirs. Default: as --space.")]
CaptureUnits = Annotated[str | None, _units("Units of the capture. Default: mm, and m for glTF.")]
CaptureSpace = Annotated[str | None, _space("Frame of a capture that does not state it. Default: as --space.")]


def spread_targets(words: list[str]) -> list[str]:
    """Rewrite `--targets a b` as `--targets a --targets b`, since an option of Typer's takes one value."""
    spread: list[str] = []
    listing = False
    for word in words:
        if word.startswith("-"):
            listing = word.partition("=")[0] == "--targets"
        elif listing and spread[-1] != "--targets":
            spread.append("--targets")
        spread.append(word)
    return spread
