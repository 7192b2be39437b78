"""The frames of a recorded sequence, as files in a folder."""

import re
from collections.abc import Iterable
from pathlib import Path

from navlib.errors import FileError
from navlib.io.files import suffix_of


def frame_files(folder: Path, suffixes: tuple[str, ...], others: Iterable[Path | None]) -> list[Path]:
    """The captures in a folder in natural order, without the `others`: masks and poses often lie beside the frames."""
    try:
        visible = [path for path in folder.expanduser().iterdir() if path.is_file() and not path.name.startswith(".")]
    except OSError as error:
        raise FileError(f"{folder}: {error.strerror}. Give the folder that holds the frames.") from error
    taken = {path.expanduser().resolve() for path in others if path}
    paths = [path for path in visible if suffix_of(path) in suffixes and path.resolve() not in taken]
    formats = sorted({suffix_of(path) for path in paths})
    if not paths:
        raise FileError(
            f"{folder}: there are no frames here. navlib reads {' '.join(suffixes)}. Depth images need `intrinsics`."
        )
    if len(formats) > 1:
        raise FileError(f"{folder}: there are {' and '.join(formats)} files. Keep only the frames here.")
    return sorted(paths, key=natural_key)


def natural_key(path: Path) -> tuple[list[str | int], str]:
    """Sorts frame 2 before frame 10."""
    pieces = re.split(r"(\d+)", str(path.with_suffix("")).casefold())
    return [int(piece) if n % 2 else piece for n, piece in enumerate(pieces)], path.name
