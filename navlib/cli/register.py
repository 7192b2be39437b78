"""`navlib register`"""

from pathlib import Path
from typing import Annotated, Any

import typer

import navlib
from navlib.cli import options, reporting

PRINTED_TARGETS = 12
METHOD_HELP = "elastic; rigid, which does not deform; or, to compare with: icp, fpfh, rigid-cpd, cpd, bcpd, filterreg."


def _known_method(name: str) -> str:
    from navlib.registration.answers import METHODS

    if name not in METHODS:
        raise typer.BadParameter(f"{name!r} is not one of: {', '.join(METHODS)}.")
    return name


@options.expanded
def register(
    model: options.ModelOrOrgan,
    captures: Annotated[
        list[Path],
        typer.Argument(metavar="CAPTURE", help="Points on the organ's surface in any pose, or depth images."),
    ],
    out: options.OutFolder,
    targets: options.Targets = None,
    initial: Annotated[Path | None, typer.Option(metavar="FILE", help="A rough 4x4 model-to-patient matrix.")] = None,
    sensor: Annotated[
        tuple[float, float, float] | None,
        typer.Option(metavar="X Y Z", help="Where the sensor was, in the capture's units and frame."),
    ] = None,
    landmarks: Annotated[
        Path | None, typer.Option(metavar="FILE", help="A table with a model point and a patient point on each row.")
    ] = None,
    method: Annotated[str, typer.Option(metavar="NAME", help=METHOD_HELP, callback=_known_method)] = "elastic",
    completer: Annotated[
        str,
        typer.Option(
            metavar="auto|none|elastic|anatomical|anchored|FILE", help="What completes the capture, or its weights."
        ),
    ] = "auto",
    picture: Annotated[bool, typer.Option(help="Draw the overlay picture.")] = True,
    *,
    depth: options.Depth,
    reading: options.Reading,
) -> None:
    """Fit the organ to a capture, and move its structures and the targets with it."""
    import numpy as np

    from navlib import io, output
    from navlib.output.folders import PICTURE, check_folder
    from navlib.output.targets import output_names

    with reporting.disowning_earlier_result(out):
        before, during = reading.model, reading.patient
        views = [view() for view in depth.views(captures, reading)]  # a slip should not cost a preparation
        hints: dict[str, Any] = {
            "initial": initial and io.read_matrix(initial, model=before, patient=during),
            "sensor": sensor and during.to_navlib(np.array(sensor)),
            "landmarks": landmarks and io.read_landmarks(landmarks, model=before, patient=during),
        }
        files = reading.targets(targets)
        inputs = [model, *captures, initial, landmarks, *depth.inputs, *(targets or [])]
        check_folder(out, output_names(files), inputs)
        organ = reading.organ(model, files)
        result = navlib.register(
            organ,
            views if len(views) > 1 else views[0],
            method=method,
            completer=completer,
            units=reading.capture_units,
            space=during.space,
            **hints,
        )
        names = ", ".join(path.name for path in captures)
        index = output.write_registration(
            result,
            out,
            targets=files,
            picture=picture,
            convention=before,
            model=model.name,
            capture=names,
            inputs=inputs,
        )
    if picture and not any(name.endswith(PICTURE) for name in index["files"]):
        typer.echo("Warning: the picture could not be drawn. --no-picture skips it.", err=True)
    _print(index, out)


def _print(record: dict[str, Any], out: Path) -> None:
    from navlib.model.sites import site_name

    outside = [target for target in record["targets"] if target["outside_organ"]]
    reporting.warn_of_outside([site_name(target["file"], target["label"]) for target in outside])
    reporting.announce(record["reason"], out)
    for note in record["notes"]:
        typer.echo(f"Corrected: {note}")
    vessels_last = sorted(record["targets"], key=lambda target: not target["is_target"])
    for target in vessels_last[:PRINTED_TARGETS]:
        place = ", ".join(f"{coordinate:.1f}" for coordinate in target["position"])
        radius, largest = target["error_radius_95"], target["largest_error_radius_95"]
        bound = "outside the organ" if radius is None else f"95% error radius {radius:.1f} mm"
        if largest is not None and largest > radius:
            bound += f" at its centre, up to {largest:.1f} mm elsewhere"
        bound += "" if target["vouched"] else ". NOT vouched for"
        typer.echo(f"  {target['file']} {target['label']}".rstrip() + f": ({place}) mm LPS, {bound}")
    if len(record["targets"]) > PRINTED_TARGETS:
        typer.echo(f"  and {len(record['targets']) - PRINTED_TARGETS} more in registration.json")
