import tracemalloc

import numpy as np

import navlib
from navlib.io import DepthImage
from navlib.simulation.camera import Camera


def test_fault_memory_blows_up_a_raw_depth_frame_costs_a_few_copies_of_itself(liver, case, result):
    camera = Camera.looking_at(case.cloud.mean(axis=0), case.seen.sensor, field_of_view=38, width=1280, height=960)
    depth = camera.render(case.truth(liver.solid.vertices), liver.solid.faces)
    depth += np.random.default_rng(0).normal(size=depth.shape)
    image = DepthImage(depth, (camera.focal_length, camera.focal_length, 639.5, 479.5), pose=camera.camera_to_world)
    assert len(image.points()) > 300_000
    tracemalloc.start()
    try:
        found = navlib.register(liver, image)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 80e6
    assert (len(found.capture), case.error(found) < 5) == (4000, True)


def test_the_camera_of_a_depth_image_tells_outside_from_inside(liver):
    rows, columns = np.indices((40, 40)) - 19.5
    for bend in (1, -1):
        found = navlib.register(liver, DepthImage(200 + bend * (rows**2 + columns**2) / 300, (200, 200, 19.5, 19.5)))
        assert liver.contains(found.unwarp([(0, 0, 196), (0, 0, 204)])).tolist() == [False, True]
