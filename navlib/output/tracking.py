"""The folder of a tracked sequence."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain
from pathlib import Path

from navlib.errors import NavlibError
from navlib.io import Convention
from navlib.io.clouds import Source
from navlib.io.files import FilePath
from navlib.output.folders import (
    NOTICE,
    REGISTRATION_INDEX,
    Index,
    Inputs,
    distinct_names,
    marked,
    replacing,
    write_index,
)
from navlib.output.targets import Carried, Targets
from navlib.registration.result import Registration, checked_result
from navlib.registration.saving import RESULT_NAME, TRACK_INDEX, TRACKED_ORGAN
from navlib.tracking import Tracker


def track_frames(
    tracker: Tracker,
    frames: "Iterable[Source | Callable[[], Source]]",
    *,
    units: str | None = None,
    space: str | None = None,
) -> Iterator[Registration]:
    """Track a recorded sequence, in which a damaged frame does not cost the others.

    Args:
        tracker: The tracker to update.
        frames: Captures in order, or functions that each read one.
        units: The units of captures that do not state theirs.
        space: Their frame, LPS or RAS.

    Yields:
        Each frame's result. One that cannot be read gives the last known position, untrusted, with the error as its
        reason.

    Raises:
        NavlibError: After the last frame, if none could be used.

    Example:
        >>> frames = ["capture.ply", "absent.ply"]
        >>> [each.trusted for each in navlib.output.track_frames(navlib.Tracker(organ, result), frames)]
        [True, False]
    """
    faults, count = [], 0
    for frame in frames:
        count += 1
        try:
            result = tracker.update(frame() if callable(frame) else frame, units=units, space=space)
        except NavlibError as fault:
            faults.append(fault)
            result = replace(tracker.update([]), reason=str(fault))
        yield result
    if 0 < count == len(faults):
        raise type(faults[0])(f"No frame can be used. {faults[0]}")


def write_tracking(
    results: Iterable[Registration],
    folder: FilePath,
    *,
    names: Sequence[str] | None = None,
    targets: Targets = (),
    surfaces: bool = False,
    convention: Convention | None = None,
    model: str = "",
    inputs: Inputs = (),
) -> Index:
    """Write [the folder of `navlib track`](formats.md#the-folder-of-navlib-track), which `Recording` reads.

    Args:
        results: The frames' results in order, all of one organ. From a generator, only one is in memory at a time.
        folder: Where to write.
        names: Each capture's file name, whose stem names the frame's folder. By default `frame1` and so on.
        targets: As for `write_registration`.
        surfaces: Whether to write the deformed organ and its structures for every frame too.
        convention: The units and frame of those. By default mm and LPS.
        model: The model's name, for the indexes.
        inputs: Other files that must not be replaced, even if an earlier result in `folder` wrote them.

    Returns:
        The content of `track.json`.

    Example:
        >>> tracker = navlib.Tracker(organ, result)
        >>> index = navlib.output.write_tracking((tracker.update(cloud + step) for step in (1, 2)), "tracked")
        >>> [frame["folder"] for frame in index["frames"]]
        ['frame1', 'frame2']
    """
    results = iter(results)
    if (first := next(results, None)) is None:
        raise NavlibError("There are no `results` to write. Give at least one.")
    carried = Carried(checked_result(first).organ, targets)
    planned = distinct_names([TRACK_INDEX, NOTICE, TRACKED_ORGAN], ((name, Path(name).stem) for name in names or ()))
    with replacing(folder, TRACK_INDEX, planned, [*inputs, *(target.path for target in carried.targets)]) as new:
        carried.organ.save(new / TRACKED_ORGAN)
        rows: list[Index] = []
        for result in chain([first], results):
            if names is not None and len(rows) == len(names):
                raise NavlibError(f"There are more `results` than the {len(names)} `names`. Give a name for each.")
            if checked_result(result).organ.lattice.nodes.tobytes() != first.organ.lattice.nodes.tobytes():
                raise NavlibError("These `results` are of different organs. Give each organ its own `folder`.")
            name = names[len(rows)] if names else f"frame{len(rows) + 1}"
            (own := new / Path(name).stem).mkdir()
            result.save(own / marked(result, RESULT_NAME), organ=False)
            places = carried.write(own, result, (convention or Convention()) if surfaces else None)
            content = result.summary() | {"model": model, "capture": name} | places
            write_index(own, REGISTRATION_INDEX, content, result.reason)
            rows.append({"folder": own.name, "capture": name, "trusted": result.trusted, "reason": result.reason})
        doubts = "\n".join(f"{row['folder']}: {row['reason']}" for row in rows if not row["trusted"])
        return write_index(new, TRACK_INDEX, {"trusted": not doubts, "frames": rows}, doubts)
