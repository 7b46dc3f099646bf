"""Derive the coefficients of the vectorized math library by the Remez exchange.

    python tools/fit_polynomials.py > kernels/numtape_kernels/cpu/math/coefficients.py

Each fit is of a small correction to leading terms that the library computes exactly. Its weight
turns an error in the correction into the relative error of the final result.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Any, TypeAlias

import mpmath as mp
import numpy as np

Real: TypeAlias = Any  # mpmath has no annotations
Function: TypeAlias = Callable[[Real], Real]

mp.mp.dps = 80
GRID_POINTS = 1500
MARGIN = 1.001  # argument reduction rounds, and so may land just outside its interval


@dataclass(frozen=True)
class Problem:
    """Minimize the largest `weight * |P/Q - target|` from `low` to `high`, with Q(0) = 1."""

    formula: str
    target: Function
    weight: Function
    low: Real
    high: Real


def evaluate(coefficients: Sequence[Real], x: Real) -> Real:
    return mp.fsum(c * x**i for i, c in enumerate(coefficients))


def grid(low: Real, high: Real) -> list[Real]:
    """Chebyshev points in x / (x + 3), since on a long interval the action is near zero."""
    a, b = mp.mpf(low) / (low + 3), mp.mpf(high) / (high + 3)
    points = (a + (b - a) * mp.sinpi((i + 0.5) / mp.mpf(2 * GRID_POINTS)) ** 2 for i in range(GRID_POINTS))
    return [3 * t / (1 - t) for t in points]


def level(reference: Sequence[tuple[Real, Real, Real]], m: int, n: int) -> tuple[list[Real], list[Real]]:
    """P and Q whose errors at the (x, target, weight) points are equal and alternate in sign."""
    q = [mp.mpf(1)]
    for _ in range(8 if n else 1):  # the error multiplies Q, so take that Q from the last round
        rows = [
            [x**j for j in range(m + 1)] + [-y * x**j for j in range(1, n + 1)] + [(-1) ** i * evaluate(q, x) / w]
            for i, (x, y, w) in enumerate(reference)
        ]
        *solution, _ = mp.lu_solve(rows, [y for _, y, _ in reference])
        p, q = solution[: m + 1], [mp.mpf(1), *solution[m + 1 :]]
    return p, q


def alternating_peaks(errors: Sequence[Real], count: int) -> list[int]:
    runs = groupby(range(len(errors)), lambda i: errors[i] > 0)
    peaks = [max(run, key=lambda i: abs(errors[i])) for _, run in runs]
    while len(peaks) > count:
        peaks.pop(0 if abs(errors[peaks[0]]) < abs(errors[peaks[-1]]) else -1)
    return peaks


def remez(problem: Problem, m: int, n: int) -> tuple[list[Real], list[Real], Real]:
    """The best P of degree `m` and Q of degree `n`, and their error."""
    samples = [(x, problem.target(x), abs(problem.weight(x))) for x in grid(problem.low, problem.high)]
    count = m + n + 2
    reference = [int((i + 0.7) / (count + 0.3) * GRID_POINTS) for i in range(count)]
    for _ in range(40):
        p, q = level([samples[i] for i in reference], m, n)
        errors = [w * (evaluate(p, x) / evaluate(q, x) - y) for x, y, w in samples]
        reference = alternating_peaks(errors, count)
        worst = max(map(abs, errors))
        if worst < 1.01 * min(abs(errors[i]) for i in reference):
            return p, q, worst
    raise ArithmeticError(f"no convergence for {problem.formula} at degrees {m} and {n}")


def in_square(formula: str, target: Function, weight: Function, limit: Real) -> Problem:
    """An even function on [-limit, limit], as a function of the square of its argument."""
    return Problem(formula, lambda z: target(mp.sqrt(z)), lambda z: weight(mp.sqrt(z)), 0, limit**2)


def gaussian_tail(name: str, tail: Function, rate: Real, slope: float, limit: float) -> Problem:
    """`slope` is the asymptote as the library rounds it, so that the fit makes up the difference."""

    def divisor(a: Real) -> Real:
        return mp.exp(-rate * a * a) / tail(a)

    return Problem(
        f"{name} = exp(-{rate:g} a^2) / ({float(divisor(0)):g} + {slope:.4f} a - a P(a)/Q(a))",
        lambda a: slope - (divisor(a) - divisor(0)) / a,
        lambda a: a / divisor(a),
        0,
        limit,
    )


def tail_slopes(dtype: type[np.floating[Any]]) -> list[float]:
    return [float(dtype(float(mp.sqrt(n * mp.pi)))) for n in (1, 2)]


def fits(dtype: type[np.floating[Any]]) -> Iterator[tuple[str, Problem, int, int]]:
    """Each table's name, its problem, and the degrees of P and Q."""

    def pick(single: Any, double: Any) -> Any:
        return single if dtype is np.float32 else double

    erfc_slope, ndtr_slope = tail_slopes(dtype)
    half_ln2 = MARGIN * mp.ln2 / 2
    quarter_pi = mp.pi / 4 * pick(1.01, MARGIN)
    atanh_limit = MARGIN * (mp.sqrt(2) - 1) / (mp.sqrt(2) + 1)

    problem = Problem(
        "expm1(r) = r + r^2 P(r)",
        lambda r: (mp.expm1(r) - r) / r**2,
        lambda r: r**2 / mp.expm1(r),
        -half_ln2,
        half_ln2,
    )
    yield "EXP", problem, pick(4, 9), 0

    problem = Problem("2^r = 1 + r P(r)", lambda r: (2**r - 1) / r, lambda r: r / 2**r, -0.5, 0.5)
    yield "EXP2", problem, pick(5, 10), 0

    problem = in_square(
        "r coth(r) = 1 + r^2 P(r^2)", lambda r: (r * mp.coth(r) - 1) / r**2, lambda r: r**2, half_ln2 / 2
    )
    yield "COTH", problem, pick(1, 4), 0

    problem = in_square(
        "2 atanh(s) = 2s + s^3 P(s^2)",
        lambda s: 2 * (mp.atanh(s) - s) / s**3,
        lambda s: s**2 / 2,
        atanh_limit,
    )
    yield "ATANH", problem, pick(2, 6), 0

    problem = in_square(
        "2 atanh(s) = 2s + 2/3 s^3 + s^5 P(s^2)",
        lambda s: 2 * (mp.atanh(s) - s - s**3 / 3) / s**5,
        lambda s: s**4 / 2,
        atanh_limit,
    )
    yield "ATANH_EXTENDED", problem, pick(2, 6), 0

    problem = in_square(
        "sin(r) = r + r^3 P(r^2)", lambda r: (mp.sin(r) - r) / r**3, lambda r: r**3 / mp.sin(r), quarter_pi
    )
    yield "SIN", problem, pick(2, 5), 0

    problem = in_square(
        "cos(r) = 1 + r^2 P(r^2)", lambda r: (mp.cos(r) - 1) / r**2, lambda r: r**2 / mp.cos(r), quarter_pi
    )
    yield "COS", problem, pick(3, 6), 0

    problem = in_square(
        "atan(t) = t + t^3 P(t^2)", lambda t: (mp.atan(t) - t) / t**3, lambda t: t**3 / mp.atan(t), mp.mpf(0.5)
    )
    yield "ATAN", problem, pick(4, 11), 0

    problem = Problem(
        "erfc(a) = exp(-2a/sqrt(pi) - a^2 P(a)/Q(a))",
        lambda a: (-mp.log(mp.erfc(a)) - 2 * a / mp.sqrt(mp.pi)) / a**2,
        lambda a: a**2 * mp.erfc(a) / mp.erf(a),
        0,
        pick(4, 6),
    )
    yield "ERF", problem, pick(2, 7), pick(3, 7)

    problem = gaussian_tail("erfc(a)", mp.erfc, 1, erfc_slope, pick(10.1, 27.3))
    yield "ERFC", problem, pick(3, 9), pick(4, 10)

    problem = gaussian_tail("ndtr(-a)", lambda a: mp.ncdf(-a), 0.5, ndtr_slope, pick(14.2, 38.6))
    yield "NDTR", problem, pick(3, 9), pick(4, 10)


