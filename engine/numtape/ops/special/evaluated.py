"""Functions whose values SciPy computes, in compiled code too. Their partials are other such functions, or formulas.

Most have no closed form for the derivative by an order or a shape parameter, and refuse it.
"""

import functools
import math
from collections.abc import Callable, Sequence
from typing import TypeAlias

import numpy as np

from numtape.errors import unsupported
from numtape.ir import Array, Node, Type, constant, emit
from numtape.ir.dimensions import broadcast_shapes
from numtape.ir.node import Operand
from numtape.ops.arithmetic import absolute, minimum, power, sign, sqrt
from numtape.ops.elementwise import where
from numtape.ops.linear import broadcast
from numtape.ops.links import linked, steep
from numtape.ops.logic import equal, less
from numtape.ops.primitive import Library
from numtape.ops.rounding import floor
from numtape.ops.special import ufuncs as special
from numtape.ops.special.gamma import beta, betaln, gammaln
from numtape.ops.special.logarithmic import xlog1py, xlogy
from numtape.ops.special.polygamma import digamma
from numtape.ops.transcendental import cos, exp, log, log1p, sin

#: Takes the result and then the operands. None stands for a partial that numtape does not have.
_Partial: TypeAlias = Callable[..., Node] | None
#: Takes the parts of a complex result and then those of `z`, and gives the parts of the derivative.
_Slope: TypeAlias = Callable[[Node, Node, Node, Node], tuple[Node, Node]]

#: The op for each of SciPy's ufuncs that is here.
EVALUATED: dict[np.ufunc, "Evaluated"] = {}


class Evaluated(Library):
    """An elementwise function. Its operands have one shape and one dtype."""

    def __init__(self, name: str, function: Callable[..., Array], *partials: _Partial) -> None:
        self.name, self._function, self._partials = name, function, partials

    def __call__(self, *operands: Operand) -> Node:
        nodes = [x for x in operands if isinstance(x, Node)]
        shape, dtype = broadcast_shapes(*(x.shape for x in nodes)), nodes[0].dtype
        return emit(self, *[broadcast(x if isinstance(x, Node) else constant(x, dtype), shape) for x in operands])

    def infer(self, *operands: Type) -> Type:
        if any(x != operands[0] for x in operands):
            raise TypeError(f"{self.name} needs operands of one type, not {operands}")
        return operands[0]

    def evaluate(self, *operands: Array) -> Array:
        return np.array(self._function(*operands), operands[0].dtype)

    def jvp(self, out: Node, operands: Sequence[Node], tangents: Sequence[Node | None]) -> Node | None:
        first, *rest = filter(None, self._terms(out, operands, tangents))
        return sum(rest, first)

    def vjp(self, out: Node, operands: Sequence[Node], cotangent: Node, wanted: Sequence[bool]) -> list[Node | None]:
        return self._terms(out, operands, [cotangent if want else None for want in wanted])

    def _terms(self, out: Node, operands: Sequence[Node], derivatives: Sequence[Node | None]) -> list[Node | None]:
        terms: list[Node | None] = []
        for position, (rule, derivative) in enumerate(zip(self._partials, derivatives, strict=True)):
            if derivative is not None and rule is None:
                raise unsupported(
                    f"the derivative of scipy.special.{self.name} by its argument {position}",
                    "Make that argument a constant, or give the function a derivative with nt.custom_vjp.",
                )
            terms.append(derivative and rule and linked(derivative, steep(rule(out, *operands))))
        return terms


def _ufunc(function: np.ufunc, *partials: _Partial) -> Evaluated:
    op = EVALUATED[function] = Evaluated(function.__name__, function, *partials)
    return op


# Bessel functions

jv: Evaluated = _ufunc(special.jv, None, lambda out, v, x: 0.5 * (jv(v - 1, x) - jv(v + 1, x)))
yv: Evaluated = _ufunc(special.yv, None, lambda out, v, x: 0.5 * (yv(v - 1, x) - yv(v + 1, x)))
iv: Evaluated = _ufunc(special.iv, None, lambda out, v, x: 0.5 * (iv(v - 1, x) + iv(v + 1, x)))
kv: Evaluated = _ufunc(special.kv, None, lambda out, v, x: -0.5 * (kv(v - 1, x) + kv(v + 1, x)))
ive: Evaluated = _ufunc(special.ive, None, lambda out, v, x: 0.5 * (ive(v - 1, x) + ive(v + 1, x)) - sign(x) * out)
kve: Evaluated = _ufunc(special.kve, None, lambda out, v, x: out - 0.5 * (kve(v - 1, x) + kve(v + 1, x)))
j1 = _ufunc(special.j1, lambda out, x: 0.5 * (j0(x) - jv(2, x)))
j0: Evaluated = _ufunc(special.j0, lambda out, x: -j1(x))
y1 = _ufunc(special.y1, lambda out, x: y0(x) - out / x)
y0: Evaluated = _ufunc(special.y0, lambda out, x: -y1(x))
k1 = _ufunc(special.k1, lambda out, x: -k0(x) - out / x)
k0: Evaluated = _ufunc(special.k0, lambda out, x: -k1(x))


