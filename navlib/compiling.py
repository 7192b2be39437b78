"""Declare numba kernels, and keep their machine code where only this user can change it.

numba's own `cache=True` fails at import if it finds no folder to write to, takes any folder that it does find, and
fails on a full disk or a damaged entry. It also keeps a kernel after a helper from another file has changed.
"""

import hashlib
import os
import pickle
import re
import stat
import sys
import tempfile
import warnings
import zlib
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import numba
import numpy as np
from numba.core import serialize
from numba.core.caching import NullCache
from numba.core.compiler import CompileResult
from numba.core.runtime import rtsys
from numba.misc.appdirs import user_cache_dir

config: Any = numba.config  # its settings are made at import, so type checkers see none
_PACKAGE = Path(__file__).resolve().parent


def kernel(**options: Any) -> Callable[[Callable[..., Any]], Any]:
    """`njit(nogil=True, **options)`, compiled once for each user and installation."""

    def declare(function: Callable[..., Any]) -> Any:
        dispatcher: Any = numba.njit(nogil=True, **options)(function)
        if folder := cache_folder():
            dispatcher._cache = _Cache(function, folder)
        return dispatcher

    return declare


@cache
def cache_folder() -> Path | None:
    """The first private folder that can be written. Loading an entry runs its code."""
    user = os.geteuid() if os.name == "posix" else "user"
    places = [Path(user_cache_dir("navlib", False))]
    if chosen := config.CACHE_DIR:
        places.insert(0, Path(chosen, f"navlib-{user}").absolute())
    with suppress(OSError):
        places.append(Path(tempfile.gettempdir(), f"navlib-{user}"))
    for place in filter(Path.is_absolute, places):  # a user without a home has the relative folder "~"
        with suppress(OSError, RuntimeError):  # a loop of links raises the latter
            folder = place.resolve() / _digest(_PACKAGE, sys.prefix)
            if _make_private(folder):
                return folder
    _warn("There is no private folder to write to.")
    return None


def _make_private(folder: Path) -> bool:
    for part in [*reversed(folder.parents), folder]:
        if not part.is_dir():
            part.mkdir(0o700, exist_ok=True)
        if os.name == "posix" and _others_can_change(part.lstat(), innermost=part == folder):
            return False
    return os.access(folder, os.W_OK | os.X_OK)


def _others_can_change(status: os.stat_result, innermost: bool) -> bool:
    if status.st_uid not in (0, os.geteuid()) or not stat.S_ISDIR(status.st_mode):
        return True
    if status.st_mode & stat.S_ISVTX and not innermost:  # as in /tmp: only an entry's owner may replace it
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


class _Cache(NullCache):
    """One file for each variant of a kernel, so that processes which compile at once cannot mix them up."""

    def __init__(self, function: Callable[..., Any], folder: Path) -> None:
        self._folder, self._name = folder, f"{function.__module__}.{function.__qualname__}"
        self._stamp = _source_stamp(function.__code__.co_filename)

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        # numba's own cache would first load every registry, which only compiling needs.
        rtsys.initialize(target_context)
        with suppress(Exception):  # what a power cut left behind can raise anything
            if _make_private(self._folder):  # again, since temporary folders are swept now and then
                stored = self._path(sig, target_context.codegen()).read_bytes()
                return CompileResult._rebuild(target_context, *pickle.loads(zlib.decompress(stored)))
        _announce()
        return None

    def save_overload(self, sig: Any, cres: Any) -> None:
        assert not cres.library.has_dynamic_globals, f"{self._name} holds addresses of this process"
        path = self._path(sig, cres.codegen)
        unfinished = path.with_suffix(f".{os.getpid()}")
        try:
            if _make_private(self._folder):
                for earlier in self._folder.glob(f"{self._name}-*"):
                    if self._stamp not in earlier.name:
                        earlier.unlink(missing_ok=True)
                unfinished.write_bytes(zlib.compress(serialize.dumps(cres._reduce()), 1))  # zlib adds a checksum
                unfinished.replace(path)
        except OSError as error:
            with suppress(OSError):
                unfinished.unlink()
            _warn(f"{self._folder}: {error.strerror}.")

    def _path(self, sig: Any, codegen: Any) -> Path:
        return self._folder / f"{self._name}-{self._stamp}-{_digest(sig, codegen.magic_tuple())}.kernel"


@cache
def _source_stamp(path: str) -> str:
    """Of a file, of those that it takes helpers and constants from, and of the compiler."""
    source = Path(path).read_text(encoding="utf-8")
    used = [_PACKAGE / f"{name.replace('.', '/')}.py" for name in re.findall(r"(?m)^from navlib\.(\S+)", source)]
    versions = sys.version, numba.__version__, np.__version__
    return _digest(versions, config.BOUNDSCHECK, source, [each.read_bytes() for each in used if each.is_file()])


def _digest(*parts: object) -> str:
    return hashlib.sha256(ascii(parts).encode()).hexdigest()[:16]


@cache
def _warn(cause: str) -> None:
    mend = "Set NUMBA_CACHE_DIR to a folder that only you can write to."
    warnings.warn(f"{cause} navlib cannot keep its kernels, so every run compiles them again. {mend}", stacklevel=1)


@cache
def _announce() -> None:
    if sys.stderr and sys.stderr.isatty():
        print("Compiling navlib's kernels, once for this user and machine...", file=sys.stderr)
