"""Open3D's rigid methods. The cloud moves onto the model, since every point of a partial view has a partner there."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
import open3d as o3d

from navlib.arrays import Floats
from navlib.model.organ import Organ

REACHES_MM = (15.0, 6.0, 2.0)  # of ICP's pairs, stage by stage
COMPLETED_REACHES_MM = (30.0, 8.0)  # a whole organ cannot slide away, and its lobes should count
ICP_STEPS = 30
ICP_POINTS = 2_000
VOXEL_MM = 7.0
NORMAL_MM = 18.0
FEATURE_MM = 40.0
MATCH_MM = 9.0
DRAWS = 100_000

_peer: Any = o3d.pipelines.registration
_lock = threading.Lock()
_described_organs: WeakKeyDictionary[Organ, tuple[Any, Any]] = WeakKeyDictionary()


@contextmanager
def repeatable() -> Iterator[None]:
    """One caller on one thread, from one seed: Open3D's generator and thread limit are the whole process's."""
    with _lock, o3d.utility.VerbosityContextManager(o3d.utility.VerbosityLevel.Error):
        threads = o3d.utility.get_max_threads()
        o3d.utility.set_max_threads(1)
        o3d.utility.random.seed(0)
        try:
            yield
        finally:
            o3d.utility.set_max_threads(threads)


def icp(organ: Organ, points: Floats, start: Floats, completed: bool = False) -> Floats:
    """The pose, model to patient, by point-to-plane ICP with Tukey's weights."""
    cloud, model = _cloud(points[:: len(points) // ICP_POINTS + 1]), _cloud(organ.samples.points, organ.samples.normals)
    to_model, limits = np.linalg.inv(start), _peer.ICPConvergenceCriteria(1e-4, 1e-3, ICP_STEPS)
    for reach in COMPLETED_REACHES_MM if completed else REACHES_MM:
        estimation = _peer.TransformationEstimationPointToPlane(_peer.TukeyLoss(reach))
        to_model = _peer.registration_icp(cloud, model, reach, to_model, estimation, limits).transformation
    return np.linalg.inv(to_model)


def ransac(organ: Organ, points: Floats) -> Floats:
    """A rough pose, model to patient, from FPFH features and no start."""
    (cloud, features), (model, model_features) = _described(points), described_organ(organ)
    checks = [_peer.CorrespondenceCheckerBasedOnEdgeLength(0.9), _peer.CorrespondenceCheckerBasedOnDistance(MATCH_MM)]
    found = _peer.registration_ransac_based_on_feature_matching(
        *(cloud, model, features, model_features),
        mutual_filter=False,
        max_correspondence_distance=MATCH_MM,
        estimation_method=_peer.TransformationEstimationPointToPoint(),
        checkers=checks,
        criteria=_peer.RANSACConvergenceCriteria(DRAWS, 0.999),
    )
    return np.linalg.inv(found.transformation)


def described_organ(organ: Organ) -> tuple[Any, Any]:
    """The model's points and features, worked out once."""
    if organ not in _described_organs:
        _described_organs[organ] = _described(organ.solid.vertices)
    return _described_organs[organ]


def _described(points: Floats) -> tuple[Any, Any]:
    cloud = _cloud(points).voxel_down_sample(VOXEL_MM)
    cloud.estimate_normals(o3d.geometry.KDTreeSearchParamHybrid(NORMAL_MM, 50))
    # FPFH needs normals that agree between the clouds.
    cloud.orient_normals_towards_camera_location(cloud.get_center())
    return cloud, _peer.compute_fpfh_feature(cloud, o3d.geometry.KDTreeSearchParamHybrid(FEATURE_MM, 100))


def _cloud(points: Floats, normals: Floats | None = None) -> Any:
    cloud = o3d.geometry.PointCloud(o3d.utility.Vector3dVector(points.astype(float)))
    if normals is not None:
        cloud.normals = o3d.utility.Vector3dVector(normals.astype(float))
    return cloud
