"""Measure how far a result is from the truth."""

from navlib.evaluation.metrics import (
    chamfer_l1,
    chamfer_l2,
    emd,
    f_score,
    hausdorff,
    hausdorff_95,
    surface_distances,
    target_errors,
    target_registration_error,
)

__all__ = [
    "chamfer_l1",
    "chamfer_l2",
    "emd",
    "f_score",
    "hausdorff",
    "hausdorff_95",
    "surface_distances",
    "target_errors",
    "target_registration_error",
]
