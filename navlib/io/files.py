"""Clear errors while reading, and writing that leaves either everything or nothing."""

import errno
import hashlib
import os
import shutil
import tempfile
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from navlib.errors import FileError, NavlibError

FilePath = str | PathLike[str]

MAX_FILE_BYTES = 2 * 1024**3
_DOUBLE_SUFFIXES = (".nii.gz", ".seg.nrrd", ".mrk.json")


def suffix_of(path: Path) -> str:
    """The lower-case ending that names a file's format."""
    return next((double for double in _DOUBLE_SUFFIXES if path.name.lower().endswith(double)), path.suffix.lower())


def stem_of(path: Path) -> str:
    """A file's name without that ending."""
    return path.name[: len(path.name) - len(suffix_of(path))]


def input_file(source: FilePath, role: str, suffixes: Collection[str]) -> Path:
    """The path of a file that exists, has content and is in one of the formats that its role allows."""
    path = Path(source).expanduser()
    with reading(path):
        if not path.exists():
            raise FileError(f"{path}: no such file. Check the path of the {role}.")
        if not path.is_file():
            raise FileError(f"{path}: this is not a file. Give the file that holds the {role}.")
        size = path.stat().st_size
    if suffix_of(path) not in suffixes:
        raise FileError(f"{path}: navlib reads no {role} of this format. Use one of: {' '.join(suffixes)}")
    if size == 0:
        raise FileError(f"{path}: the file is empty. Export the {role} again.")
    if size > MAX_FILE_BYTES:
        raise FileError(f"{path}: the file is larger than the limit of 2 GiB. Crop or decimate the {role}.")
    return path


def damaged(path: Path, detail: str) -> FileError:
    """The error for a file whose content is not what its format promises."""
    return FileError(f"{path}: the file is cut short or damaged ({detail}). Copy or export it again.")


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Turn whatever a parser raises into one line about the file."""
    try:
        yield
    except (NavlibError, ImportError):
        raise
    except UnicodeDecodeError as error:
        raise FileError(f"{path}: the file is not UTF-8 text. Save it as UTF-8 (in Excel, 'CSV UTF-8').") from error
    except PermissionError as error:
        raise FileError(f"{path}: no permission to read the file. Change its permissions.") from error
    except Exception as error:
        raise damaged(path, f"it does not parse as {suffix_of(path)}") from error


def read_npy(path: Path) -> Any:
    """The array in an NPY file, which is never unpickled."""
    with reading(path), path.open("rb") as file:
        return np.lib.format.read_array(file, allow_pickle=False)


@contextmanager
def verifying(path: Path) -> Iterator[None]:
    """Read back a file that was just written. Some writers of VTK's and ITK's do not notice a full disk."""
    try:
        with reading(path):
            yield
    except NavlibError as error:
        raise OSError(errno.ENOSPC, f"{path.name} came out short: the disk may be full") from error


@contextmanager
def _writing(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise FileError(f"{path}: cannot write here ({error.strerror or error}). Choose another place.") from error


@contextmanager
def atomic_path(path: FilePath) -> Iterator[Path]:
    """Write a file whole or not at all.

    Args:
        path: The file to write. Its folder is made if need be.

    Yields:
        A temporary path of the same name, which replaces `path` only if the block succeeds.

    Example:
        >>> with navlib.io.atomic_path("targets.npy") as temporary:
        ...     np.save(temporary, result.warp(targets))
    """
    path = Path(path).expanduser()
    with _writing(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".navlib-", dir=path.parent) as scratch:
            yield Path(scratch, path.name)
            Path(scratch, path.name).replace(path)


@contextmanager
def atomic_folder(folder: FilePath, *, index: str, replaces: Collection[str] = ()) -> Iterator[Path]:
    """Write a set of files whole or not at all. What killed calls left behind is removed.

    Args:
        folder: Where the files go.
        index: The name of the file that describes the set. It leaves first and arrives last, so whoever finds it finds
            the whole set.
        replaces: The entries of `folder` to remove. No other is touched.

    Yields:
        An empty folder, whose entries move into `folder` only if the block succeeds.

    Example:
        >>> with navlib.io.atomic_folder("notes", index="index.txt") as new:
        ...     np.savetxt(new / "pose.txt", result.rigid)
        ...     size = (new / "index.txt").write_text("pose.txt")
    """
    folder = Path(folder).expanduser()
    with _writing(folder):
        nearest = next(parent for parent in (folder, *folder.absolute().parents) if parent.exists())
        with tempfile.TemporaryDirectory(prefix=_scratch_prefix(folder), dir=nearest) as scratch:
            new, old = Path(scratch, "new"), Path(scratch, "old")
            new.mkdir()
            old.mkdir()
            try:
                yield new
            except NavlibError as error:  # nobody knows the hidden folder
                raise type(error)(str(error).replace(str(new), str(folder))) from error
            if not old.is_dir():
                raise FileError(f"{folder}: another run wrote here meanwhile. Give each run its own folder.")
            folder.mkdir(parents=True, exist_ok=True)
            leaving = sorted((e for e in folder.iterdir() if e.name in replaces), key=lambda e: e.name != index)
            arriving = sorted(new.iterdir(), key=lambda entry: entry.name == index)
            refuse_to_overwrite(folder, {entry.name for entry in arriving} - set(replaces))
            _move_all([(e, old / e.name) for e in leaving] + [(e, folder / e.name) for e in arriving])
    for half in unfinished_sets(folder):
        shutil.rmtree(half.parent, ignore_errors=True)


def unfinished_sets(folder: Path) -> list[Path]:
    """The hidden folders in which a killed `atomic_folder` left files on their way into `folder`, or out of it."""
    pattern = f"{_scratch_prefix(folder)}*/*"
    places = folder, *folder.absolute().parents
    return [half for place in places if os.access(place, os.R_OK | os.W_OK) for half in place.glob(pattern)]


def _scratch_prefix(folder: Path) -> str:
    return f".navlib-{hashlib.sha256(os.fsencode(os.path.realpath(folder))).hexdigest()[:16]}-"


def replaced_inputs(inputs: Iterable[Path | None], outputs: Iterable[Path]) -> list[Path]:
    """The inputs that are one of the outputs or lie in one, whatever links lead there and however case is typed."""

    def identities(paths: Iterable[Path]) -> set[tuple[int, int]]:
        return {(status.st_dev, status.st_ino) for status in map(os.stat, filter(os.path.exists, paths))}

    doomed = identities(path.expanduser() for path in outputs)
    real = {path: Path(os.path.realpath(path.expanduser())) for path in inputs if path}
    return [path for path, place in real.items() if doomed & identities((place, *place.parents))]


def refuse_to_overwrite(folder: Path, names: Collection[str]) -> None:
    """Stop if the folder holds any of these names."""
    for name in sorted(names):
        if (folder / name).exists():
            raise FileError(f"{folder / name}: an output would overwrite this file. Choose another output folder.")


def _move_all(moves: list[tuple[Path, Path]]) -> None:
    done = []
    try:
        for source, destination in moves:
            done.append((source, destination))  # first, since Ctrl-C may come right after the move
            source.rename(destination)
    except BaseException:
        for source, destination in reversed(done):
            if not os.path.lexists(source):
                destination.rename(source)
        raise
