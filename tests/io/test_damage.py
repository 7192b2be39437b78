"""Damaged and oversized files, and a full disk."""

import gzip
import json
import random
import re
import struct
import subprocess
import sys
import zipfile
import zlib

import numpy as np
import pytest
import pyvista as pv
import SimpleITK as sitk
from PIL import Image

from navlib import NavlibError, io
from navlib.io import Convention, images
from navlib.io.markups import write_markups
from navlib.io.meshes import write_mesh
from navlib.io.models import read_model_and_structures

WORDS = b"0", b"-1", b"7", b"999", b"2000000000", b"9" * 20, b"1e308", b"1e-4", b"nan", b"x", b"", b'"', b"null", b"[]"
BALL = pv.Sphere(radius=50, theta_resolution=5, phi_resolution=5)
NOISE = np.random.default_rng(0).integers(0, 9, (30, 30, 30), np.int16)
PLY = (
    "ply\nformat ascii 1.0\nelement vertex 4\nproperty float x\nproperty float y\nproperty float z\nelement face 3\n"
    "property list uchar int vertex_indices\nend_header\n0 0 0\n90 0 0\n0 90 0\n0 0 90\n3 0 1 2\n4 0 1 2 3\n3 0 2 3\n"
)


def nested_labels(spacing=10.0):
    radii = np.linalg.norm(np.indices((10, 10, 10)) - 4.5, axis=0)
    image = sitk.GetImageFromArray((radii < 4).astype(np.uint8) + (radii < 1.8))
    image.SetSpacing([spacing] * 3)
    for number, name in enumerate(("liver", "tumour")):
        for field, value in {"Name": name, "LabelValue": number + 1, "Layer": 0}.items():
            image.SetMetaData(f"Segment{number}_{field}", str(value))
    return image


def moved_target(path):
    target = io.read_target(path)
    target.write(moved := path.with_name("moved_" + path.name), target.points + 1)
    np.testing.assert_allclose(io.read_target(moved).points, target.points + 1, rtol=1e-6)


@pytest.fixture(scope="module")
def readers(tmp_path_factory):
    """A small sound file of each kind, and what reads it."""
    folder, points = tmp_path_factory.mktemp("sound"), np.random.default_rng(0).uniform(-99, 99, (6, 3)).round(2)
    for name in ("b.ply", "a.obj", "a.gltf", "a.glb"):
        write_mesh(folder / name, BALL, Convention("m" if ".gl" in name else "mm"))
    (folder / "a.ply").write_text(PLY)
    (folder / "a.csv").write_text("label,x,y,z\n" + "".join(f'"a b",{x},{y},{z}\n' for x, y, z in points))
    np.savetxt(folder / "a.xyz", points, "%g")
    np.savetxt(folder / "pairs.csv", np.hstack([points, points]), "%g", ",")
    np.savetxt(folder / "pose.txt", np.eye(4), "%g")
    write_markups(folder / "a.mrk.json", ["a", "b"], points[:2], "RAS")
    Image.fromarray(np.full((10, 12), 300, np.uint16)).save(folder / "a.png")
    (folder / "k.json").write_text(json.dumps({"width": 12, "height": 10, "fx": 20, "fy": 20, "cx": 6, "cy": 5}))
    sitk.WriteImage(nested_labels(), folder / "a.seg.nrrd", True)
    kinds = dict.fromkeys(("a.ply", "b.ply", "a.obj", "a.gltf", "a.glb"), io.read_model)
    kinds |= dict.fromkeys(("a.csv", "a.xyz", "a.mrk.json"), moved_target)
    kinds |= {"pairs.csv": io.read_landmarks, "pose.txt": io.read_matrix, "a.seg.nrrd": read_model_and_structures}
    kinds["a.png"] = lambda path: io.DepthImage.read(path, folder / "k.json").points()
    kinds["k.json"] = lambda path: io.DepthImage.read(folder / "a.png", path).points()
    return {folder / name: read for name, read in kinds.items()}


def altered(data, rng):
    place, kind = rng.randrange(len(data)), rng.random()
    if kind < 0.3:
        return data[:place] + (bytes([rng.randrange(256)]) + data[place + 1 :]) * (kind > 0.1)
    pattern, words = (rb".*\n?", (rb"", rb"\g<0>\g<0>")) if kind < 0.4 else (rb"-?\d+\.?\d*|[A-Za-z_]+", WORDS)
    found = rng.choice(list(re.finditer(pattern, data[: rng.choice([400, None])])))
    return data[: found.start()] + found.expand(rng.choice(words)) + data[found.end() :]


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_an_altered_file_is_read_or_named(readers, saved):
    for sound, read in readers.items():
        read(sound)
        rng, refused = random.Random(sound.name), 0
        for _ in range(80):
            path = saved(sound.name, altered(sound.read_bytes(), rng))
            try:
                read(path)
            except NavlibError as error:
                assert path.name in str(error) or "intrinsics" in str(error)
                refused += 1
        assert refused > 10, sound


