"""The elastic fit as a completer. It needs no training and no torch."""

import numpy as np
from numpy.typing import ArrayLike

from navlib import ops
from navlib.arrays import Floats
from navlib.completion.template import Template
from navlib.errors import NavlibError
from navlib.io.clouds import read_cloud
from navlib.io.files import FilePath
from navlib.model.modes import PATCH_COUNT
from navlib.model.organ import Organ, checked_organ
from navlib.model.samples import SAMPLE_COUNT
from navlib.registration.completing import Completion
from navlib.registration.result import Registration
from navlib.transform.warp import Warp

COUNT = 8192


class ElasticCompleter:
    """Answers with `count` evenly spread points of the organ's surface, deformed to fit the cloud."""

    def __init__(self, organ: Organ, count: int = COUNT) -> None:
        if not 1 <= count <= SAMPLE_COUNT:
            raise NavlibError(f"A count of {count} is out of range. Ask for 1 to {SAMPLE_COUNT:,} points.")
        self.template, self.count = Template(checked_organ(organ)), count

    def complete(self, cloud: FilePath | ArrayLike) -> Floats:
        """The whole surface as (count, 3) points, in mm and in the cloud's frame."""
        way_round = "call from_fit(navlib.register(organ, cloud))"
        return self.from_fit(self.template.register_or_refuse(read_cloud(cloud), way_round))

    def completion(self, result: Registration, cloud: Floats) -> Completion:
        """The fitted surface, with the errors that the fit expects."""
        organ = result.organ
        errors = np.sqrt(result.covariance(organ.samples.points[:PATCH_COUNT]).trace(axis1=1, axis2=2))
        return whole_surface(organ, result.transform, errors, self.count)

    def from_fit(self, result: Registration) -> Floats:
        """The completion by a registration that is already made, trusted or not."""
        return result.warp(result.organ.samples.points[: self.count])


def whole_surface(organ: Organ, warp: Warp, patch_errors: Floats, count: int = COUNT) -> Completion:
    """Evenly spread points of the warped surface. Each takes its error from the nearest patches' centres."""
    origins = organ.samples.points[:count]
    distances, nearest = ops.knn(origins, organ.samples.points[:PATCH_COUNT], 3)
    shares = 1 / (distances**2 + 1)
    return Completion(warp.forward(origins), np.vecdot(shares, patch_errors[nearest]) / shares.sum(axis=1), origins)
