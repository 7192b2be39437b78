import json
from concurrent.futures import ThreadPoolExecutor

import meshio
import numpy as np
import pytest
import pyvista as pv

from navlib import NavlibError
from navlib.io import read_cloud, read_model
from navlib.io.gltf import write_gltf

FLIP = np.array([-1, -1, 1])
ENCODINGS = [(suffix, binary) for suffix in ("stl", "ply", "vtk", "vtp") for binary in (True, False)] + [("obj", False)]


def assert_is(model, mesh):
    found = pv.PolyData.from_regular_faces(*model)
    np.testing.assert_allclose(found.bounds, mesh.bounds, atol=1e-2)
    assert found.volume == pytest.approx(mesh.volume, rel=1e-4)
    assert model.vertices.dtype == np.float64


def moved(mesh, factors):
    return pv.PolyData.from_regular_faces(mesh.points * factors, mesh.regular_faces)


@pytest.mark.parametrize(("suffix", "binary"), ENCODINGS)
def test_surface_formats(egg, tmp_path, suffix, binary):
    path = tmp_path / f"léver 1.{suffix}"
    egg.save(path, binary=binary)
    assert_is(read_model(path), egg)
    assert_is(read_model(path.rename(path.with_suffix(f".{suffix.upper()}"))), egg)


@pytest.mark.parametrize(("suffix", "binary"), ENCODINGS)
@pytest.mark.parametrize("share", [0.01, 0.3, 0.8, 0.99])
def test_a_truncated_file_is_one_quiet_error(egg, tmp_path, capfd, suffix, binary, share):
    path = tmp_path / f"liver.{suffix}"
    egg.save(path, binary=binary)
    content = path.read_bytes()
    path.write_bytes(content[: int(share * len(content))].rstrip())
    with pytest.raises(NavlibError, match=f"liver.{suffix}"):
        read_model(path)
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize(
    "suffix", ["stl", "obj", "ply", "vtk", "vtp", "vtu", "glb", "gltf", "msh", "nii.gz", "nrrd", "mha"]
)
def test_a_file_of_something_else_is_one_quiet_error(saved, capfd, suffix):
    with pytest.raises(NavlibError, match=f"liver.{suffix}"):
        read_model(saved(f"liver.{suffix}", "<html>Sign in to download</html>\n" * 9))
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize(
    ("suffix", "binary", "mark"),
    [
        ("stl", True, lambda text: b"3D Slicer output. SPACE=RAS".ljust(80) + text[80:]),
        ("stl", False, lambda text: b"solid SPACE=RAS\n" + text.split(b"\n", 1)[1]),
        ("obj", False, lambda text: b"# 3D Slicer output. SPACE=RAS\n" + text),
        ("ply", True, lambda text: text.replace(b"element vertex", b"comment SPACE=RAS\nelement vertex")),
        ("vtk", True, lambda text: text.replace(b"vtk output", b"3D Slicer output. SPACE=RAS")),
    ],
)
def test_fault_frame_ignored_slicer_marks_overrule_the_default_and_the_option(egg, tmp_path, suffix, binary, mark):
    path = tmp_path / f"liver.{suffix}"
    moved(egg, FLIP).save(path, binary=binary)
    assert_is(read_model(path, space="ras"), egg)
    path.write_bytes(mark(path.read_bytes()))
    assert_is(read_model(path), egg)
    assert_is(read_model(path, space="LPS"), egg)


def test_field_data_marks_a_vtp_file(egg, tmp_path):
    ras = moved(egg, FLIP)
    ras.field_data["SPACE"] = ["RAS"]
    ras.save(tmp_path / "liver.vtp")
    assert_is(read_model(tmp_path / "liver.vtp"), egg)


def test_gltf_is_in_metres_and_follows_its_nodes(egg, tmp_path):
    path = tmp_path / "liver.gltf"
    write_gltf(path, (egg.points - (10, 20, 30)) * FLIP / 2000, egg.regular_faces)
    scene = json.loads(path.read_text())
    scene["nodes"] = [
        {"children": [1], "translation": [0.01, 0.02, 0.03]},
        {"mesh": 0, "scale": [2, 2, 2], "rotation": [0, 0, 1, 0]},
    ]
    path.write_text(json.dumps(scene))
    assert_is(read_model(path), egg)


def test_gltf_wrongly_saved_in_millimetres_names_the_option(egg, tmp_path):
    write_gltf(tmp_path / "liver.glb", egg.points, egg.regular_faces)
    with pytest.raises(NavlibError, match="`units`"):
        read_model(tmp_path / "liver.glb")
    assert_is(read_model(tmp_path / "liver.glb", units="mm"), egg)


CORNERS = np.array([[0, 0, 0], [120, 0, 0], [0, 90, 0], [0, 0, 60]], float)


def test_tetrahedra_with_their_boundary_stored_too_give_each_face_once(tmp_path):
    cells = [("triangle", [[0, 2, 1]]), ("tetra", [[0, 1, 2, 3]])]
    meshio.gmsh.write(tmp_path / "liver.msh", meshio.Mesh(CORNERS, cells), "2.2", binary=False)
    assert read_model(tmp_path / "liver.msh").faces.shape == (4, 3)


