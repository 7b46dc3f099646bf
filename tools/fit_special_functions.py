"""Derive the coefficients of the gamma and error function families by the Remez exchange.

    python -m tools.fit_special_functions > engine/numtape/ops/special/coefficients.py

These functions compute in float64 at both widths, so each has one fit.
"""

from collections.abc import Iterator

import mpmath as mp

from tools.fit_polynomials import Function, Problem, Real, in_square, remez, split

#: Where the gamma family changes to its asymptotic series.
STIRLING_FROM = 10
#: Where erfcinv changes to its second fit.
INVERSE_TAIL_BELOW = 0.001
DIGAMMA_ROOT = mp.findroot(mp.digamma, 1.46)


def relative(formula: str, target: Function, low: Real, high: Real) -> Problem:
    return Problem(formula, target, lambda x: 1 / target(x), low, high)


def erfinv_ratio(w: Real) -> Real:
    """erfinv(x) / x, where w = -log(1 - x^2)."""
    x = mp.sqrt(-mp.expm1(-w))
    return mp.erfinv(x) / x


def erfcinv_of_gaussian(s: Real) -> Real:
    """erfcinv(exp(-s^2))."""
    return mp.findroot(lambda y: mp.log(mp.erfc(y)) + s * s, s)


def stirling_remainder(x: Real) -> Real:
    return mp.loggamma(x) - (x - 0.5) * mp.log(x) + x - mp.log(2 * mp.pi) / 2


def fits() -> Iterator[tuple[str, Problem, int, int]]:
    """Each table's name, its problem, and the degrees of P and Q."""
    problem = in_square(
        "sin(pi r) / pi = r + r^3 P(r^2)", lambda r: (mp.sinpi(r) / mp.pi - r) / r**3, lambda r: r**2, 0.5
    )
    yield "SINPI", problem, 7, 0

    problem = Problem("1 / gamma(1 + t) = 1 + t P(t)", lambda t: (mp.rgamma(1 + t) - 1) / t, lambda t: t, 0, 1)
    yield "GAMMA", problem, 14, 0

    problem = relative(
        "gammaln(1 + t) = t (t - 1) P(t)/Q(t)", lambda t: mp.loggamma(1 + t) / (t * (t - 1)), 0, STIRLING_FROM - 1
    )
    yield "GAMMALN", problem, 10, 10

    problem = in_square(
        "gammaln(1/u) = (1/u - 1/2) log(1/u) - 1/u + log(2 pi)/2 + u P(u^2)",
        lambda u: stirling_remainder(1 / u) / u,
        lambda u: 1,
        mp.mpf(1) / STIRLING_FROM,
    )
    yield "STIRLING", problem, 5, 0

    problem = relative(
        "digamma(x) = (x - root) / x P(x)/Q(x)", lambda x: x * mp.digamma(x) / (x - DIGAMMA_ROOT), 0, STIRLING_FROM
    )
    yield "DIGAMMA", problem, 9, 9

    problem = in_square(
        "digamma(1/u) = log(1/u) - u/2 - u^2 P(u^2)",
        lambda u: (-mp.log(u) - u / 2 - mp.digamma(1 / u)) / u**2,
        lambda u: u**2,
        mp.mpf(1) / STIRLING_FROM,
    )
    yield "DIGAMMA_TAIL", problem, 5, 0

    problem = relative(
        "erfcx(x) = 1 / (sqrt(pi) x + P(x)/Q(x))",
        lambda x: mp.exp(-x * x) / mp.erfc(x) - mp.sqrt(mp.pi) * x,
        0,
        5000,  # P/Q falls as 1/x too, so the fit holds all the way out
    )
    yield "ERFCX", problem, 11, 12

    problem = Problem(
        "erfinv(x) = x (sqrt(pi)/2 + w P(w)/Q(w)), where w = -log(1 - x^2)",
        lambda w: (erfinv_ratio(w) - mp.sqrt(mp.pi) / 2) / w,
        lambda w: w / erfinv_ratio(w),
        0,
        -mp.log(INVERSE_TAIL_BELOW * (2 - INVERSE_TAIL_BELOW)),
    )
    yield "ERFINV", problem, 8, 8

    problem = Problem(
        "erfcinv(q) = s - P(t)/Q(t), where s = sqrt(-log q) and t = s - 2.5",
        lambda t: t + 2.5 - erfcinv_of_gaussian(t + 2.5),
        lambda t: 1 / (t + 2.5),
        mp.sqrt(-mp.log(INVERSE_TAIL_BELOW)) - 2.5,
        27.3 - 2.5,
    )
    yield "ERFCINV", problem, 10, 10


def show(name: str, comment: str, numbers: list[Real]) -> None:
    print(f"\n{name} = (  # {comment}")
    for number in numbers:
        print(f"    {float(number)},")
    print(")")


def main() -> None:
    print('"""Polynomials, lowest power first. Written by tools/fit_special_functions.py."""')
    print(f"\nSTIRLING_FROM = {STIRLING_FROM}\nINVERSE_TAIL_BELOW = {INVERSE_TAIL_BELOW}")
    show("DIGAMMA_ROOT", "high and low parts", split(DIGAMMA_ROOT, [53, 53]))
    for name, problem, m, n in fits():
        p, q, error = remez(problem, m, n)
        show(f"{name}_P" if n else name, f"{problem.formula}, to 2^{float(mp.log(error, 2)):.1f}", p)
        if n:
            show(f"{name}_Q", "the denominator", q)


if __name__ == "__main__":
    main()
