from concurrent.futures import ThreadPoolExecutor

import torch
from threadpoolctl import threadpool_limits

from navlib._runtime import blas


def test_a_limit_that_another_thread_set_is_lifted_without_changing_torchs():
    blas._controller.cache_clear()  # so that it knows of torch's OpenMP
    first = blas.one_blas_thread()
    with ThreadPoolExecutor(1) as other, threadpool_limits(torch.get_num_threads() + 5, "openmp"):
        before = torch.get_num_threads()
        other.submit(first.__enter__).result()
        with blas.one_blas_thread():
            other.submit(first.__exit__, None, None, None).result()
        assert torch.get_num_threads() == before
