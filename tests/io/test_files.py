from itertools import count
from pathlib import Path

import pytest

from navlib import NavlibError
from navlib.io import atomic_folder, atomic_path
from navlib.io.files import replaced_inputs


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


@pytest.mark.parametrize("moves", range(1, 5))
def test_the_old_set_returns_after_ctrl_c_between_any_two_moves(saved, tmp_path, monkeypatch, moves):
    rename, counter = Path.rename, count(1)

    def interrupted(source, destination):
        rename(source, destination)
        if next(counter) == moves:
            raise KeyboardInterrupt

    saved("index", "old"), saved("b", "old")
    monkeypatch.setattr(Path, "rename", interrupted)
    with pytest.raises(KeyboardInterrupt):
        write_set(tmp_path, ["index", "b"])
    assert contents(tmp_path) == {"index": "old", "b": "old"}


def test_of_two_runs_into_one_folder_the_first_to_finish_stays_whole(tmp_path):
    with pytest.raises(NavlibError, match="another run"), atomic_folder(tmp_path, index="index") as slow:
        write_set(tmp_path, [])
        with atomic_path(slow / "late") as temporary:
            temporary.write_text("half")
    assert contents(tmp_path) == {"index": "new", "b": "new"}


def test_an_input_is_known_under_any_of_its_names(saved, tmp_path):
    (out := tmp_path / "out").mkdir()
    file, other = saved("out/a", "a"), saved("b", "a")
    (link := tmp_path / "link").symlink_to(out)
    (alias := tmp_path / "A").hardlink_to(file)  # what `A` is to `a` where case does not count
    (loop := tmp_path / "loop").symlink_to(loop)
    assert replaced_inputs([link / "a", alias, other, loop, None], [file]) == [link / "a", alias]
    assert replaced_inputs([file, other], [link, tmp_path / "absent"]) == [file]
