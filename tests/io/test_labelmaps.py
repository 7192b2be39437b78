import numpy as np
import pytest
import pyvista as pv
import SimpleITK as sitk
from scipy.spatial.transform import Rotation

from navlib import NavlibError
from navlib.io import read_model

CENTRE, RADIUS = np.array([20.0, -35.0, 80.0]), 45.0
TILT = Rotation.from_euler("xyz", (15, -10, 160), degrees=True).as_matrix()


def ball(spacing=(2, 2, 2), direction=TILT, value=1):
    """A label map of a ball, on a grid that is turned against the patient's axes."""
    size = (120 / np.array(spacing)).astype(int)
    origin = CENTRE - direction @ (58.7, 59.4, 57.6)
    positions = origin + (np.moveaxis(np.indices(size), 0, -1) * spacing) @ direction.T
    image = sitk.GetImageFromArray((value * (np.linalg.norm(positions - CENTRE, axis=-1) < RADIUS)).astype(np.uint8).T)
    image.SetSpacing([float(pitch) for pitch in spacing])
    image.SetOrigin(origin)
    image.SetDirection(direction.ravel())
    return image


def write(image, path, compress=False):
    sitk.WriteImage(image, path, compress)
    return path


def radial_errors(model):
    return np.linalg.norm(model.vertices - CENTRE, axis=1) - RADIUS


@pytest.mark.parametrize("suffix", ["nii", "nii.gz", "nrrd", "nhdr", "mha", "mhd"])
def test_the_surface_lies_in_physical_space(tmp_path, suffix):
    errors = radial_errors(read_model(write(ball(), tmp_path / f"liver.{suffix}"), space="RAS"))
    assert abs(errors.mean()) < 0.1
    assert np.abs(errors).max() < 1


@pytest.mark.parametrize("spacing", [(1, 1, 5), (5, 1, 1)])
def test_thick_slices_give_no_staircase(tmp_path, spacing):
    model = read_model(write(ball(spacing), tmp_path / "liver.nrrd"))
    a, b, c = model.vertices[model.faces.T]
    normals, radial = np.cross(b - a, c - a), (a + b + c) / 3 - CENTRE
    areas = np.linalg.norm(normals, axis=1)
    cosines = np.abs(np.vecdot(normals, radial)) / areas / np.linalg.norm(radial, axis=1)
    assert np.degrees(np.average(np.arccos(cosines.clip(0, 1)), weights=areas)) < 6
    assert np.abs(radial_errors(model)).mean() < 0.3


def test_fine_voxels_are_thinned_without_moving_the_surface(tmp_path, monkeypatch):
    monkeypatch.setattr("navlib.io.labelmaps._CONTOURED_VOXELS", 100_000)
    model = read_model(write(ball((1, 1, 1)), tmp_path / "liver.nrrd"))
    assert len(model.vertices) < 15_000
    assert np.abs(radial_errors(model)).mean() < 0.25


@pytest.mark.parametrize("axis", range(3))
def test_an_organ_cut_by_the_scan_is_closed(tmp_path, axis):
    cut = ball(direction=np.eye(3))[tuple(slice(30 if k == axis else None) for k in range(3))]
    surface = pv.PolyData.from_regular_faces(*read_model(write(cut, tmp_path / "liver.nrrd")))
    height = cut.GetOrigin()[axis] + 59 - (CENTRE[axis] - RADIUS)
    assert surface.n_open_edges == 0
    assert surface.volume == pytest.approx(np.pi * height**2 * (RADIUS - height / 3), rel=0.015)


def test_labels_must_be_chosen_and_present(tmp_path):
    image = ball(value=5)
    image[0, 0, 0] = 12
    path = write(image, tmp_path / "organs.nii.gz")
    for label in (None, 4, "liver"):
        with pytest.raises(NavlibError, match=r"`label`.*Present: 5, 12\."):
            read_model(path, label=label)
    for label in (5, "5", np.uint8(5)):
        assert np.abs(radial_errors(read_model(path, label=label))).max() < 1


def test_a_layered_segmentation_is_read_by_name(tmp_path):
    liver = ball()
    layers = sitk.Compose(liver * 0 + 1, liver)
    for n, name in enumerate(("body", "Liver")):
        for field, value in (("Name", name), ("Layer", n), ("LabelValue", 1)):
            layers.SetMetaData(f"Segment{n}_{field}", str(value))
    path = write(layers, tmp_path / "case.seg.nrrd")
    assert np.abs(radial_errors(read_model(path, label="liver"))).max() < 1
    with pytest.raises(NavlibError, match=r"several segments.*'body', 'Liver'"):
        read_model(path, label=1)


def test_what_is_no_label_map_is_refused(tmp_path):
    for image, cause in [
        (ball() * 0, "empty"),
        (sitk.Cast(ball(), sitk.sitkFloat32) * 0.7, "not a label map"),
        (ball()[:, :, 30], "three dimensions"),
    ]:
        with pytest.raises(NavlibError, match=cause):
            read_model(write(image, tmp_path / "scan.nrrd"))


@pytest.mark.parametrize("suffix", ["nii", "nii.gz", "nrrd", "mha"])
@pytest.mark.parametrize("compress", [False, True])
def test_a_truncated_image_is_one_quiet_error(tmp_path, capfd, suffix, compress):
    path = write(ball(), tmp_path / f"liver.{suffix}", compress)
    path.write_bytes(path.read_bytes()[: int(0.7 * path.stat().st_size)])
    with pytest.raises(NavlibError, match="cut short"):
        read_model(path)
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize(("name", "compress"), [("liver.raw", False), ("liver.zraw", True)])
def test_short_or_missing_voxels_beside_a_header_are_one_quiet_error(tmp_path, capfd, name, compress):
    path, voxels = write(ball(), tmp_path / "liver.mhd", compress), tmp_path / name
    assert len(read_model(path).faces)
    voxels.write_bytes(voxels.read_bytes()[:-1])
    with pytest.raises(NavlibError, match=f"{name}: the file is cut short"):
        read_model(path)
    voxels.unlink()
    with pytest.raises(NavlibError, match=f"{name}, which is missing"):
        read_model(path)
    assert capfd.readouterr() == ("", "")
