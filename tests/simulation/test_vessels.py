import numpy as np
import pytest
import pyvista as pv

from navlib.simulation.vessels import vessel_segment


def rims(mesh):
    edges = mesh.extract_feature_edges(feature_edges=False, manifold_edges=False, non_manifold_edges=False)
    return edges.connectivity()["RegionId"].max() + 1


@pytest.mark.parametrize("aneurysm", [False, True])
def test_segments_are_single_open_tubes_that_often_branch(aneurysm):
    ends = []
    for seed in range(12):
        vessel = vessel_segment(seed, aneurysm)
        mesh = pv.PolyData.from_regular_faces(vessel.vertices, vessel.faces)
        assert mesh.connectivity()["RegionId"].max() == 0
        assert 10 < np.ptp(vessel.vertices, axis=0).max() < 31
        assert (vessel.aneurysm.sum() > 100) if aneurysm else not vessel.aneurysm.any()
        corners = vessel.vertices[vessel.faces] - vessel.vertices.mean(axis=0)
        assert np.linalg.det(corners).sum() > 0
        ends.append(rims(mesh))
    assert min(ends) >= 1
    assert np.mean(np.array(ends) >= 3) > 0.4


def test_the_seed_decides_the_segment():
    np.testing.assert_array_equal(vessel_segment(3, True).vertices, vessel_segment(3, True).vertices)
    assert len(vessel_segment(3).vertices) != len(vessel_segment(4).vertices)
