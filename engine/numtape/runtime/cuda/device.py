"""A GPU and its arrays, as the rest of the engine sees them."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any, cast

import numpy as np

from numtape.errors import DeviceError, message, unsupported
from numtape.ir import Array, Graph, Op, Result, Shape
from numtape.ops.indexing import Read, Update, Write
from numtape.ops.linear import View
from numtape.ops.window import Window
from numtape.runtime.cuda import eager
from numtape.runtime.cuda.compiled import CompiledOnDevice, Operand, form_of
from numtape.runtime.cuda.memory import empty, upload
from numtape.runtime.devices import Device, DeviceArray, opened
from numtape_kernels.cuda.device import Memory, Strided
from numtape_kernels.cuda.discovery import open_device
from numtape_kernels.cuda.errors import DeviceFailure
from numtape_kernels.nest import dense_strides


class _Reporting:
    """Gives a failure the user's line. A generator would put `contextlib`'s there."""

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if isinstance(error, DeviceFailure):
            raise DeviceError(message(*error.args)) from error.__cause__


_reporting = _Reporting()


class Cuda(Device):
    def __init__(self, number: int) -> None:
        with _reporting:
            self.card = open_device(number)
        self.name = self.card.name

    def operand(self, data: Array) -> Operand:
        if isinstance(data, CudaArray) and data.device is self:
            return data.array
        host = np.asarray(data)
        return upload(self.card, host) if host.shape else host[()]

    def copy(self, data: Array) -> CudaArray:
        with _reporting:
            if isinstance(data, CudaArray) and data.device is self:
                return CudaArray(self, eager.copy(self.card, data.array))
            array = upload(self.card, data)
            return CudaArray(self, eager.copy(self.card, array) if 0 in array.strides else array)

    def function(self, op: Op, *, in_place: bool = False) -> Callable[..., Array]:
        if isinstance(op, Result):
            return op.evaluate
        return functools.partial(self._write if in_place and isinstance(op, Write) else self._evaluate, op)

    def _evaluate(self, op: Any, *data: Array) -> Array:
        if isinstance(op, View) and not any(isinstance(x, CudaArray) for x in data) and len(data) == 1:
            return op.evaluate(*data)  # what is broadcast on the host is uploaded once, and not for each element
        with _reporting:
            result = eager.evaluate(self.card, op, *map(self.operand, data))
        return [CudaArray(self, x) for x in result] if isinstance(result, list) else CudaArray(self, result)

    def _write(self, op: Any, base: CudaArray, *data: Array) -> Array:
        with _reporting:
            eager.write(self.card, op, base.array, *map(self.operand, data))
        return base

    def compiled(self, graph: Graph, examples: Sequence[Array]) -> Callable[..., list[Array]]:
        with _reporting:
            code = CompiledOnDevice(graph, self.card, [form_of(self.operand(data)) for data in examples])

        def call(*data: Array) -> list[Array]:
            with _reporting:
                return [CudaArray(self, result) for result in code(*map(self.operand, data))]

        return call


class CudaArray(DeviceArray):
    device: Cuda

    def __init__(self, device: Cuda, array: Strided) -> None:
        self.device, self.array, self.shape, self.dtype = device, array, array.shape, array.dtype
        self.strides = tuple([stride * array.dtype.itemsize for stride in array.strides])

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        with _reporting:
            array = self.array
            if array.bounds[1] > 2 * np.prod(array.shape):  # the gaps would be most of the transfer
                array = eager.copy(self.device.card, array)
            return np.asarray(array.download(), dtype)

    def over(self, shape: Shape, strides: tuple[int, ...], offset: int) -> CudaArray:
        return CudaArray(
            self.device, Strided(self.array.memory, self.array.offset + offset, self.dtype, shape, strides)
        )

    def laid_out(self, strides: tuple[int, ...], offset: int, span: int) -> CudaArray:
        pairs = zip(self.shape, strides, self.array.strides, strict=True)
        if offset == 0 and all(extent == 1 or wanted == real for extent, wanted, real in pairs):
            return self.over((span,), (1,), 0)
        with _reporting:
            flat = CudaArray(self.device, empty(self.device.card, self.dtype, (span,)))
        self.device.function(Update(Window.slab(self.shape)), in_place=True)(
            flat.over(self.shape, strides, offset), self
        )
        return flat

    # The log of overwritten elements uses a flat array so

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, addresses: Array) -> Array:
        return self.device.function(Read(_picks(addresses)))(self, addresses)

    def __setitem__(self, addresses: Array, values: Array) -> None:
        self.device.function(Update(_picks(addresses)), in_place=True)(self, values, addresses)

    # Other libraries

    def cuda_array_interface(self) -> dict[str, Any]:
        self._share()
        return self.array.interface

    def dlpack(self, **options: Any) -> Any:
        self._share()
        with _reporting, self.device.card.current():
            return self.device.card.capsule(self.array, **options)

    def _share(self) -> None:
        """Some consumers, PyTorch among them, pay no heed to the stream that an array names."""
        self.array.memory.share()
        with _reporting, self.device.card.current():
            self.device.card.synchronize()


def _picks(addresses: Array) -> Window:
    return Window(addresses.shape, (0,), ((0,),), (0,))


def borrow(value: Any) -> CudaArray:
    def device(number: int) -> Cuda:
        return cast(Cuda, opened(f"cuda:{number}"))

    # Asking takes a context, and none should be made on a card that is not otherwise used.
    card = device(value.__dlpack_device__()[1] if hasattr(value, "__dlpack_device__") else 0).card
    with _reporting, card.current():
        number, address, dtype, shape, strides, owner = card.inspect(value)
    if dtype is None or dtype.char not in "?bhilqBHILQfd" or not dtype.isnative:
        kind = "a dtype that NumPy lacks" if dtype is None else f"dtype {dtype}"
        raise unsupported(f"another library's GPU array of {kind}", "Convert it to float32 or float64.")
    if address % dtype.itemsize:
        raise unsupported(f"a GPU array of {dtype} at the unaligned address {address:#x}", "Pass a copy of it.")
    card, dtype = device(number).card, np.dtype(dtype.name)
    array = Strided(cast(Memory, None), 0, dtype, shape, strides or dense_strides(shape))
    lowest, count = array.bounds
    with _reporting, card.current():
        if not count:
            return CudaArray(device(number), empty(card, dtype, shape))
        block = card.borrow(address + lowest * dtype.itemsize, count * dtype.itemsize, owner)
    return CudaArray(device(number), array._replace(memory=Memory(card, {None: block}), offset=-lowest))
