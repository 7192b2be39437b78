"""numba kernels. They take checked, contiguous batches of shape (clouds, points, dimensions)."""
