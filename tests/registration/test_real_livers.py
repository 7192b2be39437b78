from functools import cache

import numpy as np
import pytest
import pyvista as pv
from scipy.spatial.transform import Rotation

import navlib
from navlib import poses
from navlib.simulation.sensors import Sensor, capture
from navlib.simulation.simulator import Recipe, Simulator


def points(path):
    return np.array(pv.read(path).points, float)


@cache
def prepared(path):
    return navlib.prepare(path)


PHANTOM = (
    "phantom/InitialLowResolutionVolumeModel.vtk",
    "phantom/InitialConfigurationMarkerPositions.vtk",
    "phantom/DeformedConfigurationMarkerPositions.vtk",
)
IN_SILICO = ("insilico/initial-surface.stl", "insilico/initial-volume.vtk", "insilico/deformed-volume.vtk")


# The mean TRE in mm that docs/results.md publishes: from the files' common frame, and the worst of five random poses.
@pytest.mark.parametrize(
    ("files", "capture_file", "started", "any_pose", "trusted"),
    [
        (PHANTOM, "phantom/PartialDeformedSurfaceFromCT.stl", 2.90, 2.91, True),
        (PHANTOM, "phantom/partial-intra-auto2.stl", 9.02, 8.27, False),
        (IN_SILICO, "insilico/tgt.ply", 0.49, 0.48, True),
    ],
)
def test_opencas_errors_are_within_5_percent_of_the_published(data, files, capture_file, started, any_pose, trusted):
    model, *others = (data / "opencas" / name for name in (*files, capture_file))
    organ, (targets, truth, cloud) = prepared(model), map(points, others)

    def error(pose, **hints):
        result = navlib.register(organ, poses.apply(pose, cloud), **hints)
        assert result.trusted == trusted
        return np.linalg.norm(result.warp(targets) - poses.apply(pose, truth), axis=1).mean()

    def random_pose(seed):
        shift = np.random.default_rng(seed).uniform(-300, 300, 3)
        return poses.compose(Rotation.random(random_state=seed).as_matrix(), shift)

    assert error(np.eye(4), initial=np.eye(4)) < 1.05 * started
    assert max(error(random_pose(seed)) for seed in range(5)) < 1.05 * any_pose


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


@pytest.mark.parametrize("label", [1, 2], ids=["spleen", "kidney"])
def test_another_organ_beats_the_best_rigid_fit_with_no_setting(data, label):
    organ = navlib.prepare(data / "awkward/example_seg_fast_force_split.nii.gz", label=label)
    deformation = Simulator(organ.solid).deform(2, Recipe(size=(3 * organ.scale, 7 * organ.scale)))
    seen = capture(
        deformation.warp(organ.solid.vertices), organ.solid.faces, Sensor(0.35, noise=0.7), 2, deformation.front
    )
    result = navlib.register(organ, seen.cloud)
    errors = result.warp(organ.probes) - poses.apply(seen.pose, deformation.warp(organ.probes))
    assert organ.anatomy is None and result.trusted
    assert np.linalg.norm(errors, axis=1).mean() < deformation.size
