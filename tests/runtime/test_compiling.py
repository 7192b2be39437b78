import os
import runpy
import stat
import sys
import tempfile
from importlib.util import module_from_spec, spec_from_file_location
from types import SimpleNamespace

import pytest
from numba.core import event

from navlib._runtime import compiling

pytestmark = pytest.mark.skipif(os.name != "posix", reason="permissions differ")
SOURCE = """
from navlib._runtime.compiling import kernel
from navlib.constants import STEP

@kernel()
def advance(x):
    return x + STEP
"""


@pytest.fixture
def places(monkeypatch, tmp_path):
    """The chosen folder, the home's and the temporary one."""
    chosen, home, temporary = (tmp_path / name for name in ("chosen", "home", "temporary"))
    for folder in (chosen, home, temporary):
        folder.mkdir(0o700)
    monkeypatch.setattr(compiling.config, "CACHE_DIR", str(chosen))
    monkeypatch.setenv("XDG_CACHE_HOME", str(home))
    monkeypatch.setattr(tempfile, "tempdir", str(temporary))
    for name in ("cache_folder", "_helpers_digest"):
        monkeypatch.setattr(compiling, name, getattr(compiling, name).__wrapped__)
    return chosen, home, temporary


@pytest.fixture
def start(places, monkeypatch, tmp_path):
    """Declare a kernel afresh, as a new process would. Returns its answer, and whether it had to be compiled."""
    monkeypatch.setattr(compiling, "_PACKAGE", tmp_path)
    (tmp_path / "module.py").write_text(SOURCE)

    def process(x=1, step=1):
        (constants := tmp_path / "constants.py").write_text(f"STEP = {step}")
        monkeypatch.setitem(sys.modules, "navlib.constants", SimpleNamespace(**runpy.run_path(constants)))
        spec = spec_from_file_location("module", tmp_path / "module.py")
        monkeypatch.setitem(sys.modules, "module", module := module_from_spec(spec))
        spec.loader.exec_module(module)
        with event.install_recorder("numba:compile") as recorder:
            return module.advance(x), bool(recorder.buffer)

    return process


def test_each_variant_is_compiled_once_and_again_when_an_imported_constant_changes(start):
    assert [start(1), start(0.5), start(1), start(0.5)] == [(2, True), (1.5, True), (2, False), (1.5, False)]
    assert start(1, step=5) == (6, True)


def test_other_libraries_keep_their_own_cache(places, start):
    start()
    assert str(places[0]) == compiling.config.CACHE_DIR


def test_folders_that_others_can_write_to_are_passed_over(places, start):
    for folder in places:
        assert folder in compiling.cache_folder().parents
        assert stat.S_IMODE(compiling.cache_folder().stat().st_mode) == 0o700
        folder.chmod(0o777)
    with pytest.warns(UserWarning, match="NUMBA_CACHE_DIR"):
        assert [start(), start()] == [(2, True), (2, True)]
    folder.chmod(0o1777)
    assert folder in compiling.cache_folder().parents


def test_a_folder_that_was_left_open_or_is_a_link_is_passed_over(places):
    chosen, home, temporary = places
    (first := compiling.cache_folder()).chmod(0o755)
    (home / first.name).symlink_to(chosen)
    assert temporary in compiling.cache_folder().parents


@pytest.mark.skipif(os.name != "posix" or os.geteuid() != 0, reason="only root can give a folder away")
def test_a_folder_of_another_user_or_group_is_passed_over(places):
    _, home, temporary = places
    os.chown(compiling.cache_folder(), 12345, -1)
    os.chown(home, -1, 12345)
    home.chmod(0o770)
    assert temporary in compiling.cache_folder().parents
    os.chown(home, -1, 0)
    assert home in compiling.cache_folder().parents
