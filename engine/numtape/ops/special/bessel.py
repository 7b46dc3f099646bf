"""The modified Bessel functions I0 and I1, plain or scaled by exp(-|x|), and all their derivatives.

The recurrences between them divide by x, or cancel for large x. So each derivative is an op of its
own: Taylor's series near zero and Hankel's beyond, both differentiated term by term in exact arithmetic.
"""

import functools
import math
from fractions import Fraction
from typing import NamedTuple

from numtape.ir import Node
from numtape.ops.elementwise import Elementwise, ufunc
from numtape.ops.links import Slope
from numtape.ops.special import ufuncs as special
from numtape.ops.special.formulas import clamp, formula, in_double, polynomial
from numtape.ops.transcendental import growing
from numtape_kernels import scalar
from numtape_kernels.scalar import Expr, call, fma, select

#: Hankel's series is off by exp(-2x), and each derivative makes that a hundred times more.
_HANKEL_FROM = 24
_TAYLOR_DEGREE, _HANKEL_DEGREE = 82, 26


class _Bessel(NamedTuple):
    order: int
    is_scaled: bool
    derivative: int = 0

    def taylor(self) -> list[float]:
        """P such that the function is P(x), times exp(-x) if it is scaled."""
        series = [Fraction()] * (_TAYLOR_DEGREE + self.derivative)
        for k, power in enumerate(range(self.order, len(series), 2)):
            series[power] = Fraction(1, 2**power * math.factorial(k) * math.factorial(k + self.order))
        for _ in range(self.derivative):
            series = [(j + 1) * series[j + 1] - self.is_scaled * series[j] for j in range(len(series) - 1)]
        return list(map(float, series))

    def hankel(self) -> list[float]:
        """P such that the function is P(1/x) / sqrt(x), times exp(x) unless it is scaled."""
        series = [Fraction(1)]
        for k in range(1, _HANKEL_DEGREE):
            series.append(series[-1] * Fraction((2 * k - 1) ** 2 - 4 * self.order**2, 8 * k))
        for _ in range(self.derivative):
            slopes = [Fraction(), *(-(j + Fraction(1, 2)) * c for j, c in enumerate(series))]
            series = slopes if self.is_scaled else [a + b for a, b in zip(slopes, series, strict=False)]
        return [float(c) / math.sqrt(math.tau) for c in series]

    def body(self, x: Expr) -> Expr:
        a = abs(x)
        is_near = a < _HANKEL_FROM
        near, far = _by_parity(a, self.taylor()), polynomial(1 / a, self.hankel()) / scalar.sqrt(a)
        if self.is_scaled:
            value = select(is_near, near * call("exp", -clamp(a, 0, _HANKEL_FROM)), far)
        else:
            root = call("exp", 0.5 * a)  # exp(a) overflows before the result does
            value = select(is_near, near, far * root * root)
        is_odd = (self.order + self.derivative) % 2
        # Where an odd derivative jumps, it takes the mean of its two sides, as that of `abs` does.
        return select(x.eq(0), x, select(x < 0, -value, value)) if is_odd else value

    def slope(self, out: Node, x: Node) -> Slope:
        derivative = i1 if self == (0, False, 0) else _op(self._replace(derivative=self.derivative + 1))
        return growing(derivative(x), saturates=self.is_scaled)


def _by_parity(a: Expr, coefficients: list[float]) -> Expr:
    """The polynomial of a series that grows as exp(a), in powers of a^2."""
    square = a * a
    even, odd = (polynomial(square, part) if any(part) else None for part in (coefficients[::2], coefficients[1::2]))
    value = even if odd is None else a * odd if even is None else fma(a, odd, even)
    assert value is not None
    # That growth magnifies the rounding of a^2, so the error is put back.
    return fma(value, fma(a, a, -square) / fma(2, a, 2), value)


@functools.cache
def _op(function: _Bessel) -> Elementwise:
    name = f"i{function.order}{'e' if function.is_scaled else ''}_derivative[{function.derivative}]"
    return formula(name, function.body, function.slope)


i0, i1, i0e, i1e = (
    ufunc(theirs, in_double(function.body), function.slope)
    for theirs, function in [
        (special.i0, _Bessel(0, is_scaled=False)),
        (special.i1, _Bessel(1, is_scaled=False)),
        (special.i0e, _Bessel(0, is_scaled=True)),
        (special.i1e, _Bessel(1, is_scaled=True)),
    ]
)
