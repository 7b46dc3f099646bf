"""Opens devices. This is the first that CUDA hears of numtape."""

import functools
import importlib.util
import threading

import numpy as np

from numtape_kernels.cuda.device import Device
from numtape_kernels.cuda.errors import INSTALL, DeviceFailure

_lock = threading.Lock()


def open_device(number: int) -> Device:
    with _lock:
        return _open(number)


@functools.cache
def _open(number: int) -> Device:
    if importlib.util.find_spec("numba_cuda") is None:
        raise DeviceFailure("the CUDA back end is not installed.", INSTALL)
    if not hasattr(np, "row_stack"):
        raise DeviceFailure(f"numba-cuda does not work with NumPy {np.__version__}.", "Run: pip install 'numpy<2.5'")
    from numba.cuda.core import config

    if config.ENABLE_CUDASIM:
        from numtape_kernels.cuda.simulator import Simulator

        kind: type[Device] = Simulator
        count = 1
    else:
        from numtape_kernels.cuda import gpu

        kind, count = gpu.Gpu, gpu.count()
    if number >= count:
        raise DeviceFailure(
            f"there is no device cuda:{number}: the driver shows {count} GPU{'' if count == 1 else 's'}.",
            'Check nvidia-smi and CUDA_VISIBLE_DEVICES. Without a GPU, use device="cpu".',
        )
    return kind(number)
