import igl
import numpy as np
import pytest
import pyvista as pv

from navlib.registration.clearance import Obstacle


@pytest.mark.parametrize("capped", [True, False])
def test_matches_libigl_on_long_stretched_triangles(capped):
    """A tube's triangles are as long as the tube, so the nearest vertex says little of the nearest triangle."""
    tube = pv.Cylinder(radius=4, height=60, resolution=12, capping=capped).triangulate()
    mesh = tube.append_polydata(pv.Sphere(radius=3, center=(0, 9, 0)))
    vertices, faces = np.array(mesh.points, float), mesh.regular_faces.astype(np.int64)
    obstacle, moved = Obstacle(vertices, faces), vertices * (2, 1, 0.7) + 0.05 * vertices[:, ::-1]
    tips = np.random.default_rng(0).uniform((-70, -6, -5), (70, 13, 5), (300, 3))
    found = [obstacle.clearance(tip, moved, lambda points: np.ones(len(points))).distance for tip in tips]
    inside = igl.winding_number(moved, faces, tips) > 0.5
    assert inside.sum() > 20
    expected = np.sqrt(igl.point_mesh_squared_distance(tips, moved, faces)[0]) * np.where(inside, -1, 1)
    np.testing.assert_allclose(found, expected, atol=1e-9)
