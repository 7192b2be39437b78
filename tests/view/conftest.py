from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
import pyvista as pv

import navlib
from navlib import poses
from navlib.io.structures import Structure
from navlib.simulation.sampling import sample_surface

POSE = pv.Transform().rotate_y(70).rotate_x(30).translate((300, -500, 90)).matrix
TUMOUR = np.array([-40.0, -44.0, 16.0])


def truth(points):
    """The left lobe is lifted."""
    return poses.apply(POSE, points + np.outer((points[:, 0].clip(0) / 100) ** 2, (0, 0, 12)))


@pytest.fixture(scope="package")
def case(liver):
    tumour, vein = (
        pv.Icosphere(12, TUMOUR, 2),
        pv.Tube(pointa=(0, -10, 20), pointb=(50, -40, 20), radius=4, capping=True),
    )
    structures = {"tumour": Structure.of_mesh(tumour), "portal vein": Structure.of_mesh(vein)}
    organ = replace(liver, stored_structures=structures)
    points, normals = sample_surface(liver.solid.vertices, liver.solid.faces, 30_000, 0)
    front = points[normals[:, 1] < -0.1][:1500]
    patch = points[(normals[:, 1] < -0.5) & (np.linalg.norm(points - (-45, -70, 10), axis=1) < 42)]
    result, doubted = (navlib.register(organ, truth(seen), completer="elastic") for seen in (front, patch))
    assert result.trusted and not doubted.trusted
    return SimpleNamespace(organ=organ, result=result, doubted=doubted, truth=truth, patch=patch, tumour=TUMOUR)
