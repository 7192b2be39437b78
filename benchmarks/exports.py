"""The exports' error, time and memory, beside SimpleITK's resampling: python -m benchmarks.exports"""

import resource
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import SimpleITK as sitk

import navlib
from navlib.simulation.phantom import liver_phantom
from navlib.simulation.sampling import sample_inside
from navlib.simulation.sensors import Sensor, capture
from navlib.simulation.simulator import Recipe, Simulator

CASES = 8


def with_navlib(folder: Path) -> None:
    navlib.Registration.load(folder / "a.result").export_image(folder / "ct.nrrd", folder / "navlib.nrrd")


def with_simpleitk(folder: Path) -> None:
    """It is given the finished transform and the grid, which navlib must work out."""
    grid = sitk.ImageFileReader()
    grid.SetFileName(str(folder / "navlib.nrrd"))
    grid.ReadImageInformation()
    scan, transform = sitk.ReadImage(folder / "ct.nrrd"), sitk.ReadTransform(folder / "field.h5")
    placing = grid.GetOrigin(), grid.GetSpacing(), grid.GetDirection()
    sitk.WriteImage(sitk.Resample(scan, grid.GetSize(), transform, sitk.sitkLinear, *placing), folder / "itk.nrrd")


def measure(name: str, folder: Path) -> str:
    if name == "navlib":  # to load the libraries, as SimpleITK's are
        navlib.Registration.load(folder / "a.result").export_image(folder / "small.nrrd", folder / "warm.nrrd")
    start, start_cpu = time.perf_counter(), time.process_time()
    {"navlib": with_navlib, "SimpleITK": with_simpleitk}[name](folder)
    wall, cpu = time.perf_counter() - start, time.process_time() - start_cpu
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss >> 10
    return f"{name:10} {wall:5.1f} s, {cpu:5.1f} s of CPU, peak {peak} MiB"


def write_cases(folder: Path) -> None:
    organ = navlib.prepare(liver_phantom().liver)
    solid, simulator = organ.solid, Simulator(organ.solid)
    points = np.vstack([sample_inside(solid, 20_000, 1), solid.vertices[::3]])
    print("field.nrrd against warp, by SimpleITK, in mm")
    for seed in range(CASES):
        deformation = simulator.deform(seed, Recipe(size=(4, 8)))
        seen = capture(deformation.warp(solid.vertices), solid.faces, Sensor(visible=0.4), seed, deformation.front)
        result, start = navlib.register(organ, seen.cloud), time.perf_counter()
        result.export_field(path := folder / "UNTRUSTED_field.nrrd")  # a name that any result may take
        took, field = time.perf_counter() - start, sitk.ReadImage(path, sitk.sitkVectorFloat64)
        spacing, transform = field.GetSpacing()[0], sitk.DisplacementFieldTransform(field)
        errors = np.linalg.norm([transform.TransformPoint(point) for point in result.warp(points)] - points, axis=1)
        print(
            f"  grid {spacing:.2f}, {path.stat().st_size >> 20:3} MiB, {took:.1f} s: at most {errors.max():.3f};"
            f" {np.sum(errors > 0.1)} of {len(errors):,} inner and surface points are over 0.1"
        )
        if result.trusted:
            kept = result
    kept.save(folder / "a.result")
    kept.export_field(folder / "field.h5")
    scan = sitk.GetImageFromArray(np.random.default_rng(0).integers(-1000, 1000, (300, 512, 512), dtype=np.int16))
    scan.SetSpacing((0.75, 0.75, 1.25))
    scan.SetOrigin(organ.centre - 190)
    sitk.WriteImage(scan, folder / "ct.nrrd")
    sitk.WriteImage(scan[250:260, 250:260, 145:155], folder / "small.nrrd")
    kept.export_image(folder / "small.nrrd", folder / "warm.nrrd")  # compiles


def main() -> None:
    # A process for each step, so that each peak of memory is its own.
    pool = ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1)
    with tempfile.TemporaryDirectory() as scratch, pool:
        pool.submit(write_cases, Path(scratch)).result()
        print("A CT of 512 x 512 x 300, read, resampled and written")
        for name in ("navlib", "SimpleITK"):
            print(" ", pool.submit(measure, name, Path(scratch)).result())


if __name__ == "__main__":
    main()
