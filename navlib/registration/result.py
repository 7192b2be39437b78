"""What a registration returns."""

from collections.abc import Callable
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, overload

import numpy as np
from numpy.typing import ArrayLike

from navlib._runtime.blas import one_blas_thread
from navlib.arrays import Floats
from navlib.errors import NavlibError
from navlib.io.arguments import checked_point, checked_points, is_mesh
from navlib.io.files import FilePath
from navlib.model.organ import Organ, checked_organ
from navlib.registration.capture import Capture
from navlib.registration.clearance import Clearance, measure_clearance
from navlib.registration.completing import Completion
from navlib.registration.trust import Diagnostics, diagnose, distrust
from navlib.registration.uncertainty import NextView, Uncertainty
from navlib.transform.warp import Warp

if TYPE_CHECKING:
    import pyvista as pv


@dataclass(frozen=True, eq=False, repr=False)
class Registration:
    """Where the organ is now, and how sure that is. Points given are the model's; all is in millimetres and LPS."""

    reason: str  # why the result is not trusted and what to do; empty if it is trusted
    diagnostics: Diagnostics
    landmark_residuals: Floats  # from each warped model landmark to its partner
    uncertainty: Uncertainty
    completion: Completion | None = None  # what the completer guessed, if one was used
    given: Capture | None = None  # the points that the fit used, and the hints
    method: str = "elastic"
    completer: str = "none"

    @classmethod
    def judged(cls, uncertainty: Uncertainty, landmarks: Floats, anchored: bool = False) -> "Registration":
        """The result of a fit, trusted or not."""
        residuals = np.zeros(0)
        if len(landmarks):
            residuals = np.linalg.norm(uncertainty.warp.forward(landmarks[:, 0]) - landmarks[:, 1], axis=1)
        diagnostics = diagnose(uncertainty)
        return cls(distrust(diagnostics, landmarks, residuals, anchored), diagnostics, residuals, uncertainty)

    @classmethod
    def load(cls, path: FilePath, organ: Organ | None = None) -> "Registration":
        """Read a file that `save` wrote, or the folder of `navlib register`. `organ` is for one saved without it."""
        from navlib.registration.saving import read_result

        return read_result(path, None if organ is None else checked_organ(organ))

    def save(self, path: FilePath, *, organ: bool = True) -> None:
        """Write one file, by convention *.result. Many results of one organ can each leave it out."""
        from navlib.registration.saving import write_result

        write_result(path, self, organ)

    def __repr__(self) -> str:
        verdict = "trusted" if self.trusted else f"UNTRUSTED: {self.reason}"
        return f"<Registration, expected error {self.diagnostics.expected_error:.1f} mm, {verdict}>"

    @property
    def trusted(self) -> bool:
        return not self.reason

    @property
    def organ(self) -> Organ:
        return self.uncertainty.organ

    @property
    def capture(self) -> Floats | None:
        """The captured points that the fit used."""
        return self.given.points if self.given else None

    @property
    def rigid(self) -> Floats:
        """The 4x4 matrix, model to patient, that comes closest to `warp` through the organ."""
        return self._warp.pose.copy()

    @cached_property
    def surface(self) -> "pv.PolyData":
        """The whole deformed organ."""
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
        """Move points, or a copy of a mesh, from the model to the patient."""
        return _move(geometry, self._warp.forward)

    @overload
    def unwarp(self, geometry: "pv.DataSet") -> Any: ...
    @overload
    def unwarp(self, geometry: ArrayLike) -> Floats: ...
    def unwarp(self, geometry: Any) -> Any:
        """Move points, or a copy of a mesh, from the patient to the model: the inverse of `warp`."""
        return _move(geometry, self._warp.inverse)

    @one_blas_thread()
    def covariance(self, points: "ArrayLike | pv.DataSet") -> Floats:
        """(..., 3, 3) of each warped point's error, in mm^2 and the patient's frame."""
        points = checked_points(points)
        return self.uncertainty.covariance(points.reshape(-1, 3)).reshape(*points.shape, 3)

    @one_blas_thread()
    def error_radius(self, points: "ArrayLike | pv.DataSet") -> Floats:
        """The distance from each warped point within which the truth lies, 95 times in 100."""
        points = checked_points(points)
        return self.uncertainty.radius(points.reshape(-1, 3)).reshape(points.shape[:-1])

    def clearance(self, tip: ArrayLike, structure: "ArrayLike | pv.DataSet") -> Clearance:
        """How far an instrument's tip, in the patient's frame, is from a tumour or vessel of the model."""
        return measure_clearance(checked_point(tip, "tip"), structure, self._warp.forward, self.error_radius)

    @one_blas_thread()
    def next_view(self, targets: "ArrayLike | pv.DataSet | None" = None) -> NextView | None:
        """The unseen patch that would most help these targets, or the whole organ. None if all has been seen."""
        points = self.organ.probes if targets is None else checked_points(targets, "targets").reshape(-1, 3)
        if not len(points):
            raise NavlibError("There are no targets. Give some, or none at all for the whole organ.")
        return self.uncertainty.next_view(points)

    def export_rigid(self, path: FilePath) -> None:
        """Write `rigid` as an ITK .tfm file. An untrusted result is exported only to names that start UNTRUSTED_."""
        from navlib.transform import exports

        exports.write_rigid(self, path)

    def export_field(self, path: FilePath) -> None:
        """Write `unwarp` for ITK: a displacement field (.nrrd), or the rigid part and a field of the rest (.h5)."""
        from navlib.transform import exports

        exports.write_field(self, path)

    def export_image(self, image: FilePath, path: FilePath, *, like: FilePath | None = None) -> None:
        """Resample a pre-operative scan or label map into the patient: on its own grid, moved, or on that of `like`."""
        from navlib.transform import exports

        exports.write_image(self, image, path, like)

    def summary(self) -> dict[str, Any]:
        """The verdict and its figures, ready for JSON."""
        return {
            "trusted": self.trusted,
            "reason": self.reason,
            "method": self.method,
            "completer": self.completer,
            "rigid": self.rigid.tolist(),
            "diagnostics": asdict(self.diagnostics),
            "landmark_residuals": self.landmark_residuals.tolist(),
        }

    @cached_property
    @one_blas_thread()
    def _warp(self) -> Warp:
        return self.uncertainty.warp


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
