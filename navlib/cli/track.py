"""`navlib track`"""

import signal
import time
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Annotated, Any

import typer

import navlib
from navlib.cli import options, reporting

STATUS_SECONDS = 0.5  # the terminal shows a change of state no oftener than this


def _live(metavar: str, text: str) -> Any:
    return typer.Option(metavar=metavar, help=f"With --igtl: {text}")


@dataclass(frozen=True)
class Live:
    """What is given of TrackingServer's arguments."""

    host: Annotated[str | None, _live("ADDRESS", "where to listen. Default: 127.0.0.1, this computer only.")] = None
    port: Annotated[int | None, _live("NUMBER", "the port, or 0 for any free one. Default: 18944.")] = None
    device: Annotated[str | None, _live("NAME", "the only device whose messages are frames. Default: any.")] = None
    instrument: Annotated[str | None, _live("NAME", "the tip-to-patient TRANSFORM. Default: Instrument.")] = None
    camera: Annotated[str | None, _live("NAME", "the camera-to-patient TRANSFORM, if frames need one.")] = None
    stale_after: Annotated[float | None, _live("SECONDS", "the age at which a result is withdrawn. Default: 1.")] = None


@options.expanded
def track(
    model: options.ModelOrOrgan,
    frames: Annotated[
        Path | None, typer.Argument(metavar="FRAMES", help="A folder with one capture file for each frame.")
    ] = None,
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Where to write FRAMES' results. Earlier ones are replaced.")
    ] = None,
    igtl: Annotated[bool, typer.Option("--igtl", help="Serve OpenIGTLink clients, in place of FRAMES.")] = False,
    targets: options.Targets = None,
    pose: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="A 4x4 model-to-patient matrix known to be right at first. Default: search."),
    ] = None,
    surfaces: Annotated[
        bool, typer.Option("--surfaces", help="Write the deformed organ and its structures for every frame too.")
    ] = False,
    *,
    live: Live,
    depth: options.Depth,
    reading: options.Reading,
) -> None:
    """Follow the organ through a folder of frames, or live over OpenIGTLink."""
    settings = {name: value for name, value in asdict(live).items() if value is not None}
    if igtl:
        for_files: dict[str, object] = {"FRAMES": frames, "--out": out, "--surfaces": surfaces, "--masks": depth.masks}
        for_files |= {"--camera-poses": depth.camera_poses, "--capture-space": reading.capture_space}
        if given := [name for name, value in for_files.items() if value]:
            raise typer.BadParameter(f"{given[0]} is for files. With --igtl, frames come and go over the wire, in RAS.")
        _serve(model, targets, pose, depth, replace(reading, capture_space="RAS"), settings)
    elif settings:
        raise typer.BadParameter(f"--{next(iter(settings)).replace('_', '-')} needs --igtl.")
    elif frames is None or out is None:
        raise typer.BadParameter("Give a folder of FRAMES and --out DIR, or else --igtl.")
    else:
        _track_files(model, frames, out, targets, pose, surfaces, depth, reading)


def _serve(
    model: Path,
    targets: list[Path] | None,
    pose: Path | None,
    depth: options.Depth,
    reading: options.Reading,
    settings: dict[str, Any],
) -> None:
    from navlib import io
    from navlib.streaming.server import TrackingServer

    start = io.read_matrix(pose, model=reading.model, patient=reading.patient) if pose else None
    files = reading.targets(targets)
    organ = _with_targets(reading.organ(model, files), files)
    tracker, units = navlib.Tracker(organ, start), depth.units or reading.capture_units
    with TrackingServer(tracker, units=units, intrinsics=depth.intrinsics, **settings) as server:
        # A service manager's stop, like Ctrl-C, must leave no result standing in Slicer.
        earlier = signal.signal(signal.SIGTERM, signal.default_int_handler)
        with suppress(KeyboardInterrupt):
            typer.echo("Listening for OpenIGTLink on {}, port {}. Ctrl-C stops.".format(*server.address))
            shown = server.status
            while True:
                time.sleep(STATUS_SECONDS)
                if (now := server.status).state != shown.state:
                    colour, shown = "green" if now.state == "TRUSTED" else "red", now
                    typer.secho(reporting.with_options(str(now)), err=True, fg=colour)
        signal.signal(signal.SIGTERM, earlier)


def _track_files(
    model: Path,
    frames: Path,
    out: Path,
    targets: list[Path] | None,
    pose: Path | None,
    surfaces: bool,
    depth: options.Depth,
    reading: options.Reading,
) -> None:
    from tqdm import tqdm

    from navlib import io, output
    from navlib.io.sequences import frame_files, natural_key
    from navlib.output.folders import check_folder

    with reporting.disowning_earlier_result(out):
        before, during = reading.model, reading.patient
        others = [model, pose, *depth.inputs, *(targets or [])]
        paths = frame_files(frames, depth.suffixes, others)
        # A shell lists pose10 before pose2, which would pair it with the wrong frame.
        masks, cameras = (files and sorted(files, key=natural_key) for files in (depth.masks, depth.camera_poses))
        views = replace(depth, masks=masks, camera_poses=cameras).views(paths, reading)
        start = io.read_matrix(pose, model=before, patient=during) if pose else None
        files = reading.targets(targets)
        check_folder(out, [path.stem for path in paths], inputs := [*others, *paths])
        organ = reading.organ(model, files)
        _with_targets(organ, files)
        progress = tqdm(views, "Tracking", unit="frame", disable=None, leave=False)
        rows = output.write_tracking(
            output.track_frames(
                navlib.Tracker(organ, start), progress, units=reading.capture_units, space=during.space
            ),
            out,
            names=[path.name for path in paths],
            targets=files,
            surfaces=surfaces,
            convention=before,
            model=model.name,
            inputs=inputs,
        )["frames"]
    doubted = [row for row in rows if not row["trusted"]]
    typer.echo(f"Tracked {len(rows)} frames, {len(rows) - len(doubted)} of them trusted. Wrote {out}")
    if doubted:
        first = f"The first is {doubted[0]['capture']}: {doubted[0]['reason']}"
        reporting.exit_untrusted(f"{len(doubted)} of {len(rows)} frames. {first}")


def _with_targets(organ: "navlib.Organ", targets: list[Any]) -> "navlib.Organ":
    """The organ with the targets among its structures. Those that lie outside it are named in a warning."""
    from navlib.output.targets import Carried

    carried = Carried(organ, targets)
    reporting.warn_of_outside([site.name for site in carried.sites if site.outside])
    return carried.organ
