"""A way into an executable for other native code, which needs neither Python nor the GIL.

    enter(slot, bases) -> the flags of the failures that stopped it

`bases` has the addresses of the inputs and outputs from `Base.FIRST_ARRAY` on. Each call has a
workspace of its own, so any number of threads may enter at once.
"""

import ctypes
import functools
from enum import IntEnum
from typing import Any

import numpy as np
from numpy.typing import NDArray

from numtape_kernels.cpu import pool
from numtape_kernels.cpu.executable import Executable
from numtape_kernels.cpu.llvm import Module, Variable
from numtape_kernels.cpu.loader import Code
from numtape_kernels.cpu.table import Base, Header
from numtape_kernels.library.routine import ALIGNMENT
from numtape_kernels.scalar import Failure


class _Record(IntEnum):
    START = 0
    POOL = 1
    TABLE = 2
    THREADS = 3
    THREAD_LIMIT = 4
    WORKSPACE_BYTES = 5


class Entrance:
    """The caller passes `slot` to the code at `address`, and keeps this object alive."""

    def __init__(self, executable: Executable) -> None:
        self._slot = ctypes.c_int64()
        self.address, self.slot = _code().address("enter"), ctypes.addressof(self._slot)
        #: Another thread may still be running an earlier one.
        self._records: dict[Executable, NDArray[Any]] = {}
        self.lead_to(executable)

    def lead_to(self, executable: Executable) -> None:
        """It turns every call away if the executable calls Python, whose exceptions need a Python caller."""
        if executable.table.callbacks:
            return
        shared, threads = pool.shared_pool(), executable.start_workers()
        size = executable.workspace.shared_bytes + threads * executable.workspace.scratch_bytes
        words = (*shared.addresses, executable.table.words.ctypes.data, threads, ctypes.addressof(pool.LIMIT), size)
        self._slot.value = self._records.setdefault(executable, np.array(words, np.int64)).ctypes.data


@functools.cache
def _code() -> Code:
    module = Module()
    f = module.define("enter", "i64", "ptr", "ptr")
    slot, bases = f.parameters
    address = f.emit("i64", f"load atomic i64, {slot} acquire, align 8")
    with f.when(address.eq(0)):
        f.give(f.word(int(Failure.INVALID)))
    record = address.to("ptr", "inttoptr")
    block = f.call("ptr", "malloc", record[_Record.WORKSPACE_BYTES] + ALIGNMENT)
    first = block.to("i64", "ptrtoint")
    with f.when(first.eq(0), rare=True):
        f.give(f.word(int(Failure.INVALID)))
    bases[Base.ZERO] = 0
    bases[Base.WORKSPACE] = (first + (ALIGNMENT - 1)) & -ALIGNMENT
    threads = record[_Record.THREADS].min(record.at(_Record.THREAD_LIMIT).load("ptr").load())
    # A worker that is in a loop takes the GIL now and then, to look for signals. So may whoever has BLAS's lock.
    interpreter = Variable(f, f.constant("ptr", "null"))
    may_wait = (threads > 1) | record.at(_Record.TABLE).load("ptr")[Header.BLAS].ne(0)
    with f.when(may_wait), f.when(f.call("i32", "PyGILState_Check").ne(0)):
        interpreter.set(f.call("ptr", "PyEval_SaveThread"))
    start, state, table = (record.at(field).load("ptr") for field in (_Record.START, _Record.POOL, _Record.TABLE))
    failed = f.call("i64", start, state, table, bases, threads)
    with f.when(interpreter.get().to("i64", "ptrtoint").ne(0)):
        f.call("void", "PyEval_RestoreThread", interpreter.get())
    f.call("void", "free", block)
    f.give(failed)
    code = Code.of(module, "enter")
    code.keep_forever()
    return code
