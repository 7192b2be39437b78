"""The elastic fit as a completer. It needs no training and no torch."""

from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import ArrayLike

from navlib import ops, poses
from navlib.arrays import Floats
from navlib.completion.pose_search import search_or_refuse
from navlib.errors import NavlibError
from navlib.io.clouds import read_cloud
from navlib.io.files import FilePath
from navlib.model.modes import PATCH_COUNT
from navlib.model.organ import Organ, checked_organ
from navlib.model.samples import SAMPLE_COUNT
from navlib.registration.completing import Completion
from navlib.registration.result import Registration
from navlib.simulation.lattice import weighted_rows
from navlib.transform.warp import Warp

COUNT = 8192
_NEAR_PATCHES: WeakKeyDictionary[Organ, dict[int, Any]] = WeakKeyDictionary()  # the interpolations, by count


class ElasticCompleter:
    """The deformable registration as a completer. It needs no training and no torch.

    Args:
        organ: The prepared pre-operative model.
        count: How many evenly spread points of its surface to return, up to 10,000.

    Example:
        >>> whole = ElasticCompleter(organ).complete(cloud)
    """

    def __init__(self, organ: Organ, count: int = COUNT) -> None:
        if not 1 <= count <= SAMPLE_COUNT:
            raise NavlibError(f"A `count` of {count} is out of range. Ask for 1 to {SAMPLE_COUNT:,} points.")
        self.organ, self.count = checked_organ(organ), count

    def complete(self, cloud: FilePath | ArrayLike) -> Floats:
        """Register the organ to a partial point cloud, in any pose, and return its whole deformed surface.

        Args:
            cloud: (n, 3) points in mm, or their file.

        Returns:
            (count, 3) points, in mm and in the cloud's frame.

        Raises:
            UntrustedError: The registration is not trusted.

        Example:
            >>> whole = ElasticCompleter(organ).complete("capture.ply")
        """
        way_round = "call from_fit(navlib.register(organ, cloud))"
        return self.from_fit(search_or_refuse(self.organ, read_cloud(cloud), way_round))

    def completion(self, result: Registration, cloud: Floats) -> Completion:
        """The completion that `register` asks for: the fitted surface, with the errors that the fit expects.

        Args:
            result: The elastic fit of the capture, trusted or not.
            cloud: (n, 3) captured points, in the patient's frame.

        Example:
            >>> guess = ElasticCompleter(organ).completion(result, result.capture)
        """
        organ = result.organ
        errors = np.sqrt(result.covariance(organ.samples.points[:PATCH_COUNT]).trace(axis1=1, axis2=2))
        return whole_surface(organ, result.transform, errors, self.count)

    def from_fit(self, result: Registration) -> Floats:
        """The whole deformed surface of a registration that is already made, as (count, 3) points.

        Args:
            result: The registration, trusted or not.

        Example:
            >>> whole = ElasticCompleter(organ).from_fit(navlib.register(organ, cloud))
        """
        return result.warp(result.organ.samples.points[: self.count])


def whole_surface(organ: Organ, warp: Warp, patch_errors: Floats, count: int = COUNT) -> Completion:
    """Evenly spread points of the warped surface. Each takes its error from the nearest patches' centres."""
    origins, known = organ.samples.points[:count], _NEAR_PATCHES.setdefault(organ, {})
    if count not in known:
        distances, nearest = ops.knn(origins, organ.samples.points[:PATCH_COUNT], 3)
        shares = 1 / (distances**2 + 1)
        known[count] = (
            weighted_rows(shares / shares.sum(axis=1, keepdims=True), nearest, PATCH_COUNT),
            organ.lattice.interpolation(origins),
        )
    from_patches, from_nodes = known[count]
    return Completion(
        poses.apply(warp.pose, origins + from_nodes @ warp.displacements), from_patches @ patch_errors, origins
    )
