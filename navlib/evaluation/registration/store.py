"""Finished scores on disk, each under a digest of what it was computed from, so that stale ones are never used."""

import hashlib
import json
from dataclasses import asdict, fields
from functools import cache
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

import navlib
from navlib.evaluation.registration.scoring import Score
from navlib.io import resuming
from navlib.io.files import FilePath

VERSION = 1
INDEX = "registration-study.json"


def digest(*parts: ArrayLike | None) -> str:
    state = hashlib.sha256()
    for part in parts:
        array = np.asarray([] if part is None else part)
        state.update(f"{array.dtype}{array.shape}".encode() + array.tobytes())
    return state.hexdigest()[:24]


@cache
def code_digest() -> str:
    """Of navlib's source, since an installation from git changes under one version number."""
    return digest(*(np.fromfile(path, np.uint8) for path in sorted(Path(navlib.__file__).parent.rglob("*.py"))))


def check_folder(out: FilePath) -> Path:
    """A new or empty folder, or that of an earlier study. Other files are never replaced."""
    folder = Path(out).expanduser()
    resuming.check_folder(folder / INDEX, {"version": VERSION})
    return folder


class Store:
    def __init__(self, out: FilePath) -> None:
        self.folder = Path(out).expanduser()
        resuming.claim_folder(self.folder / INDEX, {"version": VERSION})

    def read(self, case: str) -> dict[str, Score]:
        """A damaged file costs only its case, which is scored again."""
        try:
            stored = json.loads(self._path(case).read_text(encoding="utf-8"))
            return {key: score for key, figures in dict(stored).items() if _is_sound(score := Score(**figures))}
        except (OSError, ValueError, TypeError):
            return {}

    def write(self, case: str, scores: dict[str, Score]) -> None:
        resuming.write_text(self._path(case), json.dumps({key: asdict(score) for key, score in scores.items()}))

    def _path(self, case: str) -> Path:
        return self.folder / "scores" / f"{case}.json"


def _is_sound(score: Score) -> bool:
    return all(isinstance(getattr(score, field.name), field.type) for field in fields(Score))  # type: ignore[arg-type]
