import igl
import numpy as np
import pytest

from navlib.simulation.phantom import liver_phantom


@pytest.fixture(scope="module", params=[0, 1, 8])
def phantom(request):
    return liver_phantom(request.param)


def arrays(mesh):
    return np.array(mesh.points), np.array(mesh.regular_faces, dtype=np.int64)


def test_meshes_are_closed_and_wound_outwards(phantom):
    for mesh in (phantom.liver, phantom.vessels, phantom.tumours):
        vertices, faces = arrays(mesh)
        assert mesh.n_open_edges == 0
        assert np.linalg.det(vertices[faces]).sum() / 6 == pytest.approx(mesh.volume, rel=1e-3)


def test_liver_is_one_body_of_adult_size(phantom):
    assert 1.0e6 < phantom.liver.volume < 2.5e6
    assert 170 < np.ptp(phantom.liver.points[:, 0]) < 280
    assert phantom.liver.extract_largest().n_cells == phantom.liver.n_cells


def test_right_lobe_is_the_larger_and_reaches_lower(phantom):
    x, _, z = phantom.liver.points.T
    right, left = z[x < np.quantile(x, 0.2)], z[x > np.quantile(x, 0.9)]
    assert np.ptp(right) > 1.3 * np.ptp(left)
    assert right.min() < left.min() - 20


def test_vessels_and_three_tumours_lie_inside(phantom):
    inner = np.vstack([phantom.vessels.points, phantom.tumours.points])
    assert igl.fast_winding_number(*arrays(phantom.liver), inner).min() > 0.5
    assert len(phantom.tumours.split_bodies()) == 3
    assert 0.3 < phantom.vessels["portal"].mean() < 0.7


def test_a_seed_gives_one_patient_and_another_seed_another():
    first, again, other = liver_phantom(2), liver_phantom(2), liver_phantom(3)
    np.testing.assert_array_equal(first.vessels.points, again.vessels.points)
    gaps = igl.point_mesh_squared_distance(np.array(other.liver.points), *arrays(first.liver))[0]
    assert np.sqrt(gaps).mean() > 3
