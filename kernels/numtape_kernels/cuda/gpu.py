"""A real card, through numba-cuda. All that the simulator cannot reach is here and in `cublas.py`."""

import atexit
import contextlib
import ctypes
import functools
import textwrap
import warnings
from collections.abc import Callable, Iterator
from types import SimpleNamespace
from typing import Any

import numpy as np
from cuda import pathfinder
from cuda.bindings import driver
from cuda.core._utils.cuda_utils import CUDAError
from cuda.core.utils import StridedMemoryView
from numba import cuda
from numba.cuda import libdevice, types
from numba.cuda.core.errors import NumbaPerformanceWarning
from numba.cuda.cudadrv.error import CudaDriverError, CudaSupportError, NvvmSupportError

from numtape_kernels.cuda.cublas import Cublas
from numtape_kernels.cuda.device import TYPE_NAMES, Device, Foreign, Strided, define
from numtape_kernels.cuda.errors import INSTALL, DeviceFailure
from numtape_kernels.cuda.source import Kernel, type_name

_OUT_OF_MEMORY = 2
_LEGACY_STREAM = 1
_NO_STREAM = -1
#: The least compute capability that CUDA 13 compiles for.
_OLDEST_CARD = (7, 5)
_NEW_DRIVER = 'Install driver 580 or later, and check it with nvidia-smi. Without a GPU, use device="cpu".'
_NAMES = {"cuda": cuda, "libdevice": libdevice} | {name: getattr(types, name) for name in TYPE_NAMES}


def count() -> int:
    try:
        return len(cuda.gpus)
    except (CudaSupportError, CudaDriverError) as error:
        reason = textwrap.shorten(str(error), 180)
        if "NO_DEVICE" in reason:
            return 0
        raise DeviceFailure(f"no NVIDIA driver could be used ({reason}).", _NEW_DRIVER) from None


def function_of(kernel: Kernel) -> tuple[Any, Any]:
    """The Python function, and its signature."""
    scalars = [(getattr(types, type_name(dtype)), is_array) for dtype, is_array in kernel.parameters]
    return define(kernel, _NAMES), types.void(*(kind[::1] if is_array else kind for kind, is_array in scalars))


class Gpu(Device):
    def __init__(self, number: int) -> None:
        super().__init__(number)
        if (release := driver.cuDriverGetVersion()[1] // 1000) < driver.CUDA_VERSION // 1000:
            raise DeviceFailure(f"the NVIDIA driver is too old: it supports only CUDA {release}.", _NEW_DRIVER)
        if (capability := tuple(cuda.gpus[number].compute_capability)) < _OLDEST_CARD:
            raise DeviceFailure(
                f"{self.name} is too old: its compute capability is {capability[0]}.{capability[1]}.",
                'Use a card of 7.5 (Turing) or later, or device="cpu".',
            )
        with self.activated():
            # At exit Numba would free each block, with no context current. The driver takes them all back anyway.
            atexit.register(cuda.current_context().defer_cleanup().__enter__)

    @contextlib.contextmanager
    def activated(self) -> Iterator[None]:
        try:
            with cuda.gpus[self.number]:
                yield
        except (CudaDriverError, CUDAError) as error:  # launches and streams go through cuda.core
            raise DeviceFailure(
                f"the CUDA driver failed on {self.name}: {error}",
                "Check the card with nvidia-smi. A process that has used it must spawn its children, not fork them.",
            ) from error

    @functools.cached_property
    def cublas(self) -> Cublas | None:  # type: ignore[override]
        try:
            path = pathfinder.load_nvidia_dynamic_lib("cublas").abs_path
        except pathfinder.DynamicLibNotFoundError:
            return None
        return Cublas(ctypes.CDLL(path))

    def new_bytes(self, size: int) -> Any:
        try:
            return cuda.device_array(size, np.uint8)
        except CudaDriverError as error:
            if getattr(error, "code", None) != _OUT_OF_MEMORY:
                raise
            return None

    def address(self, array: Any) -> int:
        return int(array.device_ctypes_pointer.value)

    def compile(self, kernel: Kernel) -> Any:
        function, signature = function_of(kernel)
        try:
            # Without LTO the code that runs is the PTX that the tests read.
            return cuda.jit(signature, lto=False)(function)
        except (NvvmSupportError, pathfinder.DynamicLibNotFoundError) as error:
            raise DeviceFailure("CUDA's compiler is missing.", INSTALL) from error

    def launcher(self, kernel: Kernel, blocks: int, threads: int) -> Callable[..., None]:
        compiled = self.compiled(kernel)
        with warnings.catch_warnings(action="ignore", category=NumbaPerformanceWarning):  # of a grid with few blocks
            configured: Callable[..., None] = compiled[blocks, threads]
        return configured

    def synchronize(self) -> None:
        cuda.synchronize()

    def borrow(self, address: int, size: int, owner: object) -> Any:
        interface = {"data": (address, False), "shape": (size,), "typestr": "|u1", "version": 3}
        return cuda.from_cuda_array_interface(interface, owner)

    def inspect(self, array: Any) -> Foreign:
        if not hasattr(array, "__dlpack__"):
            # cuda.core takes only version 3, which adds an optional stream to the earlier ones.
            array = SimpleNamespace(
                __cuda_array_interface__=array.__cuda_array_interface__ | {"version": 3}, owner=array
            )
        view = StridedMemoryView.from_any_interface(array, _LEGACY_STREAM)
        try:
            dtype = view.dtype
        except (NotImplementedError, TypeError):
            dtype = None
        return Foreign(view.device_id, view.ptr, dtype, view.shape, view.strides, view)

    def capsule(self, array: Strided, **options: Any) -> Any:
        # cuda.core asks the driver about the address, which therefore must be real even for an empty array.
        interface = array.interface | {"data": (array.address, False)}
        exporter = SimpleNamespace(__cuda_array_interface__=interface, memory=array.memory)
        return StridedMemoryView.from_cuda_array_interface(exporter, _NO_STREAM).__dlpack__(**options)
