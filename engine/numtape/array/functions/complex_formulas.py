"""The complex versions of the ufuncs that are ops. Each takes the parts of its operands, and gives parts or one Tensor.

Autodiff sees the real ops. So each branch of a `where` is a whole formula for the function, smooth where it is
chosen, and `abs` is never taken of a value whose zero is an ordinary point. On a branch cut, the sign of the zero
chooses the side. The inverse functions are those of Kahan's "Branch Cuts for Complex Elementary Functions".
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from numtape.array.complex.convert import Parts
from numtape.array.convert import compute
from numtape.array.registry import Entry, F, define
from numtape.array.tensor import Tensor
from numtape.array.types import ArrayLike
from numtape.ops.length import safe_scale


def formula(ufunc: np.ufunc) -> Callable[[F], F]:
    """Define the entry of a ufunc whose real version is its record in `ops/`."""

    def decorate(version: F) -> F:
        define(Entry(complex=version), ufunc)
        return version

    return decorate


def constant(value: complex, like: Parts) -> Parts:
    number = like.re.dtype.type
    return Parts(number(value.real), number(value.imag))


def choose(condition: ArrayLike, z: Parts, w: Parts) -> Parts:
    return Parts(np.where(condition, z.re, w.re), np.where(condition, z.im, w.im))


def is_zero(z: Parts) -> Any:
    return (z.re == 0) & (z.im == 0)


def side(x: Tensor) -> Tensor:
    """1 or -1, by the sign bit. Unlike `abs(x)`, `side(x) * x` keeps its slope at zero."""
    return np.copysign(1, x)


def scale_for(z: Parts) -> Tensor:
    """A constant power of four, usually 1, that keeps sums of the parts and of their squares in range."""
    return compute(safe_scale, np.maximum(abs(z.re.detach()), abs(z.im.detach())))


# Arithmetic


@formula(np.add)
def add(z: Parts, w: Parts) -> Parts:
    return Parts(z.re + w.re, z.im + w.im)


@formula(np.subtract)
def subtract(z: Parts, w: Parts) -> Parts:
    return Parts(z.re - w.re, z.im - w.im)


@formula(np.multiply)
def multiply(z: Parts, w: Parts) -> Parts:
    return Parts(z.re * w.re - z.im * w.im, z.re * w.im + z.im * w.re)


@formula(np.square)
def square(z: Parts) -> Parts:
    return Parts(z.re * z.re - z.im * z.im, 2 * (z.re * z.im))


@formula(np.divide)
def divide(z: Parts, w: Parts) -> Parts:
    """Smith's method, as in NumPy. It squares nothing."""
    is_flat = abs(w.re) >= abs(w.im)
    larger, smaller = choose(is_flat, w, Parts(w.im, w.re))
    ratio = smaller / np.where(larger == 0, 1, larger)
    factor = 1 / (larger + smaller * ratio)
    flat = Parts(z.re + z.im * ratio, z.im - z.re * ratio)
    steep = Parts(z.re * ratio + z.im, z.im * ratio - z.re)
    return Parts(*[part * factor for part in choose(is_flat, flat, steep)])


def reciprocal(z: Parts) -> Parts:
    return divide(Parts(1, -0.0), z)


@formula(np.sign)
def sign(z: Parts) -> Parts:
    length = np.where(is_zero(z), math.inf, np.hypot(*z))
    return Parts(z.re / length, z.im / length)


def singular(at: Tensor, z: Parts) -> Tensor:
    """Zero, with a slope of NaN by `z` where the condition holds. There `z` must be zero."""
    root = np.sqrt(np.where(at, z.re + z.im, 1))
    return root - root


@formula(np.sqrt)
def sqrt(z: Parts) -> Parts:
    scale = scale_for(z)
    x, y = z.re * scale, z.im * scale
    is_infinite: Tensor = np.isinf(y)  # then even a NaN beside it does not matter
    larger = np.where(is_infinite, math.inf, np.sqrt(0.5 * (side(x) * x + np.hypot(x, y))) / np.sqrt(scale))
    smaller = z.im / np.where(is_infinite | (larger == 0), 1, 2 * larger)
    branch_point = singular(is_zero(z), z)
    larger, smaller = larger + branch_point, smaller - branch_point
    return choose(np.signbit(x) & ~is_infinite, Parts(side(y) * smaller, side(y) * larger), Parts(larger, smaller))


