import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import pyvista as pv
import SimpleITK as sitk

import navlib
from navlib import poses
from navlib.io import Convention, read_target
from navlib.io.meshes import write_mesh
from navlib.simulation.sensors import Sensor, capture
from navlib.simulation.simulator import Recipe, Simulator


def write_labels(path, centre):
    """A label map with the label 2 in a cube about this point."""
    image = sitk.GetImageFromArray(np.pad(np.full((5, 5, 5), 2, np.uint8), 20))
    image.SetOrigin(centre - 22)
    sitk.WriteImage(image, path)


def centroid(path):
    shapes = sitk.LabelShapeStatisticsImageFilter()
    shapes.Execute(sitk.ReadImage(path))
    return np.array(shapes.GetCentroid(2))


def test_an_untrusted_export_is_marked_and_replaces_a_trusted_one(run, refused, case, liver):
    result = navlib.register(liver, case.seen.cloud)
    result.save("good.result")
    replace(result, reason="Too little was seen.").save("bad.result")
    write_labels("labels.mhd", case.centres[0])
    assert run("export", "good.result", "--images", "labels.mhd", "--out", "out", "--field", "none").status == 0
    assert np.linalg.norm(centroid("out/labels.mha") - result.warp(case.centres[0])) < 0.5
    assert "this input" in refused("export", "good.result", "--images", "out/labels.mha", "--out", "out")
    assert "same name" in refused("export", "good.result", "--images", "labels.mhd", "out/labels.mha", "--out", "b")

    done = run("export", "bad.result", "--images", "labels.mhd", "--out", "out", "--field", "h5")
    assert (done.status, done.err) == (3, "UNTRUSTED: Too little was seen.\n")
    names = ["UNTRUSTED.txt", "UNTRUSTED_field.h5", "UNTRUSTED_labels.mha", "UNTRUSTED_rigid.tfm", "export.json"]
    assert sorted(path.name for path in Path("out").iterdir()) == names
    assert json.loads(Path("out/export.json").read_text())["trusted"] is False


def test_an_export_does_not_replace_the_result_that_it_reads(run, refused, case):
    run("register", case.organ, case.capture, "--out", "out", "--no-picture")
    assert "this input" in refused("export", "out", "--out", "out")
    assert "would outlast" in refused("export", "out", "--out", "out/slicer")


def test_one_tracked_frame_is_exported(run, refused, case):
    Path("frames").mkdir()
    np.save("frames/first.npy", case.seen.cloud)
    assert run("track", case.organ, "frames", "--out", "tracked").status == 0
    assert "one of its frames" in refused("export", "tracked", "--out", "out")
    assert run("export", "tracked/first", "--out", "out", "--field", "none").status == 0


def test_a_label_map_that_holds_the_organ_only_when_turned_is_refused(refused, case, liver):
    navlib.register(liver, case.seen.cloud).save("a.result")
    image = sitk.GetImageFromArray((liver.solid.occupancy > 0.5).astype(np.uint8).T)
    image.SetSpacing([liver.solid.spacing] * 3)
    image.SetOrigin(liver.solid.origin * (-1, -1, 1))
    image.SetDirection(np.diag([-1.0, -1, 1]).ravel())
    sitk.WriteImage(image, "labels.nrrd")
    assert "beside its labels" in refused(
        "export", "a.result", "--images", "labels.nrrd", "--out", "b", "--field", "none"
    )


def test_a_tumour_is_printed_before_the_pieces_of_a_vessel(run, case, liver):
    pieces = pv.merge([pv.Icosphere(1, liver.centre + np.array([3 * n, 0, 0]), 0) for n in range(-7, 7)])
    pieces.save("veins.vtp")
    pv.Icosphere(5, case.centres[0], 1).save("tumour.vtp")
    done = run(
        "register", case.organ, case.capture, "--targets", "veins.vtp", "tumour.vtp", "--out", "a", "--no-picture"
    )
    assert done.out.splitlines()[1].startswith("  tumour.vtp")


def test_a_patients_tumour_is_in_one_place_through_lps_ras_and_metres(run, data):
    liver, tumour = (pv.read(data / "patient" / name) for name in ("liver.vtk", "liver_tumours.vtk"))
    solid, centre = navlib.prepare(liver).solid, np.array(tumour.points.mean(axis=0), float)
    deformation = Simulator(solid).deform(0, Recipe(size=(4, 6), front=(0, -1, 0)))
    seen = capture(deformation.warp(solid.vertices), solid.faces, Sensor(visible=0.4), 0, deformation.front)
    write_labels("labels.nii.gz", centre)
    found = []
    for name, convention, options in [
        ("lps", Convention(), ()),
        ("ras", Convention("mm", "RAS"), ("--capture-space", "RAS")),  # the meshes carry their marks
        ("metres", Convention("m", "LPS"), ("--units", "m", "--capture-units", "m")),
    ]:
        write_mesh(Path("liver.stl"), liver, convention)
        write_mesh(Path("tumour.vtk"), tumour, convention)
        np.savetxt("capture.xyz", convention.from_navlib(seen.cloud))
        assert (
            run("register", "liver.stl", "capture.xyz", "--targets", "tumour.vtk", "--out", name, *options).status == 0
        )
        assert run("export", name, "--images", "labels.nii.gz", "--out", "export").status == 0
        assert read_target(f"{name}/tumour.vtk").convention.space == convention.space
        moved = convention.to_navlib(pv.read(f"{name}/tumour.vtk").points)
        field = sitk.DisplacementFieldTransform(sitk.ReadImage("export/field.nrrd", sitk.sitkVectorFloat64))
        assert np.abs([field.TransformPoint(point) for point in moved] - tumour.points).max() < 0.1
        assert centroid("export/labels.nii.gz") == pytest.approx(moved.mean(axis=0), abs=1)
        found.append(moved.mean(axis=0))
    assert np.ptp(found, axis=0).max() < 0.1
    assert np.linalg.norm(found[0] - poses.apply(seen.pose, deformation.warp(tumour.points)).mean(axis=0)) < 3
