"""Declare numba kernels, and have them cached where only this user can change them.

Left alone, numba fails at import if it finds no folder to write to, and takes any that it does find.
"""

import hashlib
import os
import re
import stat
import tempfile
import threading
import warnings
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import numba

config: Any = numba.config  # its settings are made at import, so type checkers see none
_PACKAGE = Path(__file__).resolve().parents[1]
_declaring = threading.Lock()


def kernel(**options: Any) -> Callable[[Callable[..., Any]], Any]:
    """`njit(nogil=True, **options)`, compiled once for each user and installation."""

    def declare(function: Callable[..., Any]) -> Any:
        with _declaring:
            chosen, folder = config.CACHE_DIR, cache_folder()
            if folder:  # numba reads this as a function is declared, so other libraries keep their own place
                config.CACHE_DIR = str(folder / _helpers_digest(function.__code__.co_filename))
            try:
                return numba.njit(nogil=True, cache=folder is not None, **options)(function)
            finally:
                config.CACHE_DIR = chosen

    return declare


@cache
def cache_folder() -> Path | None:
    """The first private folder that can be written. Loading an entry runs its code."""
    name = f"navlib-{os.geteuid()}" if os.name == "posix" else "navlib"
    places: list[Callable[[], str | Path]] = [
        lambda: config.CACHE_DIR,
        lambda: os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache",
        tempfile.gettempdir,
    ]
    for place in places:
        with suppress(OSError, RuntimeError):  # the latter for a user without a home
            if (parent := place()) and _make_private(folder := Path(parent).resolve() / name):
                return folder
    warnings.warn(
        "navlib has no private folder for its kernels, so every run compiles them again. "
        "Set NUMBA_CACHE_DIR to a folder that only you can write to.",
        stacklevel=1,
    )
    return None


def _make_private(folder: Path) -> bool:
    for part in [*reversed(folder.parents), folder]:
        if not part.is_dir():
            part.mkdir(0o700, exist_ok=True)
        if os.name == "posix" and _others_can_change(part.lstat(), innermost=part == folder):
            return False
    with tempfile.TemporaryFile(dir=folder) as trial:  # fails on a full disk too
        trial.write(b"0")
    return True


def _others_can_change(status: os.stat_result, innermost: bool) -> bool:
    if status.st_uid not in (0, os.geteuid()) or not stat.S_ISDIR(status.st_mode):
        return True
    if innermost:  # closed altogether, since numba's folders inside it follow the umask
        return bool(status.st_mode & 0o077)
    if status.st_mode & stat.S_ISVTX:  # as in /tmp: only an entry's owner may replace it
        return False
    return bool(status.st_mode & stat.S_IWOTH or (status.st_mode & stat.S_IWGRP and not _is_own_group(status.st_gid)))


def _is_own_group(number: int) -> bool:
    """Many systems give each user a group of their own, and let it write to all their folders."""
    import grp
    import pwd

    with suppress(KeyError):
        group, name = grp.getgrgid(number), pwd.getpwuid(os.geteuid()).pw_name
        return group.gr_name == name and set(group.gr_mem) <= {name}
    return False


@cache
def _helpers_digest(path: str) -> str:
    """numba notices a change to a kernel's own file, but not to those that it takes helpers and constants from."""
    names = re.findall(r"(?m)^from navlib\.(\S+)", Path(path).read_text(encoding="utf-8"))
    files = [_PACKAGE / f"{name.replace('.', '/')}.py" for name in names]
    return hashlib.sha256(b"".join(file.read_bytes() for file in files if file.is_file())).hexdigest()[:16]
