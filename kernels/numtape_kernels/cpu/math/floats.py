"""What the formulas share: polynomials, moves between floats and integers that AVX2 has, and a way out."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from numtape_kernels.scalar import FLOAT32, FLOAT64, DType, Expr, Operand, fma, make, select

Table: TypeAlias = Mapping[DType, Sequence[float]]


@dataclass(frozen=True)
class Format:
    """The layout of an IEEE 754 binary float."""

    unsigned: DType
    width: int
    fraction_bits: int
    bias: int

    @property
    def shifter(self) -> float:
        """Adding this rounds a small number to an integer, and leaves that in the sum's low bits."""
        return 1.5 * 2.0**self.fraction_bits


FORMATS = {
    FLOAT32: Format(np.dtype(np.uint32), 32, 23, 127),
    FLOAT64: Format(np.dtype(np.uint64), 64, 52, 1023),
}


def by_width(x: Expr, single: float, double: float) -> float:
    return single if x.dtype == FLOAT32 else double


def bits(x: Expr) -> Expr:
    return x.view(FORMATS[x.dtype].unsigned)


def nearest_integer(x: Expr, factor: float, offset: int = 0) -> tuple[Expr, Expr]:
    """The integer k nearest to `x * factor`, and an unsigned word whose low bits are `k + offset`."""
    shifter = FORMATS[x.dtype].shifter + offset
    shifted = fma(x, factor, shifter)
    return shifted - shifter, bits(shifted)


def from_exponent(biased: Expr, dtype: DType) -> Expr:
    """The power of two whose exponent field is the low bits of `biased`."""
    return (biased << FORMATS[dtype].fraction_bits).view(dtype)


# Unlike scalar.minimum and scalar.maximum, these are one instruction. NaN passes through both.
def at_most(x: Expr, limit: float) -> Expr:
    return select(x > limit, limit, x)


def at_least(x: Expr, limit: float) -> Expr:
    return select(x < limit, limit, x)


def exact_product(a: Expr, b: Operand) -> tuple[Expr, Expr]:
    """`a * b` and its rounding error."""
    return a * b, fma(a, b, -(a * b))


def exact_sum(larger: Expr, smaller: Expr) -> tuple[Expr, Expr]:
    """`larger + smaller` and its rounding error."""
    total = larger + smaller
    return total, (larger - total) + smaller


def _estrin(x: Expr, terms: Sequence[Operand]) -> Operand:
    if len(terms) == 1:
        return terms[0]
    if len(terms) <= 3:  # squaring would not shorten the chain
        return fma(x, _estrin(x, terms[1:]), terms[0])
    return _estrin(x * x, [_estrin(x, terms[i : i + 2]) for i in range(0, len(terms), 2)])


def polynomial(x: Expr, table: Table) -> Expr:
    """Estrin's scheme for a short dependency chain, then a Horner step so the largest term rounds once."""
    first, *rest = table[x.dtype]
    return fma(x, _estrin(x, rest), first)


def rational(x: Expr, numerator: Table, denominator: Table) -> Expr:
    return polynomial(x, numerator) / polynomial(x, denominator)


def unless(rare: Expr, usual: Expr, function: str, *args: Expr) -> Expr:
    """`usual`, except in the lanes where `rare` holds: those take the C library's `function(*args)`.

    It costs one predictable branch for each vector in which no lane is rare.
    """
    return make("unless", usual.dtype, (rare, usual, *args), function)