def _spherical(function: Callable[..., Array]) -> Evaluated:
    def slope(out: Node, n: Node, x: Node) -> Node:
        return (n * op(absolute(n - 1), x) - (n + 1) * op(n + 1, x)) / (2 * n + 1)

    op = Evaluated(function.__name__, lambda n, x: function(n.astype(int), x), None, slope)
    return op


spherical_jn, spherical_yn = map(_spherical, (special.spherical_jn, special.spherical_yn))


# Distribution functions, and their inverses


def _gamma_density(a: Node, x: Node) -> Node:
    return exp(xlogy(a - 1, x) - x - gammaln(a))


def _beta_density(a: Node, b: Node, x: Node) -> Node:
    return exp(xlogy(a - 1, x) + xlog1py(b - 1, -x) - betaln(a, b))


def _t_density(df: Node, t: Node) -> Node:
    return exp(-betaln(0.5 * df, 0.5) - 0.5 * (df + 1) * log1p(t * t / df)) / sqrt(df)


_ufunc(special.gammainc, None, lambda out, a, x: _gamma_density(a, x))
_ufunc(special.gammaincc, None, lambda out, a, x: -_gamma_density(a, x))
_ufunc(special.gammaincinv, None, lambda out, a, p: 1 / _gamma_density(a, out))
_ufunc(special.gammainccinv, None, lambda out, a, p: -1 / _gamma_density(a, out))
_ufunc(special.pdtr, None, lambda out, k, mean: -_gamma_density(floor(k) + 1, mean))
_ufunc(special.pdtrc, None, lambda out, k, mean: _gamma_density(floor(k) + 1, mean))
_ufunc(special.chdtr, None, lambda out, df, x: 0.5 * _gamma_density(0.5 * df, 0.5 * x))
_ufunc(special.chdtrc, None, lambda out, df, x: -0.5 * _gamma_density(0.5 * df, 0.5 * x))
_ufunc(special.betainc, None, None, lambda out, a, b, x: _beta_density(a, b, x))
_ufunc(special.betaincc, None, None, lambda out, a, b, x: -_beta_density(a, b, x))
_ufunc(special.betaincinv, None, None, lambda out, a, b, p: 1 / _beta_density(a, b, out))
_ufunc(special.stdtr, None, lambda out, df, t: _t_density(df, t))
_ufunc(special.stdtrit, None, lambda out, df, p: 1 / _t_density(df, out))


# Hypergeometric functions. They also give the derivatives that would otherwise cancel at zero.

hyp1f1: Evaluated = _ufunc(special.hyp1f1, None, None, lambda out, a, b, x: a / b * hyp1f1(a + 1, b + 1, x))
hyp2f1: Evaluated = _ufunc(
    special.hyp2f1, None, None, None, lambda out, a, b, c, x: a * b / c * hyp2f1(a + 1, b + 1, c + 1, x)
)
_ufunc(special.ellipk, lambda out, m: math.pi / 8 * hyp2f1(1.5, 1.5, 2, m))
_ufunc(special.ellipe, lambda out, m: -math.pi / 8 * hyp2f1(0.5, 1.5, 2, m))


def _exprel_slope(x: Node) -> Node:
    """It has overflowed by 800, and SciPy would sum a term for each unit beyond."""
    return 0.5 * hyp1f1(2, 3, minimum(x, 800))


_ufunc(special.exprel, lambda out, x: _exprel_slope(x))


def _boxcox_by_power(logarithm: Node, exponent: Node) -> Node:
    return logarithm * logarithm * _exprel_slope(exponent * logarithm)


