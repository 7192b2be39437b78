from types import SimpleNamespace

import numpy as np
import pytest

from navlib.simulation.phantom import liver_phantom
from navlib.simulation.sensors import Sensor, capture
from navlib.simulation.simulator import Recipe, Simulator


@pytest.fixture(scope="package")
def case(tmp_path_factory, liver):
    """Files of one simulated operation, and its truth."""
    folder, phantom, front = tmp_path_factory.mktemp("case"), liver_phantom(), (0, -1, 0)
    organ = liver
    deformation = Simulator(organ.solid).deform(0, Recipe(size=(3, 4), front=front))
    seen = capture(deformation.warp(organ.solid.vertices), organ.solid.faces, Sensor(visible=0.4), 0, front)
    centres = np.array([tumour.points.mean(axis=0) for tumour in phantom.tumours.split_bodies()])
    organ.save(folder / "liver.organ")
    phantom.tumours.save(folder / "tumours.stl")
    np.save(folder / "capture.npy", seen.cloud)
    rows = [f"{label},{x},{y},{z}\n" for label, (x, y, z) in zip("ABC", centres, strict=True)]
    (folder / "points.csv").write_text("label,x,y,z\n" + "".join(rows))
    return SimpleNamespace(
        organ=folder / "liver.organ",
        capture=folder / "capture.npy",
        tumours=folder / "tumours.stl",
        points=folder / "points.csv",
        phantom=phantom,
        centres=centres,
        seen=seen,
        pose=seen.pose @ deformation.rigid,
        truth=lambda points: deformation.warp(points) @ seen.pose[:3, :3].T + seen.pose[:3, 3],
    )


@pytest.fixture
def refused(run, tmp_path):
    """Run a command that must fail in one line and change nothing. Return the line."""

    def snapshot():
        return {path: path.is_file() and path.read_bytes() for path in tmp_path.rglob("*")}

    def command(*words):
        before, done = snapshot(), run(*words)
        assert (done.status, done.out, done.err.count("\n")) == (1, "", 1), done
        assert snapshot() == before
        return done.err

    return command
