"""The partial point clouds that completers are scored on, each with its truth."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from navlib.arrays import Floats


class TrueMesh:
    """Its search tree takes longer to build than to use, so all views of a shape share one."""

    def __init__(self, vertices: Floats, faces: Any) -> None:
        self.vertices, self.faces = np.ascontiguousarray(vertices, float), np.ascontiguousarray(faces, np.int64)

    @cached_property
    def _tree(self) -> Any:
        import igl

        tree = igl.AABB()
        tree.init(self.vertices, self.faces)
        return tree

    def distances(self, points: Floats) -> Floats:
        return np.sqrt(self._tree.squared_distance(self.vertices, self.faces, np.ascontiguousarray(points, float))[0])


@dataclass(frozen=True, eq=False)
class PartialView:
    cloud: Floats
    truth: Floats
    second_sample: Floats  # of the same surface: no completion that is sampled alike can score better
    mesh: TrueMesh
    turn: Floats = field(default_factory=lambda: np.eye(3))  # the rotation from the mesh to the clouds


Complete = Callable[[PartialView], Floats]
