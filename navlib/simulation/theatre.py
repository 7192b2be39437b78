"""What a laparoscope, a camera over a laparotomy or a stylus records of a liver, with each one's errors."""

from dataclasses import dataclass, replace

import numpy as np

from navlib import poses
from navlib._runtime.blas import one_blas_thread
from navlib.arrays import Floats, Mask
from navlib.camera import Camera
from navlib.errors import NavlibError
from navlib.io.depth import DepthImage
from navlib.simulation.access import MAX_DRAWS, Access, Surface
from navlib.simulation.anatomy import Anatomy
from navlib.simulation.orientation import checked_anatomy
from navlib.simulation.sampling import (
    Seed,
    checked_mesh,
    random_pose,
    sample_surface,
    small_rotation,
    smooth_field,
    unit,
)
from navlib.simulation.sensors import STEEPEST, strokes
from navlib.simulation.solid import Solid

SENSORS = ("scope", "sweep", "stylus", "open")
WIDTH = 320  # of an image, in pixels
LEAST_WIDTH = 32
SWEEP_FRAMES = (4, 9)  # from, and up to
STYLUS_POINTS = (250, 700)
LEAST_LIVER = 0.15  # of a laparoscope's image: the surgeon would not keep a frame with less
SAMPLES = 6000
TRACKER_MM = 300.0  # the tracker's origin is up to this far along each axis


@dataclass(frozen=True)
class Errors:
    """The most that a recording is wrong by. Each recording draws its own errors up to these, and 0 turns one off.

    Attributes:
        scale: The share by which a camera's depths are too long or too short.
        bowing: In mm, how far the corners of an image bow towards or away from the camera.
        noise: The deviation in mm of a stylus's points, and of depths at 100 mm. A laparoscope's grows with the square
            of the depth, and part of it is alike in neighbouring pixels.
        leak: In mm, how far the mask reaches onto the fat beside the liver.
        shift: In mm, the RMS error of each tracked frame's position.
        turn: In degrees, the RMS error of each tracked frame's orientation.
        lift: In mm, how far a stylus lifts off, which it does for up to a tenth of its points.
        press: In mm, how far a stylus presses in.
    """

    scale: float = 0.025
    bowing: float = 3.0
    noise: float = 1.3
    leak: float = 12.0
    shift: float = 3.5
    turn: float = 1.5
    lift: float = 15.0
    press: float = 3.0

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if not 0 <= value < (0.5 if name == "scale" else np.inf):
                raise NavlibError(f"Errors.{name} is {value}: give a finite 0 or more, and a scale under 0.5.")


@dataclass(frozen=True, eq=False)
class Recording:
    """A capture and its truth.

    Attributes:
        capture: What `navlib.register` takes: a depth image, a list of them with their tracked poses, or points.
        pose: 4x4, from the model's frame to the capture's.
        seen: (n, 3) the true points of the liver that were measured, in the capture's frame.
        cameras: (frames, 4, 4) the true pose of each camera, or of the surgeon's eye, in the capture's frame.
    """

    capture: DepthImage | list[DepthImage] | Floats
    pose: Floats
    seen: Floats
    cameras: Floats


