import subprocess
import sys

import numpy as np
import pytest
import pyvista as pv
from pypcd4 import Encoding, PointCloud

from navlib import NavlibError
from navlib.io import read_cloud

POINTS = np.random.default_rng(0).uniform(-200, 200, (60, 3))
SPOILT = np.insert(POINTS, [0, 7, 7, 60], [[np.nan] * 3, [1, np.inf, 1], [1, 1, -np.inf], [np.nan, 1, 1]], axis=0)


def test_arrays_lose_their_invalid_rows():
    for source in (SPOILT, SPOILT.reshape(8, 8, 3), SPOILT.tolist(), np.asfortranarray(SPOILT), pv.PolyData(POINTS)):
        cloud = read_cloud(source)
        np.testing.assert_array_equal(cloud, POINTS)
        assert cloud.flags.c_contiguous


def test_units_and_space_convert_a_copy():
    metres = (POINTS * (-1, -1, 1) / 1000).astype(np.float32)
    before = metres.copy()
    np.testing.assert_allclose(read_cloud(metres, units="m", space="RAS"), POINTS, rtol=1e-6)
    np.testing.assert_array_equal(metres, before)


def test_nothing_seen_is_zero_rows(saved):
    for source in ([], np.empty((0, 3)), np.full((4, 5, 3), np.nan), saved("frame.csv", "x,y,z\n")):
        assert read_cloud(source).shape == (0, 3)


@pytest.mark.parametrize("source", [POINTS.T, POINTS[:, :2], POINTS[0], [[1, 2, 3], [1]], None, [["a", "b", "c"]]])
def test_what_is_not_points_is_refused(source):
    with pytest.raises(NavlibError, match=r"\(n, 3\)"):
        read_cloud(source)


def pcd(encoding):
    return lambda path: PointCloud.from_xyz_points(SPOILT).save(path, encoding)


WRITERS = [
    ("cloud.npy", lambda path: np.save(path, SPOILT.reshape(8, 8, 3))),
    ("cloud.ply", lambda path: pv.PolyData(SPOILT).save(path)),
    ("cloud.ply", lambda path: pv.PolyData(SPOILT).save(path, binary=False)),
    *[("cloud.pcd", pcd(encoding)) for encoding in (Encoding.ASCII, Encoding.BINARY, Encoding.BINARY_COMPRESSED)],
]
TABLE_WRITERS = [
    ("cloud.xyz", lambda path: np.savetxt(path, np.hstack([SPOILT, np.ones_like(SPOILT)]))),
    ("cloud.txt", lambda path: np.savetxt(path, SPOILT[:, ::-1], header="z y x")),
    ("cloud.csv", lambda path: np.savetxt(path, SPOILT, delimiter=",", header="X,Y,Z", comments="//")),
]


@pytest.mark.parametrize(("name", "write"), WRITERS + TABLE_WRITERS)
def test_files(tmp_path, name, write):
    write(tmp_path / name)
    np.testing.assert_allclose(read_cloud(tmp_path / name), POINTS, atol=1e-3)


@pytest.mark.parametrize(("name", "write"), WRITERS)
def test_a_truncated_file_is_one_quiet_error(tmp_path, capfd, name, write):
    path = tmp_path / name
    write(path)
    path.write_bytes(path.read_bytes()[:-120])
    with pytest.raises(NavlibError, match="cut short"):
        read_cloud(path)
    assert capfd.readouterr() == ("", "")


def test_pickled_arrays_are_not_loaded(tmp_path):
    np.save(tmp_path / "cloud.npy", POINTS.astype(object))
    with pytest.raises(NavlibError, match="does not parse"):
        read_cloud(tmp_path / "cloud.npy")


def test_arrays_and_tables_need_no_vtk(tmp_path):
    np.save(tmp_path / "a.npy", POINTS)
    np.savetxt(tmp_path / "a.xyz", POINTS)
    code = (
        "import sys; from navlib.io import read_cloud; [read_cloud(s) for s in ('a.npy', 'a.xyz', [[1, 2, 3]])];"
        "print({'pyvista', 'vtkmodules', 'SimpleITK', 'scipy'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path, text=True) == "set()\n"
