"""Carry the caller's clouds to the kernels of their device, and the results back."""

import warnings
from collections.abc import Callable, Sequence
from functools import cache
from importlib import import_module
from types import ModuleType
from typing import Any

import numpy as np

from navlib.errors import NavlibError
from navlib.ops import cpu
from navlib.ops.checks import Array, as_numbers, check_cloud, check_finite, is_tensor


@cache
def kernels_for(device: Any) -> ModuleType:
    """Triton's kernels where they can run. Tensors on any other device are copied to the CPU and back."""
    if device is None or device.type != "cuda":
        return cpu
    try:
        kernels = import_module("navlib.cuda")
        kernels.probe(device)
    except Exception as error:  # Not installed, too old a card, no C compiler for its launcher: each has its own type.
        warnings.warn(f"Point operations will run on the CPU, as Triton fails on {device}: {error}", stacklevel=2)
        return cpu
    return kernels


class Batch:
    """The clouds of one call, checked, as contiguous (clouds, points, dimensions) of one float type.

    They are numpy arrays for the CPU kernels and tensors for Triton's. Code that uses only what the two have in common
    serves both.
    """

    def __init__(self, *, dimensions: int | None = 3, on_cpu: bool = False, **named: Any) -> None:
        self._given = [as_numbers(name, value) for name, value in named.items()]
        for name, cloud in zip(named, self._given, strict=True):
            check_cloud(name, cloud, dimensions)
        _check_alike(list(named), self._given)
        first = self._given[0]
        self._batched = first.ndim == 3
        self._device = first.device if is_tensor(first) else None
        # Single precision for float32 and for the half types of mixed-precision training.
        single = all("float" in str(cloud.dtype) and cloud.dtype.itemsize <= 4 for cloud in self._given)
        self._precision = "float32" if single else "float64"
        self.kernels = cpu if on_cpu else kernels_for(self._device)
        self.tracked = self._device is not None and any(cloud.requires_grad for cloud in self._given)
        self.clouds: list[Array] = []
        for name, cloud in zip(named, self._given, strict=True):
            if self.clouds and cloud is first:
                self.clouds.append(self.clouds[0])
            else:
                self.clouds.append(self._batched_native(cloud))
                check_finite(name, self.clouds[-1])

    @property
    def library(self) -> Any:
        """numpy or torch, whichever `clouds` belong to."""
        return np if self.kernels is cpu else import_module("torch")

    def native(self, values: Any) -> Array:
        """Numbers in the form that the kernels take."""
        if is_tensor(values):
            values = values.detach()
            if self.kernels is cpu:
                values = values.cpu().to(getattr(import_module("torch"), self._precision)).numpy()
        if self.kernels is cpu:
            return np.asarray(values, self._precision, order="C")
        kind = getattr(self.library, self._precision)
        return self.library.as_tensor(values, dtype=kind, device=self._device).contiguous()

    def pair_lengths(self, a: Array, b: Array, partners: Array) -> Array:
        """From each point of `a` to its partner in `b`: (clouds, points)."""
        clouds = self.library.arange(len(a), device=a.device)[:, None]
        return ((a - b[clouds, partners]) ** 2).sum(-1) ** 0.5

    def _batched_native(self, values: Array) -> Array:
        return self.native(values) if self._batched else self.native(values)[None]

    def result(self, values: Array, gradients: Callable[[Array], Sequence[Array]] | None = None) -> Array:
        """A kernel's result in the caller's form. `gradients` maps its gradient to one for each cloud."""
        values = values if self._batched else values[0]
        if self._device is None:
            return values
        if self.kernels is cpu:
            values = import_module("torch").from_numpy(np.asarray(values)).to(self._device)
        if gradients is None or not self.tracked:
            return values
        from navlib.ops.autograd import WithGradients

        def backward(upstream: Array) -> list[Array]:
            return [self.result(gradient) for gradient in gradients(self._batched_native(upstream))]

        return WithGradients.apply(values, backward, *self._given)


def _check_alike(names: list[str], clouds: list[Array]) -> None:
    if len(clouds) == 1:
        return
    both = " and ".join(f"`{name}`" for name in names)
    places = [f"a tensor on {cloud.device}" if is_tensor(cloud) else "a numpy array" for cloud in clouds]
    if places[0] != places[1]:
        raise NavlibError(f"{both} are {places[0]} and {places[1]}. Pass two arrays, or two tensors on one device.")
    one, other = (tuple(cloud.shape) for cloud in clouds)
    if (one[:-2], one[-1]) != (other[:-2], other[-1]):
        raise NavlibError(f"{both} have shapes {one} and {other}. Only their numbers of points may differ.")
