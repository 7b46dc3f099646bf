"""A large product as one call of a strided, batched, column-major GEMM, and a kernel for where cuBLAS is absent."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from numtape_kernels.cuda.expressions import literal
from numtape_kernels.cuda.geometry import ceil_divide
from numtape_kernels.cuda.source import Launch, Setting, Source, quotient, remainder
from numtape_kernels.cuda.task import Task
from numtape_kernels.nest import Access, Buffer, Index, Nest, Store, dense_strides
from numtape_kernels.program import Block


class Matrix(NamedTuple):
    """A batch of matrices, as BLAS takes them."""

    buffer: Buffer
    offset: int
    #: Its rows are contiguous, and not its columns.
    is_transposed: bool
    leading: int
    batch_stride: int


@dataclass(frozen=True, eq=False)
class Gemm(Block[Task]):
    """`c = a @ b` for each of a `batch`, where `c` is `m` by `n` and is not transposed."""

    a: Matrix
    b: Matrix
    c: Matrix
    m: int
    n: int
    k: int
    batch: int

    @property
    def lasting(self) -> tuple[Buffer, ...]:
        return self.a.buffer, self.b.buffer, self.c.buffer

    @property
    def fits_blas(self) -> bool:
        return max(self.m, self.n, self.k, self.batch, self.a.leading, self.b.leading, self.c.leading) < 2**31


def steps(nest: Nest) -> list[Task | Gemm]:
    """For a product that defines its whole result. An operand that lies otherwise than BLAS needs is copied."""
    ((c, product, _),) = nest.stores
    a, b = (factor.attr for factor in product.args)
    # Axes that play one part count as one, in the order that the result, or else `a`, has them.
    strides = dict(a.flat().steps) | dict(c.flat().steps)
    axes = sorted(range(len(nest.extents)), key=lambda axis: -strides.get(axis, 0))
    batch, m, n, k = (
        [axis for axis in axes if [axis in x.axes for x in (a, b, c)] == parts]
        for parts in ([True] * 3, [True, False, True], [False, True, True], [True, True, False])
    )
    if n and dict(c.flat().steps)[n[-1]] == 1:
        a, b, m, n = b, a, n, m  # the transposed product has the contiguous columns

    before: list[Task] = []
    after: list[Task] = []
    matrices = []
    for access, parts in ((a, (batch, m, k)), (b, (batch, k, n)), (c, (batch, m, n))):
        matrix = _as_matrix(access, parts, nest.extents)
        if matrix is None or (access is c and matrix.is_transposed):
            own = [*parts[0], *parts[2], *parts[1]]
            shape = tuple(nest.extents[axis] for axis in own)
            packed = Access(Buffer(c.buffer.dtype, shape, dense_strides(shape)), tuple(map(Index.counter, own)))
            extents = tuple(extent if axis in own else 1 for axis, extent in enumerate(nest.extents))
            if access is c:
                after.append(Task(extents, (Store(c, packed.load()),)))
            else:
                before.append(Task(extents, (Store(packed, access.load()),)))
            matrix = _as_matrix(packed, parts, nest.extents)
        assert matrix is not None
        matrices.append(matrix)
    sizes = [math.prod(nest.extents[axis] for axis in part) for part in (m, n, k, batch)]
    return [*before, Gemm((), matrices[0], matrices[1], matrices[2], *sizes), *after]


def _as_matrix(access: Access, parts: Sequence[list[int]], extents: tuple[int, ...]) -> Matrix | None:
    flat = access.flat()
    steps, merged = dict(flat.steps), []
    for part in parts:
        stride = steps.get(part[-1], 0) if part else 1
        even = dense_strides([extents[axis] for axis in part])
        if stride < 0 or any(steps.get(axis, 0) != stride * n for axis, n in zip(part, even, strict=True)):
            return None
        merged.append((stride, math.prod(extents[axis] for axis in part)))
    (batch_stride, _), (down, rows), (across, columns) = merged
    if flat.shift is None and down == 1 and (across >= rows or columns == 1):
        return Matrix(access.buffer, flat.offset, False, max(across, rows), batch_stride if parts[0] else 0)
    if flat.shift is None and across == 1 and down >= columns:
        return Matrix(access.buffer, flat.offset, True, down, batch_stride if parts[0] else 0)
    return None


def tiled(gemm: Gemm, setting: Setting) -> Launch:
    """Each block makes one square of `c`, from squares of `a` and `b` that its threads load together."""
    source, dtype = Source(setting), gemm.c.buffer.dtype
    side = 1 << (setting.geometry.threads.bit_length() - 1) // 2
    counts = [ceil_divide(size, side) for size in (gemm.m, gemm.n)]
    m, n, k, down, across = map(source.parameter, (gemm.m, gemm.n, gemm.k, *counts))

    def element(matrix: Matrix, row: str, column: str) -> str:
        offset, leading, stride = map(source.parameter, (matrix.offset, matrix.leading, matrix.batch_stride))
        fast, slow = (column, row) if matrix.is_transposed else (row, column)
        return source.at(matrix.buffer, f"{offset} + item * {stride} + ({slow}) * {leading} + {fast}")

    source.add(f"""
        x = {remainder("int64(cuda.threadIdx.x)", side)}
        y = {quotient("int64(cuda.threadIdx.x)", side)}
        square = int64(cuda.blockIdx.x)
        top = square % {down} * {side}
        left = square // {down} % {across} * {side}
        item = square // {down} // {across}
        total = {literal(0, dtype)}
    """)
    # One element of padding keeps a transposed load off a single bank.
    squares = [source.declare("shared", side * (side + 1), dtype) for _ in "ab"]
    with source.under(f"for first in range(0, {k}, {side})"):
        for matrix, held, (top, rows), (left, columns) in (
            (gemm.a, squares[0], ("top", m), ("first", k)),
            (gemm.b, squares[1], ("first", k), ("left", n)),
        ):
            i, j = "yx" if matrix.is_transposed else "xy"
            source.add(f"""
                value = {literal(0, dtype)}
                if ({top} + {i} < {rows}) & ({left} + {j} < {columns}):
                    value = {element(matrix, f"{top} + {i}", f"{left} + {j}")}
                {held}[uint64({i} + {j} * {side + 1})] = value
            """)
        a, b = f"{squares[0]}[uint64(x + z * {side + 1})]", f"{squares[1]}[uint64(z + y * {side + 1})]"
        source.add(f"""
            cuda.syncthreads()
            part = {literal(0, dtype)}
            for z in range({side}):
                part = libdevice.fma{"f" if dtype.itemsize == 4 else ""}({a}, {b}, part)
            total += part
            cuda.syncthreads()
        """)
    with source.when(f"top + x < {m}", f"left + y < {n}"):
        source.add(f"{element(gemm.c, 'top + x', 'left + y')} = total")
    return source.launch(math.prod(counts) * gemm.batch, side * side)
