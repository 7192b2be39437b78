"""`navlib prepare`"""

from __future__ import annotations

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import navlib
from navlib.cli.options import Label, Space, Units

if TYPE_CHECKING:
    from navlib import Organ

ORGAN_SUFFIX = ".organ"


def prepare(
    model: Annotated[Path, typer.Argument(metavar="MODEL", help="A surface mesh, tetrahedra or a label map.")],
    out: Annotated[Path, typer.Option(metavar="FILE", help="The organ file to write, by convention *.organ.")],
    label: Label = None,
    units: Units = None,
    space: Space = None,
) -> None:
    """Prepare an organ for registration, once, before surgery."""
    out = out.expanduser()
    if out.exists() and not is_organ(out):
        raise navlib.NavlibError(f"{out}: this exists and is no organ file, so it is kept. Give --out another name.")
    organ = _prepare(model, label, units, space)
    organ.save(out)
    typer.echo(f"Prepared an organ of {organ.solid.volume / 1000:.0f} ml: {out}")


def is_organ(path: Path) -> bool:
    """Whether a file has the outward form of a saved organ, whatever its name."""
    import zipfile

    return path.is_file() and (path.suffix.lower() == ORGAN_SUFFIX or zipfile.is_zipfile(path))


def load_or_prepare(path: Path, label: str | None, units: str | None, space: str | None) -> Organ:
    """The organ that a file holds, or that is made from it."""
    if path.suffix.lower() != ORGAN_SUFFIX and not is_organ(path):
        return _prepare(path, label, units, space)
    if label is not None:
        raise navlib.NavlibError(f"{path}: a saved organ has no labels. Give --label to `navlib prepare`.")
    return navlib.Organ.load(path)


def _prepare(model: Path, label: str | None, units: str | None, space: str | None) -> Organ:
    if sys.stderr.isatty():
        typer.echo("Preparing the organ (the first run also compiles navlib's kernels)...", err=True)
    return navlib.prepare(model, label=label, units=units, space=space)
