import numpy as np
import pytest
import pyvista as pv


@pytest.fixture
def egg():
    """A closed mesh of an organ's size that no flip of axes leaves in place."""
    sphere = pv.Icosphere(nsub=2)
    return pv.PolyData.from_regular_faces(
        np.array(sphere.points, float) * (90, 60, 40) + (30, -70, 110), sphere.regular_faces
    )


@pytest.fixture
def saved(tmp_path):
    """Write text or bytes to a file of this name."""

    def save(name, content):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return save
