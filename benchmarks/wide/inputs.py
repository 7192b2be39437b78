"""What the jobs are given. A size of 10 multiplies each of these counts. The organ stays a liver."""

import sys
import tempfile
from functools import cached_property
from importlib import import_module
from pathlib import Path

import navlib

TRIANGLES = 100_000
VOXELS = 10_000_000  # of the label map and the scan: ten times as many are a thin-slice CT
CAPTURED = 30_000
QUERIES = 10_000  # points to warp or bound, and triangles of a structure
PIXELS = (640, 480)
CLOUD = 2_048  # for point operations and metrics
FRAMES = 5
FRONT = (0, -1, 0)


def module(name):
    return property(lambda _: import_module(name))


def stored(name):
    return cached_property(lambda self: self.np.load(self.files / f"{name}.npy"))


class Inputs:
    """A job's parameters name these. Each loads only what it needs."""

    np, ops, io, evaluation = map(module, ("numpy", "navlib.ops", "navlib.io", "navlib.evaluation"))
    sampling, sensors, protocols, vessels, simulator = (
        module(f"navlib.simulation.{name}") for name in ("sampling", "sensors", "protocols", "vessels", "simulator")
    )
    cloud, queries, a, b, vertices, faces = map(stored, ("capture", "queries", "a", "b", "vertices", "faces"))

    def __init__(self, folder, size):
        self.common, self.files, self.size = folder / "common", folder / str(size), size

    @cached_property
    def organ(self):
        return navlib.Organ.load(self.common / "liver.organ")

    @cached_property
    def result(self):
        return navlib.Registration.load(self.common / "liver.result")

    @cached_property
    def tracker(self):
        return navlib.Tracker(self.result.organ, self.result)

    @cached_property
    def structure(self):
        return import_module("pyvista").read(self.files / "structure.stl")

    @cached_property
    def tensor(self):
        return import_module("torch").from_numpy(self.a / abs(self.a).max() * 0.9)[None].float()

    @property
    def weights(self):
        return import_module("navlib.demo").WEIGHTS

    @cached_property
    def depth(self):
        return self.io.DepthImage.read(self.files / "depth.png", self.files / "intrinsics.txt")

    @cached_property
    def camera(self):
        width, height = (round(side * self.size**0.5) for side in PIXELS)
        return import_module("navlib.simulation.camera").Camera.looking_at(
            (0, 0, -20), (0, -250, 30), 50, width, height
        )

    def command(self, line):
        """In `line`, {files} and {common} are the folders of inputs, and {size} is the size."""
        from navlib.cli import main

        sys.argv = ["navlib", *(word.format(**vars(self), weights=self.weights) for word in line.split())]
        try:
            main()
        except SystemExit as end:
            if end.code:
                raise


