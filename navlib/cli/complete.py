"""`navlib complete`"""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from navlib.cli import options, reporting
from navlib.errors import NavlibError

if TYPE_CHECKING:
    from navlib import Registration
    from navlib.arrays import Floats
    from navlib.io import Convention

SUFFIXES = (".ply", ".vtp", ".vtk", ".npy", ".csv")


def complete(
    weights: Annotated[
        Path, typer.Argument(metavar="WEIGHTS", help="A file from `navlib train`, or an .organ for the elastic fit.")
    ],
    cloud: Annotated[Path, typer.Argument(metavar="IN", help="Points on part of the surface, in any pose.")],
    out: Annotated[Path, typer.Argument(metavar="OUT", help=f"The points to write: {' '.join(SUFFIXES)}")],
    units: Annotated[str | None, typer.Option(metavar="mm|cm|m", help="Units of IN and OUT. Default: mm.")] = None,
    space: options.Space = None,
) -> None:
    """Complete a partial cloud, in its own frame."""
    from navlib import io
    from navlib.io.clouds import read_with_convention
    from navlib.io.files import replaced_inputs
    from navlib.transform.exports import MARK

    out = out.expanduser()
    marked = out.with_name(MARK + out.name)
    if out.suffix.lower() not in SUFFIXES:
        raise NavlibError(f"{out}: navlib writes no cloud of this format. Use one of: {' '.join(SUFFIXES)}")
    if replaced_inputs([cloud, weights], [out, marked]):
        raise NavlibError(f"{out}: the output would replace an input. Give another name.")
    seen, stated = read_with_convention(cloud, units, space)
    assumed = io.Convention.of(units, space)
    points, fit = _completed(weights.expanduser(), seen)
    if fit is not None and not fit.trusted:
        _write(marked, points, stated, assumed)
        advice = f"Wrote {marked}. Do not rely on it." + f" {out} is an EARLIER result." * out.exists()
        reporting.exit_untrusted(fit.reason, advice)
    _write(out, points, stated, assumed)
    typer.echo(f"Wrote {len(points):,} points: {out}")


def _completed(weights: Path, cloud: Floats) -> tuple[Floats, Registration | None]:
    import navlib
    from navlib import completion

    if weights.suffix.lower() == options.ORGAN_SUFFIX:
        organ = navlib.Organ.load(weights)
        fit = navlib.register(organ, cloud)
        return completion.ElasticCompleter(organ).from_fit(fit), fit
    model = completion.load(weights)
    model.check(cloud)
    if model.organ is None:
        return model.complete(cloud), None
    fit = navlib.register(model.organ, cloud, completer=None)
    return model.complete(cloud, pose=fit.rigid), fit


def _write(path: Path, points: Floats, stated: Convention, assumed: Convention) -> None:
    """As the input stated, as far as this format can say so. The same options then read both files rightly."""
    import numpy as np

    from navlib.io import atomic_path
    from navlib.io.meshes import write_mesh

    with atomic_path(path) as temporary:
        if path.suffix.lower() == ".npy":
            with temporary.open("wb") as file:
                np.save(file, assumed.from_navlib(points))
        elif path.suffix.lower() == ".csv":
            header = "x,y,z" if stated == assumed else ",".join(f"{a} ({stated.units})" for a in stated.space.lower())
            np.savetxt(temporary, stated.from_navlib(points), "%.9g", ",", header=header, comments="")
        else:
            import pyvista as pv

            write_mesh(temporary, pv.PolyData(points), assumed.unless_stated(space=stated.space))
