"""A register-blocked matrix product, for operands that are already in the cache.

A narrow panel of `b` is packed onto the stack. A few rows of `a`, read where they lie, then
multiply it into a block of `c` that stays in registers for the whole depth of the panel.
"""

from typing import NamedTuple

from numtape_kernels.cpu import instructions as ins
from numtape_kernels.cpu import loader, vector_memory
from numtape_kernels.cpu.llvm import Function, Int, Value, Variable
from numtape_kernels.cpu.vector_memory import Place, Tail
from numtape_kernels.scalar import INT64, DType

#: The rows of a panel, which then fills half of a first-level cache.
DEPTH = 256

#: Six rows of two registers, one row of the panel and one element of `a` fill sixteen registers.
_ROWS = 6


class Sizes(NamedTuple):
    m: Value
    n: Value
    k: Value


class Matrix(NamedTuple):
    """One of its two strides is 1. For `c` that is `across`."""

    first: Value
    down: Value
    across: Value
    element: str

    def at(self, row: Int, column: Int) -> Value:
        return self.first.at(self.down * row + self.across * column, self.element)

    def starting_at(self, row: Int, column: Int) -> "Matrix":
        return self._replace(first=self.at(row, column))


class Multiply:
    """Writes the product's loops."""

    def __init__(self, function: Function, dtype: DType, is_b_transposed: bool) -> None:
        self._function = function
        self._dtype = dtype
        self._is_b_transposed = is_b_transposed
        self._width = 2 * loader.vector_bytes() // dtype.itemsize
        self._vector = ins.register_type(dtype, self._width)
        self._panel = function.allocate(self._vector, DEPTH)

    def __call__(self, sizes: Sizes, a: Matrix, b: Matrix, c: Matrix) -> None:
        f, (m, n, k) = self._function, sizes
        with f.range(0, k, DEPTH) as top, f.range(0, n, self._width) as left:
            depth, columns = (k - top).min(DEPTH), (n - left).min(self._width)
            tail = Tail(
                columns, ins.apply("lt", INT64, ins.lane_numbers(f, self._width), ins.spread(columns, self._width))
            )
            (self._pack_columns if self._is_b_transposed else self._pack_rows)(b.starting_at(top, left), depth, tail)
            with f.range(0, m, _ROWS) as row:
                rows = (m - row).min(_ROWS)
                for height in range(2, _ROWS + 1, 2):
                    with f.when(((rows + 1) & -2).eq(height)):
                        self._block(height, rows, depth, a.starting_at(row, top), c.starting_at(row, left), tail)

    def _block(self, height: int, rows: Value, depth: Value, a: Matrix, c: Matrix, tail: Tail) -> None:
        """`rows` is `height`, or one less. Then the last row is computed twice and stored once."""
        f = self._function
        starts = [a.at(row if row < height - 1 else rows - 1, 0) for row in range(height)]
        sums = [Variable(f, f.constant(self._vector, "zeroinitializer")) for _ in starts]
        with f.range(0, depth) as step:
            panel_row, along = self._panel.at(step, self._vector).load(self._vector), a.across * step
            for start, total in zip(starts, sums, strict=True):
                factor = ins.spread(start.at(along, a.element).load(a.element), self._width)
                total.set(
                    f.call(
                        self._vector, ins.overload("fmuladd", a.element, self._width), factor, panel_row, total.get()
                    )
                )
        is_whole, add = f.word(tail.length).eq(self._width), ins.combiner("add", self._dtype)
        for wanted, lanes in ((is_whole, None), (is_whole.eq(0), tail)):
            with f.when(wanted):
                for row, total in enumerate(sums):
                    with f.when(rows > row if row == height - 1 else f.constant("i1", 1)):
                        vector_memory.store(Place(self._dtype, c.at(row, 0), 1, None), total.get(), lanes, add)

    def _pack_rows(self, b: Matrix, depth: Value, tail: Tail) -> None:
        with self._function.range(0, depth) as step:
            row = vector_memory.load(Place(self._dtype, b.at(step, 0), 1, None), self._width, tail)
            self._panel.at(step, self._vector).store(row)

    def _pack_columns(self, b: Matrix, depth: Value, tail: Tail) -> None:
        """Transposes in squares of 16 bytes a side, since shuffles within those are the cheap ones."""
        f, side = self._function, 16 // self._dtype.itemsize
        columns = [b.at(0, (f.word(tail.length) - 1).min(number)) for number in range(self._width)]
        whole = depth & -side
        with f.range(0, whole, side) as step:
            pieces = [column.at(step, b.element).load(ins.register_type(self._dtype, side)) for column in columns]
            vectors = [ins.joined(pieces[number::side]) for number in range(side)]
            for _ in range(side.bit_length() - 1):
                pairs = zip(vectors[: side // 2], vectors[side // 2 :], strict=True)
                vectors = [self._interleaved(x, y, side, half) for x, y in pairs for half in (0, side // 2)]
            for number, vector in enumerate(vectors):
                self._panel.at(step + number, self._vector).store(vector)
        with f.range(whole, depth) as step:
            row = vector_memory.load(Place(self._dtype, b.at(step, 0), b.across, None), self._width, tail)
            self._panel.at(step, self._vector).store(row)

    def _interleaved(self, x: Value, y: Value, side: int, half: int) -> Value:
        """In each square, alternates the elements of one half of `x` with those of `y`."""
        picks = [lane - lane % side + half + lane % side // 2 + lane % 2 * self._width for lane in range(self._width)]
        return ins.shuffle(x, picks, y)
