"""The CUDA back end. Only `gpu.py` and `simulator.py` import numba.cuda, and only when a device is opened."""
