import json
from dataclasses import replace

import numpy as np
import pytest
import pyvista as pv
from hypothesis import given, settings
from hypothesis import strategies as st
from pypcd4 import PointCloud

from navlib import NavlibError, evaluation
from navlib.completion import Augmentation
from navlib.completion.data.augmentation import depth_view, partial_cloud
from navlib.completion.data.datasets import open_shapes
from navlib.completion.data.examples import Examples
from navlib.completion.data.shapes import Shape, split_by_owner
from navlib.completion.frames import equivariant_axes, place, resample
from navlib.simulation.sampling import random_pose, unit


@pytest.fixture(scope="module")
def ball():
    mesh = pv.Icosphere(radius=50, nsub=4)
    return Shape(np.array(mesh.points, float), np.array(mesh.regular_faces))


def first(shapes, split="train"):
    return shapes.split(split)[0]()


def test_intra_is_split_by_patient_without_its_scraps(intra):
    shapes = open_shapes(intra.parent)
    groups = {name: sorted(read().group for read in readers) for name, readers in shapes.splits.items()}
    assert groups["test"] == groups["validation"] == ["aneurysm", "vessel"]
    assert len(groups["train"]) == 6


def test_real_intra_files_read_as_vtk_reads_them(data):
    folder = data / "intra" / "original-layout"
    shapes = open_shapes(folder)
    for read, path in zip(shapes.split("train"), sorted(folder.glob("generated/*/obj/*.obj")), strict=True):
        shape, mesh = read(), pv.read(path)
        np.testing.assert_allclose(shape.vertices[shape.faces], mesh.points[mesh.regular_faces], atol=1e-4)
    with pytest.raises(NavlibError, match="3 patients"):
        shapes.split("test")


def test_no_owner_is_on_both_sides():
    owners = [f"AN{number % 50}" for number in range(400)]
    splits = {name: set(members) for name, members in split_by_owner(owners, owners).items()}
    assert [len(splits[name]) for name in ("train", "validation", "test")] == [40, 5, 5]
    assert len(set.union(*splits.values())) == 50


def test_reads_the_pcn_layout(tmp_path):
    points = np.random.default_rng(0).uniform(-0.5, 0.5, (600, 3)).astype(np.float32)
    for split in ("train", "val", "test"):
        for name, cloud in ((f"complete/07/{split}.pcd", points), (f"partial/07/{split}/00.pcd", points[:50])):
            (tmp_path / split / name).parent.mkdir(parents=True)
            PointCloud.from_xyz_points(cloud).save(tmp_path / split / name)
    listing = {"taxonomy_id": "07", "taxonomy_name": "lamp", "train": ["train"], "val": ["val"], "test": ["test"]}
    (tmp_path / "PCN.json").write_text(json.dumps([listing]))
    shapes = open_shapes(tmp_path)
    partial, complete, _ = Examples(shapes.split("validation"), shapes.augmentation, "centred", 64, 256, 1, (0,))[0]
    assert (first(shapes).group, complete.shape) == ("lamp", (256, 3))
    assert len(np.unique(partial, axis=0)) == 50, "short clouds repeat their points, and are not padded with zeros"


def test_reads_the_shapenet_layout(tmp_path):
    (tmp_path / "shapenet_pc").mkdir()
    (tmp_path / "ShapeNet-55").mkdir()
    for split, names in (("train", ["01-a.npy", "03-u6-41.npy"]), ("test", ["01-b.npy"])):
        (tmp_path / "ShapeNet-55" / f"{split}.txt").write_text("\n".join(names))
        for name in names:
            np.save(tmp_path / "shapenet_pc" / name, np.random.default_rng(0).normal(5, 2, (8192, 3)))
    shapes = open_shapes(tmp_path)
    assert [first(shapes, split).group for split in ("train", "validation", "test")] == ["03", "01", "01"]
    assert np.linalg.norm(first(shapes).vertices, axis=1).max() == pytest.approx(1)


