"""`navlib register`"""

from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer

import navlib
from navlib.cli import options, status
from navlib.cli.prepare import load_or_prepare

PRINTED_TARGETS = 12


class Method(StrEnum):
    elastic = "elastic"
    rigid = "rigid"


def register(
    model: options.ModelOrOrgan,
    capture: Annotated[Path, typer.Argument(metavar="CAPTURE", help="Points on the organ's surface, in any pose.")],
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
    method: Annotated[Method, typer.Option(help="rigid stops before deforming.")] = Method.elastic,
    label: options.Label = None,
    units: options.Units = None,
    space: options.Space = None,
    target_units: options.TargetUnits = None,
    target_space: options.TargetSpace = None,
    capture_units: options.CaptureUnits = None,
    capture_space: options.CaptureSpace = None,
) -> None:
    """Fit the organ to one capture, and move the targets with it."""
    import numpy as np

    from navlib import io
    from navlib.cli import outputs
    from navlib.io.clouds import CLOUD_SUFFIXES
    from navlib.io.files import input_file

    with outputs.disowning_earlier_result(out):
        before, during = io.Convention.of(units, space), io.Convention.of(capture_units, capture_space or space)
        input_file(capture, "capture", CLOUD_SUFFIXES)  # a slip in its name should not cost a preparation
        hints: dict[str, Any] = {
            "initial": initial and io.read_matrix(initial, model=before, patient=during),
            "sensor": sensor and during.to_navlib(np.array(sensor)),
            "landmarks": landmarks and io.read_landmarks(landmarks, model=before, patient=during),
        }
        files = [io.read_target(t, units=target_units or units, space=target_space or space) for t in targets or []]
        inputs = [model, capture, initial, landmarks, *(targets or [])]
        with outputs.result_folder(out, outputs.REGISTRATION_INDEX, outputs.output_names(files), inputs) as folder:
            organ = load_or_prepare(model, label, units, space)
            writer = outputs.ResultWriter(organ, files, target_units, target_space)
            result = navlib.register(
                organ, capture, method=method.value, units=capture_units, space=during.space, **hints
            )
            record = writer.write(folder, result, before, model=model.name, capture=capture.name)
    _print(record, out)
    if not result.trusted:
        raise typer.Exit(status.UNTRUSTED)


def _print(record: dict[str, Any], out: Path) -> None:
    if not record["trusted"]:
        typer.secho(f"UNTRUSTED: {record['reason']}", err=True, fg="red", bold=True)
        typer.echo(f"Wrote marked files to {out}. Do not navigate by them.")
        return
    typer.echo(f"Trusted. Wrote {out}")
    for target in record["targets"][:PRINTED_TARGETS]:
        place = ", ".join(f"{coordinate:.1f}" for coordinate in target["position"])
        radius, largest = target["error_radius_95"], target["largest_error_radius_95"]
        bound = "outside the organ" if radius is None else f"95% error radius {radius:.1f} mm"
        if largest is not None and largest > radius:
            bound += f" at its centre, up to {largest:.1f} mm elsewhere"
        typer.echo(f"  {target['file']} {target['label']}".rstrip() + f": ({place}) mm LPS, {bound}")
    if len(record["targets"]) > PRINTED_TARGETS:
        typer.echo(f"  and {len(record['targets']) - PRINTED_TARGETS} more in registration.json")
