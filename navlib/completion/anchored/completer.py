"""Run a patient's anchored network. It needs no torch."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray

from navlib import ops
from navlib._runtime.blas import one_blas_thread
from navlib.arrays import Floats
from navlib.completion.anatomical.completer import expectations_of
from navlib.completion.anchored.moments import Moments
from navlib.completion.anchored.network import WIDTH, Body, Weights, initial_weights, predict
from navlib.completion.anchored.reading import Reading, read_fit
from navlib.completion.elastic import whole_surface
from navlib.errors import FileError, NavlibError, VersionError
from navlib.io.files import FilePath
from navlib.model import storage
from navlib.model.expectations import Expectations
from navlib.model.modes import MODE_COUNT, PATCH_COUNT
from navlib.model.organ import Organ, checked_organ
from navlib.registration.capture import Capture
from navlib.registration.completing import Completion
from navlib.registration.result import Registration

FORMAT = storage.Format("completer", 2, "navlib.completion.learn")
ANCHORS = 600
FOLLOWED = 2 / 3  # of the network's step: the best share under a kind of load that it never saw
Arrays = dict[str, NDArray[Any]]


class Validation(NamedTuple):
    """On simulations that training never saw. Errors are means over inner points, in mm.

    `without` is what `register` gives before learning, which for a liver is with its anatomical completer.
    """

    cases: int
    without: float
    with_completer: float
    least_gain: float  # the lower end of the 95% interval of the difference

    @property
    def gained(self) -> bool:
        return self.least_gain > 0

    def __str__(self) -> str:
        verdict = "`register` will use it" if self.gained else "That is no sure gain, so `register` will not use it"
        return (
            f"On {self.cases} held-out simulations the mean error is {self.without:.2f} mm before learning "
            f"and {self.with_completer:.2f} mm with the learned completer. {verdict}."
        )


class AnchoredCompleter:
    """A patient's own completer, which corrects the fit's guess at the hidden side. Threads may share it.

    It is anchored to the pre-operative model: each completed point comes with its correspondence there.

    Args:
        organ: One that `learn` returned.

    Example:
        >>> result = navlib.register(organ, cloud, completer=AnchoredCompleter(organ))
    """

    def __init__(self, organ: Organ) -> None:
        if not checked_organ(organ).learned:
            raise NavlibError(f"This organ has learned no completer. Run `{FORMAT.command}` on it.")
        self._stored = _OF_ORGANS.get(organ) or _OF_ORGANS.setdefault(organ, _Stored(organ.learned, "The organ"))

    @classmethod
    def load(cls, path: FilePath) -> "AnchoredCompleter":
        """Read a completer without its organ.

        Args:
            path: The `*.npz` file that `save` wrote.

        Example:
            >>> completer = AnchoredCompleter.load("patient.npz")
        """
        completer = cls.__new__(cls)
        completer._stored = _Stored(storage.read_arrays(Path(path).expanduser(), FORMAT), str(path))
        return completer

    def save(self, path: FilePath) -> None:
        """Write the completer without its organ. The file holds points of that organ, so it is patient data.

        Args:
            path: A `*.npz` file.

        Example:
            >>> AnchoredCompleter(organ).save("patient.npz")
        """
        storage.write_arrays(path, FORMAT, self._stored.arrays)

    @property
    def validation(self) -> Validation:
        """The mean target registration error (TRE) on held-out simulations, in mm.

        It has the number of `cases`, the error `without` and `with_completer`, the `least_gain` (the mean gain less two
        standard errors), and whether it `gained`.
        """
        cases, *errors = self._stored.arrays["validation"].tolist()
        return Validation(int(cases), *errors)

    def expectations(self, organ: Organ) -> Expectations | None:
        """What the fit is to know of the anatomy. A completer that was trained on the bare fit gives none.

        Args:
            organ: The one that is being registered.

        Example:
            >>> known = AnchoredCompleter(organ).expectations(organ)
        """
        return expectations_of(organ) if self._stored.kinds else None

    @one_blas_thread()
    def completion(self, result: Registration, cloud: Floats) -> Completion:
        """The completion that `register` asks for: the deformed surface, with correspondences and expected errors.

        Args:
            result: The elastic fit of the capture, trusted or not.
            cloud: (n, 3) captured points, in the patient's frame.

        Example:
            >>> guess = AnchoredCompleter(organ).completion(result, result.capture)
        """
        organ, posterior = result.organ, result.posterior
        moments, body, weights = self._stored.bound_to(organ)
        reading = read_fit(posterior, result.given or Capture(cloud), moments)
        prediction = predict(np, weights, body, Reading(*(part[None] for part in reading)))
        moved = posterior.state.freed(None).stepped(FOLLOWED * prediction.steps[-1].astype(float))
        return whole_surface(organ, moved.transform(), np.exp(prediction.log_errors[0]))


def to_arrays(organ: Organ, moments: Moments, weights: Weights, validation: Validation) -> Arrays:
    """Modes differ in sign and order from one machine to the next, so what is learned of them is tied to places."""
    arrays = {
        FORMAT.key: np.array(FORMAT.version),
        "anchors": organ.samples.points[:ANCHORS],
        "volume": np.array(organ.solid.volume),
        "fields": (organ.region_modes[:ANCHORS] @ moments.spread).astype(np.float32),
        "validation": np.array(validation, float),
    }
    if len(moments.means):
        whitened = moments.mapped(np.linalg.inv(moments.spread))
        arrays |= {name: getattr(whitened, name).astype(np.float32) for name in ("means", "covariances")}
    return arrays | weights


@dataclass(frozen=True, eq=False)
class _Stored:
    arrays: Arrays
    name: str
    _bound: WeakKeyDictionary[Organ, tuple[Moments, Body, Weights]] = field(default_factory=WeakKeyDictionary)

    def __post_init__(self) -> None:
        if np.any(self.arrays.get(FORMAT.key, 0) > FORMAT.version):
            raise VersionError(f"{self.name}: its completer is of a newer format. Upgrade navlib.")
        shapes = {"anchors": (ANCHORS, 3), "volume": (), "fields": (ANCHORS, 3, MODE_COUNT), "validation": (4,)}
        if self.kinds:
            shapes |= {"means": (self.kinds, MODE_COUNT), "covariances": (self.kinds, MODE_COUNT, MODE_COUNT)}
        shapes |= {key: weight.shape for key, weight in initial_weights(np.random.default_rng(0), self.kinds).items()}
        for key, shape in shapes.items():
            array = self.arrays.get(key, np.array(np.nan))
            if array.shape != shape or array.dtype.kind != "f" or not np.isfinite(array).all():
                raise FileError(f"{self.name}: its completer is damaged ({key}). Run `{FORMAT.command}` again.")

    @property
    def kinds(self) -> int:
        """Of anatomical load. The network's layer for them counts, so that a lost `means` is noticed."""
        return np.size(self.arrays.get("0.evidence", ())) // (2 * WIDTH)

    def bound_to(self, organ: Organ) -> tuple[Moments, Body, Weights]:
        """The simulations' moments, and the network, in this organ's modes and patches."""
        if organ not in self._bound:
            anchors = self._check_patient(organ)
            modes = organ.modes_at(anchors).reshape(-1, MODE_COUNT).astype(float)
            spread = np.linalg.solve(modes.T @ modes, modes.T @ self.arrays["fields"].reshape(-1, MODE_COUNT))
            nearest = ops.knn(organ.samples.points[:PATCH_COUNT], anchors[:PATCH_COUNT], 1)[1][:, 0]
            weights = {key: array[nearest] if key.endswith("places") else array for key, array in self.arrays.items()}
            moments = Moments.without_kinds(spread)
            if self.kinds:
                moments = Moments(np.eye(MODE_COUNT), self.arrays["means"], self.arrays["covariances"]).mapped(spread)
            self._bound[organ] = moments, Body.of(organ, moments), weights
        return self._bound[organ]

    def _check_patient(self, organ: Organ) -> Floats:
        anchors, solid = self.arrays["anchors"].astype(np.float32), organ.solid
        gaps = ops.knn(anchors, solid.vertices.astype(np.float32), 1)[0]
        if np.quantile(gaps, 0.95) > solid.spacing or abs(self.arrays["volume"] / solid.volume - 1) > 0.05:
            raise NavlibError(
                "This anchored completer was learned on another patient's organ, or on this one in other units or "
                f"axes. Run `{FORMAT.command}` on this organ."
            )
        return anchors


_OF_ORGANS: WeakKeyDictionary[Organ, _Stored] = WeakKeyDictionary()
