import subprocess
import sys

import pytest

import navlib


@pytest.mark.parametrize("package", [navlib, navlib.completion, navlib.view])
def test_every_public_name_loads_and_is_listed(package):
    assert all(getattr(package, name) is not None and name in dir(package) for name in package.__all__)
    assert not hasattr(package, "absent")


def test_importing_navlib_loads_no_library_and_is_enough_to_reach_its_packages():
    script = "import sys, navlib; assert 'numpy' not in sys.modules; navlib.completion.Budget; navlib.io.DepthImage"
    subprocess.run([sys.executable, "-c", script], check=True)
