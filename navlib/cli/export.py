"""`navlib export`"""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

import navlib
from navlib.cli import options, reporting


class Field(StrEnum):
    nrrd = "nrrd"
    h5 = "h5"
    none = "none"


def export(
    source: Annotated[
        Path, typer.Argument(metavar="RESULT", help="The folder of `navlib register`, or a saved result.")
    ],
    out: options.OutFolder,
    images: Annotated[
        list[Path] | None,
        typer.Option(metavar="FILE...", help="Pre-operative scans and label maps, to resample into the patient."),
    ] = None,
    like: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE", help="An image of the patient whose grid to fill. Default: each one's own, moved."
        ),
    ] = None,
    field: Annotated[
        Field, typer.Option(help="nrrd: one displacement field. h5: the rigid part, and a field of the rest.")
    ] = Field.nrrd,
) -> None:
    """Write a result as transforms and images for 3D Slicer and ITK."""
    from navlib import output
    from navlib.output.folders import REGISTRATION_INDEX

    with reporting.disowning_earlier_result(out):
        result, read = navlib.Registration.load(source), source / REGISTRATION_INDEX if source.is_dir() else source
        kind = None if field is Field.none else field.value
        output.write_export(result, out, images=images or (), like=like, field=kind, inputs=[read])
    reporting.announce(result.reason, out)
