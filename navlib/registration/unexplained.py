"""Surface that was captured near the organ, and that the fit leaves unexplained. It is evidence too."""

from dataclasses import dataclass

import numpy as np

from navlib import ops
from navlib.arrays import Floats, Indices
from navlib.registration.terms.surface import SurfaceReport

NEIGHBOURS = 6
SPARSEST = 4.0  # times the area that an inlier stands for: sparser points are strays
NEAR_MM = 40.0
APART_MM = 5.0
DEEP_MM = 8.0
MOST_POINTS = 1000


@dataclass(frozen=True, eq=False)
class Unexplained:
    """The outliers that lie as densely as a surface does."""

    regions: Indices  # the nearest to each
    heights: Floats  # above the fitted surface, in the lengths of a liver
    areas: Floats  # that each stands for, as a share of the organ's

    @classmethod
    def of(cls, surface: SurfaceReport) -> "Unexplained":
        organ, distances = surface.organ, np.sqrt(surface.squared_distances[0]) / surface.organ.scale
        outliers = np.flatnonzero(~surface.inliers[0] & (distances < NEAR_MM))
        if len(outliers) < NEIGHBOURS:
            return cls(outliers[:0], np.zeros(0), np.zeros(0))
        outliers = outliers[:: (stride := len(outliers) // MOST_POINTS + 1)]
        points = surface.points[outliers]
        areas = np.pi * ops.knn(points, points, NEIGHBOURS)[0][:, -1] ** 2 / NEIGHBOURS / organ.solid.area
        usual = stride * surface.seen.mean() / max(surface.inliers.sum(), 1)
        dense = outliers[areas < SPARSEST * usual]
        heights = np.copysign(distances, surface.residuals[0])[dense]
        return cls(surface.regions[0, dense], heights, areas[areas < SPARSEST * usual])

    @property
    def apart(self) -> float:
        """The area that lies well off the fitted surface, unlike a rough edge."""
        return float(self.areas[np.abs(self.heights) > APART_MM].sum())

    @property
    def buried(self) -> float:
        """The area that lies deep in the tissue, where no sensor sees unless the organ is cut."""
        return float(self.areas[self.heights < -DEEP_MM].sum())
