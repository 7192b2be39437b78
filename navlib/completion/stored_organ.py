"""What a patient's model keeps of the organ: its surface, from which the rest can be built again."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from navlib import ops
from navlib.arrays import Floats, Indices
from navlib.completion.pose_search import organ_of_surface
from navlib.model.organ import Organ

_COMPARED_POINTS = 500


@dataclass(frozen=True, eq=False)
class StoredOrgan:
    vertices: Floats
    faces: Indices
    centre: Floats  # the origin of the network's frame. `Organ.centre` shifts when an organ is prepared again
    prepared: Organ | None = None

    @classmethod
    def of(cls, organ: Organ) -> "StoredOrgan":
        return cls(organ.solid.vertices, organ.solid.faces, organ.centre, organ)

    def arrays(self) -> dict[str, Any]:
        """The arguments that make it again."""
        faces = self.faces.astype(np.uint16 if len(self.vertices) <= 2**16 else np.int32)
        return {"vertices": self.vertices.astype(np.float32), "faces": faces, "centre": self.centre}

    @cached_property
    def organ(self) -> Organ:
        """Takes seconds, and only the pose search needs it."""
        return self.prepared or organ_of_surface(self.vertices, self.faces)

    def matches(self, organ: Organ) -> bool:
        """Whether this is the same surface in the same place, but for what a second preparation changes."""
        ours, theirs = self.vertices.astype(np.float32), organ.solid.vertices.astype(np.float32)
        gaps = (ops.knn(a[:: len(a) // _COMPARED_POINTS + 1], b, 1)[0] for a, b in ((ours, theirs), (theirs, ours)))
        return all(np.quantile(gap, 0.95) < organ.solid.spacing for gap in gaps)
