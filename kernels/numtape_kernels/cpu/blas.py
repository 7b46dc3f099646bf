"""Large matrix products, as calls of SciPy's BLAS on one thread each.

OpenBLAS gives different bits on different numbers of threads. So numtape cuts a product into tiles
by its shape alone, shares the tiles over its own pool, and holds BLAS to one thread meanwhile.
"""

import ctypes
import functools
import os
import threading
from collections.abc import Callable
from typing import Any, NamedTuple

from numtape_kernels.cpu import instructions as ins
from numtape_kernels.cpu.kernel import Argument, Arguments, Loop, Rows, loops_of
from numtape_kernels.cpu.llvm import Module, Value
from numtape_kernels.nest import Access, Nest
from numtape_kernels.scalar import DType


class Axes(NamedTuple):
    """The axes that one call covers, for `c[m, n] += a[m, k] * b[k, n]`. The others are looped over."""

    m: int
    n: int
    k: int


class Product(NamedTuple):
    """All that the code of a product's kernel depends on."""

    dtype: DType
    outer_loops: int


def operands(nest: Nest) -> tuple[Access, Access, Access]:
    ((c, product, _),) = nest.stores
    a, b = product.args
    return a.attr, b.attr, c


def choose_axes(nest: Nest) -> Axes:
    a, b, c = (access.axes for access in operands(nest))

    def longest(present: list[int], absent: list[int]) -> int:
        return max((axis for axis in reversed(present) if axis not in absent), key=nest.extents.__getitem__)

    return Axes(longest(a, b), longest(b, a), longest(a, c))


def is_matrix(access: Access, nest: Nest, axes: Axes) -> bool:
    """Whether BLAS can take this operand as it lies in memory."""
    strides, reach = dict(access.flat().steps), 1
    if any(axis in axes and axis not in strides for axis in access.axes):
        return False  # its rows or columns are broadcast
    for axis, stride in sorted(strides.items(), key=lambda step: step[1]):
        if stride < reach or stride >= 2**31 or (reach == 1 and (stride != 1 or axis not in axes)):
            return False
        reach = stride * nest.extents[axis]
    return True


def describe(nest: Nest, rows: Rows | None) -> tuple[Product, list[Argument]]:
    """The kernel that runs one tile of a product, and its arguments."""
    accesses = operands(nest)
    walks = [access.flat() for access in accesses]
    loops = loops_of(nest, walks, rows)
    m, n, k = (next(loop for loop in loops if axis in loop.axes) for axis in choose_axes(nest))
    outer = [loop for loop in loops if loop not in (m, n, k)]
    # BLAS wants the columns of c contiguous. Otherwise it computes the transpose, b.T @ a.T.
    first, second = 0, 1
    if m.strides[2] != 1:
        first, second, m, n = 1, 0, n, m

    def matrix(operand: int, down: Loop, across: Loop) -> tuple[int, int]:
        if down.strides[operand] == 1:
            return ord("N"), across.strides[operand]
        return ord("T"), down.strides[operand]

    dtype = accesses[2].buffer.dtype
    arguments = Arguments(rows, generic=True)
    for loop in (m, n, k):
        arguments.extent(loop)
    for number in (*matrix(first, m, k), *matrix(second, k, n), n.strides[2], _routine(dtype)):
        arguments.add(Argument(number))
    for operand in (first, second, 2):
        arguments.start(walks[operand], accesses[operand].buffer)
    for loop in outer:
        arguments.extent(loop)
        for operand in (first, second, 2):
            arguments.add(Argument(loop.strides[operand]))
    return Product(dtype, len(outer)), arguments.values


def kernel_module(product: Product) -> Module:
    module = Module()
    function = module.define("kernel", "i64", "ptr")
    (arguments,) = function.parameters
    element = ins.memory_type(product.dtype)

    def by_reference(value: Value) -> Value:
        slot = function.allocate(value.type)
        slot.store(value)
        return slot

    m, n, k, flip_a, lead_a, flip_b, lead_b, lead_c = (
        by_reference(arguments[i].to("i8" if i in (3, 5) else "i32", "trunc")) for i in range(8)
    )
    routine, *starts = (arguments.at(i).load("ptr") for i in range(8, 12))
    one = by_reference(ins.literal(function, 1, product.dtype))

    def multiply(loop: int, pointers: list[Value]) -> None:
        if loop == product.outer_loops:
            a, b, c = pointers
            function.call("void", routine, flip_a, flip_b, m, n, k, one, a, lead_a, b, lead_b, one, c, lead_c)
            return
        extent, *strides = (arguments[12 + 4 * loop + i] for i in range(4))
        with function.range(0, extent) as counter:
            multiply(loop + 1, [p.at(counter * s, element) for p, s in zip(pointers, strides, strict=True)])

    multiply(0, starts)
    function.give(function.word(0))
    return module


@functools.cache
def _routine(dtype: DType) -> int:
    """The address of gemm, from the table that SciPy exports for Cython."""
    from scipy.linalg import cython_blas

    capsule = cython_blas.__pyx_capi__["dgemm" if dtype.itemsize == 8 else "sgemm"]
    name = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(("PyCapsule_GetName", ctypes.pythonapi))
    prototype = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
    address: int = prototype(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, name(capsule))
    return address


def _thread_setter(library: Any) -> Callable[[int], object]:
    """What sets the thread count of a library that threadpoolctl found, from any thread.

    threadpoolctl's own setter may serve only the first thread to use it, and silently ignore the rest.
    """
    setter: Callable[[int], object] = library.set_num_threads
    if library.internal_api != "openblas" or library.threading_layer == "openmp":
        return setter
    names = [f"{start}openblas_set_num_threads{end}" for start in ("", "scipy_") for end in ("", "64_", "_64")]
    return next((getattr(library.dynlib, name) for name in names if hasattr(library.dynlib, name)), setter)


class _SingleThreaded:
    """A context in which BLAS uses one thread. The setting is process-wide, so users are counted."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._users = 0
        self._before: list[tuple[Callable[[int], object], int]] = []

    @functools.cached_property
    def _controls(self) -> list[tuple[Callable[[], int], Callable[[int], object]]]:
        import threadpoolctl

        libraries = threadpoolctl.ThreadpoolController().select(user_api="blas").lib_controllers
        return [(library.get_num_threads, _thread_setter(library)) for library in libraries]

    def __enter__(self) -> None:
        with self._lock:
            if self._users == 0:
                counts = [(set_threads, get_threads()) for get_threads, set_threads in self._controls]
                self._before = [(set_threads, count) for set_threads, count in counts if count != 1]
                for set_threads, _ in self._before:
                    set_threads(1)
            self._users += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._users -= 1
            if self._users == 0:
                self._restore()

    def _restore(self) -> None:
        for set_threads, count in self._before:
            set_threads(count)

    def forget_users(self) -> None:
        """For the child of a fork, in which the threads that were inside are gone."""
        if self._users:
            self._restore()
        self._lock, self._users = threading.Lock(), 0


single_threaded = _SingleThreaded()
os.register_at_fork(after_in_child=single_threaded.forget_users)
