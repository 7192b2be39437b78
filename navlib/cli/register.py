"""`navlib register`"""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

import navlib
from navlib.cli import options, status

if TYPE_CHECKING:
    from navlib import Registration

PRINTED_TARGETS = 12
METHOD_HELP = "elastic; rigid, which does not deform; or, to compare with: icp, fpfh, rigid-cpd, cpd, bcpd, filterreg."


def _known_method(name: str) -> str:
    from navlib.registration.methods import METHODS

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
        str, typer.Option(metavar="auto|none|elastic|anchored|FILE", help="What completes the capture, or its weights.")
    ] = "auto",
    picture: Annotated[bool, typer.Option(help="Draw the overlay picture.")] = True,
    *,
    depth: options.Depth,
    reading: options.Reading,
) -> None:
    """Fit the organ to a capture, and move its structures and the targets with it."""
    import numpy as np

    from navlib import io
    from navlib.cli import outputs

    with outputs.disowning_earlier_result(out):
        before, during = reading.model, reading.patient
        views = [view() for view in depth.views(captures, reading)]  # a slip should not cost a preparation
        hints: dict[str, Any] = {
            "initial": initial and io.read_matrix(initial, model=before, patient=during),
            "sensor": sensor and during.to_navlib(np.array(sensor)),
            "landmarks": landmarks and io.read_landmarks(landmarks, model=before, patient=during),
        }
        files = reading.targets(targets)
        inputs = [model, *captures, initial, landmarks, *depth.inputs, *(targets or [])]
        with outputs.result_folder(out, outputs.REGISTRATION_INDEX, outputs.output_names(files), inputs) as folder:
            organ = reading.organ(model)
            writer = outputs.ResultWriter(organ, files, reading)
            result = navlib.register(
                outputs.holding(organ, files),
                views if len(views) > 1 else views[0],
                method=method,
                completer=completer,
                units=reading.capture_units,
                space=during.space,
                **hints,
            )
            result.save(folder / outputs.marked(result, outputs.RESULT_NAME))
            result.export_rigid(folder / outputs.marked(result, outputs.RIGID))
            if picture:
                _draw(result, folder / outputs.marked(result, outputs.PICTURE))
            names = ", ".join(path.name for path in captures)
            record = writer.write(folder, result, before, model=model.name, capture=names)
    _print(record, [site.is_target for site in writer.sites], out)
    if not result.trusted:
        raise typer.Exit(status.UNTRUSTED)


def _draw(result: "Registration", path: Path) -> None:
    try:
        from navlib.view import save_picture

        save_picture(result, path, capture=result.capture)
    except Exception as fault:  # no picture is worth a result
        typer.echo(f"Warning: the picture could not be drawn (--no-picture skips it): {fault}", err=True)


def _print(record: dict[str, Any], is_target: list[bool], out: Path) -> None:
    from navlib.cli.outputs import announce

    announce(record["reason"], out)
    if not record["trusted"]:
        return
    vessels_last = sorted(zip(is_target, record["targets"], strict=True), key=lambda pair: not pair[0])
    for _, target in vessels_last[:PRINTED_TARGETS]:
        place = ", ".join(f"{coordinate:.1f}" for coordinate in target["position"])
        radius, largest = target["error_radius_95"], target["largest_error_radius_95"]
        bound = "outside the organ" if radius is None else f"95% error radius {radius:.1f} mm"
        if largest is not None and largest > radius:
            bound += f" at its centre, up to {largest:.1f} mm elsewhere"
        typer.echo(f"  {target['file']} {target['label']}".rstrip() + f": ({place}) mm LPS, {bound}")
    if len(record["targets"]) > PRINTED_TARGETS:
        typer.echo(f"  and {len(record['targets']) - PRINTED_TARGETS} more in registration.json")
