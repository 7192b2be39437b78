"""An organ of known shape, a ball, with parts and neighbours."""

import numpy as np
import pytest
import pyvista as pv
import SimpleITK as sitk

from navlib import NavlibError
from navlib.io.models import read_model_and_structures

ORIGIN = np.array([-50.0, -50.0, -50.0])
AT = ORIGIN + 2 * np.indices((56, 50, 50)).T


def ball(centre, radius):
    return np.linalg.norm(AT - centre, axis=-1) < radius


SHAPES = {
    "gallbladder": ball((0, 0, 40), 9),
    "liver": ball((0, 0, 0), 36),
    "tumour": ball((0, -32, 0), 12),
    "core": ball((0, -32, 0), 5),
    "vein": (np.hypot(AT[..., 1] - 10, AT[..., 2]) < 5) & (AT[..., 0] > -20),
}


def write(path, shapes=SHAPES, named=True):
    voxels = np.zeros(AT.shape[:3], np.uint8)
    for value, shape in enumerate(shapes.values(), 1):
        voxels[shape] = value
    image = sitk.GetImageFromArray(voxels)
    image.SetSpacing((2, 2, 2))
    image.SetOrigin(ORIGIN)
    for n, name in enumerate(shapes if named else ()):
        for field, value in (("Name", name), ("Layer", 0), ("LabelValue", n + 1)):
            image.SetMetaData(f"Segment{n}_{field}", str(value))
    sitk.WriteImage(image, path)
    return path


@pytest.mark.parametrize("named", [True, False])
def test_tumours_and_vessels_are_tissue_and_neighbours_are_not(tmp_path, named):
    path = write(tmp_path / ("a.seg.nrrd" if named else "a.nii.gz"), named=named)
    model, structures, _ = read_model_and_structures(path, label=None if named else 2)
    assert sorted(structures) == (["core", "tumour", "vein"] if named else ["label 3", "label 4", "label 5"])
    surface = pv.PolyData.from_regular_faces(*model)
    # The tumour bulges, and the vein ends with the organ.
    assert surface.bounds == pytest.approx((-36, 36, -44, 36, -36, 36), abs=1.5)
    assert surface.volume == pytest.approx(8 * np.sum(SHAPES["liver"] | SHAPES["tumour"]), rel=0.01)
    core = structures["core" if named else "label 4"].mesh()
    assert core.center == pytest.approx((0, -32, 0), abs=0.1)
    assert core.volume == pytest.approx(8 * SHAPES["core"].sum(), rel=0.15)


def test_a_neighbour_is_stored_on_request_and_joined_only_as_a_label(tmp_path):
    path = write(tmp_path / "a.seg.nrrd")
    model, structures, _ = read_model_and_structures(path, structures={"bile": "Gallbladder", "HCC": 3})
    assert (sorted(structures), model.vertices[:, 2].max() < 37) == (["HCC", "bile", "core", "vein"], True)
    assert read_model_and_structures(path, label=["liver", 1])[0].vertices[:, 2].max() > 47


@pytest.mark.parametrize(
    ("name", "named", "joined"), [("met_lesion", True, True), ("", False, True), ("spleen", True, False)]
)
def test_a_tumour_that_hangs_from_the_surface_is_known_by_its_name_or_as_the_only_other_label(
    tmp_path, name, named, joined
):
    shapes = {"liver": SHAPES["liver"], name: ball((40, 0, 0), 15)}
    model, structures, _ = read_model_and_structures(write(tmp_path / "a.nrrd", shapes, named), label=1)
    assert (model.vertices[:, 0].max() > 50, len(structures) == 1) == (joined, joined)


@pytest.mark.parametrize(
    ("name", "centre", "joined"),
    [("colon metastasis", 10, True), ("liver_lung_met", 10, True), ("renal mass", 44, False)],
)
def test_a_tumour_named_after_a_neighbour_is_a_part_if_it_lies_within(tmp_path, name, centre, joined):
    shapes = {"liver": SHAPES["liver"], name: ball((0, 0, centre), 12)}
    model, structures, _ = read_model_and_structures(write(tmp_path / "a.seg.nrrd", shapes))
    tissue = SHAPES["liver"] if joined else SHAPES["liver"] & ~shapes[name]
    assert pv.PolyData.from_regular_faces(*model).volume == pytest.approx(8 * tissue.sum(), rel=0.015)
    assert list(structures) == [name]


def test_what_may_be_a_tumour_or_a_neighbour_is_carried_along_and_adds_no_tissue(tmp_path):
    shapes = {"liver": SHAPES["liver"], "Segment_2": ball((40, 0, 0), 15), "Segment_3": ball((0, 0, 52), 6)}
    model, structures, _ = read_model_and_structures(write(tmp_path / "a.seg.nrrd", shapes))
    assert (list(structures), model.vertices[:, 0].max() < 37) == (["Segment_2"], True)


def test_a_margin_drawn_over_the_organ_in_another_layer_adds_no_tissue(tmp_path):
    layers = sitk.GetImageFromArray(np.stack([SHAPES["liver"], ball((28, 0, 0), 16)], -1).astype(np.uint8), True)
    layers.SetSpacing((2, 2, 2))
    for n, name in enumerate(("Liver", "margin")):
        layers.SetMetaData(f"Segment{n}_Name", name)
    sitk.WriteImage(layers, tmp_path / "a.seg.nrrd")
    model, structures, _ = read_model_and_structures(tmp_path / "a.seg.nrrd")
    assert (list(structures), np.ptp(model.vertices[:, 0])) == (["margin"], pytest.approx(70, abs=1))


def test_files_meshes_and_points_are_read_in_the_models_convention(egg, saved, tmp_path):
    write(tmp_path / "lesion.nii.gz", {"": SHAPES["core"]}, named=False)
    marks = saved("marks.csv", "label,x,y,z\nA,1,2,3\n")
    given = [tmp_path / "lesion.nii.gz", str(marks), {"ball": pv.Sphere(center=(1, 2, 3)), "tip": (1, 2, 3)}]
    _, structures, assumed = read_model_and_structures(egg, structures=given, space="RAS")
    assert (assumed[0][0], assumed[1].path, len(assumed)) == (str(given[0]), marks, 4)
    centres = {name: np.round(structure.mesh().center).tolist() for name, structure in structures.items()}
    assert centres == {"lesion": [0, -32, 0]} | {name: [-1, -2, 3] for name in ("marks", "ball", "tip")}
    assert structures["marks"].labels == ("A",)


@pytest.mark.parametrize(
    ("structures", "cause"),
    [
        (["tumour"], "the model has no labels"),
        (["absent.stl"], "no such file"),
        ([pv.Sphere()], "needs a name"),
        ({"a": [[1, 2, np.nan]]}, "NaN"),
        ({"a": pv.PolyData()}, "empty"),
        ([{"a": (1, 2, 3)}] * 2, "Two structures are called 'a'"),
    ],
)
def test_unusable_structures_are_refused(egg, structures, cause):
    with pytest.raises(NavlibError, match=cause):
        read_model_and_structures(egg, structures=structures)


def test_totalsegmentator_names_its_liver_and_none_of_its_other_organs_is_a_part(data):
    path = data / "awkward/example_seg_fast_force_split.nii.gz"
    model, structures, _ = read_model_and_structures(path, structures=["gallbladder"])
    voxels = sitk.GetArrayFromImage(sitk.ReadImage(path))
    assert list(structures) == ["gallbladder"]
    assert pv.PolyData.from_regular_faces(*model).volume == pytest.approx(27 * np.sum(voxels == 5), rel=0.02)
