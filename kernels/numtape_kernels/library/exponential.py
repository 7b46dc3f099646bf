"""The matrix exponential and its derivatives of any order, by scaling, a Padé approximant and squaring.

The algorithm runs on `a + e1 * d1 + e2 * d2 + ...`, where each `e` squares to zero. A value is then a stack of
matrices, one for each subset of the directions, whose number has their bits. The last is the derivative along all.

The scaling follows Al-Mohy and Higham, "A new scaling and squaring algorithm for the matrix exponential" (2009).
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from numtape_kernels.library.call import Call, matrices, option
from numtape_kernels.library.language import Array, compiled, fortran_integer, lapack, take
from numtape_kernels.library.matrices import copy, fill, keep_lower, largest_size, multiply
from numtape_kernels.library.routine import MATRIX, Phase, Problem, Routine, bytes_for

_DEGREE = 13
#: The coefficients of the approximant's numerator.
_PADE = tuple(math.comb(_DEGREE, k) / math.perm(2 * _DEGREE, k) for k in range(_DEGREE + 1))
#: Up to this size its error is below rounding. That error starts with this multiple of the 27th power.
_REACH, _LEADING = 4.25, 1 / (math.comb(2 * _DEGREE, _DEGREE) * math.factorial(2 * _DEGREE + 1))
_VALUES = 7


@dataclass(frozen=True)
class ExpmOfTranspose(Routine):
    """The operands are the matrix and then the directions. If any is not finite, the result is NaN."""

    directions: int

    @property
    def axes(self) -> tuple[tuple[int, ...], ...]:  # type: ignore[override]
        return (MATRIX,) * (self.directions + 2)

    def phases(self, problem: Problem) -> list[Phase]:
        n = problem.shapes[0][0]
        scratch_bytes = bytes_for((_VALUES, 2**self.directions, n, n), (2, n))
        return [Phase(_exponentials, 3**self.directions * (2 * n**3 + 200), scratch_bytes, (self.directions,))]


@compiled
def _exponentials(call: Call) -> None:
    directions = option(call, 0)
    results = matrices(call, directions + 1, np.float64)
    n = results.shape[1]
    values, scratch = take(call.scratch, (_VALUES, 1 << directions, n, n), np.float64)
    for item in range(call.items if n else 0):
        a, is_finite = values[0], True
        for subset in range(len(a)):
            fill(a[subset], 0.0, 0.0)
        for number in range(directions + 1):
            operand = matrices(call, number, np.float64)[item]
            copy(operand.T, a[1 << number >> 1])
            is_finite &= largest_size(operand) < np.inf
        if is_finite:
            copy(_exponential(matrices(call, 0, np.float64)[item].T, values, scratch)[-1], results[item])
        else:
            fill(results[item], np.nan, np.nan)


@compiled
def _exponential(original: Array, values: Array, scratch: Array) -> Array:
    a, a2, a4, a6, odd, even, spare = values[0], values[1], values[2], values[3], values[4], values[5], values[6]
    squarings = _halvings(largest_size(a[0]) * 1e-40)  # or the sixth power could overflow
    _scale(a, 0.5**squarings)
    _multiply(a, a, a2)
    _multiply(a2, a2, a4)
    _multiply(a2, a4, a6)
    # The norm of the matrix itself would often ask for needless squarings, each of which costs accuracy.
    more = _halvings(max(_norm(a4[0]) ** (1 / 4), _norm(a6[0]) ** (1 / 6)) / _REACH)
    more = max(more, _halvings(_cancellation(a[0], scratch)))
    for power, value in ((1, a), (2, a2), (4, a4), (6, a6)):
        _scale(value, 0.5 ** (more * power))

    _polynomial(values[1:4], 1, even, spare)
    _multiply(a, even, odd)
    _polynomial(values[1:4], 0, even, spare)
    x = _quotient(odd, even, scratch)
    for left in range(squarings + more, -1, -1):
        _restore_triangle(original, 0.5**left, x[0])
        if left:
            _multiply(x, x, spare)
            x, spare = spare, x
    return x


@compiled
def _halvings(size: float) -> int:
    count = 0
    while size > 1:
        size, count = size / 2, count + 1
    return count


@compiled
def _norm(a: Array) -> Any:
    largest = 0.0
    for j in range(len(a)):
        total = 0.0
        for i in range(len(a)):
            total += abs(a[i, j])
        largest = max(largest, total)
    return largest


@compiled
def _cancellation(a: Array, scratch: Array) -> Any:
    """By how much to shrink `a` for the error's leading term to be below rounding, even if nothing in it cancels."""
    n, norm = len(a), _norm(a)
    if norm <= _REACH:
        return 0.0
    sums, _ = take(scratch, (2, n), np.float64)
    fill(sums, 1.0, 1.0)
    for step in range(2 * _DEGREE + 1):
        old, new = sums[step % 2], sums[1 - step % 2]
        for j in range(n):
            new[j] = 0.0
        for i in range(n):
            for j in range(n):
                new[j] += old[i] * (abs(a[i, j]) / norm)
    return norm * (_LEADING * 2.0**53 * largest_size(sums[1:])) ** (1 / (2 * _DEGREE))


