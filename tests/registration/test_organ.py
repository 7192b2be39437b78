from dataclasses import replace

import numpy as np
import pytest
import pyvista as pv

import navlib
from navlib import ops
from navlib.io.structures import Structure
from navlib.model.modes import POISSON
from navlib.model.sites import check_assumed
from navlib.simulation.elasticity import Body
from navlib.simulation.sampling import sample_inside


def test_modes_are_orthonormal_and_free_of_rigid_motion(liver):
    points = sample_inside(liver.solid, 20_000, 0)
    modes = liver.modes_at(points)[..., :10].astype(float)
    np.testing.assert_allclose(np.einsum("pim,pin->mn", modes, modes) / len(points), np.eye(10), atol=0.25)
    assert np.abs(modes.mean(axis=0)).max() < 0.06


def test_the_second_order_term_lets_a_lobe_turn_without_stretching(liver):
    body, modes = Body(liver.lattice, 1.0, POISSON), liver.modes
    linear = np.zeros(len(modes.shapes))
    linear[0] = 6.0
    bent = linear + modes.bending[:, 0, 0] * linear[0] ** 2
    small = body.energy(modes.displacements(linear / 100)) * 100**2

    def excess(weights):
        return abs(body.energy(modes.displacements(weights)) - small)

    assert excess(bent) < excess(linear) / 2


def test_the_linear_response_gives_its_own_derivative(liver):
    rng = np.random.default_rng(0)
    weights, nudge = rng.normal(size=(1, 60)), 1e-6 * rng.normal(size=60)
    (before,), (bend,) = liver.modes.linear_response(weights)
    (after,), _ = liver.modes.linear_response(weights + nudge)
    np.testing.assert_allclose(after - before, nudge - bend @ nudge[: bend.shape[1]], atol=1e-10)


def test_a_mesh_that_fits_only_when_mirrored_is_refused_unless_its_frame_is_stated(liver):
    inner = sample_inside(liver.solid, 500, 0)
    mirrored = inner * (-1, -1, 1)
    outer = mirrored[ops.knn(mirrored, liver.solid.vertices.astype(float), 1)[0][:, 0] > 10]
    assumed = [("tumour", outer[~liver.contains(outer)])]
    with pytest.raises(navlib.NavlibError, match=r"tumour.* outside the organ; in mm and RAS it lies inside"):
        check_assumed(assumed, liver, None, None)
    check_assumed(assumed, liver, None, "LPS")


LEARNED = {"a/b": np.arange(6, dtype=np.int8).reshape(2, 3), "": np.array(np.inf), "half": np.ones(0, np.float16)}
MESHES = {"../tumour ü": pv.Sphere(), "duct": pv.MultipleLines(np.eye(3)), "dots": pv.PolyData(np.eye(3))}
MESHES["dots"]["label"] = ["a", "b", "c"]


@pytest.fixture
def saved(liver, tmp_path):
    structures = {name: Structure.of_mesh(mesh) for name, mesh in MESHES.items()}
    replace(liver, learned=LEARNED, stored_structures=structures).save(tmp_path / "patient.organ")
    return tmp_path / "patient.organ"


def test_structures_and_learned_arrays_come_back(saved):
    organ = navlib.Organ.load(saved)
    np.testing.assert_equal(organ.learned, LEARNED)
    assert [array.dtype for array in organ.learned.values()] == [np.int8, np.float64, np.float16]
    assert list(organ.structures) == list(MESHES)
    for mesh, original in zip(organ.structures.values(), MESHES.values(), strict=True):
        np.testing.assert_array_equal(mesh.points, original.points)
    tumour, duct, dots = organ.structures.values()
    assert (tumour.volume, duct.n_lines, list(dots["label"])) == (pytest.approx(pv.Sphere().volume), 2, ["a", "b", "c"])


def test_a_loaded_organ_registers_identically(saved, case, result):
    again = navlib.register(navlib.Organ.load(saved), case.cloud, completer="anatomical")
    np.testing.assert_array_equal(again.warp(case.targets), result.warp(case.targets))


@pytest.mark.parametrize(
    ("key", "change", "message"),
    [
        ("navlib_organ_version", lambda version: version + 1, "Upgrade navlib"),
        ("samples.nodes", lambda nodes: nodes + 10**6, "samples.nodes"),
        ("samples.grid", lambda grid: -grid, "samples.grid"),
        ("samples.frames", lambda frames: frames * 1000, "samples.frames"),
        ("lattice.origin", lambda origin: origin + 100, "lattice.nodes"),
        ("modes.shapes", lambda shapes: shapes[:, 1:], "modes.shapes"),
        ("modes.bending", lambda bending: bending * np.nan, "modes.bending"),
        ("structure.0.cells", lambda cells: cells + 1, "tumour ü' is inconsistent"),
        ("structure.2.points", lambda points: points[:2], "dots"),
        ("learned.0", lambda array: array.astype(str), "a/b"),
        ("contents", lambda text: str(text)[:-1], "damaged"),
        ("solid.faces", lambda faces: np.array([{}]), "damaged"),
    ],
)
def test_an_altered_file_is_refused(saved, key, change, message):
    """Even without the checksum, which the first release did not write."""
    arrays = {key: array for key, array in np.load(saved).items() if key != "checksum"}
    with saved.open("wb") as file:
        np.savez(file, **arrays | {key: change(arrays[key])})
    with pytest.raises(navlib.NavlibError, match=message):
        navlib.Organ.load(saved)


def test_an_array_that_a_script_changed_is_refused(saved):
    arrays = dict(np.load(saved))
    with saved.open("wb") as file:
        np.savez(file, **arrays | {"modes.responses": arrays["modes.responses"][::-1]})
    with pytest.raises(navlib.NavlibError, match=r"patient\.organ: .*were changed"):
        navlib.Organ.load(saved)


@pytest.mark.parametrize("damage", [lambda b: b"", lambda b: b[:-999], lambda b: b[:5000] + b"????" + b[5004:]])
def test_a_damaged_file_is_refused(saved, damage):
    saved.write_bytes(damage(saved.read_bytes()))
    with pytest.raises(navlib.NavlibError, match=r"patient\.organ"):
        navlib.Organ.load(saved)
