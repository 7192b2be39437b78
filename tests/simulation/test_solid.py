import numpy as np
import pytest
import pyvista as pv

from navlib import NavlibError
from navlib.simulation.lattice import embed
from navlib.simulation.solid import solidify

RADIUS = 100.0
VOLUME = 4 / 3 * np.pi * RADIUS**3


def ball(radius=RADIUS, centre=(0, 0, 0), splits=4):
    mesh = pv.Icosphere(radius, center=centre, nsub=splits)
    return np.array(mesh.points, float), mesh.regular_faces


def joined(first, second):
    return np.vstack([first[0], second[0]]), np.vstack([first[1], second[1] + len(first[0])])


def half_flipped(vertices, faces):
    return vertices, np.where(np.random.default_rng(0).random((len(faces), 1)) < 0.5, faces, faces[:, ::-1])


DIRT = {
    "clean": lambda v, f: (v, f),
    "inside out": lambda v, f: (v, f[:, ::-1]),
    "flipped faces": half_flipped,
    "soup": lambda v, f: (v[f].reshape(-1, 3), np.arange(f.size).reshape(-1, 3)),
    "doubled faces": lambda v, f: (v, np.vstack([f, f[:, ::-1]])),
    "holes": lambda v, f: (v, f[np.abs(v[f].mean(axis=1)).max(axis=1) < 0.985 * RADIUS]),
    "island": lambda v, f: joined((v, f), ball(10, (130, 0, 0))),
    "330,000 faces": lambda v, f: ball(splits=7),
    "folds": lambda v, f: (v + np.cross(v / RADIUS, np.random.default_rng(0).normal(0, 2, v.shape)), f),
    "cavity": lambda v, f: joined((v, f), (ball(40)[0], f[:, ::-1])),
}


@pytest.mark.parametrize("dirt", DIRT)
def test_fault_mesher_crashes_a_dirty_ball_becomes_the_ball(dirt):
    solid = solidify(*DIRT[dirt](*ball()))
    radii = np.linalg.norm(solid.vertices, axis=1)
    assert solid.volume == pytest.approx(VOLUME, rel=0.01)
    assert np.abs(radii - RADIUS).max() < 3
    assert np.median(np.abs(radii - RADIUS)) < 0.15
    assert np.vecdot(solid.normals, solid.vertices / radii[:, None]).min() > 0.8
    assert pv.PolyData.from_regular_faces(solid.vertices, solid.faces).n_open_edges == 0
    assert solid.contains([(0, 0, 0), (130, 0, 0)]).tolist() == [True, False]


def test_two_organs_or_a_patch_of_one_are_refused():
    vertices, faces = ball()
    with pytest.raises(NavlibError, match="several large pieces"):
        solidify(*joined((vertices, faces), ball(80, (200, 0, 0))))
    with pytest.raises(NavlibError, match="open over"):
        solidify(vertices, faces[vertices[faces, 2].min(axis=1) > 30])


def test_a_sheet_is_refused():
    sheet = pv.Plane(direction=(1, 2, 3), i_size=200, j_size=200).triangulate()
    with pytest.raises(NavlibError, match="no volume"):
        solidify(sheet.points, sheet.regular_faces)


def test_the_lattice_holds_the_volume_and_reproduces_linear_fields():
    solid = solidify(*ball())
    lattice = embed(solid, 17.0)
    assert lattice.fill.mean(axis=1).sum() * 17.0**3 == pytest.approx(VOLUME, rel=0.01)
    slope = np.random.default_rng(0).normal(size=(3, 3))
    np.testing.assert_allclose(
        lattice.displace(lattice.nodes @ slope, solid.vertices), solid.vertices @ slope, atol=1e-9
    )
    np.testing.assert_allclose(lattice.interpolation([(900, 0, 0), (110, 110, 0)]).sum(axis=1), 1)