def refined(vertices, faces, count):
    """The same surface in `count` triangles or one more, split at their centres."""
    import numpy as np
    import pyvista as pv

    while len(faces) < count:
        split, faces = np.split(faces, [(count - len(faces) + 1) // 2])
        centres = len(vertices) + np.arange(len(split))
        vertices = np.vstack([vertices, vertices[split].mean(axis=1)])
        faces = np.vstack([faces, *(np.c_[split[:, n], split[:, n - 1], centres][:, [1, 0, 2]] for n in range(3))])
    return pv.PolyData.from_regular_faces(vertices, faces)


def make_common(folder):
    import numpy as np

    from navlib.simulation.generation import simulate
    from navlib.simulation.phantom import liver_phantom
    from navlib.simulation.sensors import Sensor, capture
    from navlib.simulation.simulator import Recipe, Simulator

    phantom = liver_phantom()
    organ = navlib.prepare(phantom.liver, structures={"tumours": phantom.tumours, "veins": phantom.vessels})
    organ.save(folder / "liver.organ")
    deformed = Simulator(organ.solid).deform(0, Recipe(size=(5, 6), front=FRONT)).warp(organ.solid.vertices)
    np.save(folder / "deformed.npy", deformed)
    seen = capture(deformed, organ.solid.faces, Sensor(0.35, CAPTURED, pose="none"), 0, FRONT)
    navlib.register(organ, seen.cloud).save(folder / "liver.result")
    simulate(organ.solid, folder / "cases", 10, seed=0, spacing=16, workers=1)


def make_sized(folder, inputs):
    import numpy as np
    import pyvista as pv
    import SimpleITK as sitk
    from PIL import Image

    from navlib.simulation.sampling import sample_inside, sample_surface
    from navlib.simulation.sensors import Sensor, capture

    solid, size, deformed = inputs.organ.solid, inputs.size, np.load(inputs.common / "deformed.npy")
    model = refined(solid.vertices, solid.faces, TRIANGLES * size)
    model.save(folder / "liver.stl")
    ball = pv.Sphere(15, inputs.organ.centre)
    refined(ball.points, ball.regular_faces, QUERIES * size).save(folder / "structure.stl")

    cloud = capture(deformed, solid.faces, Sensor(0.35, CAPTURED * size, pose="none"), 0, FRONT).cloud
    arrays = {"capture": cloud, "queries": sample_inside(solid, QUERIES * size, 0)}
    arrays |= {"vertices": model.points, "faces": model.regular_faces}
    for name, surface in (("a", solid.vertices), ("b", deformed)):
        arrays[name] = sample_surface(surface, solid.faces, CLOUD * size, ord(name))[0]
    for name, array in arrays.items():
        np.save(folder / f"{name}.npy", array)
    pv.PolyData(cloud).save(folder / "capture.ply")
    np.savetxt(folder / "capture.csv", cloud, "%.3f", ",", header="x,y,z", comments="")
    np.savetxt(folder / "landmarks.csv", np.c_[solid.vertices, deformed][: 10 * size], "%.3f", ",")
    np.savetxt(folder / "pose.txt", np.eye(4))
    (folder / "frames").mkdir()
    for number in range(FRAMES * size):
        pv.PolyData(cloud[:CAPTURED] + 0.05 * number).save(folder / "frames" / f"{number}.ply")

    camera = inputs.camera
    depth = np.nan_to_num(camera.render(deformed, solid.faces), posinf=0).round().astype(np.uint16)
    Image.fromarray(depth).save(folder / "depth.png", compress_level=1)
    np.savetxt(folder / "intrinsics.txt", [camera.focal_length] * 2 + [(side - 1) / 2 for side in depth.shape[::-1]])

    # The liver's box, with half as much again on every side.
    box = np.pad(solid.occupancy > 0.5, [(side // 2, side // 2) for side in solid.occupancy.shape])
    step = (box.size / (VOXELS * size)) ** (1 / 3)
    labels = box.T.astype(np.uint8)
    for axis, side in enumerate(labels.shape):
        labels = labels.take(np.rint(np.arange(0, side - 1, step)).astype(int), axis)
    scan = 100 * labels.astype(np.int16) + (np.arange(labels.shape[2], dtype=np.int16) - 1000)
    for name, voxels in (("labels", labels), ("scan", scan)):
        image = sitk.GetImageFromArray(voxels)
        image.SetSpacing([solid.spacing * step] * 3)
        image.SetOrigin(solid.origin - solid.spacing * (np.array(solid.occupancy.shape) // 2))
        sitk.WriteImage(image, folder / f"{name}.nrrd", name == "labels", 1)


if __name__ == "__main__":
    inputs = Inputs(Path(sys.argv[1]), int(sys.argv[2]))
    for folder, make in ((inputs.common, make_common), (inputs.files, lambda folder: make_sized(folder, inputs))):
        if not folder.exists():
            folder.parent.mkdir(parents=True, exist_ok=True)
            make(unfinished := Path(tempfile.mkdtemp(dir=folder.parent)))
            unfinished.rename(folder)