def test_quadratic_tetrahedra_keep_their_curved_edges(tmp_path):
    middles = CORNERS[[[0, 1], [1, 2], [0, 2], [0, 3], [1, 3], [2, 3]]].mean(axis=1)
    middles[0, 2] = -9
    grid = pv.UnstructuredGrid({pv.CellType.QUADRATIC_TETRA: np.arange(10)[None]}, np.vstack([CORNERS, middles]))
    grid.save(tmp_path / "liver.vtu")
    model = read_model(tmp_path / "liver.vtu")
    assert (len(model.faces), model.vertices[:, 2].min()) == (16, -9)


@pytest.mark.parametrize(("factor", "units"), [(0.001, "m"), (0.1, "cm"), (1000, "um")])
def test_wrong_units_are_refused_and_the_option_mends_them(egg, factor, units):
    with pytest.raises(NavlibError, match="`units`"):
        read_model(moved(egg, factor))
    assert_is(read_model(moved(egg, factor), units=units), egg)


def test_unusable_models_name_the_cause(egg, tmp_path, saved):
    spoilt = egg.copy()
    spoilt.points[3] = np.nan
    for source, cause in [
        (pv.PolyData(), "no faces"),
        (pv.PolyData(egg.points), "no faces"),
        (moved(egg, (1, 1, 0)).rotate_x(40), "flat"),
        (spoilt, "NaN"),
        (egg.points, "PyVista mesh"),
        (tmp_path / "absent.stl", "no such file"),
        (tmp_path, "not a file"),
        (saved("empty.stl", ""), "empty"),
        (saved("liver.docx", "text"), "format"),
        (saved("index.obj", "v 0 0 0\nv 99 0 0\nv 0 99 0\nf 1 2 9\n"), "damaged"),
    ]:
        with pytest.raises(NavlibError, match=cause):
            read_model(source)
    for option in ({"units": "inch"}, {"space": "XYZ"}, {"label": 5}):
        with pytest.raises(NavlibError, match=next(iter(option))):
            read_model(egg, **option)


def test_one_threads_bad_file_does_not_spoil_anothers_good_one(egg, tmp_path, saved):
    egg.save(tmp_path / "good.vtk")
    bad = saved("bad.vtk", (tmp_path / "good.vtk").read_bytes()[:3000])

    def count(path):
        try:
            return len(read_cloud(path))
        except NavlibError:
            return None

    with ThreadPoolExecutor(2) as pool:
        assert list(pool.map(count, [tmp_path / "good.vtk", bad] * 20)) == [egg.n_points, None] * 20


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("awkward/VH_F_Liver.glb", {}),
        ("awkward/3d-liver-model.obj", {}),
        ("awkward/liver4.ply", {}),
        ("awkward/LiverXSTet10.vtk", {}),
        ("awkward/hepaticvessel_008_liver.nii.gz", {}),
        ("awkward/example_seg_fast_force_split.nii.gz", {"label": 5}),
        ("awkward/SegmentationOverlapping.seg.nrrd", {"label": "right lung"}),
        ("sequence/liver.msh", {"units": "m"}),
    ],
)
def test_real_files_give_an_organ_of_adult_size(data, name, options):
    assert 170 < np.ptp(read_model(data / name, **options).vertices, axis=0).max() < 280


def obj_lines(vertices, faces):
    return [f"v {x} {y} {z}\n" for x, y, z in vertices] + [f"f {a} {b} {c}\n" for a, b, c in faces + 1]


@pytest.mark.parametrize("lost", [10, 150])
def test_an_obj_cut_between_lines_is_refused_if_it_strands_vertices(egg, saved, lost):
    faces = egg.regular_faces[np.argsort(egg.regular_faces.max(axis=1))]
    with pytest.raises(NavlibError, match="cut short"):
        read_model(saved("liver.obj", "".join(obj_lines(egg.points, faces)[:-lost])))


def test_an_obj_with_less_than_meshlab_declares_is_refused(egg, saved):
    header = f"# OBJ File Generated by Meshlab\n# Vertices: {egg.n_points}\n# Faces: {egg.n_cells}\n"
    lines = obj_lines(egg.points, egg.regular_faces)
    assert_is(read_model(saved("whole.obj", header + "".join(lines))), egg)
    edited = read_model(saved("edited.obj", header + "".join(lines[:-1]) + "# End of File\n"))
    assert len(edited.faces) == egg.n_cells - 1
    with pytest.raises(NavlibError, match="cut short"):
        read_model(saved("cut.obj", header + "".join(lines[:-1])))


def test_an_obj_with_a_hole_or_a_spare_vertex_is_whole(egg, saved):
    faces = egg.regular_faces[(egg.regular_faces != 0).all(axis=1)]
    assert len(read_model(saved("holed.obj", "".join(obj_lines(egg.points, faces)))).faces) == len(faces)
    spare = obj_lines([*egg.points, (1, 2, 3)], egg.regular_faces)
    assert_is(read_model(saved("spare.obj", "".join(spare))), egg)


def test_a_far_speck_is_dropped_and_not_taken_for_wrong_units(egg):
    assert_is(read_model(egg + pv.Icosphere(radius=3, center=(900, 0, 0), nsub=0)), egg)
    for too_long in (moved(egg, 4.5), moved(egg, 10), egg + egg.translate((900, 0, 0))):
        with pytest.raises(NavlibError, match="`units`"):
            read_model(too_long)
