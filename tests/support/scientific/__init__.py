"""Scientific kernels in plain NumPy."""