_ufunc(special.boxcox, lambda out, x, p: power(x, p - 1), lambda out, x, p: _boxcox_by_power(log(x), p))
_ufunc(special.boxcox1p, lambda out, x, p: power(1 + x, p - 1), lambda out, x, p: _boxcox_by_power(log1p(x), p))


# Orthogonal polynomials. The slope of each is one of the next lower degree.


def _polynomial(function: np.ufunc, slope: Callable[..., Node]) -> Evaluated:
    """SciPy has a recurrence for a degree that is an integer, and for a float only a series that cancels."""

    def evaluate(n: Array, *rest: Array) -> Array:
        is_whole = (n == np.floor(n)) & (np.abs(n) < 2**31)
        values = function(np.where(is_whole, n, 0).astype(np.long), *rest)
        return values if np.all(is_whole) else np.where(is_whole, values, function(n, *rest))

    partials = [*[None] * (function.nin - 1), lambda out, n, *rest: where(equal(n, 0), 0, slope(n, *rest))]
    op = EVALUATED[function] = Evaluated(function.__name__, evaluate, *partials)
    return op


gegenbauer: Evaluated = _polynomial(special.eval_gegenbauer, lambda n, a, x: 2 * a * gegenbauer(n - 1, a + 1, x))
jacobi: Evaluated = _polynomial(
    special.eval_jacobi, lambda n, a, b, x: 0.5 * (n + a + b + 1) * jacobi(n - 1, a + 1, b + 1, x)
)
laguerre: Evaluated = _polynomial(special.eval_genlaguerre, lambda n, a, x: -laguerre(n - 1, a + 1, x))
_polynomial(special.eval_laguerre, lambda n, x: -laguerre(n - 1, 1, x))
hermite: Evaluated = _polynomial(special.eval_hermite, lambda n, x: 2 * n * hermite(n - 1, x))
hermitenorm: Evaluated = _polynomial(special.eval_hermitenorm, lambda n, x: n * hermitenorm(n - 1, x))
# These go on to negative degrees by a reflection.
_polynomial(special.eval_legendre, lambda n, x: gegenbauer(absolute(n + 0.5) - 1.5, 1.5, x))
chebyu = _polynomial(special.eval_chebyu, lambda n, x: 2 * sign(n + 1) * gegenbauer(absolute(n + 1) - 2, 2, x))
_polynomial(special.eval_chebyt, lambda n, x: n * chebyu(n - 1, x))


# Relatives of the gamma function


def _times_digamma(out: Node, n: Node, j: Node) -> Node:
    """`binom(n, j) * digamma(j + 1)`. At the poles of the one the other is zero, which a reflection resolves."""
    is_reflected = less(j, -0.5)
    beyond = where(is_reflected, -j, 1)
    rest = where(is_reflected, beta(where(is_reflected, n + 1, 1), beyond) * cos(math.pi * j), 0)
    return out * digamma(where(is_reflected, beyond, j + 1)) + rest


_ufunc(
    special.binom,
    lambda out, n, k: out * digamma(n + 1) - _times_digamma(out, n, n - k),
    lambda out, n, k: _times_digamma(out, n, n - k) - _times_digamma(out, n, k),
)
_ufunc(special.loggamma, lambda out, x: where(less(x, 0), math.nan, digamma(x)))


# Elementary functions that SciPy has ufuncs of its own for

_ufunc(special.cbrt, lambda out, x: 1 / (3 * out * out))
_ufunc(special.exp2, lambda out, x: math.log(2) * out)
_ufunc(special.exp10, lambda out, x: math.log(10) * out)
cosdg = _ufunc(special.cosdg, lambda out, x: -math.pi / 180 * sindg(x))
sindg: Evaluated = _ufunc(special.sindg, lambda out, x: math.pi / 180 * cosdg(x))


# Other integrals

_ufunc(special.exp1, lambda out, x: -exp(-x) / x)
_ufunc(special.expi, lambda out, x: exp(x) / x)
_ufunc(special.erfi, lambda out, x: 2 / math.sqrt(math.pi) * exp(x * x))
_ufunc(special.wrightomega, lambda out, x: out / (1 + out))


# Functions with several results are an op for each.

#: The ops for each such ufunc.
SEVERAL: dict[np.ufunc, list[Evaluated]] = {}


def _several(function: np.ufunc, *slopes: Callable[[Node], Node]) -> list[Evaluated]:
    def result(k: int) -> Evaluated:
        return Evaluated(f"{function.__name__}.{k}", lambda x: function(x)[k], lambda out, x: slopes[k](x))

    return SEVERAL.setdefault(function, list(map(result, range(function.nout))))


