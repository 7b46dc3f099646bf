"""Calls a Python function from inside a table, on NumPy views of the buffers."""

import ctypes
import types
from typing import Any

import numpy as np
from numpy.typing import NDArray

from numtape_kernels.cpu.kernel import Argument
from numtape_kernels.cpu.llvm import Module
from numtape_kernels.nest import Buffer
from numtape_kernels.program import HostCall
from numtape_kernels.scalar import Failure


class Callback:
    """What the one kernel of this module calls, with the address of its arguments. The table must keep it alive."""

    def __init__(self, call: HostCall[Any]) -> None:
        self._call = call
        self.arguments = [Argument(id(self)), *(Argument(0, buffer) for buffer in call.lasting)]
        self._words = ctypes.c_uint64 * len(self.arguments)

    def __call__(self, words: int) -> int:
        *operands, result = map(_view, self._call.lasting, self._words.from_address(words)[1:])
        for operand in operands:
            operand.flags.writeable = False
        try:
            with np.errstate(all="ignore"):
                result[...] = self._call.function(*operands)
        except (IndexError, ValueError):
            return Failure.INVALID  # the diagnosis meets it again, and knows the user's line
        return 0


def _view(buffer: Buffer, address: int) -> NDArray[Any]:
    assert buffer.strides is not None
    strides = tuple(stride * buffer.dtype.itemsize for stride in buffer.strides)
    interface = {"data": (address, False), "shape": buffer.shape, "strides": strides, "typestr": buffer.dtype.str}
    return np.asarray(types.SimpleNamespace(__array_interface__=interface))


def kernel_module() -> Module:
    """Any other exception stays set, and the driver passes it on as it does one from a signal handler."""
    module = Module()
    f = module.define("kernel", "i64", "ptr")
    (words,) = f.parameters
    state = f.call("i32", "PyGILState_Ensure")
    address = f.call("ptr", "PyLong_FromVoidPtr", words)
    result = f.call("ptr", "PyObject_CallOneArg", words.load("ptr"), address)
    f.call("void", "Py_DecRef", address)
    with f.when(result.to("i64", "ptrtoint").eq(0), rare=True):
        f.call("void", "PyGILState_Release", state)
        f.give(f.word(int(Failure.INTERRUPTED)))
    failures = f.call("i64", "PyLong_AsLongLong", result)
    f.call("void", "Py_DecRef", result)
    f.call("void", "PyGILState_Release", state)
    f.give(failures)
    return module
