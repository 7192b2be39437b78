"""The faults of a real theatre, applied to simulated operations. Each alters a case's capture, or its truth too."""

from dataclasses import replace

import numpy as np
from scipy.spatial import cKDTree
from scipy.spatial.transform import Rotation

from navlib.simulation.sampling import across, random_direction, smooth_field, tilted, unit


def _camera(case, rng):
    """On the true line of sight, as near as a laparoscope or as far as a depth camera."""
    middle = case.cloud.mean(axis=0)
    return middle + rng.uniform(120, 320) * unit(case.sensor - middle)


def calibrated(case, rng):
    """No fault: the control for those that give the sensor's position."""
    return replace(case, hints={"sensor": _camera(case, rng)})


def wrong_scale(case, rng):
    camera, scale = _camera(case, rng), 1 + rng.choice([-1, 1]) * rng.uniform(0.015, 0.07)
    return replace(case, cloud=camera + scale * (case.cloud - camera), hints={"sensor": camera})


def views_apart(case, rng):
    """Two to four overlapping views, each moved by its tracking error or by a breath."""
    count, offsets = rng.integers(2, 5), case.cloud - case.cloud.mean(axis=0)
    along = offsets @ across(rng, unit(case.sensor - case.cloud.mean(axis=0))) + rng.normal(0, 18, len(offsets))
    shifts = rng.uniform(1.5, 6) * unit(rng.normal(size=(count, 3)))
    views = []
    for part, shift in zip(np.array_split(np.argsort(along), count), shifts - shifts.mean(axis=0), strict=True):
        middle, turn = case.cloud[part].mean(axis=0), Rotation.from_rotvec(rng.normal(0, 0.008, 3))
        views.append(middle + shift + turn.apply(case.cloud[part] - middle))
    return replace(case, cloud=views)


def folded_lobe(case, rng):
    """An end of the organ that is in view curls up or down by 35 to 85 degrees, over 60 to 105 mm."""
    centre = case.truth.mean(axis=0)
    reach = np.linalg.norm(case.cloud - centre, axis=1)
    tip = case.cloud[rng.choice(np.argsort(reach)[-len(reach) // 25 :])]
    along = tilted(rng, unit(tip - centre), 0, 12)
    up = unit(case.sensor - tip) + 0.3 * random_direction(rng)
    up = unit(up - (up @ along) * along) * rng.choice([1, -1], p=[0.8, 0.2])
    length = rng.uniform(60, 105)
    root = case.truth[(case.truth - tip) @ along > -length].reshape(-1, 3)
    root = np.vstack([root, tip]).mean(axis=0)
    root += ((tip - root) @ along - length) * along
    curvature = np.radians(rng.uniform(35, 85)) / length

    def fold(points):
        beyond = ((points - root) @ along).clip(0)
        arc = beyond.clip(0, length)
        turns = Rotation.from_rotvec(np.outer(curvature * arc, np.cross(along, up)))
        spine = (np.outer(np.sin(curvature * arc), along) + np.outer(1 - np.cos(curvature * arc), up)) / curvature
        return root + spine + turns.apply(points - root - np.outer(arc, along))

    return replace(case, cloud=fold(case.cloud), truth=fold(case.truth), hints={"sensor": _camera(case, rng)})


def open_cut(case, rng):
    """A transection 25 to 65 mm deep, whose one side swings out by 12 to 40 degrees. Its faces are seen."""
    sight = unit(case.sensor - case.cloud.mean(axis=0))
    mouth = case.cloud[rng.choice(np.argsort(np.linalg.norm(case.cloud - case.cloud.mean(axis=0), axis=1))[:800])]
    depth, side = rng.uniform(25, 65), across(rng, sight)
    hinge, axis, angle = mouth - depth * sight, np.cross(sight, side), np.radians(rng.uniform(12, 40))
    count = rng.integers(500, 1500)
    faces = (
        hinge + np.outer(rng.uniform(-130, 130, count), axis) + np.outer(rng.uniform(0.15, 1.3, count), depth * sight)
    )
    nearest = cKDTree(case.surface).query(faces)[1]
    faces = faces[np.vecdot(faces - case.surface[nearest], case.normals[nearest]) < 0]
    faces += rng.choice([-0.01, 0.01], (len(faces), 1)) * side

    def swing(points):
        share = ((points - hinge) @ side > 0) * ((points - hinge) @ sight / (0.4 * depth)).clip(0, 1)
        return hinge + Rotation.from_rotvec(np.outer(angle * share, axis)).apply(points - hinge)

    cloud = np.vstack([swing(case.cloud), swing(faces) + rng.normal(size=faces.shape)])
    return replace(case, cloud=cloud, truth=swing(case.truth), hints={"sensor": _camera(case, rng)})


def _off_surface(case, heights):
    return replace(case, cloud=case.cloud + heights[:, None] * case.normals[cKDTree(case.surface).query(case.cloud)[1]])


def pressed_stylus(case, rng):
    return _off_surface(case, -rng.uniform(2, 4) * (1 + 0.2 * smooth_field(rng, case.cloud, 40)))


def lifted_stylus(case, rng):
    """It hovers all the time, as a ball tip does, or lifts off for up to two fifths of its path."""
    if rng.random() < 0.5:
        return _off_surface(case, rng.uniform(2, 4) * (1 + 0.2 * smooth_field(rng, case.cloud, 40)))
    waves = smooth_field(rng, np.outer(np.arange(len(case.cloud)), [1.0, 0, 0]), 5)
    return _off_surface(case, rng.uniform(3, 10) * (waves - np.quantile(waves, rng.uniform(0.6, 0.9))).clip(0))


# Each fault, and the kind of capture that it spoils.
FAULTS = {
    "calibrated": (calibrated, "wide"),
    "wrong scale": (wrong_scale, "wide"),
    "views apart": (views_apart, "wide"),
    "folded lobe": (folded_lobe, "wide"),
    "open cut": (open_cut, "wide"),
    "pressed stylus": (pressed_stylus, "stylus"),
    "lifted stylus": (lifted_stylus, "stylus"),
}
