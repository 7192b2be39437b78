"""Which way a liver lies, and where it is held."""

from dataclasses import dataclass

import numpy as np

from navlib.arrays import Floats


@dataclass(frozen=True, eq=False, repr=False)
class Anatomy:
    """A liver's axes, landmarks and attachments. All points are (n, 3), on the surface, in the model's frame.

    Attributes:
        axes: A 3x3 rotation whose columns point left, back and up. In a mirrored liver the second and third still
            point back and up, and the left lobe lies against the first: `directions` allows for that.
        ridge: Points in order along the lower front edge, from the right lobe to the left.
        falciform: Points in order along the falciform ligament, from the ridge upwards.
        vena_cava: Points that cover the bed of the inferior vena cava.
        bare_area: Points that cover the bare area, which adheres to the diaphragm.
        ligaments: Points that cover where each ligament holds: "left_triangular" and "right_triangular".
        mirrored: Whether the shape is the mirror image of a usual liver.
    """

    axes: Floats
    ridge: Floats
    falciform: Floats
    vena_cava: Floats
    bare_area: Floats
    ligaments: dict[str, Floats]
    mirrored: bool = False

    def __repr__(self) -> str:
        return f"<Anatomy of a {'mirrored ' if self.mirrored else ''}liver>"

    @property
    def directions(self) -> Floats:
        """Columns towards the left lobe, the back and the head: `axes`, or a reflection if the liver is mirrored."""
        return self.axes * np.array([-1.0 if self.mirrored else 1.0, 1.0, 1.0])
