"""Reductions held in registers while their loops run."""

from numtape_kernels.cpu import instructions as ins
from numtape_kernels.cpu.llvm import Function, Value, Variable
from numtape_kernels.nest import Combine, identity
from numtape_kernels.scalar import DType

#: How many terms a lane adds plainly before their sum joins a compensated total. NumPy's pairwise
#: sum adds as many in a row, and then a tree of further roundings that compensation avoids.
BLOCK = 16


def neutral(function: Function, combine: Combine, dtype: DType, lanes: int) -> Value:
    return ins.spread(ins.literal(function, identity(combine, dtype), dtype), lanes)


class Accumulator:
    def __init__(self, function: Function, combine: Combine, dtype: DType, lanes: int) -> None:
        self._dtype = dtype
        self._merge = ins.combiner(combine, dtype)
        self._neutral = neutral(function, combine, dtype, lanes)
        self._running = Variable(function, self._neutral)

    def add(self, value: Value) -> None:
        self._running.set(self._merge(self._running.get(), value))

    def end_block(self) -> None:
        """Called after at most `BLOCK` terms."""

    def result(self) -> Value:
        return self._running.get()


class CompensatedSum(Accumulator):
    """A floating-point sum whose error does not grow with the number of terms."""

    def __init__(self, function: Function, dtype: DType, lanes: int) -> None:
        super().__init__(function, "add", dtype, lanes)
        self._total = Variable(function, self._neutral)
        self._lost = Variable(function, self._neutral)

    def end_block(self) -> None:
        def minus(a: Value, b: Value) -> Value:
            return ins.apply("sub", self._dtype, a, b)

        # Knuth's two-sum: `error` is exactly what rounding `total` lost.
        before, block = self._total.get(), self._running.get()
        total = self._merge(before, block)
        taken = minus(total, before)
        error = self._merge(minus(before, minus(total, taken)), minus(block, taken))
        self._lost.set(self._merge(self._lost.get(), error))
        self._total.set(total)
        self._running.set(self._neutral)

    def result(self) -> Value:
        total, lost = self._total.get(), self._lost.get()
        # An infinite total turns its error term into NaN.
        usable = ins.apply("eq", self._dtype, lost, lost)
        return total.function.select(usable, self._merge(total, lost), total)
