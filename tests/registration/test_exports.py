"""SimpleITK applies what navlib writes."""

from dataclasses import replace

import numpy as np
import pytest
import SimpleITK as sitk
from scipy.spatial.transform import Rotation

import navlib
from navlib import poses
from navlib.simulation.sampling import sample_inside
from navlib.transform.warp import Warp

TILT = Rotation.from_euler("xyz", (15, -10, 160), degrees=True).as_matrix()
SPACING, SIZE = np.array([3.0, 3.0, 4.0]), np.array([100, 96, 70])


@pytest.fixture(scope="module")
def tissue(liver):
    return np.vstack([sample_inside(liver.solid, 2000, 1), liver.solid.vertices[::20]])


@pytest.fixture(scope="module")
def field(result, tmp_path_factory):
    result.export_field(path := tmp_path_factory.mktemp("field") / "field.nrrd")
    return path


@pytest.fixture(scope="module")
def scan(liver):
    """An image, on a tilted grid around the liver, of a function of position."""
    origin = liver.centre - TILT @ (SPACING * SIZE / 2)
    positions = origin + (np.indices(SIZE).T * SPACING) @ TILT.T

    def image(function):
        made = sitk.GetImageFromArray(function(positions))
        made.SetSpacing(SPACING)
        made.SetOrigin(origin)
        made.SetDirection(TILT.ravel())
        return made

    return image


def applied(transform, points):
    return np.array([transform.TransformPoint(point) for point in points])


def field_transform(path):
    return sitk.DisplacementFieldTransform(sitk.ReadImage(path, sitk.sitkVectorFloat64))


def centroid(image, value):
    shapes = sitk.LabelShapeStatisticsImageFilter()
    shapes.Execute(image)
    return np.array(shapes.GetCentroid(value))


def test_the_rigid_file_leads_from_the_patient_to_the_model(result, tissue, tmp_path):
    result.export_rigid(tmp_path / "rigid.tfm")
    back = applied(sitk.ReadTransform(tmp_path / "rigid.tfm"), poses.apply(result.rigid, tissue))
    np.testing.assert_allclose(back, tissue, atol=1e-9)


def test_both_fields_undo_the_warp(result, tissue, field, tmp_path):
    result.export_field(tmp_path / "both.h5")
    for transform in (field_transform(field), sitk.ReadTransform(tmp_path / "both.h5")):
        assert np.linalg.norm(applied(transform, result.warp(tissue)) - tissue, axis=1).max() < 0.1
    assert b"intent_code:=1006" in field.read_bytes()[:2000]


def test_fault_opposite_ways_image_and_points_move_together(result, case, field, scan, tmp_path):
    target = result.organ.centre + np.array([-30, 5, 0])
    labels = scan(lambda at: (7 * (np.linalg.norm(at - target, axis=-1) < 12)).astype(np.uint8))
    inside = np.array(
        [labels.TransformIndexToPhysicalPoint(i.tolist()) for i in np.argwhere(sitk.GetArrayFromImage(labels).T)]
    )
    fine = sitk.Image([80] * 3, sitk.sitkUInt8)
    fine.SetSpacing([0.5] * 3)
    fine.SetOrigin(result.warp(target) - 20)
    for name, image in (("labels.nii.gz", labels), ("fine.mha", fine)):
        sitk.WriteImage(image, tmp_path / name)
    result.export_image(tmp_path / "labels.nii.gz", tmp_path / "moved.nrrd", like=tmp_path / "fine.mha")
    ours = sitk.ReadImage(tmp_path / "moved.nrrd")
    theirs = sitk.Resample(labels, fine, field_transform(field), sitk.sitkNearestNeighbor)
    assert set(np.unique(sitk.GetArrayFromImage(ours))) == {0, 7}
    for image in (ours, theirs):
        assert np.linalg.norm(centroid(image, 7) - result.warp(inside).mean(axis=0)) < 0.1


@pytest.mark.parametrize("axis", range(3))
def test_a_resampled_scan_shows_each_point_where_it_is_warped_to(result, tissue, scan, tmp_path, axis):
    sitk.WriteImage(scan(lambda at: np.rint(100 * at[..., axis]).astype(np.int16)), tmp_path / "ct.nii")
    result.export_image(tmp_path / "ct.nii", tmp_path / "moved.nii")
    moved = sitk.ReadImage(tmp_path / "moved.nii")
    voxels = [moved.TransformPhysicalPointToIndex(point) for point in result.warp(tissue[:2000])]
    places = np.array([moved.TransformIndexToPhysicalPoint(voxel) for voxel in voxels])
    shown = np.array([moved[voxel] for voxel in voxels]) / 100
    np.testing.assert_allclose(shown, result.unwarp(places)[:, axis], atol=0.1)
    assert moved.GetPixelID() == sitk.sitkInt16


