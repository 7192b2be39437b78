import numpy as np
import pytest

from navlib.simulation.lattice import CORNERS, Lattice
from navlib.simulation.solid import solidify


@pytest.fixture(scope="session")
def box():
    """Makes a full block with so many cells along each axis and a corner at the origin."""

    def make(cells, spacing):
        shape = tuple(count + 1 for count in cells)
        corners = np.ravel_multi_index(tuple((np.argwhere(np.ones(cells))[:, None] + CORNERS).T), shape).T
        nodes = float(spacing) * np.argwhere(np.ones(shape))
        return Lattice(np.zeros(3), float(spacing), shape, nodes, corners.astype(np.int32), np.ones(corners.shape))

    return make


@pytest.fixture(scope="session")
def liver_solid():
    from navlib.simulation.phantom import liver_phantom

    liver = liver_phantom().liver
    return solidify(liver.points, liver.regular_faces)


@pytest.fixture(scope="session")
def ball():
    """Vertices and faces of a sphere of radius 50 around the origin."""
    import pyvista as pv

    sphere = pv.Icosphere(radius=50, nsub=5)
    return np.asarray(sphere.points, float), sphere.regular_faces
