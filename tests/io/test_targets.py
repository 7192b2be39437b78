import json

import numpy as np
import pytest
import pyvista as pv

from navlib import NavlibError
from navlib.io import Convention, read_target
from navlib.io.meshes import write_mesh

SHIFT = np.array([5.0, -7.0, 11.0])


@pytest.mark.parametrize("suffix", ["stl", "obj", "ply", "vtk", "vtp", "vtu"])
def test_a_mesh_comes_back_in_its_own_units_and_marked_with_its_frame(egg, tmp_path, suffix):
    stored = egg.cast_to_unstructured_grid() if suffix == "vtu" else egg.copy()
    stored.points = egg.points * (-0.001, -0.001, 0.001)
    stored.save(tmp_path / f"in.{suffix}")
    target = read_target(tmp_path / f"in.{suffix}", units="m", space="RAS")
    np.testing.assert_allclose(target.mesh.center, egg.center, atol=1e-3)

    target.write(tmp_path / f"out.{suffix}", target.points + SHIFT)
    written = pv.read(tmp_path / f"out.{suffix}")
    np.testing.assert_allclose(written.center, (egg.center + SHIFT) * (-0.001, -0.001, 0.001), atol=1e-6)
    assert written.n_cells == egg.n_cells
    assert read_target(tmp_path / f"out.{suffix}").convention.space == "RAS"


@pytest.mark.parametrize(("suffix", "units"), [("glb", "m"), ("gltf", "m"), ("msh", "mm")])
def test_formats_without_marks(egg, tmp_path, capfd, suffix, units):
    write_mesh(tmp_path / f"in.{suffix}", egg, Convention(units))
    target = read_target(tmp_path / f"in.{suffix}")
    target.write(tmp_path / f"out.{suffix}", target.points + SHIFT)
    np.testing.assert_allclose(read_target(tmp_path / f"out.{suffix}").mesh.center, egg.center + SHIFT, atol=1e-3)
    assert capfd.readouterr() == ("", "")


def test_a_mesh_keeps_its_data_and_loses_its_old_normals(egg, tmp_path):
    egg = egg.compute_normals()
    egg["segment"] = np.arange(egg.n_points)
    egg.save(tmp_path / "in.vtp")
    target = read_target(tmp_path / "in.vtp")
    target.write(tmp_path / "out.vtp", target.points[:, ::-1])
    written = pv.read(tmp_path / "out.vtp")
    np.testing.assert_array_equal(written["segment"], egg["segment"])
    assert "Normals" not in written.array_names


def test_a_ply_file_keeps_its_points_and_colours(egg, tmp_path):
    cloud, colours = pv.PolyData(egg.points), np.full((egg.n_points, 3), (9, 80, 200), np.uint8)
    cloud.save(tmp_path / "in.ply", texture=colours)
    target = read_target(tmp_path / "in.ply")
    target.write(tmp_path / "out.ply", target.points + SHIFT)
    np.testing.assert_allclose(pv.read(tmp_path / "out.ply").points, egg.points + SHIFT, atol=1e-4)
    np.testing.assert_array_equal(pv.read(tmp_path / "out.ply")["RGB"], colours)


def test_markups_keep_all_but_their_positions(saved, tmp_path):
    def document(position):
        points = [{"label": "T, 1", "position": position}, {"label": "later", "positionStatus": "undefined"}]
        markup = {"coordinateSystem": "RAS", "coordinateUnits": ["um", "UCUM", "micrometer"], "controlPoints": points}
        return {"@schema": "markups-schema-v1.0.3.json", "markups": [markup]}

    target = read_target(saved("in.mrk.json", json.dumps(document([1000, 2000, 3000]))))
    assert (target.labels, target.points.tolist()) == (["T, 1"], [[-1, -2, 3]])
    target.write(tmp_path / "out.mrk.json", np.array([[4.0, 5.0, 6.0]]))
    assert json.loads((tmp_path / "out.mrk.json").read_text()) == document([-4000, -5000, 6000])


def test_an_array_keeps_its_shape_and_units(tmp_path):
    np.save(tmp_path / "in.npy", [0.01, 0.02, 0.03])
    target = read_target(tmp_path / "in.npy", units="m")
    target.write(tmp_path / "out.npy", target.points + SHIFT)
    np.testing.assert_allclose(np.load(tmp_path / "out.npy"), [0.015, 0.013, 0.041], strict=True)


def test_unusable_targets_are_refused(saved, tmp_path):
    np.save(tmp_path / "nan.npy", [[1, np.nan, 3]])
    for path, cause in [
        (tmp_path / "nan.npy", "NaN"),
        (saved("none.mrk.json", '{"markups": []}'), "no points"),
        (saved("cut.mrk.json", '{"markups": [{'), "cut short"),
        (saved("frame.mrk.json", '{"markups": [{"coordinateSystem": "IJK"}]}'), "Unknown space"),
    ]:
        with pytest.raises(NavlibError, match=f"{path.name}.*{cause}"):
            read_target(path)


def test_no_point_is_dropped_for_a_slip(saved):
    points = [{"position": [1, 2, 3], "positionStatus": status} for status in ("Defined", "defined.")]
    assert len(read_target(saved("a.mrk.json", json.dumps({"markups": [{"controlPoints": points[:1]}]}))).points) == 1
    with pytest.raises(NavlibError, match=r"Unknown positionStatus 'defined\.'"):
        read_target(saved("a.mrk.json", json.dumps({"markups": [{"controlPoints": points}]})))
    for rows in ("#DIV/0!,2,3\n4,5,6\n", "1,2,3\n#N/A,5,6\n7,8,9\n"):
        with pytest.raises(NavlibError, match="is not a coordinate"):
            read_target(saved("a.csv", rows))
