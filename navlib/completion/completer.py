"""Run a trained network on a user's cloud."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike

from navlib.arrays import Floats
from navlib.completion.accuracy import Accuracy
from navlib.completion.first_version import read_first_version
from navlib.completion.frames import Placement, paper_placement, place, resample, spread
from navlib.completion.networks import Network
from navlib.completion.pose_search import centred, on_organ, search_or_refuse
from navlib.completion.stored_organ import StoredOrgan
from navlib.completion.weights import WEIGHTS, Blueprint, read_tensors, under
from navlib.errors import NavlibError
from navlib.io.clouds import read_cloud
from navlib.io.files import FilePath, reading
from navlib.model.organ import Organ
from navlib.registration.completing import Completion
from navlib.registration.result import Registration

LEAST_POINTS = 16
SIZE_TOLERANCE = 2.0  # a cloud may be this many times smaller or larger than any seen in training


@dataclass(frozen=True, eq=False, repr=False)
class Completer:
    """A trained completion network, as `load` returns it. Threads may share it.

    Attributes:
        blueprint: The network's name, size, numbers of points, frame and scale.
        network: The torch module, in evaluation mode.
        training: The settings and the history of the run that made it.

    Example:
        >>> whole = load("liver.safetensors").complete(cloud)
    """

    name: str
    blueprint: Blueprint
    network: Network
    patient: StoredOrgan | None
    accuracy: Accuracy
    training: dict[str, Any]

    def __repr__(self) -> str:
        return f"<Completer {self.blueprint.network} from {self.name}>"

    @property
    def organ(self) -> Organ | None:
        """A patient's organ, prepared on first use."""
        return self.patient.organ if self.patient else None

    def complete(self, cloud: FilePath | ArrayLike, *, pose: ArrayLike | None = None) -> Floats:
        """Complete a partial point cloud, in any pose.

        Args:
            cloud: (n, 3) points in mm, or their file.
            pose: For a patient's network, the 4x4 `rigid` of a registration. Without it, the pose is searched for.

        Returns:
            (m, 3) points of the whole surface, in mm and in the cloud's frame.

        Raises:
            UntrustedError: The pose that the search found is not trusted.

        Example:
            >>> whole = model.complete(cloud, pose=result.rigid)
        """
        if pose is not None and self.patient is None:
            raise NavlibError(f"{self.name}: this model is of no one organ, so it takes no pose. Leave the pose out.")
        cloud = read_cloud(cloud)
        points = self.check(cloud)
        if pose is None and self.organ:
            way_round = "give pose=navlib.register(model.organ, cloud).rigid"
            pose = search_or_refuse(self.organ, cloud, way_round).rigid
        return self._run(points, self._placement(points, pose))

    def completion(self, result: Registration, cloud: Floats) -> Completion:
        """The completion that `register` asks for, with each point's expected error.

        Args:
            result: The elastic fit of the capture. A patient's network takes its pose from it, and ignores points
                that lie off the fitted organ.
            cloud: (n, 3) captured points, in the patient's frame.

        Example:
            >>> guess = model.completion(result, result.capture)
        """
        if self.patient:
            if not self.patient.matches(result.organ):
                raise NavlibError(
                    f"{self.name}: this model was trained on another organ, or on this one in other units or axes. "
                    "Give this patient's model, or make one with `simulate` and `train`."
                )
            cloud = cloud[on_organ(result, cloud)]
        points = self.check(cloud)
        completed = self._run(points, self._placement(points, result.rigid))
        errors = self.accuracy.expected(completed, points)
        if self.patient and not result.trusted:  # They were learned in trusted poses.
            errors = np.hypot(errors, result.diagnostics.expected_error)
        return Completion(completed, errors)

    def _placement(self, points: Floats, rigid: ArrayLike | None) -> Placement:
        pose = centred(rigid, self.patient.centre) if self.patient and rigid is not None else None
        return place(self.blueprint.frame, points, self.blueprint.scale, pose)

    def complete_as_in_paper(self, cloud: Floats, truth: Floats) -> Floats:
        """For a model of the frame "paper", which is told the true centre and size."""
        return self._run(resample(cloud, self.blueprint.inputs), paper_placement(truth))

    def check(self, cloud: Floats) -> Floats:
        """The points that the network would be given, or an error if there are too few or their size is wrong."""
        if self.blueprint.frame == "paper":
            raise NavlibError(
                f"{self.name}: this model was trained in the papers' frame, which needs the true shape. "
                "Train one in another `frame`."
            )
        points = resample(cloud, self.blueprint.inputs) if len(cloud) else cloud
        if (distinct := len(np.unique(points[:LEAST_POINTS], axis=0))) < LEAST_POINTS:
            raise NavlibError(f"The cloud has {distinct} distinct points. Give at least {LEAST_POINTS}.")
        size, (least, most) = spread(points), self.blueprint.sizes
        if not least / SIZE_TOLERANCE <= size <= most * SIZE_TOLERANCE:
            raise NavlibError(
                f"The cloud's points lie about {size:.3g} mm from their centre, but {self.name} was trained on "
                f"{least:.3g} to {most:.3g} mm. Check the cloud's units, and that the model suits it."
            )
        return points

    def _run(self, points: Floats, placement: Placement) -> Floats:
        return placement.back(self.network.infer(placement.into(points)))


def load(path: FilePath, device: str | None = None) -> Completer:
    """Load a trained completion network.

    Args:
        path: The `*.safetensors` file that `train` wrote.
        device: A torch device, such as "cpu" or "cuda:1". By default a GPU, if there is one.

    Example:
        >>> model = load("liver.safetensors")
    """
    tensors, record = read_tensors(path, WEIGHTS)
    with reading(Path(path)):
        blueprint = Blueprint(**record["blueprint"])
        if "accuracy" in record:
            arrays: dict[str, Any] = {name: tensor.numpy() for name, tensor in under("patient", tensors).items()}
            accuracy, patient = Accuracy(**record["accuracy"]), StoredOrgan(**arrays) if arrays else None
        else:
            blueprint, accuracy, patient = read_first_version(blueprint, record, tensors, str(path))
        network = blueprint.build()
        network.load_state_dict(under("network", tensors))
    try:
        network.to(device or ("cuda" if torch.cuda.is_available() else "cpu"))
    except (RuntimeError, AssertionError) as error:
        raise NavlibError(f"The device {device!r} is not available. Give cpu, or leave it out.") from error
    return Completer(str(path), blueprint, network.eval(), patient, accuracy, record["training"])
