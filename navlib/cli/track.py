"""`navlib track`"""

import re
import signal
import time
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Annotated, Any

import typer

import navlib
from navlib.cli import options, status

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
    from navlib.cli import outputs
    from navlib.streaming.server import TrackingServer

    start = io.read_matrix(pose, model=reading.model, patient=reading.patient) if pose else None
    files = reading.targets(targets)
    outputs.output_names(files)
    organ = reading.organ(model)
    outputs.ResultWriter(organ, files, reading)  # refuses targets in the wrong frame, and names those outside
    tracker, units = navlib.Tracker(outputs.holding(organ, files), start), depth.units or reading.capture_units
    with TrackingServer(tracker, units=units, intrinsics=depth.intrinsics, **settings) as server:
        # A service manager's stop, like Ctrl-C, must leave no result standing in Slicer.
        earlier = signal.signal(signal.SIGTERM, signal.default_int_handler)
        with suppress(KeyboardInterrupt):
            typer.echo("Listening for OpenIGTLink on {}, port {}. Ctrl-C stops.".format(*server.address))
            shown = server.status
            while True:
                time.sleep(STATUS_SECONDS)
                if (now := server.status).state != shown.state:
                    typer.secho(str(shown := now), err=True, fg="green" if now.state == "TRUSTED" else "red")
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

    from navlib import io
    from navlib.cli import outputs
    from navlib.registration.saving import TRACK_INDEX, TRACKED_ORGAN

    with outputs.disowning_earlier_result(out):
        before, during = reading.model, reading.patient
        others = [model, pose, *depth.inputs, *(targets or [])]
        paths = frame_files(frames, depth.suffixes, others)
        # A shell lists pose10 before pose2, which would pair it with the wrong frame.
        masks, cameras = (files and sorted(files, key=_natural_key) for files in (depth.masks, depth.camera_poses))
        views = replace(depth, masks=masks, camera_poses=cameras).views(paths, reading)
        start = io.read_matrix(pose, model=before, patient=during) if pose else None
        files = reading.targets(targets)
        outputs.output_names(files)
        names = [TRACK_INDEX, outputs.NOTICE, TRACKED_ORGAN, *(path.stem for path in paths)]
        with outputs.result_folder(out, TRACK_INDEX, names, [*others, *paths]) as folder:
            organ = reading.organ(model)
            writer = outputs.ResultWriter(organ, files, reading)
            outputs.holding(organ, files).save(folder / TRACKED_ORGAN)
            tracker = navlib.Tracker(organ, start)
            rows, faults = [], []
            for path, view in zip(tqdm(paths, "Tracking", unit="frame", disable=None, leave=False), views, strict=True):
                try:
                    result = tracker.update(view(), units=reading.capture_units, space=during.space)
                except navlib.NavlibError as fault:  # one bad frame does not cost the recording
                    faults.append(str(fault))
                    result = replace(tracker.update([]), reason=str(fault))
                (own := folder / path.stem).mkdir()
                result.save(own / outputs.marked(result, outputs.RESULT_NAME), organ=False)
                writer.write(own, result, before if surfaces else None, model=model.name, capture=path.name)
                rows.append(
                    {"folder": own.name, "capture": path.name, "trusted": result.trusted, "reason": result.reason}
                )
            if len(faults) == len(paths):
                raise navlib.NavlibError(f"{frames}: no frame can be used. {faults[0]}")
            doubted = [row for row in rows if not row["trusted"]]
            if doubted:
                outputs.write_notice(folder, "\n".join(f"{row['folder']}: {row['reason']}" for row in doubted))
            outputs.write_index(folder, TRACK_INDEX, {"trusted": not doubted, "frames": rows})
    typer.echo(f"Tracked {len(rows)} frames, {len(rows) - len(doubted)} of them trusted. Wrote {out}")
    if doubted:
        first = f"The first is {doubted[0]['capture']}: {doubted[0]['reason']}"
        typer.secho(f"UNTRUSTED: {len(doubted)} of {len(rows)} frames. {first}", err=True, fg="red", bold=True)
        raise typer.Exit(status.UNTRUSTED)


def frame_files(folder: Path, suffixes: tuple[str, ...], others: list[Path | None]) -> list[Path]:
    """The captures in a folder in natural order, in which frame 2 comes before frame 10."""
    from navlib.io.files import suffix_of

    try:
        visible = [path for path in folder.expanduser().iterdir() if path.is_file() and not path.name.startswith(".")]
    except OSError as error:
        raise navlib.NavlibError(f"{folder}: {error.strerror}. Give the folder that holds the frames.") from error
    taken = {path.expanduser().resolve() for path in others if path}  # masks and poses often lie beside the frames
    paths = [path for path in visible if suffix_of(path) in suffixes and path.resolve() not in taken]
    formats = sorted({suffix_of(path) for path in paths})
    if not paths:
        raise navlib.NavlibError(
            f"{folder}: there are no frames here. navlib reads {' '.join(suffixes)}. Depth images need --intrinsics."
        )
    if len(formats) > 1:
        raise navlib.NavlibError(f"{folder}: there are {' and '.join(formats)} files. Keep only the frames here.")
    return sorted(paths, key=_natural_key)


def _natural_key(path: Path) -> tuple[list[str | int], str]:
    pieces = re.split(r"(\d+)", str(path.with_suffix("")).casefold())
    return [int(piece) if n % 2 else piece for n, piece in enumerate(pieces)], path.name