airy: list[Evaluated] = _several(
    special.airy, lambda x: airy[1](x), lambda x: x * airy[0](x), lambda x: airy[3](x), lambda x: x * airy[2](x)
)
_several(special.fresnel, lambda x: sin(math.pi / 2 * x * x), lambda x: cos(math.pi / 2 * x * x))
_several(special.sici, lambda x: spherical_jn(0, absolute(x)), lambda x: cos(x) / x)


# Functions of a complex `z` are two ops, which take its two parts and then any parameters.


class Analytic:
    def __init__(self, name: str, function: Callable[..., Array], slope: _Slope, parameters: int = 0) -> None:
        self._function, self._slope = function, slope
        # Cauchy and Riemann's equations give all four partials.
        by_x = [lambda out, *z: self.slope(*z)[0], lambda out, *z: self.slope(*z)[1]]
        by_y = [lambda out, *z: -self.slope(*z)[1], by_x[0]]
        fixed = [None] * parameters
        self.real = Evaluated(f"{name}.real", lambda *z: self._value(*z).real, by_x[0], by_y[0], *fixed)
        self.imag = Evaluated(f"{name}.imag", lambda *z: self._value(*z).imag, by_x[1], by_y[1], *fixed)

    def _value(self, x: Array, y: Array, *parameters: Array) -> Array:
        z = np.empty(np.shape(x), complex)
        z.real, z.imag = x, y  # `1j * y` would lose the sign of a zero, which picks the side of a cut
        return self._function(z, *parameters)

    def slope(self, x: Node, y: Node, *parameters: Node) -> tuple[Node, Node]:
        return self._slope(self.real(x, y, *parameters), self.imag(x, y, *parameters), x, y)


def _lambertw_slope(re: Node, im: Node, x: Node, y: Node) -> tuple[Node, Node]:
    """It is `exp(-w) / (1 + w)`."""
    scale = exp(-re) / ((1 + re) * (1 + re) + im * im)
    return scale * ((1 + re) * cos(im) - im * sin(im)), -scale * ((1 + re) * sin(im) + im * cos(im))


lambertw = Analytic("lambertw", lambda z, k, tol: special.lambertw(z, k.astype(int), tol), _lambertw_slope, 2)


def _wofz_derivative(order: int, z: Array) -> Array:
    """By `w' = 2i / sqrt(pi) - 2zw`. Far from 0 that cancels, and the asymptotic series has all the digits."""
    with np.errstate(all="ignore"):
        before, near = -1j / math.sqrt(math.pi), special.wofz(z)
        for n in range(order):
            before, near = (n + 1) * near, -2 * (z * near + before)
        far, term = np.zeros_like(z), 1j / math.sqrt(math.pi) * math.factorial(order) * (-1 / z) ** order / z
        for n in range(order, order + 80, 2):
            far, term = far + term, term * (n + 1) * (n + 2) / (2 * (n - order + 2)) / z / z
        far = np.where(z.imag == 0, near.real + 1j * np.imag(far), far)  # the series lacks exp(-x**2)
    return np.where((np.abs(z) > 7) & (z.imag >= 0), far, near)


@functools.cache
def _faddeeva(order: int) -> Analytic:
    """`wofz`, or one of its derivatives."""

    def slope(re: Node, im: Node, x: Node, y: Node) -> tuple[Node, Node]:
        return _faddeeva(order + 1).real(x, y), _faddeeva(order + 1).imag(x, y)

    return Analytic("wofz" + "'" * order, functools.partial(_wofz_derivative, order) if order else special.wofz, slope)


wofz = _faddeeva(0)
_ufunc(special.dawsn, lambda out, x: math.sqrt(math.pi) / 2 * _faddeeva(1).imag(x, 0))


def _voigt_partial(part: Evaluated, x: Node, sigma: Node, gamma: Node) -> Node:
    return part(x / (math.sqrt(2) * sigma), gamma / (math.sqrt(2) * sigma)) / (2 * math.sqrt(math.pi) * sigma * sigma)


_ufunc(
    special.voigt_profile,
    lambda out, *p: _voigt_partial(_faddeeva(1).real, *p),
    lambda out, *p: _voigt_partial(_faddeeva(2).real, *p) / math.sqrt(2),  # by the heat equation
    lambda out, *p: -_voigt_partial(_faddeeva(1).imag, *p),
)