@pytest.mark.parametrize(
    ("sound", "slip"),
    [
        ("90 0 0\n0 90", "90 0\n0 0 90"),
        ("90 0 0", "9O 0 0"),
        ("3 0 1 2", "3 0 1 -2"),
        ("3 0 1 2", "3 0 1 1.5"),
        ("face 3", "face 2"),
        ("vertex_indices", "corners"),
        ("float z\n", "float z\nproperty float z\n"),
    ],
)
def test_a_ply_file_that_vtk_would_misread_or_crash_on_is_refused(saved, sound, slip):
    with pytest.raises(NavlibError, match=r"a\.ply: .*damaged"):
        io.read_model(saved("a.ply", PLY.replace(sound, slip)))


def test_an_stl_file_cut_between_two_triangles_is_refused(egg, tmp_path):
    egg.save(path := tmp_path / "a.stl")
    path.write_bytes(path.read_bytes()[: -40 * 50])
    with pytest.raises(NavlibError, match="cut short"):
        io.read_model(path)


def test_a_binary_ply_file_that_was_copied_as_text_is_refused(egg, tmp_path):
    write_mesh(path := tmp_path / "a.ply", pv.PolyData(egg.points), Convention())
    header, body = path.read_bytes().split(b"end_header\n")
    assert b"\n" in body
    path.write_bytes(header + b"end_header\n" + body.replace(b"\n", b"\r\n"))
    with pytest.raises(NavlibError, match="damaged"):
        io.read_cloud(path)


@pytest.mark.parametrize("collapsed", [[2, 0, 1], [1, 4]])
def test_a_face_of_fewer_than_three_corners_is_dropped(collapsed):
    model = io.read_model(pv.PolyData(BALL.points, np.r_[collapsed, BALL.faces]))
    np.testing.assert_equal(model, io.read_model(BALL))


@pytest.mark.parametrize("name", ["a.nrrd", "a.nhdr", "a.mha", "a.mhd", "a.nii.gz"])
def test_one_wrong_bit_among_packed_voxels_is_refused(tmp_path, name):
    sitk.WriteImage(sitk.GetImageFromArray(NOISE), tmp_path / name, True)
    np.testing.assert_array_equal(sitk.GetArrayFromImage(images.read_image(tmp_path / name)), NOISE)
    voxels = max(tmp_path.iterdir(), key=lambda path: path.stat().st_size)
    data = voxels.read_bytes()
    for place in range(1000, len(data) - 10, 500):
        voxels.write_bytes(data[:place] + bytes([data[place] ^ 4]) + data[place + 1 :])
        with pytest.raises(NavlibError, match="damaged"):
            images.read_image(tmp_path / name)


def test_a_gzip_file_of_several_members_is_whole(saved, tmp_path):
    sitk.WriteImage(sitk.GetImageFromArray(NOISE), tmp_path / "a.nii")
    data = (tmp_path / "a.nii").read_bytes()
    path = saved("a.nii.gz", gzip.compress(data[:9999]) + gzip.compress(data[9999:]))
    np.testing.assert_array_equal(sitk.GetArrayFromImage(images.read_image(path)), NOISE)


def test_a_formula_in_a_comment_stays_text(saved, tmp_path):
    target = io.read_target(saved("a.csv", "# by,=1+1,-2\nx,y,z\n1,2,3\n"))
    target.write(tmp_path / "b.csv", target.points)
    assert (tmp_path / "b.csv").read_text() == "# by,'=1+1,-2\nx,y,z\n1,2,3\n"


def test_a_label_map_in_metres_gives_what_it_does_in_millimetres(tmp_path):
    for name, spacing in (("mm.seg.nrrd", 10.0), ("m.seg.nrrd", 0.01)):
        image = nested_labels(spacing)
        image[9, 9, 9] = 2  # a speck that does not touch the organ
        sitk.WriteImage(image, tmp_path / name)
    with pytest.raises(NavlibError, match="`units`"):
        io.read_model(tmp_path / "m.seg.nrrd")
    in_metres, expected = io.read_model(tmp_path / "m.seg.nrrd", units="m"), io.read_model(tmp_path / "mm.seg.nrrd")
    np.testing.assert_allclose(in_metres.vertices, expected.vertices, atol=1e-3)


def test_a_segments_name_in_another_encoding_is_still_text(tmp_path):
    sitk.WriteImage(nested_labels(), path := tmp_path / "a.seg.nrrd")
    path.write_bytes(path.read_bytes().replace(b"tumour", b"L\xe4sion"))
    assert list(read_model_and_structures(path)[1]) == ["L\ufffdsion"]


