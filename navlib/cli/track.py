"""`navlib track`"""

import re
from pathlib import Path
from typing import Annotated

import typer

import navlib
from navlib.cli import options, status
from navlib.cli.prepare import load_or_prepare


def track(
    model: options.ModelOrOrgan,
    frames: Annotated[Path, typer.Argument(metavar="FRAMES", help="A folder with one capture file for each frame.")],
    out: options.OutFolder,
    targets: options.Targets = None,
    pose: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="A 4x4 model-to-patient matrix known to be right at first. Default: search."),
    ] = None,
    surfaces: Annotated[bool, typer.Option("--surfaces", help="Write the deformed organ of every frame too.")] = False,
    label: options.Label = None,
    units: options.Units = None,
    space: options.Space = None,
    target_units: options.TargetUnits = None,
    target_space: options.TargetSpace = None,
    capture_units: options.CaptureUnits = None,
    capture_space: options.CaptureSpace = None,
) -> None:
    """Follow the organ through a folder of frames."""
    from tqdm import tqdm

    from navlib import io
    from navlib.cli import outputs

    with outputs.disowning_earlier_result(out):
        before, during = io.Convention.of(units, space), io.Convention.of(capture_units, capture_space or space)
        paths = frame_files(frames)
        start = io.read_matrix(pose, model=before, patient=during) if pose else None
        files = [io.read_target(t, units=target_units or units, space=target_space or space) for t in targets or []]
        outputs.output_names(files)
        names = [outputs.TRACK_INDEX, outputs.NOTICE, *(path.stem for path in paths)]
        with outputs.result_folder(out, outputs.TRACK_INDEX, names, [model, pose, *paths, *(targets or [])]) as folder:
            organ = load_or_prepare(model, label, units, space)
            writer = outputs.ResultWriter(organ, files, target_units, target_space)
            tracker = navlib.Tracker(organ, start)
            rows, faults = [], []
            for path in tqdm(paths, desc="Tracking", unit="frame", disable=None, leave=False):
                notes = {"model": model.name, "capture": path.name}
                try:
                    result = tracker.update(path, units=capture_units, space=during.space)
                except navlib.NavlibError as fault:  # one bad frame does not cost the recording
                    faults.append(fault)
                    result, notes["reason"] = tracker.update([]), str(fault)
                (folder / path.stem).mkdir()
                record = writer.write(folder / path.stem, result, before if surfaces else None, **notes)
                rows.append({"folder": path.stem} | {key: record[key] for key in ("capture", "trusted", "reason")})
            if len(faults) == len(paths):
                raise navlib.NavlibError(f"{frames}: no frame can be used. {faults[0]}")
            doubted = [row for row in rows if not row["trusted"]]
            if doubted:
                outputs.write_notice(folder, "\n".join(f"{row['folder']}: {row['reason']}" for row in doubted))
            outputs.write_index(folder, outputs.TRACK_INDEX, {"trusted": not doubted, "frames": rows})
    typer.echo(f"Tracked {len(rows)} frames, {len(rows) - len(doubted)} of them trusted. Wrote {out}")
    if doubted:
        first = f"The first is {doubted[0]['capture']}: {doubted[0]['reason']}"
        typer.secho(f"UNTRUSTED: {len(doubted)} of {len(rows)} frames. {first}", err=True, fg="red", bold=True)
        raise typer.Exit(status.UNTRUSTED)


def frame_files(folder: Path) -> list[Path]:
    """The captures in a folder in natural order, in which frame 2 comes before frame 10."""
    from navlib.io.clouds import CLOUD_SUFFIXES
    from navlib.io.files import suffix_of

    try:
        visible = [path for path in folder.expanduser().iterdir() if path.is_file() and not path.name.startswith(".")]
    except OSError as error:
        raise navlib.NavlibError(f"{folder}: {error.strerror}. Give the folder that holds the frames.") from error
    paths = [path for path in visible if suffix_of(path) in CLOUD_SUFFIXES]
    formats = sorted({suffix_of(path) for path in paths})
    if not paths:
        raise navlib.NavlibError(f"{folder}: there are no frames here. navlib reads {' '.join(CLOUD_SUFFIXES)}")
    if len(formats) > 1:
        raise navlib.NavlibError(f"{folder}: there are {' and '.join(formats)} files. Keep only the frames here.")
    return sorted(paths, key=_natural_key)


def _natural_key(path: Path) -> tuple[list[str | int], str]:
    pieces = re.split(r"(\d+)", path.stem.casefold())
    return [int(piece) if n % 2 else piece for n, piece in enumerate(pieces)], path.name
