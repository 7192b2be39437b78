"""Read a registration suite.

It holds a folder for each liver, with a model.obj and an .npz file for each deformation. That holds targets,
true_targets, true_surface and true_faces, and for each kind of capture KIND_cloud, KIND_pose (from the truth's frame
to the capture's) and KIND_visible.
"""

import numpy as np

from navlib import poses
from navlib.evaluation.registration.cases import SURFACE_POINTS, Case
from navlib.simulation.sampling import sample_surface

NOISE_MM = {"wide": 1.0, "narrow": 1.0, "keyhole": 1.0, "noisy": 4.0, "cluttered": 1.0, "stylus": 1.5}
KINDS = tuple(NOISE_MM)


def stored_cases(liver, kinds):
    for path in sorted(liver.glob("*.npz")):
        stored = np.load(path)
        surface = sample_surface(stored["true_surface"].astype(float), stored["true_faces"], SURFACE_POINTS, 0)[0]
        for kind in kinds:
            pose, cloud, targets = (stored[key].astype(float) for key in (f"{kind}_pose", f"{kind}_cloud", "targets"))
            truth, whole = poses.apply(pose, stored["true_targets"]), poses.apply(pose, surface)
            yield Case(path.stem, kind, cloud, targets, truth, whole, float(stored[f"{kind}_visible"]), NOISE_MM[kind])
