import os
from pathlib import Path

import pytest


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
