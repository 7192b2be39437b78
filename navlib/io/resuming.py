"""Long work that keeps each finished piece in a folder, so that the same call goes on after a stop."""

import json
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from tqdm import tqdm

from navlib._runtime.threads import thread_map
from navlib.errors import FileError, VersionError
from navlib.io.archives import read_archive, unaltered, write_archive
from navlib.io.files import atomic_path, reading


def write_text(path: Path, text: str) -> None:
    with atomic_path(path) as temporary:
        temporary.write_text(text, encoding="utf-8", newline="")


def check_folder(index: Path, settings: dict[str, Any]) -> None:
    """Accept a new or empty folder, or one whose JSON file `index` records these settings, with their "version"."""
    folder = index.parent
    if index.exists():
        with reading(index):
            found = json.loads(index.read_text(encoding="utf-8"))
            if found["version"] > settings["version"]:
                raise VersionError(f"{index}: a newer navlib wrote this study. Upgrade navlib, or give another `out`.")
        if changed := [name for name, value in settings.items() if found.get(name) != value]:
            raise FileError(
                f"{index}: this study differs in its {', '.join(changed)}, and is kept. "
                "Give the same settings to go on, or another `out`."
            )
    elif folder.exists() and (not folder.is_dir() or any(folder.glob("[!.]*"))):
        raise FileError(f"{folder}: this holds other files, which are kept. Give a new folder as `out`.")


def claim_folder(index: Path, settings: dict[str, Any]) -> None:
    """Record the settings, so that work of other settings is never mixed in, and other files are never replaced."""
    check_folder(index, settings)
    write_text(index, json.dumps(settings, indent=1))


def cached_arrays(path: Path, compute: Callable[[], dict[str, Any]]) -> dict[str, Any]:
    """Named arrays that are computed once, and from then on read from `path`."""
    if not path.exists():
        write_archive(path, compute())
    return unaltered(path, read_archive(path))


def cached_map(
    task: str, work: Callable[[int], Sequence[Any]], count: int, chunk: int, path: Callable[[range], Path]
) -> list[Any]:
    """Call `work` for 0 to `count` - 1 on every core, and stack each of the arrays that it returns.

    The results of `chunk` calls share the file that `path` names for their numbers. A kill loses at most one chunk.
    """
    stacks: list[Any] = []
    with tqdm(desc=task, total=count) as bar:
        for first in range(0, count, chunk):
            numbers = range(first, min(first + chunk, count))

            def compute(numbers: range = numbers) -> dict[str, Any]:
                return {f"arr_{i}": column for i, column in enumerate(zip(*thread_map(work, numbers), strict=True))}

            arrays = cached_arrays(path(numbers), compute).values()
            stacks = stacks or [np.empty((count, *array.shape[1:]), array.dtype) for array in arrays]
            for stack, array in zip(stacks, arrays, strict=True):
                stack[first : numbers.stop] = array
            bar.update(len(numbers))
    return stacks