def split(value: Real, widths: Sequence[int], rounding: str = "n") -> list[Real]:
    """Numbers with these many significant bits, whose sum approaches `value`."""
    parts: list[Real] = []
    for width in widths:
        parts.append(mp.fsub(value, mp.fsum(parts), prec=width, rounding=rounding))
    return parts


def tables(dtype: type[np.floating[Any]]) -> Iterator[tuple[str, str, list[Real]]]:
    """Each table's name, its comment, and its numbers."""
    bits, spare = np.finfo(dtype).nmant + 1, np.finfo(dtype).nexp
    yield "LN2", f"the first part has {spare} bits to spare", split(mp.ln2, [bits - spare, bits])
    yield "LOG2_E", "high and low parts", split(1 / mp.ln2, [bits] * 2)
    yield "LOG10_E", "high and low parts", split(1 / mp.ln10, [bits] * 2)
    yield "TWO_THIRDS", "high and low parts", split(mp.mpf(2) / 3, [bits] * 2)
    yield "TAIL_SLOPES", "sqrt(pi) for erfc and sqrt(2 pi) for ndtr", tail_slopes(dtype)
    yield "HALF_PI", "rounded down, so that every part is positive", split(mp.pi / 2, [bits] * 3, "d")
    for name, problem, m, n in fits(dtype):
        p, q, error = remez(problem, m, n)
        comment = f"{problem.formula}, to 2^{float(mp.log(error, 2)):.1f}"
        if n:
            yield f"{name}_P", comment, p
            yield f"{name}_Q", "the denominator", q
        else:
            yield name, comment, p


def main() -> None:
    print('"""Split constants, and polynomials lowest power first. Written by tools/fit_polynomials.py."""')
    print("\nfrom numtape_kernels.scalar import FLOAT32, FLOAT64")
    for single, double in zip(tables(np.float32), tables(np.float64), strict=True):
        print(f"\n{single[0]} = {{")
        for dtype, (_, comment, numbers) in ((np.float32, single), (np.float64, double)):
            print(f"    {dtype.__name__.upper()}: (  # {comment}")
            for number in numbers:
                print(f"        {dtype(float(number))!s},")
            print("    ),")
        print("}")


if __name__ == "__main__":
    main()
