"""A pytest plugin that takes the place of NVIDIA's driver, so that the code for a real card can run without one.

    python -m pytest -p tests.support.cuda.stand_in_driver tests/kernels/cuda/driver_cases.py

Everything above `libcuda.so.1` is real: numba-cuda compiles and links each kernel, packs its arguments, and moves
memory, and cuda.core speaks DLPack. The driver has three cards. It checks contexts, addresses and streams, and for
a launch it unpacks the parameters and runs the kernel's text in the strict simulator.
"""

import ctypes
import itertools
import subprocess
import tempfile
import threading
import traceback
from ctypes import c_int, c_int64, c_uint, c_uint64, c_void_p
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

CAPACITY = 2**28
LEGACY_STREAMS = (0, 1)
OUT_OF_MEMORY, _INVALID_CONTEXT, _UNKNOWN = 2, 201, 999
_FIRST_CONTEXT = 0x1000
#: For each card the two numbers of its compute capability, by their place in CUdevice_attribute.
_CAPABILITIES = [{75: 9, 76: 0}, {75: 8, 76: 6}, {75: 7, 76: 0}]

#: The bindings find every other function through this one.
_LIBRARY = """
int (*look_up)(const char *, void **);
int cuGetProcAddress_v2(const char *name, void **found) { return look_up(name, found); }
"""


class Refusal(Exception):
    """Its argument is a CUresult."""


def put(address, value, kind=c_uint64):
    kind.from_address(address).value = value


def as_int(register):
    return c_int(register).value


