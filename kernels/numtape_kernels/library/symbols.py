"""The addresses of SciPy's and NumPy's own compiled routines. None of them needs the GIL."""

import ctypes
import functools
import importlib
import re
from typing import Literal

import numpy as np

from numtape_kernels.python_api import capsule_address
from numtape_kernels.scalar import DType

#: A kernel's object code names a routine of BLAS or LAPACK with this in front.
FORTRAN_PREFIX = "numtape_fortran_"


@functools.cache
def fortran_routine(name: str) -> int:
    """From the tables that SciPy exports for Cython."""
    from scipy.linalg import cython_blas, cython_lapack  # slow to import

    return capsule_address(cython_blas.__pyx_capi__.get(name) or cython_lapack.__pyx_capi__[name])


@functools.cache
def fortran_integer_bits() -> int:
    """SciPy can be built with either width. A release that does not say which has 32 bits."""
    from scipy.__config__ import CONFIG

    return 64 if CONFIG["Build Dependencies"]["blas"].get("cython blas ilp64") else 32


def fortran_symbols(code: bytes) -> dict[str, int]:
    names = map(bytes.decode, re.findall(FORTRAN_PREFIX.encode() + rb"(\w+)", code))
    return {FORTRAN_PREFIX + name: fortran_routine(name) for name in names}


# NumPy's ABI fixes all that follows. See `dtype_api.h`, `ufuncobject.h` and `__multiarray_api.h` among its headers.

_GET_ARR_FUNCS = 365


class _ArrFuncs(ctypes.Structure):
    _fields_ = (
        ("casts", ctypes.c_void_p * 21),
        ("getitem_to_fillwithscalar", ctypes.c_void_p * 12),
        ("sort", ctypes.c_void_p * 3),
        ("argsort", ctypes.c_void_p * 3),
    )


class _UFunc(ctypes.Structure):
    _fields_ = (
        ("header", ctypes.c_byte * object.__basicsize__),
        ("nin_to_identity", ctypes.c_int * 4),
        ("functions", ctypes.POINTER(ctypes.c_void_p)),
        ("data", ctypes.POINTER(ctypes.c_void_p)),
    )


@functools.cache
def numpy_sort(function: Literal["sort", "argsort"], dtype: DType, *, stable: bool) -> int:
    """`sort(elements, count, NULL)` or `argsort(elements, positions, count, NULL)`. Either gives 0 if it succeeds."""
    table = capsule_address(importlib.import_module("numpy._core._multiarray_umath")._ARRAY_API)
    address = ctypes.cast(table, ctypes.POINTER(ctypes.c_void_p))[_GET_ARR_FUNCS]
    functions = ctypes.PYFUNCTYPE(ctypes.POINTER(_ArrFuncs), ctypes.py_object)(address)(dtype).contents
    return int(getattr(functions, function)[2 if stable else 0])


@functools.cache
def numpy_fft(name: str, dtype: DType) -> tuple[int, int]:
    """The inner loop of one of the generalized ufuncs behind `np.fft`, and the data that it takes last."""
    ufunc: np.ufunc = getattr(importlib.import_module("numpy.fft._pocketfft_umath"), name)
    number = next(number for number, types in enumerate(ufunc.types) if types[1] == dtype.char)
    fields = _UFunc.from_address(id(ufunc))
    return fields.functions[number], (fields.data and fields.data[number]) or 0
