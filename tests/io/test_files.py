from pathlib import Path

import pytest

from navlib import NavlibError
from navlib.io import atomic_folder, atomic_path


def contents(folder):
    return {path.name: path.read_text() for path in folder.iterdir()}


def test_a_file_is_replaced_only_by_a_finished_one(saved, tmp_path):
    path = saved("a.txt", "old")
    with pytest.raises(KeyboardInterrupt), atomic_path(path) as temporary:
        temporary.write_text("half")
        raise KeyboardInterrupt
    assert contents(tmp_path) == {"a.txt": "old"}
    with atomic_path(path) as temporary:
        temporary.write_text("new")
    assert contents(tmp_path) == {"a.txt": "new"}


def test_an_impossible_place_is_a_navlib_error(saved):
    file = saved("file", "text")
    with pytest.raises(NavlibError, match="cannot write"), atomic_path(file / "a.txt"):
        pass
    with pytest.raises(NavlibError, match="cannot write"), atomic_folder(file, index="index"):
        pass


def write_set(folder, replaces):
    with atomic_folder(folder, index="index", replaces=replaces) as new:
        for name in ("index", "b"):
            (new / name).write_text("new")


def test_a_set_replaces_the_old_set_and_nothing_else(saved, tmp_path):
    for name in ("index", "stale", "mine"):
        saved(name, "old")
    write_set(tmp_path, ["index", "stale"])
    assert contents(tmp_path) == {"index": "new", "b": "new", "mine": "old"}
    with pytest.raises(NavlibError, match="would overwrite"):
        write_set(tmp_path, ["index"])


def test_a_failed_set_leaves_no_folder(tmp_path):
    with pytest.raises(NavlibError), atomic_folder(tmp_path / "deep" / "out", index="index") as new:
        (new / "a").write_text("half")
        raise NavlibError("bad input")
    assert contents(tmp_path) == {}


def test_the_old_set_returns_if_a_move_fails(saved, tmp_path, monkeypatch):
    rename = Path.rename

    def fail_on_the_new_index(source, destination):
        if source.parts[-2:] == ("new", "index"):
            raise OSError("the disk is gone")
        return rename(source, destination)

    saved("index", "old"), saved("b", "old")
    monkeypatch.setattr(Path, "rename", fail_on_the_new_index)
    with pytest.raises(NavlibError, match="the disk is gone"):
        write_set(tmp_path, ["index", "b"])
    assert contents(tmp_path) == {"index": "old", "b": "old"}