def test_segments_keep_their_names_and_layers_and_none_leaves_the_grid(result, scan, tmp_path):
    inside = scan(lambda at: result.organ.contains(at).astype(np.uint8))
    layers = sitk.Compose(inside * 0 + 1, inside * 3)[:, :, :35]
    for n, (name, value) in enumerate((("body", 1), ("Leber ü", 3))):
        for key, text in (("Name", name), ("Layer", n), ("LabelValue", value), ("Extent", "0 1 0 1 0 1")):
            layers.SetMetaData(f"Segment{n}_{key}", str(text))
    sitk.WriteImage(layers, source := tmp_path / "a.seg.nrrd")
    with pytest.raises(navlib.NavlibError, match="lose the segments' names"):
        result.export_image(source, tmp_path / "b.nii")
    result.export_image(source, tmp_path / "b.seg.nrrd")
    moved = sitk.ReadImage(tmp_path / "b.seg.nrrd")
    assert moved.GetMetaData("Segment1_Name") == "Leber ü"
    assert moved.GetMetaData("Segment1_Extent").split()[1::2] == [str(side - 1) for side in moved.GetSize()]
    before, after = (sitk.GetArrayFromImage(image)[..., 1] == 3 for image in (layers, moved))
    assert after.sum() == pytest.approx(before.sum(), rel=0.03)
    assert (before[-1].any(), after[-1].any()) == (True, False)


def test_folds_in_the_air_between_lobes_do_not_spoil_the_tissue(liver, result, tmp_path):
    nodes = liver.lattice.nodes - liver.centre
    closing = -np.tanh(nodes / 40) * (6, 0, 0)
    # Pull the air between some far nodes over itself, by moving the surface against the tissue next to it.
    turn = Rotation.from_rotvec(np.outer(nodes[:, 0] / 130, (0, 0, 1))).apply(nodes) - nodes
    warp = Warp.of(liver, result.rigid, closing + turn)
    folded = replace(result, transform=warp)
    air = liver.solid.vertices[::10] + 25 * liver.solid.normals[::10]
    slopes = np.stack([folded.warp(air + nudge) - folded.warp(air) for nudge in 0.01 * np.eye(3)], axis=2)
    assert (np.linalg.det(slopes) < 0).any()
    folded.export_field(tmp_path / "field.nrrd")
    points = sample_inside(liver.solid, 2000, 0)
    errors = np.linalg.norm(applied(field_transform(tmp_path / "field.nrrd"), folded.warp(points)) - points, axis=1)
    assert errors.max() < 0.1


def test_an_untrusted_result_is_exported_only_with_its_mark(result, scan, tmp_path):
    doubted = replace(result, reason="Too little was seen.")
    sitk.WriteImage(scan(lambda at: at[..., 0]), tmp_path / "ct.mha")
    exports = {
        "rigid.tfm": doubted.export_rigid,
        "field.nrrd": doubted.export_field,
        "ct.nii": lambda path: doubted.export_image(tmp_path / "ct.mha", path),
    }
    for name, export in exports.items():
        with pytest.raises(navlib.NavlibError, match=f"Too little was seen.*UNTRUSTED_{name}"):
            export(tmp_path / name)
        export(tmp_path / f"UNTRUSTED_{name}")
        assert b"UNTRUSTED" in (tmp_path / f"UNTRUSTED_{name}").read_bytes()[:2000]
        assert not (tmp_path / name).exists()


def test_bad_exports_are_refused(result, scan, tmp_path):
    image, ct = scan(lambda at: at[..., 0]), tmp_path / "ct.nrrd"
    sitk.WriteImage(image, ct)
    image.SetOrigin((5000, 0, 0))
    sitk.WriteImage(image, far := tmp_path / "far.nrrd")
    for export, message in [
        (lambda: result.export_image(ct, ct), "replace this input"),
        (lambda: result.export_image(far, tmp_path / "a.nrrd"), "far.nrrd: the organ lies outside.*model's space"),
        (lambda: result.export_image(ct, tmp_path / "a.nrrd", like=far), "far.nrrd: the organ lies outside"),
        (lambda: result.export_field(tmp_path / "field.nii"), ".nrrd"),
        (lambda: result.export_rigid(ct / "rigid.tfm"), "cannot write"),
    ]:
        with pytest.raises(navlib.NavlibError, match=message):
            export()
