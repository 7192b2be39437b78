from pathlib import Path

import numpy as np
import SimpleITK as sitk


def test_the_tutorial_ends_with_the_tumours_where_they_are(run_page):
    names = run_page("docs/tutorial.md")
    assert list(names["result"].structures) == ["tumours", "veins"]
    assert names["errors"].mean() < 3 < names["rigid_errors"].mean()
    assert all(Path(name).exists() for name in ("result/tumours.vtp", "result/overlay.png", "slicer/field.nrrd"))

    moved = sitk.ReadImage("slicer/patient.seg.nrrd")
    assert moved.GetMetaData("Segment1_Name") == "tumours"
    shapes = sitk.LabelShapeStatisticsImageFilter()
    shapes.Execute(sitk.ConnectedComponent(moved == 2))
    found = np.array([shapes.GetCentroid(label) for label in shapes.GetLabels()])
    assert np.linalg.norm(names["truth"][:, None] - found, axis=2).min(axis=1).mean() < 3
