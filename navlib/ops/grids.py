"""GRNet's passages between points and a cubic grid, in torch's own operations, on batched tensors.

Along each axis, vertex i of a grid of `size` lies at 2 i / size - 1. Grids are indexed [x, y, z].
"""

from itertools import product
from typing import TYPE_CHECKING

from navlib.errors import NavlibError
from navlib.ops.checks import check_cloud, check_count, check_finite, is_tensor

if TYPE_CHECKING:
    from torch import Tensor

_CORNERS = list(product((0, 1), repeat=3))
_LEAST_WEIGHT = 1e-6
_LARGEST_SIZE = 1024


def gridding(points: "Tensor", size: int) -> "Tensor":
    """Sum the points' trilinear weights on the vertices of a grid. Weight that falls outside it is dropped.

    Args:
        points: A (clouds, n, 3) tensor.
        size: Vertices along each side. Vertex i lies at 2 i / size - 1.

    Returns:
        A (clouds, size, size, size) tensor, indexed [x, y, z].

    Example:
        >>> import torch
        >>> gridding(torch.zeros(1, 5, 3), 4)[0, 2, 2, 2]
        tensor(5.)
    """
    size = check_count("size", size, 2)
    if size > _LARGEST_SIZE:
        raise NavlibError(f"`size` is {size}, and the limit is {_LARGEST_SIZE}. It counts the vertices along one side.")
    vertices, inside, offsets = _corners(points, size)
    weights = 1 - offsets
    weights = weights[..., 0] * weights[..., 1] * weights[..., 2] * inside
    grid = weights.new_zeros(len(points), size**3).scatter_add(1, vertices.flatten(1), weights.flatten(1))
    return grid.unflatten(1, (size, size, size))


def reverse_gridding(grid: "Tensor") -> tuple["Tensor", "Tensor"]:
    """One point for each cell of a grid, at the weighted mean of its corners.

    Args:
        grid: A (clouds, size, size, size) tensor of weights.

    Returns:
        The points, (clouds, (size - 1)^3, 3), and a mask of the cells that have one. A cell whose weights sum to less
        than 1e-6 has none, and zeros in its place.

    Example:
        >>> import torch
        >>> reverse_gridding(torch.ones(1, 2, 2, 2))
        (tensor([[[-0.5000, -0.5000, -0.5000]]]), tensor([[True]]))
    """
    size = _grid_size("grid", grid, "clouds")
    import torch

    check_finite("grid", grid.detach())
    grid = _full_precision(grid)
    cells = size - 1
    corners = {(x, y, z): grid[:, x : x + cells, y : y + cells, z : z + cells] for x, y, z in _CORNERS}
    total = sum(corners.values(), grid.new_zeros(()))
    filled = total >= _LEAST_WEIGHT
    total = total.where(filled, 1)
    lower = torch.meshgrid(*3 * [torch.arange(cells, device=grid.device)], indexing="ij")
    upper_weights = [sum(weight for corner, weight in corners.items() if corner[axis]) for axis in range(3)]
    points = torch.stack([lower[axis] + upper_weights[axis] / total for axis in range(3)], -1) * (2 / size) - 1
    return (points * filled[..., None]).flatten(1, 3), filled.flatten(1)


def cubic_features(points: "Tensor", features: "Tensor") -> "Tensor":
    """Gather the features at the eight corners of each point's cell. A corner outside the grid gives zeros.

    Args:
        points: A (clouds, n, 3) tensor.
        features: A (clouds, channels, size, size, size) tensor.

    Returns:
        A (clouds, n, 8, channels) tensor, with z varying fastest. It is differentiable in the features.

    Example:
        >>> import torch
        >>> cubic_features(torch.zeros(1, 5, 3), torch.ones(1, 16, 4, 4, 4)).shape
        torch.Size([1, 5, 8, 16])
    """
    vertices, inside, _ = _corners(points, _grid_size("features", features, "clouds", "channels"))
    if (len(points), points.device) != (len(features), features.device):
        raise NavlibError(
            f"`points` has {len(points)} clouds on {points.device}, and `features` {len(features)} on "
            f"{features.device}. Pass one grid for each cloud, on the same device."
        )
    picked = features.flatten(2).gather(2, vertices.flatten(1)[:, None].expand(-1, features.shape[1], -1))
    return picked.transpose(1, 2).unflatten(1, (-1, 8)).where(inside[..., None], 0)


def _corners(points: "Tensor", size: int) -> tuple["Tensor", "Tensor", "Tensor"]:
    """For the 8 corners around each point: flat index, whether in the grid, and distance along each axis in cells."""
    _check_batch("points", points, ("clouds", "points", "3"))
    check_cloud("points", points, 3)
    points = _full_precision(points)
    check_finite("points", points.detach())
    position = ((points + 1) * (size / 2))[:, :, None]
    steps = points.new_tensor(_CORNERS)
    corners = position.detach().floor() + steps
    inside = ((corners >= 0) & (corners < size)).all(-1)
    x, y, z = corners.clamp(0, size - 1).long().unbind(-1)
    # Not abs(), whose slope at zero would leave a point on a grid plane with half a gradient.
    return (x * size + y) * size + z, inside, (corners - position) * (2 * steps - 1)


def _full_precision(values: "Tensor") -> "Tensor":
    return values if values.is_floating_point() and values.dtype.itemsize >= 4 else values.float()


def _grid_size(name: str, grid: "Tensor", *leading: str) -> int:
    _check_batch(name, grid, (*leading, "size", "size", "size"))
    if len(set(grid.shape[-3:])) > 1 or grid.shape[-1] < 2 or not grid.numel():
        raise NavlibError(f"`{name}` has shape {tuple(grid.shape)}. Pass cubic grids of 2 or more vertices a side.")
    return grid.shape[-1]


def _check_batch(name: str, value: "Tensor", axes: tuple[str, ...]) -> None:
    if not is_tensor(value) or value.ndim != len(axes):
        found = f"has shape {tuple(value.shape)}" if is_tensor(value) else f"is a {type(value).__name__}"
        raise NavlibError(f"`{name}` {found}. Pass a torch tensor of shape ({', '.join(axes)}).")