@one_blas_thread()
def record(
    solid: Solid,
    anatomy: Anatomy,
    vertices: Floats,
    sensor: str = "scope",
    seed: Seed = None,
    errors: Errors | None = None,
    width: int = WIDTH,
) -> Recording:
    """Record a liver from where a surgeon can reach it.

    Args:
        solid: The liver as it was scanned.
        anatomy: Its anatomy, such as `organ.anatomy`.
        vertices: Where the solid's vertices are now, such as `deformation.warp(solid.vertices)`.
        sensor: "scope" is one frame of a laparoscope, and "open" one of a camera over a laparotomy, each in the
            camera's frame. "sweep" is several tracked frames from one port, and "stylus" strokes over the front, each
            in a tracker's frame.
        seed: A number or a numpy generator.
        errors: The most that the sensor is wrong by.
        width: Of each image in pixels, of which the height is three quarters. A small one is quicker.

    Returns:
        The capture and its truth.

    Example:
        >>> frame = record(organ.solid, organ.anatomy, organ.solid.vertices, "scope", seed=0)
        >>> result = navlib.register(organ, frame.capture)
    """
    if sensor not in SENSORS:
        raise NavlibError(f"There is no sensor called {sensor!r}: choose from {', '.join(SENSORS)}.")
    if np.shape(vertices) != solid.vertices.shape:
        raise NavlibError(
            f"Vertices of shape {np.shape(vertices)} given: give the solid's {len(solid.vertices)}, moved."
        )
    if width < LEAST_WIDTH:
        raise NavlibError(f"An image {width} pixels wide shows too little: give a `width` of {LEAST_WIDTH} or more.")
    rng, errors, image = np.random.default_rng(seed), errors or Errors(), (width, 3 * width // 4)
    surface = _moved_surface(solid, checked_anatomy(anatomy), checked_mesh(vertices, solid.faces)[0])
    if sensor == "stylus":
        return _stylus(Access(surface, rng), errors, image)
    cameras, depths = (
        _open_view(Access(surface, rng), image) if sensor == "open" else _scope_views(surface, rng, sensor, image)
    )
    pose = random_pose(rng, shift=TRACKER_MM) if sensor == "sweep" else np.linalg.inv(cameras[0].camera_to_world)
    scale, bowing = rng.uniform(-1, 1, 2) * (errors.scale, errors.bowing)
    noise, shift, turn = rng.uniform(0.35, 1, 3) * (errors.noise, errors.shift, errors.turn)
    if sensor == "open":
        scale /= 5  # a camera with a wide baseline is calibrated to about as many mm, from five times as far
    images, seen = [], []
    for camera, depth in zip(cameras, depths, strict=True):
        pixels = np.flatnonzero(np.isfinite(depth))
        seen.append(camera.back_project(pixels, depth.take(pixels)))
        leaked = _with_fat(rng, depth, rng.uniform(0, errors.leak), camera.focal_length)
        measured = _measured(rng, leaked, scale, bowing, noise, stereo=sensor != "open")
        wobble = poses.compose(small_rotation(rng, turn), rng.normal(0, shift / np.sqrt(3), 3))
        tracked = pose @ camera.camera_to_world @ wobble if sensor == "sweep" else None
        images.append(DepthImage(measured, camera.intrinsics, np.isfinite(leaked), tracked, "mm"))
    true_poses = pose @ np.array([camera.camera_to_world for camera in cameras])
    return Recording(images if sensor == "sweep" else images[0], pose, poses.apply(pose, np.vstack(seen)), true_poses)


def _moved_surface(solid: Solid, anatomy: Anatomy, vertices: Floats) -> Surface:
    """Its samples are vertices, which a solid has about evenly."""
    chosen = np.random.default_rng(0).permutation(len(vertices))[:SAMPLES]
    rest = Surface.at_rest(vertices, solid.faces, solid.vertices[chosen], solid.normals[chosen], anatomy)
    notch = vertices[np.linalg.norm(solid.vertices - rest.notch, axis=1).argmin()]
    return replace(
        rest, points=vertices[chosen], normals=replace(solid, vertices=vertices).normals[chosen], notch=notch
    )


def _scope_views(
    surface: Surface, rng: np.random.Generator, sensor: str, image: tuple[int, int]
) -> tuple[list[Camera], list[Floats]]:
    for _ in range(MAX_DRAWS):
        access = Access(surface, rng)
        cameras = access.laparoscope(int(rng.integers(*SWEEP_FRAMES)) if sensor == "sweep" else 1, *image)
        depths = [_depths(surface, camera, access.free) for camera in cameras]
        if min(np.isfinite(depth).mean() for depth in depths) > LEAST_LIVER / np.sqrt(len(depths)):
            return cameras, depths
    raise NavlibError("The organ fills too little of a laparoscope's image. Give a liver, in millimetres.")


def _open_view(access: Access, image: tuple[int, int]) -> tuple[list[Camera], list[Floats]]:
    camera, within = access.incision(*image)
    return [camera], [_depths(access.surface, camera, within)]


def _depths(surface: Surface, camera: Camera, free: Mask) -> Floats:
    """The true depth image of the surface around the free samples, and infinity elsewhere."""
    from scipy.spatial import cKDTree

    depth = camera.render(surface.vertices, surface.faces)
    pixels = np.flatnonzero(np.isfinite(depth))
    points = camera.back_project(pixels, depth.take(pixels))
    nearest = cKDTree(surface.points).query(points)[1]
    glancing = np.vecdot(unit(camera.position - points), surface.normals[nearest]) < STEEPEST
    depth.flat[pixels[glancing | ~free[nearest]]] = np.inf
    return depth


def _image_field(rng: np.random.Generator, shape: tuple[int, ...], pixels: float) -> Floats:
    """A smooth image of variance 1, alike over so many pixels."""
    return smooth_field(rng, np.c_[np.indices(shape).reshape(2, -1).T, np.zeros(np.prod(shape))], pixels).reshape(shape)


def _with_fat(rng: np.random.Generator, depth: Floats, leak: float, focal_length: float) -> Floats:
    """The depths within a mask that strays by up to `leak` mm: outwards onto lumpy fat, and half as far inwards."""
    from scipy import ndimage

    liver = np.isfinite(depth)
    if liver.all():
        return depth
    outside, nearest = ndimage.distance_transform_edt(~liver, return_indices=True)
    edge = depth[tuple(nearest)]
    beyond = (outside - ndimage.distance_transform_edt(liver)) * edge / focal_length
    pixels_per_mm = focal_length / float(np.median(depth[liver]))
    stray = (0.2 + 0.5 * _image_field(rng, depth.shape, 20 * pixels_per_mm)).clip(-0.5, 1)
    lumps = _image_field(rng, depth.shape, 7 * pixels_per_mm)
    fat = edge + rng.uniform(-2, 8) + beyond * rng.uniform(-0.5, 1) + 2.5 * lumps
    return np.where(beyond < leak * stray, np.where(liver, depth, fat), np.inf)


def _measured(
    rng: np.random.Generator, depth: Floats, scale: float, bowing: float, noise: float, stereo: bool
) -> Floats:
    """The depths as the camera reports them, with 0 for none."""
    from scipy import ndimage

    depth = np.where(np.isfinite(depth), depth, 0)
    middle = (np.array(depth.shape) - 1) / 2
    radii2 = np.sum((np.indices(depth.shape) - middle[:, None, None]) ** 2, axis=0) / (middle @ middle)
    # Stereo matching compares windows, so neighbouring pixels err alike.
    windowed = ndimage.gaussian_filter(
        rng.normal(size=depth.shape), rng.uniform(2, 8) * depth.shape[1] / WIDTH, mode="wrap"
    )
    error = 0.8 * rng.normal(size=depth.shape) + 0.6 * windowed / windowed.std()
    growth = (depth / 100) ** 2 if stereo else 1.0
    return np.where(depth > 0, depth * (1 + scale) + bowing * radii2 + noise * growth * error, 0).astype(np.float32)


def _stylus(access: Access, errors: Errors, image: tuple[int, int]) -> Recording:
    from scipy.spatial import cKDTree

    surface, rng = access.surface, access.rng
    eye, within = access.incision(*image)
    dense, normals = sample_surface(surface.vertices, surface.faces, 60_000, rng)
    reached = np.flatnonzero(within[cKDTree(surface.points).query(dense)[1]])
    path = reached[strokes(rng, dense[reached], eye.position, int(rng.integers(*STYLUS_POINTS)), 40.0)]
    points, steps = dense[path], np.arange(len(path))
    height = -rng.uniform(0, errors.press) * (0.5 + 0.3 * smooth_field(rng, points, 30.0)).clip(0, 1)
    for middle in rng.choice(steps, rng.integers(6)):
        arc = 1 - ((steps - middle) / (rng.uniform(0.004, 0.01) * len(path))) ** 2
        height = np.where(arc > 0, rng.uniform(0.2, 1) * errors.lift * arc, height)
    tips = points + height[:, None] * normals[path] + rng.normal(0, rng.uniform(0.2, 1) * errors.noise, points.shape)
    pose = random_pose(rng, shift=TRACKER_MM)
    return Recording(poses.apply(pose, tips), pose, poses.apply(pose, points), pose @ eye.camera_to_world[None])
