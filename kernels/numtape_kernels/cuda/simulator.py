"""Numba's simulator, which NUMBA_ENABLE_CUDASIM=1 selects. It runs the same kernel texts, a Python thread for each."""

import contextlib
import ctypes
import functools
import operator
import re
import threading
import types
from collections.abc import Callable
from typing import Any

import numpy as np
from numba import cuda
from scipy import special

from numtape_kernels.cuda.device import TYPE_NAMES, Device, Foreign, Strided, define
from numtape_kernels.cuda.errors import DeviceFailure
from numtape_kernels.cuda.geometry import Geometry
from numtape_kernels.cuda.source import Kernel

_BEYOND_C = {"normcdf": special.ndtr, "erfcx": special.erfcx, "erfinv": special.erfinv, "erfcinv": special.erfcinv}


class _Libdevice:
    """Stands in for NVIDIA's mathematical functions, which the simulator lacks, with those of C."""

    fadd_rn = dadd_rn = operator.add
    fmul_rn = dmul_rn = operator.mul
    float_as_int = operator.methodcaller("view", np.int32)
    int_as_float = operator.methodcaller("view", np.float32)
    double_as_longlong = operator.methodcaller("view", np.int64)
    longlong_as_double = operator.methodcaller("view", np.float64)

    def __getattr__(self, name: str) -> Callable[..., Any]:
        is_single = name.endswith("f") and name not in ("erf", "normcdf")
        real, dtype = (ctypes.c_float, np.float32) if is_single else (ctypes.c_double, np.float64)
        function = _BEYOND_C.get(name[:-1] if is_single else name)
        if function is None:
            native = ctypes.PyDLL(None)[name]
            native.restype = real

            def function(*args: Any) -> Any:
                return dtype(native(*map(real, args)))

        setattr(self, name, function)
        return function


class _Cast:
    """A dtype that converts as a GPU does, without an exception for a value that does not fit."""

    def __init__(self, name: str) -> None:
        self.dtype = np.dtype("bool" if name == "boolean" else name)

    def __call__(self, value: Any) -> Any:
        try:
            return self.dtype.type(value)
        except (ValueError, OverflowError):
            return np.asarray(value).astype(self.dtype)[()]


NAMES = {"cuda": cuda, "libdevice": _Libdevice()} | {name: _Cast(name) for name in TYPE_NAMES}


def _quietly(*args: Any) -> None:
    with errstate(all="ignore"):  # type: ignore[name-defined] # noqa: F821
        kernel(*args)  # type: ignore[name-defined] # noqa: F821


class Simulator(Device):
    #: So small that arrays of a few dozen elements take every path that large ones take on a card.
    geometry = Geometry(threads=4, warp=2, blocks=8, small=32, serial=8, fan=4)
    cublas = None

    def activated(self) -> contextlib.AbstractContextManager[None]:
        return contextlib.nullcontext()

    def new_bytes(self, size: int) -> Any:
        try:
            return cuda.device_array(size, np.uint8)
        except MemoryError:
            return None

    def address(self, array: Any) -> int:
        return int(array.ctypes.data)

    def compile(self, kernel: Kernel) -> Any:
        # The simulator makes a shared array without a lock, so two threads of a block could each get their own.
        text = re.sub(r"\w+ = cuda\.shared\.array", r"with allocating: \g<0>", kernel.text)
        names = NAMES | {"errstate": np.errstate, "allocating": threading.Lock()}
        # It also swaps `cuda` among the globals of the function that it is given, so those must be the kernel's.
        scope = define(kernel._replace(text=text), names).__globals__
        return cuda.jit(types.FunctionType(_quietly.__code__, scope))

    def launcher(self, kernel: Kernel, blocks: int, threads: int) -> Callable[..., None]:
        return functools.partial(_launch, self.compiled(kernel), kernel, blocks, threads)

    def synchronize(self) -> None:
        pass

    def borrow(self, address: int, size: int, owner: object) -> Any:
        data = (ctypes.c_uint8 * size).from_address(address)
        data.owner = owner  # type: ignore[attr-defined]
        return cuda.devicearray.FakeCUDAArray(np.ctypeslib.as_array(data))

    def inspect(self, array: Any) -> Foreign:
        interface = array.__cuda_array_interface__
        dtype, strides = np.dtype(interface["typestr"]), interface.get("strides")
        steps = None if strides is None else tuple(stride // dtype.itemsize for stride in strides)
        return Foreign(0, interface["data"][0], dtype, tuple(interface["shape"]), steps, array)

    def capsule(self, array: Strided, **options: Any) -> Any:
        raise DeviceFailure("the simulator has no device memory to share by DLPack.", 'Use .to("cpu").')


def _launch(compiled: Any, kernel: Kernel, blocks: int, threads: int, *args: Any) -> None:
    typed = [x if is_array else dtype.type(x) for x, (dtype, is_array) in zip(args, kernel.parameters, strict=True)]
    compiled[blocks, threads](*typed)
