"""What a program needs of a device, and the pool that its memory comes from.

All work goes to the legacy default stream, in order. So memory can be handed out again as soon as the host
lets go of it, while kernels that use it still wait to run.
"""

from __future__ import annotations

import contextlib
import functools
import gc
import math
import threading
from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from numtape_kernels.cuda.cublas import Cublas
from numtape_kernels.cuda.errors import DeviceFailure
from numtape_kernels.cuda.geometry import Geometry, ceil_divide, power_of_two
from numtape_kernels.cuda.source import Kernel
from numtape_kernels.scalar import DType

ALIGNMENT = 256

#: Sizes are rounded up to one of this many in each doubling, so that a block that comes back is soon of use.
_SIZES_PER_DOUBLING = 8


class Memory:
    """Bytes on a device. Whoever needs them holds this object."""

    def __init__(self, device: Device, views: dict[Any, Any], home: list[dict[Any, Any]] | None = None) -> None:
        """`views` has them as a flat array of Numba's for each dtype so far, and for None as bytes.

        They go to `home` in the end. Without one, they are another library's.
        """
        self.device, self._views, self._home = device, views, home
        #: Whether another library may use it, on a stream that does not wait for ours.
        self.is_shared = home is None

    def __del__(self) -> None:
        if self._home is not None:
            self._home.append(self._views)

    def share(self) -> None:
        """It will go back to the driver, which waits for every stream, and not to the pool."""
        if not self.is_shared:
            self.is_shared, self._home = True, self.device.retired

    @property
    def address(self) -> int:
        return self.device.address(self._views[None])

    def flat(self, dtype: DType) -> Any:
        if dtype not in self._views:
            self._views[dtype] = self._views[None].view(dtype)
        return self._views[dtype]

    def write(self, start: int, data: NDArray[Any]) -> None:
        """Copy a flat, contiguous array to the elements from `start` on."""
        if data.size:
            with self.device.current():
                self._bytes(start, data).copy_to_device(data.view(np.uint8))

    def read(self, start: int, count: int, dtype: DType) -> NDArray[Any]:
        """Waits for the kernels that were launched before."""
        data = np.empty(count, dtype)
        if count:
            with self.device.current():
                self._bytes(start, data).copy_to_host(data.view(np.uint8))
        return data

    def _bytes(self, start: int, like: NDArray[Any]) -> Any:
        return self._views[None][start * like.itemsize : start * like.itemsize + like.nbytes]


class Strided(NamedTuple):
    """An array on a device. The offset of its first element, and its strides, are in elements."""

    memory: Memory
    offset: int
    dtype: DType
    shape: tuple[int, ...]
    strides: tuple[int, ...]

    @property
    def bounds(self) -> tuple[int, int]:
        """Where its lowest element lies, and how many there are from that one to its highest."""
        moves = [(extent - 1) * stride for extent, stride in zip(self.shape, self.strides, strict=True)]
        return self.offset + sum(min(move, 0) for move in moves), 0 if 0 in self.shape else 1 + sum(map(abs, moves))

    @property
    def address(self) -> int:
        return self.memory.address + self.offset * self.dtype.itemsize

    @property
    def interface(self) -> dict[str, Any]:
        """The CUDA Array Interface. Stream 1 is the legacy default stream."""
        strides = tuple(stride * self.dtype.itemsize for stride in self.strides)
        described = {"shape": self.shape, "strides": strides, "typestr": self.dtype.str, "stream": 1, "version": 3}
        return described | {"data": (0 if 0 in self.shape else self.address, False)}

    def download(self) -> NDArray[Any]:
        """A copy with the same strides, and so with any gaps."""
        if 0 in self.shape:
            return np.empty(self.shape, self.dtype)
        (start, count), size = self.bounds, self.dtype.itemsize
        data = self.memory.read(start, count, self.dtype)
        return np.ndarray(self.shape, self.dtype, data, (self.offset - start) * size, [n * size for n in self.strides])


class Foreign(NamedTuple):
    """What another library says of its array. Its `owner` keeps the memory alive."""

    number: int
    address: int
    #: None if NumPy has no such dtype.
    dtype: DType | None
    shape: tuple[int, ...]
    strides: tuple[int, ...] | None
    owner: object


class Device:
    geometry = Geometry()

    def __init__(self, number: int) -> None:
        self.number = number
        self.name = f"cuda:{number}"
        self._lock = threading.RLock()
        self._is_current = False
        self._idle: dict[int, list[dict[Any, Any]]] = defaultdict(list)
        #: Blocks to free when the context is next current, which the driver may require.
        self.retired: list[dict[Any, Any]] = []
        self.compiled = functools.lru_cache(maxsize=4096)(self.compile)

    @contextlib.contextmanager
    def current(self) -> Iterator[None]:
        """The context for everything below. One thread has it at a time."""
        with self._lock:
            if self._is_current:
                yield
                return
            self._is_current = True
            try:
                with self.activated():
                    self.retired.clear()
                    yield
            finally:
                self._is_current = False

    def allocate(self, nbytes: int) -> Memory:
        unit = max(power_of_two(nbytes) // (2 * _SIZES_PER_DOUBLING), ALIGNMENT)
        size = max(ceil_divide(nbytes, unit), 1) * unit
        with self._lock:
            idle = self._idle[size]
            return Memory(self, idle.pop() if idle else {None: self._new_block(size)}, idle)

    def _new_block(self, size: int) -> Any:
        with self.current():
            if (block := self.new_bytes(size)) is None:
                gc.collect()
                for unused in (self.retired, *self._idle.values()):
                    unused.clear()
                block = self.new_bytes(size)
        if block is None:
            raise DeviceFailure(
                f"{self.name} is out of memory: {size / 2**20:,.1f} MiB more could not be had.",
                "Drop the tensors that are done with, use smaller batches or float32, or checkpoint the loops.",
            )
        return block

    def upload(self, data: NDArray[Any]) -> Memory:
        """The elements in C order."""
        memory = self.allocate(data.nbytes)
        memory.write(0, np.ascontiguousarray(data).ravel())
        return memory

    # What the hardware and the simulator each have their own way to do

    cublas: Cublas | None

    def activated(self) -> contextlib.AbstractContextManager[None]:
        raise NotImplementedError

    def new_bytes(self, size: int) -> Any:
        """None if there is no room."""
        raise NotImplementedError

    def address(self, array: Any) -> int:
        raise NotImplementedError

    def compile(self, kernel: Kernel) -> Any:
        raise NotImplementedError

    def launcher(self, kernel: Kernel, blocks: int, threads: int) -> Callable[..., None]:
        raise NotImplementedError

    def synchronize(self) -> None:
        raise NotImplementedError

    def borrow(self, address: int, size: int, owner: object) -> Any:
        """Another library's bytes, as an array of Numba's that keeps their `owner` alive."""
        raise NotImplementedError

    def inspect(self, array: Any) -> Foreign:
        """Our kernels will wait for those that its library has launched so far."""
        raise NotImplementedError

    def capsule(self, array: Strided, **options: Any) -> Any:
        """What `__dlpack__` gives. No stream needs to wait."""
        raise NotImplementedError


def define(kernel: Kernel, names: dict[str, Any]) -> Any:
    """The Python function, given `cuda`, `libdevice` and a constructor for each dtype."""
    scope = {"__name__": __name__, "inf": math.inf, "nan": math.nan, **names}
    exec(compile(kernel.text, "<numtape kernel>", "exec"), scope)
    return scope["kernel"]


#: As kernels spell them.
TYPE_NAMES = ("boolean", "float32", "float64", *(f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)))