class Driver:
    """Each `cu` method takes the integer arguments of that function of cuda.h."""

    def __init__(self):
        #: The names of the calls that launch or wait, with their streams, and what went wrong in any call.
        self.log, self.faults = [], []
        #: By address, the bytes and the card.
        self.blocks = {}
        self.compiling = None
        self.version = 13000
        self._kernels, self._callbacks = {}, {}
        self._handles, self._thread = itertools.count(0x2000), threading.local()

    def look_up(self, name, found):
        name = name.decode()

        def call(*registers):
            try:
                function = getattr(self, name)
                function(*registers[: function.__code__.co_argcount - 1])
            except Refusal as refusal:
                self.faults += [f"{name} without a context"] * (refusal.args[0] == _INVALID_CONTEXT)
                return refusal.args[0]
            except Exception:
                self.faults.append(traceback.format_exc())
                return _UNKNOWN
            return 0

        callback = self._callbacks.setdefault(name, ctypes.CFUNCTYPE(c_int, *[c_uint64] * 4)(call))
        put(found, ctypes.cast(callback, c_void_p).value)
        return 0

    # Cards and contexts

    @property
    def _stack(self):
        return vars(self._thread).setdefault("contexts", [])

    def _card(self):
        if not self._stack:
            raise Refusal(_INVALID_CONTEXT)
        return self._stack[-1] - _FIRST_CONTEXT

    def _accept(self):
        pass

    cuInit = cuDeviceGetUuid = cuDevicePrimaryCtxRelease = cuLibraryUnload = cuEventDestroy = _accept

    def cuDriverGetVersion(self, version):
        put(version, self.version, c_int)

    def cuGetErrorName(self, code, text):
        put(text, ctypes.addressof(_NAME))

    cuGetErrorString = cuGetErrorName

    def cuDeviceGetCount(self, count):
        put(count, len(_CAPABILITIES), c_int)

    def cuDeviceGet(self, device, number):
        put(device, number, c_int)

    def cuDeviceGetName(self, name):
        ctypes.memmove(name, _NAME, len(_NAME))

    def cuDeviceGetAttribute(self, value, attribute, device):
        put(value, _CAPABILITIES[as_int(device)].get(as_int(attribute), 0), c_int)

    def cuDevicePrimaryCtxRetain(self, context, device):
        put(context, _FIRST_CONTEXT + as_int(device))

    def cuCtxGetCurrent(self, context):
        put(context, self._stack[-1] if self._stack else 0)

    def cuCtxSetCurrent(self, context):
        self._stack[-1:] = [context] * bool(context)

    def cuCtxPushCurrent(self, context):
        self._stack.append(context)

    def cuCtxPopCurrent(self, context):
        self._card()
        put(context, self._stack.pop())

    def cuCtxGetDevice(self, device):
        put(device, self._card(), c_int)

    def cuCtxSynchronize(self):
        self.log.append(("synchronize", self._card()))

    # Memory

    def _bytes(self, address, size):
        """Only the current card's memory can be reached."""
        start, (data, card) = self._block(address)
        assert card == self._card() and address + size <= start + len(data)
        return data[address - start :][:size]

    def _block(self, address):
        return next((start, x) for start, x in self.blocks.items() if start <= address < start + len(x[0]))

    def _room(self):
        return CAPACITY - sum(len(data) for data, card in self.blocks.values() if card == self._card())

    def cuMemGetInfo(self, free, total):
        put(free, self._room())
        put(total, CAPACITY)

    def cuMemAlloc(self, pointer, size):
        card = self._card()
        if size > self._room():
            raise Refusal(OUT_OF_MEMORY)
        data = np.empty(size, np.uint8)
        data[: 2**20] = 255
        self.blocks[data.ctypes.data] = data, card
        put(pointer, data.ctypes.data)

    def cuMemFree(self, address):
        self._card()
        del self.blocks[address]

    def cuMemcpyHtoD(self, target, source, size):
        ctypes.memmove(self._bytes(target, size).ctypes.data, source, size)

    def cuMemcpyDtoH(self, target, source, size):
        ctypes.memmove(target, self._bytes(source, size).ctypes.data, size)

    def cuMemcpyDtoD(self, target, source, size):
        self._bytes(target, size)[:] = self._bytes(source, size)

    def cuPointerGetAttribute(self, value, attribute, address):
        put(value, self._attribute(as_int(attribute), address), c_int)

    def cuPointerGetAttributes(self, count, attributes, values, address):
        for number in range(as_int(count)):
            attribute = c_int.from_address(attributes + 4 * number).value
            self.cuPointerGetAttribute(c_uint64.from_address(values + 8 * number).value, attribute, address)

    def _attribute(self, attribute, address):
        """By their place in CUpointer_attribute: the kind of memory, whether it is managed, and its card."""
        return {2: 2, 8: 0, 9: self._block(address)[1][1]}[attribute]

    # Streams and kernels

    def cuStreamGetCtx(self, stream, context):
        put(context, _FIRST_CONTEXT + self._card())

    def cuEventCreate(self, event):
        self._card()
        put(event, next(self._handles))

    def cuEventRecord(self, event, stream):
        self.log.append(("record", stream))

    def cuStreamWaitEvent(self, stream):
        self.log.append(("wait", stream))

    def cuLibraryLoadData(self, library, image):
        assert ctypes.string_at(image, 4) == b"\x7fELF"
        put(library, next(self._handles))

    def cuLibraryGetKernel(self, kernel):
        put(kernel, handle := next(self._handles))
        self._kernels[handle] = self.compiling

    def cuKernelGetAttribute(self, value):
        put(value, 0, c_int)

    def cuLaunchKernelEx(self, config, handle, parameters):
        kernel, sizes = self._kernels[handle], (c_uint * 7).from_address(config)
        stream = c_uint64.from_address(config + 32).value
        assert stream in LEGACY_STREAMS and (*sizes[1:3], *sizes[4:]) == (1, 1, 1, 1, 0)
        self.log.append(("launch", stream))
        places = (c_uint64.from_address(parameters + 8 * number).value for number in itertools.count())
        args = [self._parameter(places, dtype, is_array) for dtype, is_array in kernel.parameters]
        self.simulator.launcher(kernel, sizes[0], sizes[3])(*args)

    def _parameter(self, places, dtype, is_array):
        if not is_array:
            return np.frombuffer(ctypes.string_at(next(places), dtype.itemsize), dtype)[0]
        _, _, count, itemsize, address, extent, stride = (c_int64.from_address(next(places)).value for _ in range(7))
        assert count == extent and itemsize == stride == dtype.itemsize and address % itemsize == 0
        return SimpleNamespace(_ary=self._bytes(address, count * itemsize).view(dtype))


_NAME = ctypes.create_string_buffer(b"stand-in")
DRIVER = Driver()
_LOOK_UP = ctypes.CFUNCTYPE(c_int, ctypes.c_char_p, c_void_p)(DRIVER.look_up)


def pytest_configure():
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "libcuda.so.1")
        command = ["cc", "-shared", "-fPIC", f"-Wl,-soname,{path.name}", "-o", path, "-x", "c", "-"]
        subprocess.run(command, input=_LIBRARY, text=True, check=True)
        c_void_p.in_dll(ctypes.CDLL(path), "look_up").value = ctypes.cast(_LOOK_UP, c_void_p).value

        from cuda.bindings import driver

        driver.cuInit(0)  # while the file is there

    from numtape_kernels.cuda import gpu
    from tests.support.cuda.strict_device import Strict

    DRIVER.simulator = Strict(0)
    function_of, cublas = gpu.function_of, gpu.Cublas

    def noted(kernel):
        DRIVER.compiling = kernel
        return function_of(kernel)

    def on_the_cpu(library):
        assert all(hasattr(library, name) for name in dir(DRIVER.simulator.blas) if name.startswith("cublas"))
        return cublas(DRIVER.simulator.blas)

    gpu.function_of, gpu.Cublas = noted, on_the_cpu


@pytest.fixture(autouse=True)
def without_faults():
    yield
    faults, DRIVER.faults = DRIVER.faults, []
    assert not faults, "\n".join(faults)