def run_limited(script, folder):
    """The lines that a script prints. A crash in it fails one test, and its limits bind no other."""
    start = """
import resource, navlib, numpy as np, pyvista as pv, SimpleITK as sitk
from pathlib import Path
from navlib import io
def attempt(call, *arguments, **keywords):
    try:
        call(*arguments, **keywords)
        print("accepted")
    except navlib.NavlibError as error:
        print(error, type(error.__cause__))
"""
    done = subprocess.run([sys.executable, "-c", start + script], cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout.splitlines()


@pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")
def test_small_files_that_claim_to_be_huge_are_refused_under_a_memory_cap(readers, saved, tmp_path):
    legacy = b"# vtk DataFile Version 4.2\nx\nASCII\nDATASET "
    nrrd = b"NRRD0004\ndimension: 3\nsizes: 1000 1000 1000\nendian: little\ntype: "
    scene = next(path for path in readers if path.suffix == ".gltf").read_bytes()
    BALL.save(tmp_path / "a.vtp")
    claims = {
        "a.vtp": (tmp_path / "a.vtp").read_bytes().replace(b'NumberOfStrips="0"', b'NumberOfStrips="2000000000"'),
        "a.vtk": legacy + b"POLYDATA\nPOINTS 100000000 double\n1 2 3\n",
        "image.vtk": legacy + b"STRUCTURED_POINTS\nDIMENSIONS 500 500 500\nSPACING 1 1 1\n",
        "a.ply": PLY.replace("vertex 4", "vertex 2000000000"),
        "a.stl": bytes(80) + struct.pack("<I", 4 * 10**9) + bytes(500),
        "a.msh": "$MeshFormat\n2.2 0 8\n$EndMeshFormat\n$Nodes\n200000000\n1 0 0 0\n$EndNodes\n",
        "a.gltf": scene.replace(b'"count": 17', b'"count": 2000000000'),
        "circle.gltf": scene.replace(b'{"mesh": 0}', b'{"mesh": 0, "children": [0]}'),
        "a.pcd": "FIELDS x y z\nSIZE 4 4 4\nTYPE F F F\nCOUNT 1 1 100000000\nWIDTH 1\nPOINTS 1\nDATA ascii\n1 2 3\n",
        "a.csv": f'label,x,y,z\n"{"a" * 200_000}",1,2,3\n',
        "a.nrrd": nrrd + b"uchar\nencoding: gzip\n\n" + gzip.compress(bytes(999)),
        "b.nrrd": nrrd + b"double\nencoding: raw\n\n" + bytes(999),
        "a.mha": b"NDims = 3\nCompressedData = True\nDimSize = 1000 1000 1000\nElementType = MET_UCHAR\n"
        b"ElementDataFile = LOCAL\n" + zlib.compress(bytes(999)),
    }
    for name, content in claims.items():
        saved(name, content)
    with (
        zipfile.ZipFile(tmp_path / "a.organ", "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive,
        archive.open("a.npy", "w") as entry,
    ):
        np.lib.format.write_array_header_1_0(entry, {"descr": "u1", "fortran_order": False, "shape": (300 << 20,)})
        entry.writelines([bytes(1 << 20)] * 300)
    script = """
import meshio, pypcd4, vtkmodules.vtkIOGeometry, vtkmodules.vtkIOXML
readers = dict.fromkeys((".nrrd", ".mha"), io.read_model) | {".organ": navlib.Organ.load}
used = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (used + (250 << 20),) * 2)
resource.setrlimit(resource.RLIMIT_CPU, (60, 60))
for path in sorted(Path().iterdir()):
    attempt(readers.get(path.suffix, io.read_cloud), path)
"""
    lines = run_limited(script, tmp_path)
    assert [line.partition(":")[0] for line in lines] == sorted([*claims, "a.organ"])
    assert [line for line in lines if "MemoryError" in line or "RuntimeError" in line] == []


@pytest.mark.skipif(sys.platform == "win32", reason="it limits the size of files")
def test_no_writer_replaces_a_file_with_one_that_the_disk_cut_short(tmp_path):
    script = """
from navlib.io import images, meshes
image = sitk.GetImageFromArray(np.random.default_rng(0).integers(0, 9, (30, 30, 30), np.int16))
def write(path):
    if path.name.startswith("mesh"):
        with io.atomic_path(path) as temporary:
            ball = pv.Sphere().cast_to_unstructured_grid() if path.suffix == ".vtu" else pv.Sphere()
            meshes.write_mesh(temporary, ball, io.Convention())
    else:
        images.write_image(path, image, "", compress=path.name.startswith("packed"))
names = [f"mesh{suffix}" for suffix in meshes.MESH_SUFFIXES]
for path in map(Path, names + "a.nii a.nii.gz a.nrrd a.mha packed.nrrd packed.mha".split()):
    write(path)
    size = path.stat().st_size
    path.write_text("old")
    for room in (size // 2, size - 2):
        resource.setrlimit(resource.RLIMIT_FSIZE, (room, resource.RLIM_INFINITY))
        attempt(write, path)
    resource.setrlimit(resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)
"""
    assert ["cannot write" in line for line in run_limited(script, tmp_path)] == [True] * 30
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"] * 15
