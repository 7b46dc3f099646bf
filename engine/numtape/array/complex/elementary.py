"""Exponentials, logarithms and trigonometry, on parts. On a branch cut, the sign of the zero chooses the side.

The inverse functions are those of Kahan's "Branch Cuts for Complex Elementary Functions".
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from numtape.array.complex.arithmetic import (
    choose,
    constant,
    is_zero,
    multiply,
    scale_for,
    side,
    singular,
    sqrt,
    square,
)
from numtape.array.complex.convert import Parts


def _times(function: np.ufunc, x: Any) -> Callable[[Any], Any]:
    """Multiplies by exp, sinh or cosh of `x`. Where that alone would overflow, it does so in two halves."""
    is_large = abs(x) > math.floor(math.log(np.finfo(x.dtype).max))
    first = function(np.where(is_large, 0.5 * x, x))
    second = np.where(is_large, abs(first) if function is np.exp else 2 * abs(first), 1)
    is_infinite = np.isinf(first)
    return lambda factor: np.where(is_infinite & (factor == 0), factor, factor * first * second)


def exp(z: Parts) -> Parts:
    times_length = _times(np.exp, z.re)
    return Parts(times_length(np.cos(z.im)), times_length(np.sin(z.im)))


def exp2(z: Parts) -> Parts:
    length, angle = np.exp2(0.5 * z.re), math.log(2) * z.im
    return Parts(np.cos(angle) * length * length, np.sin(angle) * length * length)


def expm1(z: Parts) -> Parts:
    whole, is_small = exp(z), abs(z.re) < 1
    small = np.expm1(np.where(is_small, z.re, 0)) * np.cos(z.im) - 2 * np.square(np.sin(0.5 * z.im))
    return Parts(np.where(is_small, small, whole.re - 1), whole.im)


def log(z: Parts) -> Parts:
    scale = scale_for(z)
    length = np.hypot(z.re * scale, z.im * scale)
    # Near the unit circle, rounding the length would lose the digits that its logarithm consists of.
    is_near = (length > 0.75) & (length < 1.5) & (scale == 1)
    larger, smaller = choose(is_near, choose(abs(z.re) >= abs(z.im), z, Parts(z.im, z.re)), constant(1, z))
    near = 0.5 * np.log1p((larger - 1) * (larger + 1) + smaller * smaller)
    return Parts(np.where(is_near, near, np.log(length) - np.log(scale)), np.arctan2(z.im, z.re))


def log1p(z: Parts) -> Parts:
    whole, is_small = log(Parts(1 + z.re, z.im)), (abs(z.re) < 0.5) & (abs(z.im) < 0.5)
    x, y = choose(is_small, z, constant(0, z))
    return Parts(np.where(is_small, 0.5 * np.log1p(x * (2 + x) + y * y), whole.re), whole.im)


def logarithm(base: float) -> Callable[[Parts], Parts]:
    return lambda z: Parts(*[part / math.log(base) for part in log(z)])


def power(z: Parts, w: Parts) -> Parts:
    vanishes = is_zero(z)
    general = exp(multiply(w, log(choose(vanishes, constant(1, z), z))))
    return choose(
        vanishes, _power_of_zero(choose(vanishes, z, constant(0, z)), choose(vanishes, w, constant(2, w))), general
    )


def _power_of_zero(zero: Parts, w: Parts) -> Parts:
    """No logarithm helps here. This has the value and two derivatives, and no finite slope where that is true."""
    steep = singular(w.re <= 1, zero)
    result = Parts(steep, steep)
    for exponent, value in enumerate([constant(1, zero), zero, square(zero)]):
        result = choose((w.re == exponent) & (w.im == 0), value, result)
    return choose((w.re > 0) | is_zero(w), result, constant(complex(math.nan, math.nan), zero))


def sinh(z: Parts) -> Parts:
    return Parts(_times(np.sinh, z.re)(np.cos(z.im)), _times(np.cosh, z.re)(np.sin(z.im)))


def cosh(z: Parts) -> Parts:
    return Parts(_times(np.cosh, z.re)(np.cos(z.im)), _times(np.sinh, z.re)(np.sin(z.im)))


def tanh(z: Parts) -> Parts:
    """`sinh(z) / cosh(z)`, with both sides divided by the square of `cosh(z.re)`."""
    decay, real = np.exp(-side(z.re) * z.re), np.tanh(z.re)
    sech = 2 * decay / (1 + decay * decay)
    sine, cosine = np.sin(z.im) * sech, np.cos(z.im) * sech
    denominator = real * real + cosine * cosine
    return Parts(real / denominator, sine * cosine / denominator)


def arcsin(z: Parts) -> Parts:
    a, b = sqrt(Parts(1 - z.re, -z.im)), sqrt(Parts(1 + z.re, z.im))
    return Parts(np.arctan2(z.re, a.re * b.re - a.im * b.im), np.arcsinh(a.re * b.im - a.im * b.re))


def arccos(z: Parts) -> Parts:
    a, b = sqrt(Parts(1 - z.re, -z.im)), sqrt(Parts(1 + z.re, z.im))
    return Parts(2 * np.arctan2(a.re, b.re), np.arcsinh(b.re * a.im - b.im * a.re))


def arccosh(z: Parts) -> Parts:
    a, b = sqrt(Parts(z.re - 1, z.im)), sqrt(Parts(z.re + 1, z.im))
    return Parts(np.arcsinh(a.re * b.re + a.im * b.im), 2 * np.arctan2(a.im, b.re))


def arctanh(z: Parts) -> Parts:
    """Reflected into the right half plane, where the real part is a logarithm of at least 1."""
    x, y = side(z.re) * z.re, z.im
    distance = np.hypot(1 - x, y)
    is_near = distance < 0.5  # to the pole, where the square of the distance may underflow
    near = 0.5 * (np.log(np.where(is_near, np.hypot(1 + x, y), 1)) - np.log(np.where(is_near, distance, 1)))
    distance = np.where(is_near, 1, distance)
    re = np.where(is_near, near, 0.25 * np.log1p(4 * (x / distance) / distance))
    return Parts(side(z.re) * re, 0.5 * (np.arctan2(y, 1 + x) + np.arctan2(y, 1 - x)))


def rotated(function: Callable[[Parts], Parts]) -> Callable[[Parts], Parts]:
    """`function(1j * z) / 1j` for an odd function that commutes with conjugation, which comes to swapping the parts."""
    return lambda z: Parts(*function(Parts(z.im, z.re))[::-1])


def cos(z: Parts) -> Parts:
    return cosh(Parts(-z.im, z.re))
