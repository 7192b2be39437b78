import json

import numpy as np
import pytest
import pyvista as pv
from PIL import Image

from navlib import NavlibError, poses
from navlib.io import DepthImage, read_capture, read_cloud
from navlib.simulation.sampling import random_pose

FX, FY, CX, CY = 50.0, 60.0, 18.5, 16.0
MATRIX = np.array([[FX, 0, CX], [0, FY, CY], [0, 0, 1]])
DEPTH = np.random.default_rng(0).integers(300, 40_000, (30, 40)).astype(np.uint16)
ROWS, COLUMNS = np.indices(DEPTH.shape)
POINTS = np.stack([(COLUMNS - CX) / FX * DEPTH, (ROWS - CY) / FY * DEPTH, DEPTH], axis=-1).reshape(-1, 3)
POSE, OTHER, FLIP = random_pose(1, shift=500), random_pose(2, shift=500), np.array([-1, -1, 1])


@pytest.mark.parametrize("intrinsics", [MATRIX, (FX, FY, CX, CY)])
@pytest.mark.parametrize(("depth", "units"), [(DEPTH, None), (DEPTH / 1000, "m"), (4.0 * DEPTH[None], 0.25)])
def test_pixels_become_points_in_millimetres(intrinsics, depth, units):
    np.testing.assert_allclose(DepthImage(depth, intrinsics, units=units).points(), POINTS, atol=1e-8)


@pytest.mark.parametrize(
    "missing", [np.uint16(0), np.uint16(65535), np.float32("nan"), np.float32("inf"), np.float32(-1)]
)
def test_missing_and_masked_pixels_are_dropped(missing):
    image = DepthImage(np.where(ROWS < 5, missing, DEPTH), MATRIX, mask=255 * (COLUMNS > 9))
    np.testing.assert_allclose(read_cloud(image), POINTS[((ROWS >= 5) & (COLUMNS > 9)).ravel()], atol=1e-8)


def test_one_camera_gives_its_position_in_the_frame_of_the_points():
    expected = poses.apply(POSE, POINTS) * FLIP
    for source in (
        DepthImage(DEPTH / 1000, MATRIX, pose=POSE),
        [(DepthImage(DEPTH, MATRIX, units="mm"), POSE.tolist())],
        (POINTS / 1000, POSE),
    ):
        points, camera = read_capture(source, units="m", space="RAS")
        np.testing.assert_allclose(points, expected, atol=1e-7)
        np.testing.assert_allclose(camera, POSE[:3, 3] * FLIP)
    assert read_capture(DepthImage(DEPTH, MATRIX))[1].tolist() == [0, 0, 0]


@pytest.mark.parametrize(("head", "stated"), [("r,a,s", {"space": "RAS"}), ("x [m],y [m],z [m]", {"units": "m"})])
def test_a_pose_is_not_guessed_for_a_file_that_states_its_own_convention(saved, head, stated):
    view = saved("a.csv", f"{head}\n1,2,3\n"), POSE
    with pytest.raises(NavlibError, match="its camera's pose is taken for"):
        read_cloud(view)
    np.testing.assert_allclose(read_cloud(view, **stated), read_cloud((np.array([[1, 2, 3]]), POSE), **stated))


def test_several_captures_are_one_without_a_single_camera(tmp_path):
    np.save(tmp_path / "a.npy", POINTS[:7])
    views = [DepthImage(DEPTH, MATRIX, pose=POSE), (tmp_path / "a.npy", OTHER), pv.PolyData(POINTS[:2]), POINTS[:1]]
    points, camera = read_capture(views)
    expected = [poses.apply(POSE, POINTS), poses.apply(OTHER, POINTS[:7]), POINTS[:2], POINTS[:1]]
    np.testing.assert_allclose(points, np.vstack(expected), atol=1e-7)
    assert camera is None
    for plain in (POINTS[:2].tolist(), list(POINTS[:2]), tuple(map(tuple, POINTS[:2]))):
        np.testing.assert_array_equal(read_cloud(plain), POINTS[:2])


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: DepthImage(DEPTH.astype(np.uint8), MATRIX), "8 bits"),
        (lambda: DepthImage(POINTS, MATRIX), "height, width"),
        (lambda: DepthImage(DEPTH, MATRIX.T), "transpose"),
        (lambda: DepthImage(DEPTH, (FX, FY, 0.5 * CX, 3 * CY)), "this resolution"),
        (lambda: DepthImage(DEPTH, (1.2, 1.6, 0.5, 0.5)), "in pixels"),
        (lambda: DepthImage(DEPTH, "camera.json"), "fx, fy, cx, cy"),
        (lambda: DepthImage(DEPTH, MATRIX, mask=DEPTH.T), "one size"),
        (lambda: DepthImage(DEPTH, MATRIX, mask=DEPTH / 40_000), "probabilities"),
        (lambda: DepthImage(DEPTH, MATRIX, pose=POSE.T), "transpose"),
        (lambda: read_cloud(DepthImage(DEPTH, MATRIX), units="m"), "not metres"),
        (lambda: DepthImage(DEPTH, MATRIX, units=0), "positive"),
        (lambda: DepthImage(DEPTH / 1000, MATRIX, pose=random_pose(0, shift=1), units="m"), "seems to be in metres"),
        (lambda: DepthImage(DEPTH, MATRIX, pose=random_pose(0, shift=1)), "seems to be in metres"),
        (lambda: read_cloud((POINTS, random_pose(0, shift=300_000))), "other units"),
        (lambda: read_cloud([DepthImage(DEPTH, MATRIX)] * 2), "poses"),
        (lambda: read_cloud((DepthImage(DEPTH, MATRIX, pose=POSE), POSE)), "two poses"),
    ],
)
def test_what_is_doubtful_is_refused(make, cause):
    with pytest.raises(NavlibError, match=cause):
        make()


@pytest.mark.parametrize(
    ("image", "name", "text"),
    [
        ("d.png", "k.txt", f"{FX} 0 {CX}\n0 {FY} {CY}\n0 0 1"),
        ("d.tif", "k.csv", f"{FX},{FY},{CX},{CY}"),
        ("d.png", "k.json", json.dumps({"width": 40, "height": 30, "intrinsic_matrix": MATRIX.T.ravel().tolist()})),
        ("d.png", "k.json", json.dumps({"fx": FX, "fy": FY, "ppx": CX, "ppy": CY})),
    ],
)
def test_files(saved, tmp_path, image, name, text):
    Image.fromarray(DEPTH).save(tmp_path / image)
    Image.fromarray(ROWS > 9).convert("RGBA").save(tmp_path / "mask.png")
    read = DepthImage.read(tmp_path / image, saved(name, text), tmp_path / "mask.png")
    np.testing.assert_allclose(read.points(), POINTS[ROWS.ravel() > 9], atol=1e-8)


def test_bad_files_are_named(saved, tmp_path):
    Image.fromarray(DEPTH).save(good := tmp_path / "d.png")
    Image.fromarray(DEPTH).convert("L").convert("RGB").save(tmp_path / "colours.png")
    camera = {"fx": FX, "fy": FY, "cx": CX, "cy": CY}
    for depth, record, message in [
        (saved("cut.png", good.read_bytes()[:999]), camera, "cut.png: the file is cut short"),
        (tmp_path / "colours.png", camera, "colours.png: The depth image has the shape"),
        (good, camera | {"width": 80, "height": 60}, "k.json: these intrinsics are for 80 x 60"),
        (good, [1, 2], "k.json: these are no intrinsics"),
    ]:
        with pytest.raises(NavlibError, match=message):
            DepthImage.read(depth, saved("k.json", json.dumps(record)))
