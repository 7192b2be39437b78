"""Do all that is done in surgery, with arrays of every usual type and layout. Print what was compiled and loaded."""

import json
import sys
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pyvista as pv
import SimpleITK as sitk
from numba.core import event

import navlib
from navlib.completion.anchored.completer import Validation, to_arrays
from navlib.completion.anchored.moments import Moments
from navlib.completion.anchored.network import initial_weights
from navlib.model.modes import MODE_COUNT
from navlib.registration.completing import Completion


def variants(points):
    frozen = points.copy()
    frozen.flags.writeable = False
    single = points.astype(np.float32)
    return [frozen, single, np.asfortranarray(points), np.asfortranarray(single), points[::-2], points.astype(int)]


def register(organ, cloud):
    weights, moments = initial_weights(np.random.default_rng(0)), Moments.without_kinds(np.eye(MODE_COUNT))
    taught = replace(organ, learned=to_arrays(organ, moments, weights, Validation(9, 2, 1, 1)))
    assert navlib.register(taught, cloud, completer="anchored").completer == "anchored"
    for points in variants(organ.solid.vertices):  # as a network's, with no origins
        own = SimpleNamespace(completion=lambda *_, p=points: Completion(p, np.full(len(p), 3.0)))
        navlib.register(organ, cloud, completer=own)
    for points in variants(cloud):
        navlib.register(organ, points, completer="elastic")
    for completer in ("none", "elastic"):
        navlib.register(organ, cloud, method="rigid", completer=completer)
    assert not navlib.register(organ, np.random.default_rng(0).normal(0, 30, (30, 3))).trusted
    landmarks = np.stack([cloud[:3], cloud[:3]], axis=1)
    return navlib.register(organ, cloud, initial=np.eye(4), sensor=(0, -400, 0), landmarks=landmarks)


def track(organ, cloud):
    for start in (None, np.eye(4)):
        tracker = navlib.Tracker(organ, start)
        for frame in [*variants(cloud), cloud[cloud[:, 0] < np.median(cloud[:, 0])], [], cloud + 60, cloud]:
            result = tracker.update(frame)
        assert result.trusted
    navlib.TrackingServer(tracker, port=0).close()  # it answers two frames and a tip before it listens


def measure(result):
    for points in variants(result.organ.probes):
        result.unwarp(result.warp(points))
        result.error_radius(points)
    ball = pv.Sphere(radius=10, center=result.organ.centre)
    for points in variants(np.array(ball.points, float))[:4]:
        ball.points = points
        assert result.clearance(result.warp(result.organ.centre), ball).distance < 0
    result.next_view()
    navlib.view.save_picture(result, "overlay.png", structures={"ball": ball})


def export(result):
    result.export_rigid("rigid.tfm")
    result.export_field("field.nrrd")
    for kind in ("u1", "i1", "u2", "i2", "u4", "i4", "u8", "i8", "f4", "f8"):
        voxels = np.arange(-1 if kind[0] == "f" else 0, 1000)[:1000].reshape(10, 10, 10).astype(kind)
        image = sitk.GetImageFromArray(voxels)
        image.SetSpacing((20, 20, 20))
        image.SetOrigin(result.organ.centre - 100)
        sitk.WriteImage(sitk.Compose(image, image) if kind == "u1" else image, "scan.nrrd")
        result.export_image("scan.nrrd", "moved.nrrd")


with event.install_recorder("numba:compile") as compiling:
    organ, cloud = navlib.Organ.load("patient.organ"), np.load("capture.npy")
    register(organ, cloud).save("patient.result")
    track(organ, cloud)
    result = navlib.Registration.load("patient.result")
    measure(result)
    export(result)

maps = Path("/proc/self/maps")
report = {
    "compiled": [f"{each.data['dispatcher']} {each.data['args']}" for _, each in compiling.buffer if each.is_start],
    "modules": list(sys.modules),
    "libraries": maps.read_text() if maps.exists() else "",
    "package": navlib.__file__,
}
print(json.dumps(report))
