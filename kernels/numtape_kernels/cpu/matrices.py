"""The operands of `c[m, n] += a[m, k] * b[k, n]`, as a kernel holds them."""

from typing import NamedTuple

from numtape_kernels.cpu.llvm import Int, Value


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