def whole_power(z: Parts, n: int) -> Parts:
    if n < 0:
        return divide(Parts(1, 0), whole_power(z, -n))
    if n < 2:
        return z if n else Parts(np.ones_like(z.re), np.zeros_like(z.im))
    even = square(whole_power(z, n // 2))
    return multiply(even, z) if n % 2 else even


formula(np.absolute)(lambda z: np.hypot(*z))
formula(np.negative)(lambda z: Parts(np.negative(z.re), np.negative(z.im)))
formula(np.rint)(lambda z: Parts(np.rint(z.re), np.rint(z.im)))


# Exponentials, logarithms and trigonometry


def _times(function: np.ufunc, x: Tensor) -> Callable[[Tensor], Tensor]:
    """Multiplies by exp, sinh or cosh of `x`. Where that alone would overflow, it does so in two halves."""
    is_large = abs(x) > math.floor(math.log(np.finfo(x.dtype).max))
    first = function(np.where(is_large, 0.5 * x, x))
    second = np.where(is_large, abs(first) if function is np.exp else 2 * abs(first), 1)
    is_infinite = np.isinf(first)
    return lambda factor: np.where(is_infinite & (factor == 0), factor, factor * first * second)


@formula(np.exp)
def exp(z: Parts) -> Parts:
    times_length = _times(np.exp, z.re)
    return Parts(times_length(np.cos(z.im)), times_length(np.sin(z.im)))


@formula(np.exp2)
def exp2(z: Parts) -> Parts:
    length, angle = np.exp2(0.5 * z.re), math.log(2) * z.im
    return Parts(np.cos(angle) * length * length, np.sin(angle) * length * length)


@formula(np.expm1)
def expm1(z: Parts) -> Parts:
    whole, is_small = exp(z), abs(z.re) < 1
    small = np.expm1(np.where(is_small, z.re, 0)) * np.cos(z.im) - 2 * np.square(np.sin(0.5 * z.im))
    return Parts(np.where(is_small, small, whole.re - 1), whole.im)


@formula(np.log)
def log(z: Parts) -> Parts:
    scale = scale_for(z)
    length = np.hypot(z.re * scale, z.im * scale)
    # Near the unit circle, rounding the length would lose the digits that its logarithm consists of.
    is_near = (length > 0.75) & (length < 1.5) & (scale == 1)
    larger, smaller = choose(is_near, choose(abs(z.re) >= abs(z.im), z, Parts(z.im, z.re)), constant(1, z))
    near = 0.5 * np.log1p((larger - 1) * (larger + 1) + smaller * smaller)
    return Parts(np.where(is_near, near, np.log(length) - np.log(scale)), np.arctan2(z.im, z.re))


@formula(np.log1p)
def log1p(z: Parts) -> Parts:
    whole, is_small = log(Parts(1 + z.re, z.im)), (abs(z.re) < 0.5) & (abs(z.im) < 0.5)
    x, y = choose(is_small, z, constant(0, z))
    return Parts(np.where(is_small, 0.5 * np.log1p(x * (2 + x) + y * y), whole.re), whole.im)


def _logarithm(base: float) -> Callable[[Parts], Parts]:
    return lambda z: Parts(*[part / math.log(base) for part in log(z)])


@formula(np.power)
def power(z: Parts, w: Parts) -> Parts:
    vanishes = is_zero(z)
    general = exp(multiply(w, log(choose(vanishes, constant(1, z), z))))
    at_zero = _power_of_zero(choose(vanishes, z, constant(0, z)), choose(vanishes, w, constant(2, w)))
    return choose(vanishes, at_zero, general)


def _power_of_zero(zero: Parts, w: Parts) -> Parts:
    """No logarithm helps here. This has the value and two derivatives, and no finite slope where that is true."""
    steep = singular(w.re <= 1, zero)
    result = Parts(steep, steep)
    for exponent, value in enumerate([constant(1, zero), zero, square(zero)]):
        result = choose((w.re == exponent) & (w.im == 0), value, result)
    return choose((w.re > 0) | is_zero(w), result, constant(complex(math.nan, math.nan), zero))


@formula(np.sinh)
def sinh(z: Parts) -> Parts:
    return Parts(_times(np.sinh, z.re)(np.cos(z.im)), _times(np.cosh, z.re)(np.sin(z.im)))


@formula(np.cosh)
def cosh(z: Parts) -> Parts:
    return Parts(_times(np.cosh, z.re)(np.cos(z.im)), _times(np.sinh, z.re)(np.sin(z.im)))


@formula(np.tanh)
def tanh(z: Parts) -> Parts:
    """`sinh(z) / cosh(z)`, with both sides divided by the square of `cosh(z.re)`."""
    decay, real = np.exp(-side(z.re) * z.re), np.tanh(z.re)
    sech = 2 * decay / (1 + decay * decay)
    sine, cosine = np.sin(z.im) * sech, np.cos(z.im) * sech
    denominator = real * real + cosine * cosine
    return Parts(real / denominator, sine * cosine / denominator)


@formula(np.arcsin)
def arcsin(z: Parts) -> Parts:
    a, b = sqrt(Parts(1 - z.re, -z.im)), sqrt(Parts(1 + z.re, z.im))
    return Parts(np.arctan2(z.re, a.re * b.re - a.im * b.im), np.arcsinh(a.re * b.im - a.im * b.re))


@formula(np.arccos)
def arccos(z: Parts) -> Parts:
    a, b = sqrt(Parts(1 - z.re, -z.im)), sqrt(Parts(1 + z.re, z.im))
    return Parts(2 * np.arctan2(a.re, b.re), np.arcsinh(b.re * a.im - b.im * a.re))


@formula(np.arccosh)
def arccosh(z: Parts) -> Parts:
    a, b = sqrt(Parts(z.re - 1, z.im)), sqrt(Parts(z.re + 1, z.im))
    return Parts(np.arcsinh(a.re * b.re + a.im * b.im), 2 * np.arctan2(a.im, b.re))


@formula(np.arctanh)
def arctanh(z: Parts) -> Parts:
    """Reflected into the right half plane, where the real part is a logarithm of at least 1."""
    x, y = side(z.re) * z.re, z.im
    distance = np.hypot(1 - x, y)
    is_near = distance < 0.5  # to the pole, where the square of the distance may underflow
    near = 0.5 * (np.log(np.where(is_near, np.hypot(1 + x, y), 1)) - np.log(np.where(is_near, distance, 1)))
    distance = np.where(is_near, 1, distance)
    re = np.where(is_near, near, 0.25 * np.log1p(4 * (x / distance) / distance))
    return Parts(side(z.re) * re, 0.5 * (np.arctan2(y, 1 + x) + np.arctan2(y, 1 - x)))


def _rotated(function: Callable[[Parts], Parts]) -> Callable[[Parts], Parts]:
    """`function(1j * z) / 1j` for an odd function that commutes with conjugation, which comes to swapping the parts."""
    return lambda z: Parts(*function(Parts(z.im, z.re))[::-1])


@formula(np.cos)
def cos(z: Parts) -> Parts:
    return cosh(Parts(-z.im, z.re))


formula(np.log2)(_logarithm(2))
formula(np.log10)(_logarithm(10))
formula(np.sin)(_rotated(sinh))
formula(np.tan)(_rotated(tanh))
formula(np.arcsinh)(_rotated(arcsin))
formula(np.arctan)(_rotated(arctanh))


# Tests and comparisons


def _ordered(ufunc: np.ufunc) -> Callable[[Parts, Parts], Tensor]:
    """By the real parts, and then by the imaginary ones. A NaN anywhere compares as false."""
    return lambda z, w: np.where(z.re == w.re, ufunc(z.im, w.im), ufunc(z.re, w.re) & ~np.isnan(z.im) & ~np.isnan(w.im))


for _comparison in (np.less, np.less_equal, np.greater, np.greater_equal):
    formula(_comparison)(_ordered(_comparison))
formula(np.equal)(lambda z, w: (z.re == w.re) & (z.im == w.im))
formula(np.not_equal)(lambda z, w: (z.re != w.re) | (z.im != w.im))
formula(np.isnan)(lambda z: np.isnan(z.re) | np.isnan(z.im))
formula(np.isinf)(lambda z: np.isinf(z.re) | np.isinf(z.im))
formula(np.isfinite)(lambda z: np.isfinite(z.re) & np.isfinite(z.im))