def test_reads_a_folder_of_meshes_and_names_a_bad_one(tmp_path):
    with pytest.raises(NavlibError, match="no training data"):
        open_shapes(tmp_path)
    for name in ("a.stl", "b.ply", "c.vtp"):
        pv.Cube(x_length=20, y_length=20, z_length=20).triangulate().save(tmp_path / name)
    (tmp_path / "._a.stl").write_bytes(b"left by macOS")
    assert np.abs(first(open_shapes(tmp_path)).sample(100, np.random.default_rng(0))).max(axis=1) == pytest.approx(10)
    pv.PolyData(np.eye(3)).save(tmp_path / "points.ply")
    with pytest.raises(NavlibError, match=r"points\.ply: the mesh has no faces"):
        open_shapes(tmp_path)


@pytest.mark.parametrize("views", ["crop", "camera"])
def test_the_visible_share_is_as_asked(ball, views):
    rng = np.random.default_rng(0)
    cloud = partial_cloud(ball, 0, 2048, Augmentation(views, (0.3, 0.3)), rng)
    covered = evaluation.f_score(cloud, ball.sample(4000, rng), threshold=3.0)
    assert covered == pytest.approx(2 * 0.3 / 1.3, abs=0.07)


def test_noise_is_in_mm_and_outliers_are_a_share(ball):
    def errors(**how):
        clouds = [
            partial_cloud(ball, 0, 500, Augmentation("depth", **how), np.random.default_rng(i)) for i in range(40)
        ]
        return np.abs(np.linalg.norm(clouds, axis=2) - 50)

    assert errors().max() < 0.1
    assert np.sqrt(np.mean(errors(noise=3.0) ** 2)) == pytest.approx(3 / 3**0.5, rel=0.2)
    assert np.mean(errors(outliers=0.2) > 0.1) == pytest.approx(0.1, rel=0.25)


def test_rotations_turn_both_clouds_alike(vessels):
    plain = Examples(vessels.split("train"), Augmentation("depth"), "paper", 256, 2048, 1, (0,))
    for rotation in ("z", "so3"):
        partial, complete, unit_mm = replace(plain, augmentation=Augmentation("depth", rotation=rotation))[0]
        assert not np.allclose(complete, plain[0][1], atol=0.01)
        assert np.allclose(complete[:, 2], plain[0][1][:, 2], atol=1e-5) == (rotation == "z")
        assert np.linalg.norm(partial[:, None] - complete, axis=2).min(axis=1).mean() * unit_mm < 0.3


@settings(max_examples=25, deadline=None, derandomize=True)
@given(seed=st.integers(0, 10_000), count=st.sampled_from([100, 512, 3000]))
def test_a_network_sees_the_same_input_in_any_pose_and_order(vessels, seed, count):
    cloud, pose = depth_view(first(vessels), seed, 0, count), random_pose(seed, shift=500)
    moved = np.random.default_rng(seed).permutation(cloud) @ pose[:3, :3].T + pose[:3, 3]
    points = [resample(each, 256) for each in (cloud, moved)]
    placements = [place("equivariant", each, 15.0) for each in points]
    np.testing.assert_allclose(placements[0].into(points[0]), placements[1].into(points[1]), atol=1e-5)
    np.testing.assert_allclose(placements[1].back(placements[1].into(points[1])), points[1], atol=1e-4)


def test_the_frames_z_points_to_the_viewer():
    directions = unit(np.random.default_rng(0).normal(size=(3000, 3)))
    viewer = unit(np.array([1.0, -2.0, 0.5]))
    assert equivariant_axes(resample(directions[directions @ viewer > 0.2], 512))[:, 2] @ viewer > 0.99


@pytest.mark.parametrize("flat", [(1, 1, 0), (1, 0, 0)])
def test_a_plane_and_a_line_still_get_a_frame(flat):
    axes = equivariant_axes(resample(np.random.default_rng(0).random((300, 3)) * flat, 128))
    np.testing.assert_allclose(axes.T @ axes, np.eye(3), atol=1e-9)
    assert np.linalg.det(axes) > 0
