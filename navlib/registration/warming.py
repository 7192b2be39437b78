"""Compile every kernel that registration, tracking, pictures and exports use, so that nobody waits in theatre."""

import numpy as np

from navlib import ops
from navlib.model.organ import Organ
from navlib.registration.capture import Capture, thin
from navlib.registration.clearance import winding_number
from navlib.registration.method import solve
from navlib.registration.problem import Problem
from navlib.simulation.sampling import draw_faces
from navlib.transform import inversion


def compile_kernels(organ: Organ) -> None:
    """numba compiles a kernel again for each type and layout of array, so every caller keeps to those used here."""
    solve(Problem(organ, Capture(thin(organ.samples.points[:500].astype(float))))).unwarp(organ.centre)
    corners, triangle = np.eye(3), np.array([[0, 1, 2]])
    ops.knn(corners.astype(np.float32), corners.astype(np.float32), 1)
    draw_faces(np.random.default_rng(0), corners, triangle, 1)
    winding_number(corners, np.ones(3), triangle)
    inversion.compile_kernels()
