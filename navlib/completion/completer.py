"""Run a trained network on a user's cloud."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from numpy.typing import ArrayLike

from navlib.arrays import Floats
from navlib.completion.frames import Placement, paper_placement, place, resample, spread
from navlib.completion.networks import Network
from navlib.completion.weights import WEIGHTS, Blueprint, read_tensors, under
from navlib.errors import NavlibError
from navlib.io.clouds import read_cloud
from navlib.io.files import FilePath, reading

if TYPE_CHECKING:
    from navlib.completion.template import Template

LEAST_POINTS = 16
SIZE_TOLERANCE = 2.0  # a cloud may be this many times smaller or larger than any seen in training


class Completer:
    """A trained network. Threads may share it."""

    def __init__(
        self, name: str, blueprint: Blueprint, network: Network, template: Template | None, training: dict[str, Any]
    ) -> None:
        self.name, self.blueprint, self.template, self.training = name, blueprint, template, training
        self.network = network.eval()

    def complete(self, cloud: FilePath | ArrayLike, *, pose: ArrayLike | None = None) -> Floats:
        """The whole surface as (n, 3) points, in mm and in the cloud's frame.

        A patient's model first searches for the organ's pose, and refuses if it is not trusted. `pose`, the `rigid` of
        a registration, takes the place of that search.
        """
        if self.blueprint.frame == "paper":
            raise NavlibError(
                f"{self.name}: this model was trained in the papers' frame, which needs the true shape. "
                "Train one without --frame paper."
            )
        if pose is not None and self.template is None:
            raise NavlibError(f"{self.name}: this model is of no one organ, so it takes no pose. Leave the pose out.")
        cloud = read_cloud(cloud)
        points = self.check(cloud)
        if self.template is not None:
            if pose is None:
                way_round = "give pose=navlib.register(model.template.organ, cloud).rigid"
                pose = self.template.register_or_refuse(cloud, way_round).rigid
            return self._run(points, place("search", points, self.blueprint.scale, self.template.centred(pose)))
        return self._run(points, place(self.blueprint.frame, points, self.blueprint.scale))

    def complete_as_in_paper(self, cloud: Floats, truth: Floats) -> Floats:
        """For a model of the frame "paper", which is told the true centre and size."""
        return self._run(resample(cloud, self.blueprint.inputs), paper_placement(truth))

    def check(self, cloud: Floats) -> Floats:
        """The points that the network would be given, or an error if there are too few or their size is wrong."""
        points = resample(cloud, self.blueprint.inputs) if len(cloud) else cloud
        if (distinct := len(np.unique(points[:LEAST_POINTS], axis=0))) < LEAST_POINTS:
            raise NavlibError(f"The cloud has {distinct} distinct points. Give at least {LEAST_POINTS}.")
        size, (least, most) = spread(points), self.blueprint.sizes
        if not least / SIZE_TOLERANCE <= size <= most * SIZE_TOLERANCE:
            raise NavlibError(
                f"The cloud's points lie about {size:.3g} mm from their centre, but {self.name} was trained on "
                f"{least:.3g} to {most:.3g} mm. Check the cloud's units (--units), and that the model suits it."
            )
        return points

    def _run(self, points: Floats, placement: Placement) -> Floats:
        device = next(self.network.parameters()).device
        with torch.inference_mode():
            fine = self.network(torch.from_numpy(placement.into(points))[None].to(device))["fine"]
        return placement.back(fine[0].cpu().numpy())


def load(path: FilePath, device: str | None = None) -> Completer:
    """Read the file that training wrote. It runs on `device`: by default a GPU if there is one."""
    tensors, record = read_tensors(path, WEIGHTS)
    with reading(Path(path)):
        blueprint = Blueprint(**record["blueprint"])
        network = blueprint.build()
        network.load_state_dict(under("network", tensors))
        template = None
        if blueprint.frame == "search":
            from navlib.completion.template import Template

            template = Template.from_bytes(tensors["organ"].numpy().tobytes(), str(path))
    try:
        network.to(device or ("cuda" if torch.cuda.is_available() else "cpu"))
    except (RuntimeError, AssertionError) as error:
        raise NavlibError(f"The device {device!r} is not available. Give cpu, or leave it out.") from error
    return Completer(str(path), blueprint, network, template, record["training"])
