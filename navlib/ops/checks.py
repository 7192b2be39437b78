"""Refuse what the kernels cannot take. They check nothing themselves."""

import sys
from numbers import Integral, Real
from typing import Any, TypeAlias

import numpy as np

from navlib.errors import NavlibError

Array: TypeAlias = Any  # A numpy array or a torch tensor. Naming the second would load torch.

MOST_POINTS = 100_000_000  # In a cloud. The kernels index with 32 bits.
MOST_POINTS_QUADRATIC = 131_072  # For work that grows with the square of the count.
LARGEST_VALUE = 1e15  # Squared and summed, this still fits a float32.


def is_tensor(value: Any) -> bool:
    return isinstance(value, getattr(sys.modules.get("torch"), "Tensor", ()))


def as_numbers(name: str, value: Any) -> Array:
    """A tensor as it is, and anything else as a numpy array."""
    if is_tensor(value):
        array, real = value, not value.is_complex()
    else:
        try:
            array = np.asarray(value)
        except ValueError as error:
            raise NavlibError(f"`{name}` has rows of different lengths. Pass such clouds one at a time.") from error
        real = array.dtype.kind in "fiu"
    if not real:
        raise NavlibError(f"`{name}` is a {type(value).__name__} of {array.dtype}. Pass an array of real numbers.")
    return array


def check_cloud(name: str, cloud: Array, dimensions: int | None) -> None:
    shape, width = tuple(cloud.shape), dimensions or "dimensions"
    if 0 in shape:
        raise NavlibError(f"`{name}` is empty: its shape is {shape}. Pass at least one point.")
    if len(shape) not in (2, 3) or dimensions not in (None, shape[-1]):
        raise NavlibError(f"`{name}` has shape {shape}. Pass (points, {width}) or (clouds, points, {width}).")
    check_size(f"`{name}`", shape[-2], MOST_POINTS)


def check_size(what: str, count: int, limit: int) -> None:
    if count > limit:
        raise NavlibError(f"{what} has {count:,} points, and the limit is {limit:,}. Pass a sample of them.")


def check_finite(name: str, array: Array) -> None:
    if not float(abs(array).max()) <= LARGEST_VALUE:
        raise NavlibError(f"`{name}` holds NaN, infinity or a value beyond {LARGEST_VALUE:g}. Remove those values.")


def check_count(name: str, value: Any, least: int = 1, points: int | None = None) -> int:
    if not isinstance(value, Integral) or int(value) < least:
        raise NavlibError(f"`{name}` is {value!r}. Pass a whole number, {least} or more.")
    if points is not None and int(value) > points:
        raise NavlibError(f"`{name}` is {value}, but the cloud has only {points} points. Pass {points} or less.")
    return int(value)


def check_positive(name: str, value: Any) -> float:
    if not isinstance(value, Real) or not 0 < float(value) < np.inf:
        raise NavlibError(f"`{name}` is {value!r}. Pass a number above zero.")
    return float(value)
