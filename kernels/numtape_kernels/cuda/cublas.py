"""The two routines of cuBLAS that products use.

A handle's defaults are the ones wanted: the legacy default stream, no atomics, and no TF32.
"""

import ctypes
from ctypes import POINTER, c_double, c_float, c_int, c_longlong, c_void_p
from typing import Any

from numtape_kernels.cuda.errors import DeviceFailure
from numtape_kernels.cuda.product import Gemm

_ALLOCATION_FAILED = 3


class Cublas:
    """A handle on the device that is current."""

    def __init__(self, library: Any) -> None:
        self._handle = c_void_p()
        _check(library.cublasCreate_v2(ctypes.byref(self._handle)))
        self._routines = {
            4: (library.cublasSgemmStridedBatched, c_float),
            8: (library.cublasDgemmStridedBatched, c_double),
        }
        matrix = [c_void_p, c_int, c_longlong]
        for routine, real in self._routines.values():
            routine.argtypes = [c_void_p, *[c_int] * 5, POINTER(real), *matrix, *matrix, POINTER(real), *matrix, c_int]

    def multiply(self, gemm: Gemm, *addresses: int) -> None:
        """The `addresses` are those of the buffers of `a`, `b` and `c`."""
        size = gemm.c.buffer.dtype.itemsize
        routine, real = self._routines[size]
        a, b, c = (
            (address + matrix.offset * size, matrix.leading, matrix.batch_stride)
            for address, matrix in zip(addresses, (gemm.a, gemm.b, gemm.c), strict=True)
        )
        shape = (gemm.a.is_transposed, gemm.b.is_transposed, gemm.m, gemm.n, gemm.k)
        _check(routine(self._handle, *shape, real(1), *a, *b, real(0), *c, gemm.batch))


def _check(status: int) -> None:
    if status == _ALLOCATION_FAILED:
        raise DeviceFailure("cuBLAS ran out of device memory.", "Free other tensors, or use smaller batches.")
    if status:
        raise DeviceFailure(
            f"cuBLAS failed with status {status}.", "Check that the driver is as new as the CUDA 13 libraries."
        )
