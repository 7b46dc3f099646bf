"""Complex arithmetic and powers, on parts.

Here and in `elementary`, autodiff sees the real ops. So each branch of a `where` is a whole formula for
the function, smooth where it is chosen, and `abs` is never taken of a value whose zero is an ordinary point.
"""

import math
from typing import Any

import numpy as np

from numtape.array.complex.convert import Parts
from numtape.array.convert import compute
from numtape.ops.length import safe_scale


def constant(value: complex, like: Parts) -> Parts:
    number = like.re.dtype.type
    return Parts(number(value.real), number(value.imag))


def choose(condition: Any, z: Parts, w: Parts) -> Parts:
    return Parts(np.where(condition, z.re, w.re), np.where(condition, z.im, w.im))


def is_zero(z: Parts) -> Any:
    return (z.re == 0) & (z.im == 0)


def side(x: Any) -> Any:
    """1 or -1, by the sign bit. Unlike `abs(x)`, `side(x) * x` keeps its slope at zero."""
    return np.copysign(1, x)


def scale_for(z: Parts) -> Any:
    """A constant power of four, usually 1, that keeps sums of the parts and of their squares in range."""
    return compute(safe_scale, np.maximum(abs(z.re.detach()), abs(z.im.detach())))


def add(z: Parts, w: Parts) -> Parts:
    return Parts(z.re + w.re, z.im + w.im)


def subtract(z: Parts, w: Parts) -> Parts:
    return Parts(z.re - w.re, z.im - w.im)


def multiply(z: Parts, w: Parts) -> Parts:
    return Parts(z.re * w.re - z.im * w.im, z.re * w.im + z.im * w.re)


def square(z: Parts) -> Parts:
    return Parts(z.re * z.re - z.im * z.im, 2 * (z.re * z.im))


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


def sign(z: Parts) -> Parts:
    length = np.where(is_zero(z), math.inf, np.hypot(*z))
    return Parts(z.re / length, z.im / length)


def singular(at: Any, z: Parts) -> Any:
    """Zero, with a slope of NaN by `z` where the condition holds. There `z` must be zero."""
    root = np.sqrt(np.where(at, z.re + z.im, 1))
    return root - root


def sqrt(z: Parts) -> Parts:
    scale = scale_for(z)
    x, y = z.re * scale, z.im * scale
    is_infinite = np.isinf(y)  # then even a NaN beside it does not matter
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
