import os
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

from navlib.cli import main


@pytest.fixture(scope="session")
def data():
    """The folder of real livers and captures."""
    if not os.environ.get("NAVLIB_DATA"):
        pytest.skip("NAVLIB_DATA is not set")
    return Path(os.environ["NAVLIB_DATA"])


@pytest.fixture(scope="session")
def liver():
    """The built-in liver, prepared."""
    import navlib
    from navlib.simulation.phantom import liver_phantom

    return navlib.prepare(liver_phantom().liver)


@pytest.fixture
def run(monkeypatch, capfd, tmp_path):
    """Run the command in an empty folder."""
    monkeypatch.chdir(tmp_path)

    def command(*words):
        monkeypatch.setattr(sys, "argv", ["navlib", *map(str, words)])
        with pytest.raises(SystemExit) as end:
            main()
        out, err = capfd.readouterr()
        return SimpleNamespace(status=end.value.code, out=out, err=err)

    return command
