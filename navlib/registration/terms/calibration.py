"""The sensor's own errors, as unknowns of the surface term.

A captured point y of view v, seen from c at the angle θ to the optical axis, is corrected to

    y' = Tᵥ (c + (y - c) exp(-scale + bowing ln cos θ))

and a stylus's tip may lie a constant offset outside the surface. Most sensors are calibrated and a few are far off,
so each of the three numbers has a prior of two Gaussians. The views' corrections Tᵥ share one learned variance.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from navlib import poses
from navlib.arrays import Floats, Indices
from navlib.registration.capture import Capture
from navlib.registration.state import TWIST, State
from navlib.registration.term import NormalEquations
from navlib.registration.terms.correspondence import Matches

SCALE, BOWING, OFFSET, VIEWS = "scale", "bowing", "offset", "views"
MOST_VIEWS = 12  # more are corrected in groups of consecutive ones
VIEW_DEVIATIONS = np.repeat([0.01, 1.5], 3)  # radians and mm: an optical tracker with its hand-eye calibration
RANGE_BOWING = 0.5  # from which an image is taken to hold ranges
VIEW_FREEDOM = 3.0


class Mixture(NamedTuple):
    """A prior of two zero-mean Gaussians."""

    usual: float
    faulty: float
    fault_rate: float

    def equivalent_deviation(self, estimate: float, variance: float) -> float:
        """That of the one Gaussian that gives the same posterior mean, for this likelihood."""
        priors = np.array([self.usual, self.faulty]) ** 2
        logs = (
            np.log([1 - self.fault_rate, self.fault_rate])
            - (np.log(priors + variance) + estimate**2 / (priors + variance)) / 2
        )
        odds = np.exp(logs - logs.max())
        gain = odds @ (priors / (priors + variance)) / odds.sum()
        return float(np.sqrt(variance * gain / (1 - gain)))


PRIORS = {SCALE: Mixture(0.008, 0.04, 0.15), BOWING: Mixture(0.05, 0.5, 0.05), OFFSET: Mixture(0.3, 2.5, 0.2)}
USUAL_DEPTH_ERROR_MM = 1.0
# Without the camera's position a wrong scale can be noticed, but not undone.
UNPLACED_SCALE = Mixture(0.002, 0.06, 0.02)
# The surface overstates its information on these numbers less than on the shape, by these factors.
SHARPER = {SCALE: 2.0, BOWING: 2.0, OFFSET: 8.0}


@dataclass(frozen=True, eq=False)
class SensorModel:
    points: Floats
    rays: Floats  # from each point's camera, or from the capture's middle if that is unknown
    obliquities: Floats  # -ln cos θ
    views: Indices  # whose correction each point takes
    groups: Indices  # whose correction each of the capture's views takes
    pivots: Floats  # that each view turns about
    placed: bool  # whether the rays start at the cameras
    priors: Mapping[str, Mixture]
    deviations: Mapping[str, Floats]

    @classmethod
    def of(cls, capture: Capture, stylus: bool) -> "SensorModel":
        points, cameras = capture.points, capture.cameras
        views = np.zeros(len(points), int) if capture.views is None else capture.views
        origins, obliquities = np.broadcast_to(points.mean(axis=0), points.shape), np.zeros(len(points))
        placed, pixels = all(cameras) or capture.sensor is not None, all(camera and camera.width for camera in cameras)
        if all(cameras):
            frames = np.array([camera.camera_to_world for camera in cameras if camera])[views]
            origins = frames[:, :3, 3]
        elif capture.sensor is not None:
            origins = np.broadcast_to(capture.sensor, points.shape)
        rays = points - origins
        ranges = np.sqrt(np.vecdot(rays, rays))
        # A camera that is made to stand far off is calibrated to about as many millimetres as a near one.
        usual = min(PRIORS[SCALE].usual, USUAL_DEPTH_ERROR_MM / ranges.mean())
        priors = {SCALE: PRIORS[SCALE]._replace(usual=usual) if placed else UNPLACED_SCALE}
        if pixels:
            obliquities, priors[BOWING] = np.log(ranges / np.vecdot(rays, frames[:, :3, 2])), PRIORS[BOWING]
        elif stylus:
            priors = {OFFSET: PRIORS[OFFSET]}
        deviations = {name: np.array([prior.faulty]) for name, prior in priors.items()}

        count = min(len(cameras), MOST_VIEWS)
        groups = np.arange(len(cameras)) * count // len(cameras)
        views = groups[views]
        members = views == np.arange(count)[:, None]
        pivots = members @ (origins if all(cameras) else points) / members.sum(axis=1, keepdims=True).clip(1)
        if count > 1:
            deviations[VIEWS] = np.tile(2 * VIEW_DEVIATIONS, count)
        return cls(points, rays, obliquities, views, groups, pivots, placed, priors, deviations)

    def corrected(self, state: State) -> Floats:
        """The points, as the first hypothesis has them."""
        stretch = -state.block(SCALE, 1)[0]
        if BOWING in self.priors:
            stretch = stretch - state.block(BOWING, 1)[0] * self.obliquities
        points = self.points + self.rays * np.expm1(stretch)[:, None]
        if VIEWS not in self.deviations:
            return points
        motions = self.view_corrections(state)[self.views]
        return np.einsum("nij,nj->ni", motions[:, :3, :3], points) + motions[:, :3, 3]

    def view_corrections(self, state: State) -> Floats:
        twists = state.block(VIEWS, TWIST * len(self.pivots))[0].reshape(-1, TWIST)
        motions = poses.turned(twists, np.zeros(3))
        motions[:, :3, 3] += self.pivots - np.vecdot(motions[:, :3, :3], self.pivots[:, None])
        return motions

    def view_shifts(self, state: State) -> Floats:
        """(views, 3) how far each view's correction moves its middle."""
        if VIEWS not in self.deviations:
            return np.zeros((1, 3))
        members = self.views == np.arange(len(self.pivots))[:, None]
        middles = (members @ self.points / members.sum(axis=1, keepdims=True).clip(1))[:, None]
        return (poses.apply(self.view_corrections(state), middles) - middles)[members.any(axis=1), 0]

    def columns(self, state: State, matches: Matches, shares: Floats, rows: Indices, twists: Floats) -> Floats:
        """The Jacobian's columns for these unknowns, from each point's share of its row and the twist's columns."""
        rotation = state.poses[0, :3, :3]
        # Rays to the model, and not to the noisy points: or shrinking the capture would pass for a better fit.
        along = shares * (np.einsum("ij,ij->i", self.rays @ rotation, matches.normals[0]) - matches.residuals[0])
        slopes = {SCALE: along, BOWING: along * self.obliquities, OFFSET: shares}
        columns: list[Any] = [np.bincount(rows, slopes[name])[:, None] for name in self.priors]
        if VIEWS in self.deviations:
            # To move a view is to move the organ the other way.
            owners = np.empty(len(twists), int)
            owners[rows] = self.views
            arms = poses.apply_inverse(state.poses[0], self.pivots)[owners] - state.organ.centre
            placed = np.zeros((len(twists), len(self.pivots), TWIST))
            turns = twists[:, :3] - np.cross(arms, twists[:, 3:])
            placed[np.arange(len(twists)), owners] = -np.hstack([turns @ rotation.T, twists[:, 3:] @ rotation.T])
            columns.append(placed.reshape(len(twists), -1))
        return np.hstack(columns).astype(np.float32)

    def likelihood(self, name: str, equations: NormalEquations) -> tuple[float, float]:
        """What the data say of one of the three numbers without its prior: an estimate, and its variance."""
        (mean,), (variance,) = equations.marginal(name)
        unshrunk = 1 / max(1 - variance / self.deviations[name][0] ** 2, 1e-6)
        return float(mean * unshrunk), float(variance * unshrunk)

    def updated(self, equations: NormalEquations) -> "SensorModel":
        deviations = {}
        for name, prior in self.priors.items():
            estimate, variance = self.likelihood(name, equations)
            deviations[name] = np.array(
                [prior.equivalent_deviation(estimate, variance / SHARPER[name]) * SHARPER[name] ** 0.5]
            )
        if VIEWS in self.deviations:
            means, variances = equations.marginal(VIEWS)
            squares = (means**2 + variances).reshape(-1, 2, 3).sum(axis=(0, 2))
            shared = (squares + VIEW_FREEDOM * VIEW_DEVIATIONS[::3] ** 2) / (len(means) / 2 + VIEW_FREEDOM)
            deviations[VIEWS] = np.tile(np.repeat(np.sqrt(shared), 3), len(self.pivots))
        return replace(self, deviations=deviations)
