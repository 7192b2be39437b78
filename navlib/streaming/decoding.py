"""From a frame on the wire to a capture."""

from functools import lru_cache, partial
from os import PathLike
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from navlib import ops
from navlib.errors import NavlibError
from navlib.io import Convention, DepthImage, read_cloud
from navlib.io.clouds import Source
from navlib.io.conventions import MAX_MM
from navlib.io.depth import read_intrinsics
from navlib.io.files import FilePath
from navlib.io.igtl.messages import Message
from navlib.model.organ import Organ
from navlib.streaming.inbox import Frame

COMPARED_POINTS = 5_000
COVERED_MM = 10.0  # a coarse mesh's vertices lie this far apart


def refuse_the_model(message: Message, organ: Organ) -> None:
    """Refuse a mesh that covers the whole organ in the model's frame: it would fit perfectly, and be trusted."""
    if message.kind != "POLYDATA":
        return
    points = message.points()
    points = read_cloud(points[:: len(points) // COMPARED_POINTS + 1], space="RAS").clip(-MAX_MM, MAX_MM)
    if len(points) and np.mean(ops.knn(organ.samples.points[:100].astype(float), points, 1)[0] < COVERED_MM) > 0.9:
        raise NavlibError(
            f"The POLYDATA {message.device!r} seems to be the pre-operative model, and no capture. "
            "Stop sending it, or start again with the sensor's name as `device`."
        )


class Decoder:
    def __init__(self, units: str | float | None, intrinsics: ArrayLike | FilePath | None, camera: str | None) -> None:
        self._camera, self._depth_units = camera, units
        self.units = units if isinstance(units, str) else None  # a number describes depths alone
        if units is not None and self.units is None and intrinsics is None:
            raise NavlibError(f"Units of {units} mm are for depth images. Give the camera's intrinsics too.")
        Convention.of(self.units, None)
        self._intrinsics: Any = lambda _: intrinsics
        if isinstance(intrinsics, str | PathLike):  # a file may say which size of image it is for
            self._intrinsics = lru_cache(1)(partial(read_intrinsics, intrinsics))
            self._intrinsics(None)

    def capture(self, frame: Frame) -> Source:
        source = self._image(frame.message) if frame.message.kind == "IMAGE" else frame.message.points()
        if self._camera is None:
            return source
        if frame.camera is None:
            raise NavlibError(
                f"The camera's pose is unknown. Send a valid TRANSFORM {self._camera!r} before each frame."
            )
        return source, frame.camera

    def _image(self, message: Message) -> Source:
        pixels = message.pixels()
        if pixels.shape[3] == 3 and not message.is_picture:
            return pixels.reshape(-1, 3)
        plane = pixels.squeeze()  # pyigtl sends an array of two dimensions as slices of one column
        if pixels.shape[3] != 1 or plane.ndim != 2:
            raise NavlibError(f"The IMAGE {message.device!r} is unusable. Send one plane of depths, or of x, y and z.")
        if (intrinsics := self._intrinsics(plane.shape)) is None:
            raise NavlibError("A depth image needs the camera's intrinsics. Start again with `intrinsics`.")
        return DepthImage(plane, intrinsics, units=self._depth_units)
