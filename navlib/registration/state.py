"""The unknowns of a registration, as named blocks. States come in stacks, so that numpy handles many poses at once."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from navlib import poses
from navlib.arrays import Floats, Indices
from navlib.model.organ import Organ
from navlib.transform.warp import Warp

TWIST = 6  # unknowns of a pose: a rotation vector about the organ's centre, then a shift, both in the model's frame


@dataclass(frozen=True, eq=False)
class State:
    """A stack of n hypotheses. Each puts the model's point x at T (x + Φ(x) q).

    A step's unknowns are a twist of T, then the first `free_modes` weights, then the blocks that terms bring.

    Attributes:
        organ: Whose modes Φ are.
        poses: (n, 4, 4) T, model to patient.
        weights: (n, m) q, of the first m modes.
        blocks: The terms' own unknowns by name, (n, k) each.
        free_modes: How many of the weights the next step changes.
    """

    organ: Organ
    poses: Floats
    weights: Floats
    blocks: Mapping[str, Floats] = field(default_factory=dict)
    free_modes: int = 0

    @classmethod
    def undeformed(cls, organ: Organ, poses: Floats) -> "State":
        return cls(organ, poses, np.zeros((len(poses), 0)))

    def __len__(self) -> int:
        return len(self.poses)

    def __getitem__(self, chosen: slice | Indices) -> "State":
        blocks = {name: block[chosen] for name, block in self.blocks.items()}
        return State(self.organ, self.poses[chosen], self.weights[chosen], blocks, self.free_modes)

    def joined(self, other: "State") -> "State":
        """Both stacks in one, with the blocks that both have."""
        blocks = {
            name: np.vstack([self.blocks[name], other.blocks[name]]) for name in self.blocks if name in other.blocks
        }
        return State(self.organ, np.vstack([self.poses, other.poses]), np.vstack([self.weights, other.weights]), blocks)

    def block(self, name: str, size: int) -> Floats:
        """(n, size) values of a term's own unknowns, which start at zero.

        Args:
            name: The block's, as in `Term.unknowns`.
            size: How many unknowns it has.
        """
        return self.blocks[name] if name in self.blocks else np.zeros((len(self), size))

    def freed(self, modes: int | None) -> "State":
        """The same shapes, with this many weights unknown. `None` frees them all."""
        count = self.organ.modes.count if modes is None else min(modes, self.organ.modes.count)
        weights = np.hstack([self.weights, np.zeros((len(self), max(count - self.weights.shape[1], 0)))])
        return State(self.organ, self.poses, weights, self.blocks, count)

    def stepped(self, steps: Floats, columns: Mapping[str, slice] | None = None) -> "State":
        """After one step each. `columns` says which of a step's unknowns belong to which block."""
        weights = self.weights.copy()
        weights[:, : self.free_modes] += steps[:, TWIST : TWIST + self.free_modes]
        blocks = {name: self.block(name, own.stop - own.start) + steps[:, own] for name, own in (columns or {}).items()}
        turned = self.poses @ poses.turned(steps[:, :TWIST], self.organ.centre)
        return replace(self, poses=turned, weights=weights, blocks={**self.blocks, **blocks})

    def warp(self, points: Floats, modes: Floats | None = None) -> Floats:
        """(n, k, 3) where each hypothesis puts k points of the model.

        Args:
            points: (k, 3) in the model's frame.
            modes: Φ at those points, as `organ.modes_at` gives it. Giving it saves working it out again.
        """
        return poses.apply(self.poses, self._deformed(points, self.organ.modes_at(points) if modes is None else modes))

    def jacobians(self, points: Floats, modes: Floats | None = None) -> Floats:
        """(n, k, 3, 6 + free_modes) the derivatives of `warp` by the twist and the weights, in the patient's frame.

        Args:
            points: (k, 3) in the model's frame.
            modes: Φ at those points, as `organ.modes_at` gives it. Giving it saves working it out again.
        """
        modes = self.organ.modes_at(points) if modes is None else modes
        columns = np.empty((len(self), len(points), 3, TWIST + self.free_modes))
        columns[..., :TWIST] = poses.twist_jacobians(self._deformed(points, modes) - self.organ.centre)
        columns[..., TWIST:] = modes[..., : self.free_modes]
        return self.poses[:, None, :3, :3] @ columns

    def probes(self) -> Floats:
        """(n, k, 3) where each hypothesis puts a few points that stand for the whole organ."""
        return self.warp(self.organ.probes, self.organ.probe_modes)

    def region_centres(self, count: int) -> Floats:
        """(n, count, 3) where each hypothesis puts this many even points of the surface."""
        return self.warp(self.organ.samples.points[:count], self.organ.region_modes[:count])

    def transform(self) -> Warp:
        """That of the first hypothesis."""
        return Warp.of(self.organ, self.poses[0], self.organ.modes.displacements(self.weights[0]))

    def _deformed(self, points: Floats, modes: Floats) -> Floats:
        moves = (
            self.weights.astype(np.float32) @ modes.reshape(points.size, modes.shape[-1])[:, : self.weights.shape[1]].T
        )
        return points + moves.reshape(len(self), *points.shape)
