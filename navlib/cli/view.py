"""`navlib view`"""

from __future__ import annotations

from collections.abc import Sequence
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import navlib
from navlib.cli import options, status
from navlib.cli.prepare import load_or_prepare

if TYPE_CHECKING:
    from navlib import Organ, Registration
    from navlib.arrays import Floats

RESULT_SUFFIX = ".result"
_PAIRS_HEAD = ",".join(f"{side} {axis} (mm LPS)" for side in ("model", "patient") for axis in "xyz")


def view(
    source: Annotated[
        Path,
        typer.Argument(metavar="SOURCE", help="A folder from register or track, a .result file, an organ or a model."),
    ],
    capture: Annotated[
        Path | None, typer.Argument(metavar="[CAPTURE]", help="A capture to register that organ or model to.")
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
    label: options.Label = None,
    units: options.Units = None,
    space: options.Space = None,
    target_units: options.TargetUnits = None,
    target_space: options.TargetSpace = None,
    capture_units: options.CaptureUnits = None,
    capture_space: options.CaptureSpace = None,
) -> None:
    """Look at a result, a tracked sequence or an organ, and pick landmarks to register again."""
    from navlib import io
    from navlib.cli.sites import check_convention
    from navlib.io.structures import Structure
    from navlib.view import Viewer
    from navlib.view.layers import USUAL, checked_layers

    names = USUAL if layers is None else checked_layers(layers.lower().replace(",", " ").split())
    files = [io.read_target(t, units=target_units or units, space=target_space or space) for t in targets or []]
    source = source.expanduser()
    stored = source.is_dir() or source.suffix.lower() == RESULT_SUFFIX
    if stored and (capture or label):
        raise navlib.NavlibError(f"{source}: a result holds its own organ and capture. Give it alone.")
    check_picture(picture, ".png", ".gif", inputs=[capture])
    cloud, sensor = (
        io.read_capture(capture, units=capture_units, space=capture_space or space) if capture else (None, None)
    )

    shown: Organ | Sequence[Registration]
    if stored:
        shown = _load(source)
        organ = shown[0].organ
    else:
        organ = load_or_prepare(source, label, units, space)
        shown = organ if cloud is None else [navlib.register(organ, cloud, sensor=sensor)]
    for file in files:
        check_convention(file, organ, target_units, target_space)
    stems = [file.path.name.partition(".")[0] for file in files]
    structures = {
        stem if stems.count(stem) == 1 else str(file.path): Structure.of_target(file).mesh()
        for stem, file in zip(stems, files, strict=True)
    }
    viewer = Viewer(shown, structures=structures, layers=names, size=size)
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
    if viewer.result and not viewer.result.trusted:
        typer.secho(f"UNTRUSTED: {viewer.result.reason}", err=True, fg="red", bold=True)
        raise typer.Exit(status.UNTRUSTED)


def check_picture(picture: Path | None, *suffixes: str, inputs: list[Path | None]) -> None:
    """Refuse, before any long work, a picture or a window that cannot be made."""
    from navlib.view.screen import check_screen, picture_path

    if picture and picture_path(picture, *suffixes).expanduser().resolve() in [
        p.expanduser().resolve() for p in inputs if p
    ]:
        raise navlib.NavlibError(f"{picture}: the picture would replace this input. Give --picture another name.")
    check_screen(off_screen=picture is not None)


def _load(source: Path) -> Sequence[Registration]:
    from navlib.cli.outputs import TRACK_INDEX
    from navlib.registration.recording import Recording

    return Recording(source) if (source / TRACK_INDEX).is_file() else [navlib.Registration.load(source)]


def _keep(pairs: Floats) -> Path:
    """Write landmark pairs into the working folder, under a name that nothing has yet."""
    import numpy as np

    from navlib.io import atomic_path

    path = next(path for number in count(1) if not (path := Path(f"landmarks_{number}.csv")).exists())
    with atomic_path(path) as temporary:
        np.savetxt(temporary, pairs.reshape(-1, 6), "%.3f", ",", header=_PAIRS_HEAD, comments="")
    return path
