"""`navlib view`"""

from collections.abc import Sequence
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

import navlib
from navlib.cli import options, reporting

if TYPE_CHECKING:
    from navlib import Registration
    from navlib.arrays import Floats

RESULT_SUFFIX = ".result"
_PAIRS_HEAD = ",".join(f"{side}_{axis} (mm)" for side in ("model", "patient") for axis in "lps")


@options.expanded
def view(
    source: Annotated[
        Path,
        typer.Argument(metavar="SOURCE", help="A folder from register or track, a .result file, an organ or a model."),
    ],
    captures: Annotated[
        list[Path] | None, typer.Argument(metavar="[CAPTURE]...", help="A capture to register that organ or model to.")
    ] = None,
    targets: options.Targets = None,
    picture: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write this PNG or GIF, and open no window.")
    ] = None,
    layers: Annotated[
        str | None,
        typer.Option(
            metavar="NAME,...",
            help="What to show at first, of: organ, capture, tumours, vessels, others, ellipsoids, uncertainty, "
            "completion, labels. Default: all but uncertainty and completion.",
        ),
    ] = None,
    size: Annotated[tuple[int, int], typer.Option(metavar="WIDTH HEIGHT", help="In pixels.")] = (1600, 800),
    *,
    depth: options.Depth,
    reading: options.Reading,
) -> None:
    """Look at a result, a tracked sequence or an organ, and pick landmarks to register again."""
    from navlib.io.structures import Structure
    from navlib.view import Viewer
    from navlib.view.layers import USUAL, checked_layers

    names = USUAL if layers is None else checked_layers(layers.lower().replace(",", " ").split())
    source, files = source.expanduser(), reading.targets(targets)
    stored = source.is_dir() or source.suffix.lower() == RESULT_SUFFIX
    if stored and (captures or reading.label):
        raise navlib.NavlibError(f"{source}: a result holds its own organ and capture. Give it alone.")
    check_picture(picture, ".png", ".gif", inputs=[*(captures or []), *depth.inputs])
    views = [read() for read in depth.views(captures or [], reading)]
    results = _load(source) if stored else []
    organ = results[0].organ if stored else reading.organ(source)
    reading.check_targets(files, organ)
    register = None
    if views:
        frame: dict[str, Any] = {"units": reading.capture_units, "space": reading.patient.space}

        def register(pairs: "Floats | None") -> "Registration":
            return navlib.register(organ, views if len(views) > 1 else views[0], landmarks=pairs, **frame)

        results = [register(None)]
    unique = len({file.path.name for file in files}) == len(files)
    structures = {file.path.name if unique else str(file.path): Structure.of_target(file).mesh() for file in files}
    viewer = Viewer(results or organ, structures=structures, layers=names, register_again=register, size=size)
    if picture:
        viewer.save(picture)
        typer.echo(f"Wrote {picture}")
    else:
        viewer.show()
    if len(viewer.landmarks):
        pairs = _keep(viewer.landmarks)
        typer.echo(
            f"Wrote the picked pairs to {pairs}. To store this result, run navlib register with --landmarks {pairs}"
        )
    if viewer.result is not None and not viewer.result.trusted:
        reporting.exit_untrusted(viewer.result.reason)


def check_picture(picture: Path | None, *suffixes: str, inputs: list[Path | None]) -> None:
    """Refuse, before any long work, a picture or a window that cannot be made."""
    from navlib.io.files import replaced_inputs
    from navlib.view.screen import check_screen, picture_path

    if picture and replaced_inputs(inputs, [picture_path(picture, *suffixes)]):
        raise navlib.NavlibError(f"{picture}: the picture would replace this input. Give --picture another name.")
    check_screen(off_screen=picture is not None)


def _load(source: Path) -> "Sequence[Registration]":
    from navlib.registration.recording import Recording
    from navlib.registration.saving import TRACK_INDEX

    return Recording(source) if (source / TRACK_INDEX).is_file() else [navlib.Registration.load(source)]


def _keep(pairs: "Floats") -> Path:
    """Write landmark pairs into the working folder, under a name that nothing has yet."""
    import numpy as np

    from navlib.io import atomic_path

    path = next(path for number in count(1) if not (path := Path(f"landmarks_{number}.csv")).exists())
    with atomic_path(path) as temporary:
        np.savetxt(temporary, pairs.reshape(-1, 6), "%.3f", ",", header=_PAIRS_HEAD, comments="")
    return path
