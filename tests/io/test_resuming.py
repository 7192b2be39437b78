import json

import numpy as np
import pytest

from navlib.errors import FileError, VersionError
from navlib.io.resuming import cached_map, claim_folder


def test_only_missing_chunks_are_computed_and_plain_npz_files_are_read(tmp_path):
    called = []

    def work(number):
        called.append(number)
        return np.full(2, number, np.float32), number % 2 == 0

    # As earlier releases wrote them: with their own names, and no checksum.
    np.savez(tmp_path / "2.npz", clouds=np.float32([[20, 20], [30, 30]]), trusted=[True, False])
    for _ in range(2):
        values, even = cached_map("Test", work, 5, 2, lambda numbers: tmp_path / f"{numbers.start}.npz")
        assert values.dtype == np.float32 and values[:, 0].tolist() == [0, 1, 20, 30, 4]
        assert even.tolist() == [True, False, True, False, True]
        assert sorted(called) == [0, 1, 4]


def test_a_folder_goes_on_only_with_the_same_settings(tmp_path):
    index = tmp_path / "study.json"
    for _ in range(2):
        claim_folder(index, {"version": 2, "seed": 0})
    with pytest.raises(FileError, match="differs in its seed"):
        claim_folder(index, {"version": 2, "seed": 1})
    with pytest.raises(VersionError, match="Upgrade"):
        claim_folder(index, {"version": 1, "seed": 0})
    with pytest.raises(FileError, match="other files"):
        claim_folder(tmp_path / "other.json", {"version": 2})
    assert json.loads(index.read_text()) == {"version": 2, "seed": 0}
