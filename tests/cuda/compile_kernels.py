"""Compile every kernel to sm_90 machine code without a GPU, for the arguments that navlib really launches it with.

python -m tests.cuda.compile_kernels
"""

from types import SimpleNamespace
from unittest import mock

import torch
import triton
from triton.backends.compiler import GPUTarget

from navlib import cuda


def compiled_kernels(dtype):
    kernels = []
    run = triton.JITFunction.run

    def compile_only(kernel, *arguments, warmup, **options):
        kernels.append(run(kernel, *arguments, warmup=True, **options))

    small, large = torch.zeros(1, 512, 3, dtype=dtype), torch.zeros(1, 5000, 3, dtype=dtype)
    with mock.patch.object(triton.JITFunction, "run", compile_only):
        cuda.knn(small, large, 1)
        cuda.knn(small, large, 16)
        cuda.pair_gradients(small, large, torch.zeros(1, 512, 1, dtype=torch.int64), small[..., :1])
        cuda.farthest_points(large, 1)
        cuda.minimum_density_points(large, 8, large[:, 0, 0], large[..., 0], 80.0)
        cuda.spanning_tree(small)
        cuda.auction(small, small, 0.005, 1)
    return kernels


def pretend_hopper():
    target = GPUTarget("cuda", 90, 32)
    triton.runtime.driver.set_active(
        SimpleNamespace(get_current_device=lambda: 0, get_current_stream=lambda _: 0, get_current_target=lambda: target)
    )


if __name__ == "__main__":
    pretend_hopper()
    for dtype in (torch.float32, torch.float64):
        for kernel in compiled_kernels(dtype):
            assert ".target sm_90" in kernel.asm["ptx"]
            assert kernel.asm["cubin"].startswith(b"\x7fELF")
            print(kernel.name, dtype)
