import SimpleITK as sitk
from pytest import approx

import navlib


def test_the_exports_and_their_use_in_simpleitk(run_page, liver):
    scan = sitk.Image([20] * 3, sitk.sitkInt16)
    scan.SetOrigin(liver.centre - 10)
    sitk.WriteImage(scan, "ct.nii.gz")
    result = navlib.register(liver, liver.samples.points[:3000] * (-1.02, -1, 1))
    names = run_page("docs/slicer.md", result=result, tumour_centre=liver.centre)
    assert names["before"] == approx(liver.centre, abs=0.1)
