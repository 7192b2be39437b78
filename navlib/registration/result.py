"""What a registration returns."""

from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, overload

import numpy as np
from numpy.typing import ArrayLike

from navlib._runtime.blas import one_blas_thread
from navlib.arrays import Floats, Mask
from navlib.errors import NavlibError
from navlib.io.arguments import checked_point, checked_points, is_mesh
from navlib.io.files import FilePath
from navlib.model.organ import Organ, checked_organ
from navlib.registration import saving
from navlib.registration.capture import Capture
from navlib.registration.clearance import Clearance, measure_clearance
from navlib.registration.completing import Completion
from navlib.registration.diagnostics import Diagnostics, diagnose, strain
from navlib.registration.fitting import Ranking
from navlib.registration.next_view import NextView, next_view
from navlib.registration.optimiser import Solution
from navlib.registration.posterior import Posterior, error_radius
from navlib.registration.problem import Problem
from navlib.registration.settings import Level, Settings
from navlib.registration.term import Linearisation, Report
from navlib.registration.terms.surface import SurfaceTerm, surface_report
from navlib.registration.trust import distrust, notes
from navlib.registration.unexplained import Unexplained
from navlib.transform.exports import Exporter
from navlib.transform.warp import Warp

if TYPE_CHECKING:
    import pyvista as pv

VOUCHED_MM = 10.0  # the usual margin of a resection
_ORIGINAL = "navlib_original"  # on a warped mesh, the model's mesh that it came from