@compiled
def _scale(x: Array, factor: float) -> None:
    for subset in range(len(x) if factor != 1 else 0):
        for i in range(x.shape[1]):
            for j in range(x.shape[2]):
                x[subset, i, j] *= factor


@compiled
def _multiply(x: Array, y: Array, product: Array) -> None:
    for subset in range(len(x)):
        multiply(1.0, x[subset], y[0], 0.0, product[subset])
        _add_mixed_terms(1.0, x, y, subset, product[subset])


@compiled
def _add_mixed_terms(sign: float, x: Array, y: Array, subset: int, total: Array) -> None:
    """Those terms of one matrix of `x @ y` in which `y` has some of the directions."""
    for part in range(1, subset + 1):
        if part & subset == part:
            multiply(sign, x[subset - part], y[part], 1.0, total)


@compiled
def _polynomial(powers: Array, first: int, result: Array, spare: Array) -> None:
    """The one in the square of the matrix that has every other coefficient from `first` on."""
    for subset in range(len(result)):
        fill(spare[subset], 0.0, 0.0)
    _add_powers(powers, first + 8, spare)
    _multiply(powers[2], spare, result)
    _add_powers(powers, first + 2, result)
    for i in range(result.shape[1]):
        result[0, i, i] += _PADE[first]


@compiled
def _add_powers(powers: Array, first: int, total: Array) -> None:
    c2, c4, c6 = _PADE[first], _PADE[first + 2], _PADE[first + 4]
    for subset in range(len(total)):
        a2, a4, a6 = powers[0, subset], powers[1, subset], powers[2, subset]
        for i in range(len(a2)):
            for j in range(len(a2)):
                total[subset, i, j] += c6 * a6[i, j] + c4 * a4[i, j] + c2 * a2[i, j]


@compiled
def _quotient(odd: Array, even: Array, scratch: Array) -> Array:
    """`(even + odd) @ inv(even - odd)`, in their memory. Fortran solves for its transpose, with theirs."""
    n, x, divisor = odd.shape[1], odd, even
    for subset in range(len(x)):
        for i in range(n):
            for j in range(n):
                p, q = even[subset, i, j], odd[subset, i, j]
                x[subset, i, j], divisor[subset, i, j] = p + q, p - q
    pivots, _ = take(scratch, (n,), fortran_integer())
    lapack("dgetrf", n, n, divisor, n, pivots)
    for subset in range(len(x)):
        _add_mixed_terms(-1.0, x, divisor, subset, x[subset])
        lapack("dgetrs", "N", n, n, divisor, n, pivots, x[subset], n)
    return x


@compiled
def _restore_triangle(a: Array, scale: float, x: Array) -> None:
    """If `a` is triangular, write what has a closed form in `expm(scale * a)`.

    Squaring would multiply the error of a slow decay's factor by the ratio of the fastest rate to its own.
    """
    if not _is_lower(a):
        a, x = a.T, x.T
        if not _is_lower(a):
            return
    keep_lower(x)
    for i in range(len(a)):
        x[i, i] = math.exp(scale * a[i, i])
        if i > 0:
            gap = scale * abs(a[i, i] - a[i - 1, i - 1])
            slope = max(x[i, i], x[i - 1, i - 1]) * (-math.expm1(-gap) / gap if gap else 1.0)
            x[i, i - 1] = scale * a[i, i - 1] * slope if a[i, i - 1] else 0.0


@compiled
def _is_lower(a: Array) -> bool:
    for i in range(len(a)):
        for j in range(i + 1, len(a)):
            if a[i, j] != 0:
                return False
    return True
