"""What the kernels share: the layout of a cloud, distances within a tile, and the launch."""

from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor


def by_axis(clouds: Tensor) -> Tensor:
    """As (clouds, dimensions, points), so that neighbouring threads read neighbouring addresses."""
    return clouds.transpose(1, 2).contiguous()


def launch(kernel: Any, programs: int, *arguments: Any, **constants: Any) -> None:
    """Run on the device of the first argument. Left alone, Triton would use torch's current one."""
    with torch.cuda.device_of(arguments[0]):
        kernel[(programs,)](*arguments, **constants, enable_fp_fusion=True)


@triton.jit
def load_xyz(cloud: tl.tensor, count: tl.tensor, at: tl.tensor) -> tuple:
    """Coordinates from a cloud laid out by axis. Past the end they repeat the last point."""
    first = cloud + tl.minimum(at, count - 1)
    return tl.load(first), tl.load(first + count), tl.load(first + 2 * count)


@triton.jit
def squared_distances(
    x: tl.tensor, y: tl.tensor, z: tl.tensor, cloud: tl.tensor, count: tl.tensor, at: tl.tensor
) -> tl.tensor:
    """From (x, y, z) to the cloud's points `at`, broadcast. Differences keep the digits that a dot product loses."""
    other_x, other_y, other_z = load_xyz(cloud, count, at)
    x, y, z = x - other_x, y - other_y, z - other_z
    return x * x + y * y + z * z


@triton.jit
def rows_of_program(count: tl.tensor, ROWS: tl.constexpr) -> tuple:
    """This program's cloud, in 64 bits so that offsets from it cannot overflow, and its rows of that cloud."""
    blocks = tl.cdiv(count, ROWS)
    return (tl.program_id(0) // blocks).to(tl.int64), tl.program_id(0) % blocks * ROWS + tl.arange(0, ROWS)


@triton.jit
def first_minimum(values: tl.tensor, indices: tl.tensor, AXIS: tl.constexpr) -> tuple:
    """The least value along an axis, and the lowest index that goes with it."""
    least = tl.min(values, AXIS)
    return least, tl.min(tl.where(values == tl.expand_dims(least, AXIS), indices, 2**31 - 1), AXIS)
