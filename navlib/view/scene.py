"""What there is to see of one result, as arrays in the patient's frame."""

from collections.abc import Callable
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from navlib import poses
from navlib.arrays import Floats, Indices
from navlib.errors import NavlibError
from navlib.io.clouds import read_cloud
from navlib.registration.capture import thin
from navlib.registration.result import Registration
from navlib.view import style
from navlib.view.anatomy import anatomy_parts
from navlib.view.parts import DrawnModel, Part

Truth = Callable[[Floats], Floats]  # where points of the model really are in the patient

PREOPERATIVE, RIGID, DEFORMED = 0.0, 1.0, 2.0
DRAWN_POINTS = 6_000
CHI_95 = 2.7955  # the length that a standard normal vector in three dimensions stays within, 95 times in 100
SPARE_SITES = 12


class Scene:
    """The geometry to draw for one result. Without a result it is the model alone, where it was scanned."""

    def __init__(
        self,
        model: DrawnModel,
        result: Registration | None,
        capture: ArrayLike | None = None,
        truth: Truth | None = None,
    ) -> None:
        self.model, self.result, self.truth = model, result, truth
        if result is not None and not np.array_equal(result.organ.lattice.nodes, model.organ.lattice.nodes):
            raise NavlibError("These results are of different organs. View each organ's results on their own.")
        if capture is None:
            self.capture = (
                np.empty((0, 3)) if result is None or result.capture is None else result.capture.astype(float)
            )
        else:
            self.capture = thin(read_cloud(capture), DRAWN_POINTS)
        self._warped: dict[Part, Floats] = {}
        self._residuals: dict[float, Floats] = {}

    def place(self, part: Part, stage: float) -> Floats:
        """A part's vertices, at any stage from PREOPERATIVE through RIGID to DEFORMED."""
        if self.result is None:
            return part.vertices
        if stage < RIGID:
            from scipy.spatial.transform import Rotation

            # The scanner's origin means nothing in theatre, so the model starts centred where it ends, and only turns.
            pose, centre = self.result.rigid, self.model.organ.centre
            turn = Rotation.from_rotvec(stage * Rotation.from_matrix(pose[:3, :3]).as_rotvec())
            return turn.apply(part.vertices - centre) + poses.apply(pose, centre)
        if part not in self._warped:
            self._warped[part] = self.result.warp(part.vertices)
        return (DEFORMED - stage) * poses.apply(self.result.rigid, part.vertices) + (stage - RIGID) * self._warped[part]

    def residuals(self, stage: float) -> Floats:
        """The distance from each captured point to the organ's surface as it is drawn at this stage."""
        if not len(self.capture):
            return np.empty(0)
        if stage not in self._residuals:
            surface = self.model.surface
            self._residuals = {kept: found for kept, found in self._residuals.items() if kept in (RIGID, DEFORMED)}
            self._residuals[stage] = _surface_distances(self.capture, self.place(surface, stage), surface.cells)
        return self._residuals[stage]

    def caption(self, stage: float) -> str:
        residuals = self.residuals(stage)
        return f"median residual {np.median(residuals):.1f} mm" if len(residuals) and stage >= RIGID else ""

    @cached_property
    def anatomy(self) -> list[Part]:
        return anatomy_parts(self.model.organ)

    @cached_property
    def radii(self) -> Floats:
        """The 95% error radius at each vertex of the organ."""
        assert self.result is not None
        return self.result.error_radius(self.model.surface.vertices)

    @cached_property
    def ellipsoids(self) -> tuple[Floats, Floats]:
        """Centres, and the matrices that take a unit sphere to each 95% region: of the sites, or through the organ."""
        assert self.result is not None
        names, points = self.model.sites
        points = points if names else self.model.organ.probes[:SPARE_SITES]
        covariances = self.result.covariance(points)
        bounded = np.isfinite(covariances).all(axis=(1, 2))
        points, (variances, axes) = points[bounded], np.linalg.eigh(covariances[bounded])
        return self.result.warp(points), CHI_95 * axes * np.sqrt(variances)[:, None] @ axes.mT

    @cached_property
    def labels(self) -> list[tuple[str, Floats]]:
        """Each site's name, with its 95% error radius if that can be relied on, and its place."""
        names, points = self.model.sites
        if not names or self.result is None:
            return list(zip(names, points, strict=True))
        if self.result.trusted:
            bounds = (
                f"±{radius:.1f} mm" if radius < np.inf else "no bound" for radius in self.result.error_radius(points)
            )
            names = [f"{name} ({bound})" for name, bound in zip(names, bounds, strict=True)]
        return list(zip(names, self.result.warp(points), strict=True))

    @property
    def completion_scale(self) -> style.Scale:
        return style.TRUE_ERROR if self.truth else style.EXPECTED_ERROR

    @cached_property
    def completion_errors(self) -> Floats:
        """Each completed point's distance from the true surface if that is known, or else its expected error."""
        assert self.result is not None and self.result.completion
        completion, surface = self.result.completion, self.model.surface
        if self.truth is None:
            return completion.errors
        return _surface_distances(completion.points, self.truth(surface.vertices), surface.cells)

    @cached_property
    def axes(self) -> Floats:
        """Rows that point right, up and at the eye, in a view that faces the capture with the head at the top."""
        rotation = self.result.rigid[:3, :3] if self.result is not None else np.eye(3)
        up, towards = rotation[:, 2], -rotation[:, 1]
        if len(self.capture):
            offset = np.median(self.capture, axis=0) - self.place(self.model.surface, RIGID).mean(axis=0)
            # Halfway between the capture and the level keeps the organ upright.
            towards = offset - 0.5 * (offset @ up) * up + 1e-3 * towards
        right = np.cross(up, towards)
        axes = np.array([right, np.cross(towards, right), towards])
        return axes / np.linalg.norm(axes, axis=1, keepdims=True)


def framed(points: Floats, axes: Floats, width: float, height: float) -> tuple[Floats, float]:
    """Where to look, and the pixels per mm, for the points to fill a pane."""
    seen = points @ axes.T
    low, high = seen.min(axis=0), seen.max(axis=0)
    return (low + high) / 2 @ axes, float(np.min(np.array([width, height]).clip(1) / (high - low)[:2].clip(1)))


def _surface_distances(points: Floats, vertices: Floats, faces: Indices) -> Floats:
    import igl

    return np.sqrt(igl.point_mesh_squared_distance(points.astype(float), vertices, faces.astype(np.int64))[0])
