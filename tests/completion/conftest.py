import numpy as np
import pytest
import torch

from navlib import completion
from navlib.completion.data.datasets import open_shapes
from navlib.simulation.generation import simulate
from navlib.simulation.phantom import liver_phantom
from navlib.simulation.solid import solidify
from navlib.simulation.vessels import vessel_segment


@pytest.fixture(scope="package", autouse=True)
def one_thread():
    """These tensors are too small to gain from threads, and other tests may be running."""
    before = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(before)


@pytest.fixture(scope="package")
def intra(tmp_path_factory):
    """Generated segments of five patients, in IntrA's layout and its two dialects of OBJ."""
    root = tmp_path_factory.mktemp("download") / "IntrA"
    for patient in range(5):
        for number, kind in enumerate(("vessel", "aneurysm")):
            vessel = vessel_segment(2 * patient + number, aneurysm=bool(number))
            point, corner = ("vn 0 0 1\nv {} {} {}", "{0}//{0}") if kind == "vessel" else ("v {} {} {}", "{0}")
            lines = ["# a segment", *(point.format(*vertex) for vertex in vessel.vertices.round(4).tolist())]
            lines += ["f " + " ".join(map(corner.format, face)) for face in (vessel.faces + 1).tolist()]
            path = root / "generated" / kind / "obj" / f"ArteryObjAN{patient}-{number}.obj"
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text("\n".join(lines) + "\n")
    path.with_name("ArteryObjAN0-7.obj").write_text("v 0 0 0\nv 1 0 0\nv 0 1 0\nf 1 2 3\n")
    return root


@pytest.fixture(scope="package")
def vessels(intra):
    return open_shapes(intra)


@pytest.fixture(scope="package")
def vessel_weights(vessels, tmp_path_factory):
    path = tmp_path_factory.mktemp("weights") / "vessel.safetensors"
    completion.train(
        vessels, path, completion.Settings("msenet", points=(128, 256), budget=completion.Budget(None, 16))
    )
    return path


@pytest.fixture(scope="package")
def simulations(tmp_path_factory):
    liver = liver_phantom().liver
    solid = solidify(np.asarray(liver.points), np.asarray(liver.regular_faces))
    return simulate(solid, tmp_path_factory.mktemp("liver") / "cases", 10, spacing=20, workers=1, progress=False)