@dataclass(frozen=True, eq=False, repr=False)
class Registration:
    """Where the organ is now, and how sure that is. Points given are the model's; all is in millimetres and LPS.

    In an `if`, a result is true only if it is trusted.

    Attributes:
        organ: The organ that was registered.
        reason: Why the result is not trusted, and what to do about it. Empty if it is trusted.
        diagnostics: The figures that the verdict rests on.
        reports: Each term's `Report` by name, such as "surface" and "landmarks".
        view_corrections: (views, 4, 4) the motion, in the patient's frame, that made each view agree with the rest.
        landmark_residuals: How far each warped landmark is from its partner: the fiducial registration error (FRE).
        given: The captured `points` that the fit used, with the hints `initial`, `sensor` and `landmarks`.
        completion: The completer's `Completion`, or `None`.
        method: The name of the method that was used.
        completer: The name of the completer that was used.

    Example:
        >>> result = navlib.register(organ, cloud)
        >>> if result.trusted:
        ...     positions, radii = result.warp(targets), result.error_radius(targets)
    """

    organ: Organ
    transform: Warp
    posterior: Posterior
    reason: str
    diagnostics: Diagnostics
    reports: Mapping[str, Report]
    view_corrections: Floats
    landmark_residuals: Floats = field(default_factory=lambda: np.zeros(0))
    given: Capture | None = None
    completion: Completion | None = None
    method: str = "elastic"
    completer: str = "none"

    @classmethod
    def of(
        cls,
        problem: Problem,
        solution: Solution,
        ranking: Ranking,
        least_widening: Floats | float = 0.0,
        shift: float = 0.0,
    ) -> "Registration":
        """The result of a deformable fit, trusted or not. The sensor may have moved all of it by `shift` mm."""
        transform, unexplained = solution.state.transform(), Unexplained.of(surface_report(solution.linearisations))
        posterior = Posterior.of(solution, ranking, unexplained, transform, problem.settings, least_widening)
        posterior = replace(posterior, blur=float(np.hypot(posterior.blur, shift / np.sqrt(3))))
        expected_error = posterior.expected_error(transform)
        diagnostics = diagnose(solution, ranking, unexplained, transform.displacements, expected_error)
        surface = solution.terms["surface"]
        assert isinstance(surface, SurfaceTerm)
        corrections = surface.sensor.view_corrections(solution.state)[surface.sensor.groups]
        reports = _first_rows(solution.linearisations)
        result = cls(problem.organ, transform, posterior, "", diagnostics, reports, corrections, given=problem.capture)
        return result._judged(problem.settings)

    def with_transform(self, transform: Warp, problem: Problem) -> "Registration":
        """Another answer in place of the fit's. The other terms report on it anew, and it gets its own verdict."""
        reports = dict(self.reports)
        if reporting := [term for term in problem.other_terms if term.name in reports]:
            state = self.posterior.state_at(transform).freed(None)
            level = Level(problem.settings.kernel_scale)
            reports |= _first_rows({term.name: term.linearise(state, level) for term in reporting})
        diagnostics = replace(
            self.diagnostics,
            expected_error=self.posterior.expected_error(transform),
            strain=max(self.diagnostics.strain, strain(self.organ, transform.displacements)),
        )
        return replace(self, transform=transform, diagnostics=diagnostics, reports=reports)._judged(problem.settings)

    def _judged(self, settings: Settings) -> "Registration":
        pairs = self.given.landmarks if self.given else np.empty((0, 2, 3))
        misses = self.transform.forward(pairs[:, 0]) - pairs[:, 1] if len(pairs) else pairs[:, 0]
        reason = distrust(self.diagnostics, self.reports.values(), settings)
        return replace(self, reason=reason, landmark_residuals=np.linalg.norm(misses, axis=1))

    @classmethod
    def load(cls, path: FilePath, organ: Organ | None = None) -> "Registration":
        """Read a result.

        Args:
            path: A file that `save` wrote, or the folder of `navlib register`.
            organ: The organ, for a result that was saved without it.
        """
        return cls(**saving.read_result(path, None if organ is None else checked_organ(organ)))

    def save(self, path: FilePath, *, organ: bool = True) -> None:
        """Write one file, by convention *.result.

        Args:
            path: Where to write it.
            organ: Whether to store the organ too. Many results of one organ can each leave it out.
        """
        saving.write_result(path, vars(self), organ)

    def __bool__(self) -> bool:
        return self.trusted

    def __repr__(self) -> str:
        verdict = "trusted" if self.trusted else f"UNTRUSTED: {self.reason}"
        return f"<Registration, expected error {self.diagnostics.expected_error:.1f} mm, {verdict}>"

    @property
    def trusted(self) -> bool:
        """Whether the result may be relied on. If not, `reason` says why."""
        return not self.reason

    @property
    def notes(self) -> list[str]:
        """The sensor's errors that were found and corrected, as sentences."""
        return notes(self.diagnostics)

    @property
    def unknowns(self) -> dict[str, Floats]:
        """The fitted values of the blocks that terms brought, by name."""
        return {name: block[0].copy() for name, block in self.posterior.state.blocks.items()}

    @property
    def capture(self) -> Floats | None:
        """The captured points that the fit used."""
        return self.given.points if self.given else None

    @property
    def rigid(self) -> Floats:
        """The 4x4 matrix, model to patient, that comes closest to `warp` through the organ."""
        return self.transform.pose.copy()

    @cached_property
    def surface(self) -> "pv.PolyData":
        """The whole deformed organ, as a PyVista mesh."""
        return self.warp(self.organ.surface)

    @cached_property
    def structures(self) -> "dict[str, pv.PolyData]":
        """The organ's tumours, vessels and points by name, in the patient's frame."""
        return {name: self.warp(mesh) for name, mesh in self.organ.structures.items()}

    @overload
    def warp(self, geometry: "pv.DataSet") -> Any: ...
    @overload
    def warp(self, geometry: ArrayLike) -> Floats: ...
    def warp(self, geometry: Any) -> Any:
        """Move points, or a copy of a mesh, from the model to the patient.

        Args:
            geometry: One point, an array with x, y and z along its last axis, or a PyVista mesh.
        """
        moved = _move(geometry, self.transform.forward)
        if is_mesh(moved):
            import pyvista as pv

            pv.set_new_attribute(moved, _ORIGINAL, geometry)
        return moved

    @overload
    def unwarp(self, geometry: "pv.DataSet") -> Any: ...
    @overload
    def unwarp(self, geometry: ArrayLike) -> Floats: ...
    def unwarp(self, geometry: Any) -> Any:
        """Move points, or a copy of a mesh, from the patient to the model: the inverse of `warp`.

        Args:
            geometry: One point, an array with x, y and z along its last axis, or a PyVista mesh.
        """
        return _move(geometry, self.transform.inverse)

    @one_blas_thread()
    def covariance(self, points: "ArrayLike | pv.DataSet") -> Floats:
        """(..., 3, 3) of each warped point's error, in mm² and the patient's frame.

        Args:
            points: Points of the model, or a mesh.
        """
        points = checked_points(_in_model(points))
        return self.posterior.covariance(self.transform, points.reshape(-1, 3)).reshape(*points.shape, 3)

    def error_radius(self, points: "ArrayLike | pv.DataSet") -> Floats:
        """The distance from each warped point within which the truth lies 95 times in 100: a bound on its TRE.

        It grows outside the organ, and is infinite from 20 mm outside a liver.

        Args:
            points: Points of the model, or a mesh.
        """
        return np.asarray(error_radius(self.covariance(points)))

    def vouches_for(self, points: "ArrayLike | pv.DataSet", within: float = VOUCHED_MM) -> Mask:
        """Which targets may be relied on: the result is trusted, and their error radii are no more than `within`.

        Args:
            points: Points of the model, or a mesh.
            within: The largest error radius that is of use, in mm.
        """
        return (self.error_radius(points) <= within) & self.trusted

    def clearance(self, tip: ArrayLike, structure: "str | ArrayLike | pv.DataSet") -> Clearance:
        """How far an instrument's tip is from a tumour or a vessel.

        Args:
            tip: One point in the patient's frame.
            structure: The name of a stored structure, a mesh or points in the model's frame, or a mesh that a result
                has warped.

        Returns:
            The signed `distance`, which is negative inside; its 95% `bound`; and the structure's `nearest` point.
        """
        if isinstance(structure, str):
            if structure not in (stored := self.organ.stored_structures):
                raise NavlibError(
                    f"The organ has no structure named {structure!r}. It has: {', '.join(stored) or 'none'}."
                )
            structure = stored[structure].mesh()
        return measure_clearance(
            checked_point(tip, "tip"), _in_model(structure), self.transform.forward, self.error_radius
        )

    @one_blas_thread()
    def next_view(self, targets: "ArrayLike | pv.DataSet | None" = None) -> NextView | None:
        """The unseen patch whose capture would cut the uncertainty most.

        Args:
            targets: The points of the model that matter. By default, the whole organ.

        Returns:
            A dict with `centre`, `normal`, `radius`, `expected_error_now` and `expected_error_after`, or `None` if
            all has been seen.
        """
        points = self.organ.probes if targets is None else checked_points(_in_model(targets), "targets").reshape(-1, 3)
        if not len(points):
            raise NavlibError("There are no targets. Give some, or none at all for the whole organ.")
        return next_view(self.posterior, self.transform, points, own_method=self.method == "elastic")

    def export_rigid(self, path: FilePath) -> None:
        """Write `rigid` for ITK and 3D Slicer.

        Args:
            path: A .tfm file. Like every export of an untrusted result, its name must then start with UNTRUSTED_.
        """
        self._exporter.write_rigid(path)

    def export_field(self, path: FilePath) -> None:
        """Write `unwarp` for ITK and 3D Slicer.

        Args:
            path: A .nrrd file for a displacement field, or a .h5 file for the rigid part and a field of the rest.
        """
        self._exporter.write_field(path)

    def export_image(self, image: FilePath, path: FilePath, *, like: FilePath | None = None) -> None:
        """Resample a pre-operative scan or label map into the patient.

        Args:
            image: The scan or label map, in the model's frame.
            path: The image to write.
            like: An image whose grid to use. By default it is the scan's own grid, moved.
        """
        self._exporter.write_image(image, path, like)

    def summary(self) -> dict[str, Any]:
        """The verdict and its figures, ready for JSON."""
        return {
            "trusted": self.trusted,
            "reason": self.reason,
            "notes": self.notes,
            "method": self.method,
            "completer": self.completer,
            "rigid": self.rigid.tolist(),
            "diagnostics": asdict(self.diagnostics),
            "landmark_residuals": self.landmark_residuals.tolist(),
        }

    @property
    def _exporter(self) -> Exporter:
        return Exporter(self.organ, self.transform, self.reason, self.method)


def checked_result(result: object) -> Registration:
    if not isinstance(result, Registration):
        raise NavlibError(
            f"The result is a {type(result).__name__}. Give what navlib.register or navlib.Registration.load returns."
        )
    return result


def _first_rows(linearisations: Mapping[str, Linearisation]) -> dict[str, Report]:
    reports = {name: part.report for name, part in linearisations.items() if part.report}
    return {name: Report(each.residuals[0], each.inliers[0], each.reason) for name, each in reports.items()}


def _in_model(geometry: Any) -> Any:
    """A warped mesh stands for the model's, which must not be warped twice."""
    return getattr(geometry, _ORIGINAL, geometry)


def _move(geometry: Any, move: Callable[[Floats], Floats]) -> Any:
    points = checked_points(geometry)
    moved = move(points.reshape(-1, 3)).reshape(points.shape)
    if not is_mesh(geometry):
        return moved
    import pyvista as pv

    regular = isinstance(geometry, pv.ImageData | pv.RectilinearGrid)
    mesh = geometry.cast_to_structured_grid() if regular else geometry.copy()
    mesh.points = moved
    for data in (mesh.point_data, mesh.cell_data):
        if data.active_normals_name:
            data.remove(data.active_normals_name)  # they would point the old way
    return mesh
