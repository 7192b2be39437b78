"""The folder that `navlib track` writes, read back as results."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from navlib.errors import FileError, VersionError
from navlib.io.files import FilePath, damaged, reading
from navlib.model.organ import Organ
from navlib.registration.result import Registration
from navlib.registration.saving import INDEX_VERSION, TRACK_INDEX, TRACKED_ORGAN


class Recording(Sequence[Registration]):
    """Each frame's result, read when it is asked for. The organ's structures include the tracked targets.

    Args:
        folder: What `navlib track` wrote.

    Example:
        >>> from navlib.registration.recording import Recording
        >>> index = navlib.output.write_tracking([result, result], "tracked")
        >>> last = Recording("tracked")[-1]
    """

    def __init__(self, folder: FilePath) -> None:
        self._folder = Path(folder).expanduser()
        index = self._folder / TRACK_INDEX
        if not index.is_file():
            raise FileError(f"{self._folder}: there is no {TRACK_INDEX}. Give the output folder of `navlib track`.")
        with reading(index):
            record = json.loads(index.read_text(encoding="utf-8"))
            if record["version"] > INDEX_VERSION:
                raise VersionError(f"{index}: the format is the newer version {record['version']}. Upgrade navlib.")
            self.names: list[str] = [frame["folder"] for frame in record["frames"]]
            if not self.names or any(Path(name).name != name for name in self.names):
                raise damaged(index, "it does not list the frames' folders")
            if TRACKED_ORGAN not in record["files"]:
                raise FileError(f"{index}: these frames were stored without their results. Run `navlib track` again.")
        self.organ = Organ.load(self._folder / TRACKED_ORGAN)

    def __len__(self) -> int:
        return len(self.names)

    def __getitem__(self, place: Any) -> Any:
        if isinstance(place, slice):
            return [self[number] for number in range(len(self))[place]]
        return Registration.load(self._folder / self.names[place], self.organ)
