"""One op at a time. Small arrays go to NumPy, and large ones to kernels that serve every shape.

The choice rests on the shapes alone, and NumPy computes so little on one thread. So no result
depends on the number of threads.
"""

import ctypes
import functools
import math
import operator
import os
import platform
from collections.abc import Callable

from numtape.ir import INPUT, Array, Builder, Constant, Graph, Node, Op, Result, Type, emit
from numtape.ops import arithmetic
from numtape.ops.guards import chain
from numtape.ops.indexing import Concatenate, Write
from numtape.ops.linalg import Cholesky, Slogdet, Solve
from numtape.ops.linear import StopGradient, View
from numtape.ops.loop import Loop
from numtape.ops.matmul import Matmul, by_numpy
from numtape.ops.primitive import Library
from numtape.ops.program import Program
from numtape.optimize import optimize
from numtape.runtime.compiled import Compiled, compile_speculatively, native_form
from numtape.runtime.traps import traps
from numtape_kernels.cpu.blas_threads import single_threaded

#: The most elements, and the most multiplications in a product, that NumPy is given.
NUMPY_ELEMENTS = 16_384
_NUMPY_MULTIPLICATIONS = 8_192

#: The most rows and right-hand sides. OpenBLAS takes threads from 64 rows, or 10,000 elements.
_NUMPY_ROWS = 32
_NUMPY_COLUMNS = 256


#: On one float, an operator takes a tenth of the time of its ufunc. Integers differ, in warning of overflow.
_ON_FLOATS: dict[Op, Callable[..., Array]] = {
    arithmetic.add: operator.add,
    arithmetic.subtract: operator.sub,
    arithmetic.multiply: operator.mul,
    arithmetic.divide: operator.truediv,
    arithmetic.negative: operator.neg,
}


class Step:
    """An op on operands of given types, with all that can be worked out once."""

    def __init__(self, op: Op, types: tuple[Type, ...]) -> None:
        self.op, self.types, self.type = op, types, op.infer(*types)
        self.placeholders = tuple(Node(INPUT, (), type) for type in types)
        self.is_differentiable = self.type.is_float and op.__class__ is not StopGradient
        #: The slots that a derivative reads, for each set of moving operands as a bit mask. The tape fills it.
        self.residual_slots: dict[int, tuple[int, ...]] = {}
        self.run = self._function()

    def _function(self) -> Callable[..., Array]:
        op = self.op
        if isinstance(op, Loop):
            return functools.partial(_run_loop, op, self.placeholders)
        if isinstance(op, Program):
            return op.evaluate
        if is_large(op, self.types, self.type):
            node = Node(op, self.placeholders, self.type)
            native = Native(Graph(self.placeholders, [node], [node]))
            return functools.partial(_run_large, op, native)
        if isinstance(op, Library):
            return functools.partial(_run_library, op)
        if isinstance(op, Matmul):
            return by_numpy(op, *(type.shape for type in self.types))
        if op is chain and len(self.types) == 2:
            return operator.mul
        return _ON_FLOATS.get(op, op.evaluate) if self.type.shape == () and self.type.is_float else op.evaluate


_remembered_step = functools.lru_cache(maxsize=8192)(Step)


def step_for(op: Op, types: tuple[Type, ...]) -> Step:
    return _remembered_step(op, types) if op.is_reusable else Step(op, types)


def _run_loop(op: Loop, inputs: tuple[Node, ...], *operands: Array) -> list[Array]:
    arrays = [native_form(operand) for operand in operands]
    with Builder() as builder:
        # Constants let the optimizer see the number of trips.
        results = op.results(emit(Constant(operands[0][()])), *inputs[1:])
    return compile_speculatively(optimize(Graph(inputs, builder.nodes, results)), [array.strides for array in arrays])(
        *arrays
    )


def _run_large(op: Op, native: "Native", *operands: Array) -> Array:
    if traps():  # only NumPy raises these
        op.evaluate(*operands)
    return native(*operands)[0]


def _run_library(op: Library, *operands: Array) -> Array:
    with single_threaded():
        return op.evaluate(*operands)


def is_large(op: Op, types: tuple[Type, ...], result: Type) -> bool:
    """Whether this op goes to kernels."""
    if isinstance(op, Matmul):
        return math.prod(op.extents(*(type.shape for type in types)).values()) > _NUMPY_MULTIPLICATIONS
    if isinstance(op, Library) and op.routine(*types) is None:
        return False
    if isinstance(op, Solve | Cholesky | Slogdet):
        rows, columns = types[-1].shape[-2:]
        if rows > _NUMPY_ROWS or columns > _NUMPY_COLUMNS:
            return True
    if isinstance(op, View | Write | Concatenate | Result) or not types:
        return False
    return max(result.size, types[0].size) > NUMPY_ELEMENTS


class Native:
    """A graph on kernels that serve every shape."""

    def __init__(self, graph: Graph) -> None:
        _keep_freed_pages()
        self._compiled = functools.lru_cache(maxsize=8)(functools.partial(Compiled, graph, generic=True))

    def __call__(self, *operands: Array) -> list[Array]:
        arrays = [native_form(operand) for operand in operands]
        return self._compiled(tuple([array.strides for array in arrays]))(*arrays)


@functools.cache
def _keep_freed_pages() -> None:
    """Each large op makes an array, and faulting its pages in again takes as long as computing them.

    By itself glibc keeps at most 64 MiB of freed memory, and whether it gives back the rest between two calls hangs on
    where some small block lies. See mallopt(3). The user's own settings are left alone.
    """
    is_tuned = not os.environ.keys().isdisjoint(("GLIBC_TUNABLES", "MALLOC_TRIM_THRESHOLD_", "MALLOC_MMAP_THRESHOLD_"))
    if platform.libc_ver()[0] == "glibc" and not is_tuned:
        mallopt, trim_threshold, mmap_threshold = ctypes.CDLL(None).mallopt, -1, -3
        mallopt(mmap_threshold, 32 * 2**20)
        mallopt(trim_threshold, 256 * 2**20)
