"""Where data lies. The data of a value is a NumPy array or scalar, or else a `DeviceArray`.

The IR knows no devices: an op runs where its operands are. Nothing of `runtime/cuda/` is imported until a
device is named, and until then a test of `OPENED` is all that the CPU pays.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from numtape.errors import DeviceError, message
from numtape.ir import Array, DType, Graph, Op, Shape

CPU = "cpu"

#: DLPack's numbers for the kinds of device.
DLPACK_CPU, DLPACK_CUDA = 1, 2

#: The devices that have been used, by name.
OPENED: dict[str, Device] = {}


class Device:
    """Its functions take data from anywhere, and move it here."""

    name: str

    def copy(self, data: Array) -> DeviceArray:
        raise NotImplementedError

    def function(self, op: Op, *, in_place: bool = False) -> Callable[..., Array]:
        """What takes the place of `op.evaluate`, or of `op.evaluate_in_place`."""
        raise NotImplementedError

    def compiled(self, graph: Graph, examples: Sequence[Array]) -> Callable[..., list[Array]]:
        """What takes the place of `Compiled`, for data whose `form` is that of the examples."""
        raise NotImplementedError


class DeviceArray:
    """As much of an ndarray as the tape needs. NumPy's own functions take it too, through a copy on the host."""

    device: Device
    shape: Shape
    dtype: DType
    #: In bytes.
    strides: tuple[int, ...]

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        raise NotImplementedError

    def copy(self, order: str = "C") -> DeviceArray:
        """The device chooses the order."""
        return self.device.copy(self)

    def over(self, shape: Shape, strides: tuple[int, ...], offset: int) -> DeviceArray:
        """A view of the memory that starts at this array's first element. Its numbers count elements."""
        raise NotImplementedError

    def laid_out(self, strides: tuple[int, ...], offset: int, span: int) -> DeviceArray:
        """A flat array in which these elements lie so. It is their own memory if they already do."""
        raise NotImplementedError

    def cuda_array_interface(self) -> dict[str, Any]:
        raise NotImplementedError

    def dlpack(self, **options: Any) -> Any:
        raise NotImplementedError


class OnDevices:
    """A graph, compiled as it is needed for each device and each `form` of its inputs."""

    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        self._code: dict[Any, Callable[..., list[Array]]] = {}

    def __call__(self, device: Device, arrays: Sequence[Array]) -> list[Array]:
        key = (device, *map(form, arrays))
        if key not in self._code:
            self._code[key] = device.compiled(self._graph, arrays)
        return self._code[key](*arrays)


def canonical(device: Any) -> str:
    if device == CPU:
        return CPU
    if not (isinstance(device, str) and re.fullmatch("cuda(:[0-9]+)?", device)):
        raise DeviceError(message(f"there is no device {device!r}.", 'Use "cpu", "cuda" or "cuda:N".'))
    return f"cuda:{int(device[5:] or 0)}"


def opened(name: str) -> Device:
    if name not in OPENED:
        from numtape.runtime.cuda.device import Cuda

        OPENED.setdefault(name, Cuda(int(name[5:])))
    return OPENED[name]


def is_foreign(value: Any) -> bool:
    """Whether this is another library's array on a GPU."""
    if hasattr(type(value), "__dlpack_device__"):
        return bool(value.__dlpack_device__()[0] == DLPACK_CUDA)
    return not isinstance(value, dict) and hasattr(value, "__cuda_array_interface__")


def borrowed(value: Any) -> DeviceArray:
    """A foreign array, without a copy."""
    from numtape.runtime.cuda.device import borrow

    return borrow(value)


def device_of(data: Array) -> str:
    return data.device.name if isinstance(data, DeviceArray) else CPU


def first_device(arrays: Iterable[Array]) -> Device | None:
    return next((data.device for data in arrays if isinstance(data, DeviceArray)), None)


def on_host(data: Array) -> Array:
    return np.asarray(data) if isinstance(data, DeviceArray) else data


def copied(data: Array, device: str | None = None) -> Array:
    """`data` in memory of its own, by default where it is."""
    device = device or device_of(data)
    return np.array(data) if device == CPU else opened(device).copy(data)


def moved(data: Array, device: str) -> Array:
    return data if data is None or device_of(data) == device else copied(data, device)


def form(data: Array) -> tuple[str, tuple[int, ...]]:
    """All that compiled code depends on, beyond the type."""
    return device_of(data), data.strides


def mixed_error(first: str, second: str) -> DeviceError:
    return DeviceError(
        message(f"a Tensor on {first} met one on {second}.", f'Move one of them, as with .to("{first}").')
    )
