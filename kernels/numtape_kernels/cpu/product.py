"""Matrix products that are too large for a plain nest: which axes form the matrices, and who multiplies them.

While the operands of one call fit the caches, generated register-blocked code is faster than BLAS,
which packs both of them every time. Beyond that BLAS takes over.
"""

import itertools
from collections.abc import Callable
from typing import NamedTuple

from numtape_kernels.cpu import blas, blocked
from numtape_kernels.cpu import instructions as ins
from numtape_kernels.cpu.blocked import Matrix, Sizes
from numtape_kernels.cpu.kernel import Argument, Arguments, Rows, loops_of
from numtape_kernels.cpu.llvm import Module, Value
from numtape_kernels.nest import Access, Nest
from numtape_kernels.scalar import DType

#: The most that generated code takes: of `a` in one pass over its panel, and of `b` in all.
_PANEL_BYTES = 256 * 1024
_MATRIX_BYTES = 16 * 2**20


class Product(NamedTuple):
    """All that the code of a product's kernel depends on."""

    dtype: DType
    outer_loops: int
    uses_blas: bool
    #: The rows of `b` are not contiguous, but its columns are.
    is_b_transposed: bool
    #: The loops that have a run-time length, counting `m`, `n` and `k` first.
    limited: tuple[int, ...]


class Axes(NamedTuple):
    """The axes that one call covers, for `c[m, n] += a[m, k] * b[k, n]`. The others are looped over."""

    m: int
    n: int
    k: int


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
    """Whether this operand, as it lies in memory, has contiguous rows or columns that do not overlap."""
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
    # The rows of c must be contiguous. Otherwise its transpose is computed, as b.T @ a.T.
    a, b, c = 0, 1, 2
    if n.strides[c] != 1:
        a, b, m, n = b, a, n, m

    dtype = accesses[c].buffer.dtype
    panel, matrix = m.extent * min(k.extent, blocked.DEPTH), k.extent * n.extent
    uses_blas = panel * dtype.itemsize > _PANEL_BYTES or matrix * dtype.itemsize > _MATRIX_BYTES
    arguments = Arguments(rows, generic=True)
    for loop in (m, n, k):
        arguments.extent(loop)
    for operand, down, across in ((a, m, k), (b, k, n), (c, m, n)):
        arguments.start(walks[operand], accesses[operand].buffer)
        arguments.add(Argument(down.strides[operand]))
        arguments.add(Argument(across.strides[operand]))
    for loop in outer:
        arguments.extent(loop)
        for operand in (a, b, c):
            arguments.add(Argument(loop.strides[operand]))
    limited = {number: loop for number, loop in enumerate((m, n, k, *outer)) if loop.axes[0] in nest.limited}
    for loop in limited.values():
        arguments.add(Argument(0, nest.limited[loop.axes[0]].value.attr.buffer))
        arguments.add(Argument(arguments.limit(nest, loop)[0]))
    if uses_blas:
        arguments.add(Argument(blas.routine(dtype)))
    return Product(dtype, len(outer), uses_blas, n.strides[b] != 1 and not uses_blas, tuple(limited)), arguments.values


def kernel_module(product: Product) -> Module:
    module = Module()
    function = module.define("kernel", "i64", "ptr")
    words = map(function.parameters[0].at, itertools.count())
    element = ins.memory_type(product.dtype)

    def word(type: str = "i64") -> Value:
        return next(words).load(type)

    extents = [word() for _ in "mnk"]
    matrices = [Matrix(word("ptr"), word(), word(), element) for _ in "abc"]
    outer = [(word(), [word() for _ in "abc"]) for _ in range(product.outer_loops)]
    extents += [extent for extent, _ in outer]
    for number in product.limited:
        length, start, scale = word("ptr").load(), word(), word()
        extents[number] = (length * scale - start).min(extents[number])
        with function.when(extents[number] < 1):
            function.give(function.word(0))
    sizes = Sizes(*extents[:3])
    multiply: Callable[[Sizes, Matrix, Matrix, Matrix], None]
    if product.uses_blas:
        multiply = blas.Call(word("ptr"), product.dtype)
    else:
        multiply = blocked.Multiply(function, product.dtype, product.is_b_transposed)

    def loop(depth: int, matrices: list[Matrix]) -> None:
        if depth == len(outer):
            multiply(sizes, *matrices)
            return
        _, strides = outer[depth]
        with function.range(0, extents[3 + depth]) as counter:
            loop(
                depth + 1,
                [x._replace(first=x.first.at(counter * s, element)) for x, s in zip(matrices, strides, strict=True)],
            )

    loop(0, matrices)
    function.give(function.word(0))
    return module
