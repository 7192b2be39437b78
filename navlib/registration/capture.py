"""The intra-operative point cloud and the hints, thinned to what the search and the fit need."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from navlib import ops
from navlib.arrays import Floats, Indices
from navlib.camera import Camera
from navlib.errors import NavlibError
from navlib.io import arguments
from navlib.io.clouds import Source, View, one_position, read_views
from navlib.io.conventions import MAX_MM
from navlib.simulation.sampling import unit

MIN_POINTS = 30
MAX_POINTS = 20_000_000
FIT_POINTS = 4_000
KEYPOINTS = 600
NEIGHBOURS = 10
NEIGHBOURHOOD_MM = 6.0
NEIGHBOURHOOD_SHARE = 0.2  # of the capture's RMS radius, for a small one
STRAY_SPACING = 2.2  # times the usual distance to the last neighbour
PACKING = 1.4  # the area around a keypoint, over its squared distance from the next
AREA_KEYPOINTS, STROKE_KEYPOINTS = 24, 300
STROKE_SHARE = 0.4
SAME_SIDE = 0.5  # the least cosine between a camera's direction and their mean
DENSE_POINTS = 2_000  # a capture with as many is taken for a camera's
RADIUS_LIMITS_MM = (3.0, 2_000.0)


@dataclass(frozen=True, eq=False)
class Capture:
    """Points and hints, in the patient's frame."""

    points: Floats
    sensor: Floats | None = None
    landmarks: Floats = field(default_factory=lambda: np.empty((0, 2, 3)))  # a model point and a patient point each
    initial: Floats | None = None
    cameras: tuple[Camera | None, ...] = (None,)  # one for each view
    views: Indices | None = None  # the view that each point came from, if there are several

    @classmethod
    def read(
        cls,
        source: Source,
        *,
        initial: ArrayLike | None = None,
        sensor: ArrayLike | None = None,
        landmarks: ArrayLike | None = None,
        units: str | None = None,
        space: str | None = None,
    ) -> "Capture":
        """From what a user gives, checked and thinned. A source with one camera brings its own `sensor`."""
        capture = cls.of_views(read_views(source, units=units, space=space))
        check_usable(capture.points, arguments.name_of(source, "The capture"))
        return replace(
            capture,
            sensor=capture.sensor if sensor is None else arguments.checked_point(sensor, "sensor"),
            landmarks=arguments.checked_landmarks(np.empty(0) if landmarks is None else landmarks),
            initial=None if initial is None else arguments.checked_pose(initial, "initial pose"),
        )

    @classmethod
    def of_views(cls, views: Sequence[View], count: int = FIT_POINTS) -> "Capture":
        """A fair sample of `count` points of all the views."""
        cloud = views[0].points if len(views) == 1 else np.concatenate([view.points for view in views])
        kept, ends = fair_sample(cloud, count), np.cumsum([len(view.points) for view in views])
        owners = np.searchsorted(ends, kept, side="right") if len(views) > 1 else None
        return cls(cloud[kept], one_position(views), cameras=tuple(view.camera for view in views), views=owners)

    @cached_property
    def viewpoint(self) -> Floats | None:
        """The sensor, or the cameras' mean position if they all look from much the same side."""
        if self.sensor is not None or not all(self.cameras):
            return self.sensor
        positions = np.array([camera.position for camera in self.cameras if camera])
        directions = unit(positions - self.points.mean(axis=0))
        return positions.mean(axis=0) if (directions @ unit(directions.mean(axis=0))).min() > SAME_SIDE else None

    @cached_property
    def keypoints(self) -> Floats:
        """The points denoised and without strays, in farthest-point order: any prefix covers the capture evenly."""
        distances, neighbours = ops.knn(self.points, self.points, NEIGHBOURS)
        reach = min(NEIGHBOURHOOD_MM, NEIGHBOURHOOD_SHARE * float(np.sqrt(self.points.var(axis=0).sum())))
        dense = distances[:, -1] <= max(STRAY_SPACING * np.median(distances[:, -1]), reach)
        close = (distances[dense] < reach).astype(float)
        smooth = (close[:, None] @ self.points[neighbours[dense]])[:, 0] / close.sum(axis=1, keepdims=True)
        return smooth[ops.farthest_points(smooth, min(KEYPOINTS, len(smooth)))]

    @cached_property
    def area(self) -> float:
        """Roughly, in mm²."""
        return self._area_of(AREA_KEYPOINTS)

    @cached_property
    def is_stylus(self) -> bool:
        """Whether the points are strokes or sparse touches, which cover far less at a fine scale than at a coarse."""
        return len(self.points) < DENSE_POINTS and self._area_of(STROKE_KEYPOINTS) < STROKE_SHARE * self.area

    def _area_of(self, count: int) -> float:
        """From how far apart this many keypoints lie."""
        first = self.keypoints[:count]
        return PACKING * len(first) * float(np.sum((first[:-1] - first[-1]) ** 2, axis=1).min(initial=1e6))


def thin(cloud: Floats, count: int = FIT_POINTS) -> Floats:
    """The points that `fair_sample` chooses."""
    return cloud[fair_sample(cloud, count)]


def fair_sample(cloud: Floats, count: int) -> Indices:
    """Which of the distinct points to keep. The choice depends neither on their pose nor on their order."""
    if len(cloud) > MAX_POINTS:
        raise NavlibError(f"The capture has {len(cloud):,} points. Thin it to at most {MAX_POINTS:,}.")
    if not len(cloud):
        return np.empty(0, int)
    if not -MAX_MM < cloud.min() <= cloud.max() < MAX_MM:  # some cameras mark a missing depth with a huge number
        valid = np.flatnonzero((np.abs(cloud) < MAX_MM).all(axis=1))
        return valid[fair_sample(cloud[valid], count)]
    offsets = cloud - np.full(len(cloud), 1 / len(cloud)) @ cloud
    order = np.argsort(np.einsum("ij,ij->i", offsets, offsets))
    # Others put every such pixel at the origin.
    cloud = cloud.take(order, axis=0)
    differs = cloud[1:] != cloud[:-1]
    distinct = order[np.r_[True, differs[:, 0] | differs[:, 1] | differs[:, 2]]]
    return distinct[np.linspace(0, len(distinct) - 1, min(count, len(distinct))).astype(int)]


def check_usable(points: Floats, name: str) -> None:
    """Refuse too few points, and a size that no view of an organ has."""
    if len(points) < MIN_POINTS:
        raise NavlibError(
            f"{name} has {len(points)} distinct, finite points. Capture at least {MIN_POINTS}, and better hundreds."
        )
    # Half may be a stylus at rest on one spot, and half may be a far background.
    median, most = np.quantile(np.linalg.norm(points - np.median(points, axis=0), axis=1), (0.5, 0.9))
    if most < RADIUS_LIMITS_MM[0] or median > RADIUS_LIMITS_MM[1]:
        raise NavlibError(
            f"{name} is about {2 * most:.3g} mm across, which is no view of an organ. If it is not in millimetres, "
            "state the capture's `units='m'`."
        )
