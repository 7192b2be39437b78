import numpy as np
import pytest
import pyvista as pv

import navlib
from navlib import poses
from navlib.simulation.sensors import Sensor, capture


def points(path):
    return np.array(pv.read(path).points, float)


def test_the_silicone_phantom_beats_the_best_published_error(data):
    folder = data / "opencas/phantom"
    organ = navlib.prepare(folder / "InitialLowResolutionVolumeModel.vtk")
    before, after = (points(folder / f"{state}ConfigurationMarkerPositions.vtk") for state in ("Initial", "Deformed"))
    scan, stereo = (
        navlib.register(organ, folder / name)
        for name in ("PartialDeformedSurfaceFromCT.stl", "partial-intra-auto2.stl")
    )
    assert np.linalg.norm(scan.warp(before) - after, axis=1).mean() < 3.5
    assert np.linalg.norm(stereo.warp(before) - after, axis=1).mean() < 11.0
    assert scan.trusted
    assert not stereo.trusted


@pytest.mark.parametrize(
    ("name", "label"),
    [
        ("patient/liver.vtk", None),
        ("awkward/VH_F_Liver.glb", None),
        ("awkward/3d-liver-model.obj", None),
        ("awkward/liver4.ply", None),
        ("awkward/LiverXSTet10.vtk", None),
        ("awkward/hepaticvessel_008_liver.nii.gz", None),
        ("awkward/example_seg_fast_force_split.nii.gz", 5),
    ],
)
def test_fault_matches_nowhere_a_real_segmentation_finds_itself_and_no_other_patient(data, case, name, label):
    organ = navlib.prepare(data / name, label=label)
    assert 1e6 < organ.solid.volume < 2.6e6
    seen = capture(organ.solid.vertices, organ.solid.faces, Sensor(), 0)
    moved = navlib.register(organ, seen.cloud).warp(organ.probes)
    assert np.linalg.norm(moved - poses.apply(seen.pose, organ.probes), axis=1).mean() < 1.5
    assert not navlib.register(organ, case.cloud).trusted
