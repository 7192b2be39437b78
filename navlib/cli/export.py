"""`navlib export`"""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

import navlib
from navlib.cli import options, status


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
    from tqdm import tqdm

    from navlib.cli import outputs
    from navlib.io.files import input_file, stem_of, suffix_of
    from navlib.io.images import IMAGE_SUFFIXES, ONE_FILE

    with outputs.disowning_earlier_result(out):
        scans = [input_file(path, "image", IMAGE_SUFFIXES) for path in images or []]
        own = [stem_of(path) + ONE_FILE.get(suffix_of(path), suffix_of(path)) for path in scans]
        names = outputs.distinct_names(
            [outputs.EXPORT_INDEX, outputs.NOTICE, outputs.RIGID, f"field.{field}"], zip(scans, own, strict=True)
        )
        result = navlib.Registration.load(source)
        inputs = [source / outputs.REGISTRATION_INDEX if source.is_dir() else source, like, *scans]
        with outputs.result_folder(out, outputs.EXPORT_INDEX, names, inputs) as folder:
            result.export_rigid(folder / outputs.marked(result, outputs.RIGID))
            if field != Field.none:
                result.export_field(folder / outputs.marked(result, f"field.{field}"))
            for path, name in zip(tqdm(scans, desc="Resampling", disable=None, leave=False), own, strict=True):
                result.export_image(path, folder / outputs.marked(result, name), like=like)
            if not result.trusted:
                outputs.write_notice(folder, result.reason)
            outputs.write_index(folder, outputs.EXPORT_INDEX, result.summary())
    outputs.announce(result.reason, out)
    if not result.trusted:
        raise typer.Exit(status.UNTRUSTED)
