"""Discrete Fourier transforms along one axis. A complex array is a real one with a last axis of 2.

A batch of short signals whose length is a power of two is transformed `LANES` at a time, by Stockham's passes. Any
other goes to the compiled loop behind `np.fft`, which measures as fast for those. So does a signal that is not finite.
"""

import functools
import math
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from numtape_kernels.library import symbols
from numtape_kernels.library.call import Call, matrices, option
from numtape_kernels.library.language import LANES, Array, address_of, bits, compiled, foreign, lanes_of, take, view
from numtape_kernels.library.routine import Layout, Phase, Problem, Routine, bytes_for
from numtape_kernels.library.side_by_side import gather, scatter
from numtape_kernels.scalar import DType

#: The longest signal whose lanes stay in the second-level cache.
_LONGEST = 4096

_IS_INVERSE, _IS_REAL, _POWER, _ROOTS, _LOOPS = range(5)


@dataclass(frozen=True)
class Fourier(Routine):
    #: That of the function in `np.fft`.
    name: str
    #: Counted from the end, and without the axis of the pairs.
    axis: int
    norm: Literal["backward", "ortho", "forward"]
    uses_lapack = False

    @property
    def axes(self) -> tuple[tuple[int, ...], ...]:  # type: ignore[override]
        real, pairs = (self.axis,), (self.axis - 1, -1)
        return real if self.name == "rfft" else pairs, real if self.name == "irfft" else pairs

    @property
    def layouts(self) -> tuple[Layout, ...]:  # type: ignore[override]
        return (Layout.ANY if self.name == "rfft" else Layout.ROWS,)

    def phases(self, problem: Problem) -> list[Phase]:
        is_inverse, is_real = self.name.startswith("i"), "r" in self.name
        n = problem.shapes[is_inverse][0]
        # The result is divided by this power of the root of n.
        power = 1 if self.norm == "ortho" else 2 * (is_inverse == (self.norm == "backward"))
        names = ("rfft_n_even", "rfft_n_odd") if self.name == "rfft" else (self.name, self.name)
        loops = [word for name in names for word in symbols.numpy_fft(name, problem.dtype)]
        work = n * n.bit_length() + 20
        if problem.is_fixed and problem.count >= LANES and 2 <= n <= _LONGEST and n.bit_count() == 1:
            scratch_bytes = 2 * bytes_for((n + 1, 2, LANES), dtype=problem.dtype) + _NUMPY_BYTES
            options = is_inverse, is_real, power, _roots(n, problem.dtype), *loops
            return [Phase(_in_lanes, work, scratch_bytes, options, fills_lanes=True)]
        return [Phase(_all_by_numpy, work, _NUMPY_BYTES, (is_inverse, is_real, power, 0, *loops))]


@functools.lru_cache(maxsize=64)
def _roots(n: int, dtype: DType) -> Array:
    """`exp(-2j * pi * k / n)` as pairs. Whole quarter turns are taken out of the angle, and so are exact."""
    k = np.arange(n)
    quarters = (8 * k + n) // (2 * n)
    roots = np.exp(-0.5j * np.pi * ((4 * k - quarters * n) / n)) * np.array([1, -1j, -1, 1j])[quarters % 4]
    return roots.view(float).astype(dtype)


@compiled
def _signals(call: Call) -> Any:
    """The operands, the results, the length of a signal, and the factor for the result."""
    x, y = matrices(call, 0, call.dtype), matrices(call, 1, call.dtype)
    n = (y if option(call, _IS_INVERSE) else x).shape[1]
    power = option(call, _POWER)
    return x, y, n, 1 / (n if power == 2 else math.sqrt(n) if power else 1.0)


@compiled
def _all_by_numpy(call: Call) -> None:
    x, y, n, factor = _signals(call)
    if n:
        _by_numpy(call, x, y, n, factor, call.scratch)


_NUMPY_BYTES = bytes_for(1, 11)
#: The loop tells only Python if it is out of memory. Its last result then stays this number.
_UNWRITTEN = float.fromhex("-0x1.5a5a5ap+125")


@compiled
def _by_numpy(call: Call, x: Array, y: Array, n: int, factor: float, scratch: Array) -> None:
    scale, scratch = take(scratch, (1,), call.dtype)
    words, _ = take(scratch, (11,), np.int64)
    scale[0], y[-1, -1, 0] = factor, _UNWRITTEN
    arrays, extents, strides = words, words[3:], words[6:]
    arrays[0], arrays[1], arrays[2] = address_of(x), address_of(scale), address_of(y)
    extents[0], extents[1], extents[2] = len(x), x.shape[1], y.shape[1]
    strides[0], strides[1], strides[2], strides[3], strides[4] = (
        x.strides[0],
        0,
        y.strides[0],
        x.strides[1],
        y.strides[1],
    )
    loop = _LOOPS + 2 * (n % 2)
    foreign(option(call, loop), arrays, extents, strides, option(call, loop + 1))
    if y[-1, -1, 0] == _UNWRITTEN:
        raise MemoryError


@compiled
def _in_lanes(call: Call) -> None:
    x, y, n, factor = _signals(call)
    is_inverse, is_real = option(call, _IS_INVERSE) != 0, option(call, _IS_REAL) != 0
    # A real signal is taken for a complex one of half the length.
    m = n // 2 if is_real else n
    source = _in_pairs(x, call.dtype) if is_real and not is_inverse else x
    target = _in_pairs(y, call.dtype) if is_real and is_inverse else y
    roots = view(option(call, _ROOTS), (n, 2), (2 * x.itemsize, x.itemsize), call.dtype)
    a, scratch = take(call.scratch, (m + 1, 2, LANES), call.dtype)
    b, scratch = take(scratch, (m + 1, 2, LANES), call.dtype)
    for start in range(0, call.items, LANES):
        some = slice(start, start + LANES)
        gather(source[some], a[: source.shape[1]])
        if is_real and is_inverse:
            z = lanes_of(a)
            z[0, 1] = z[m, 1] = 0
            _untangle(z, roots, True, 1.0)
        a, b = _transform(a, b, m, roots, is_inverse, call.dtype)
        z = lanes_of(a)
        done = bits((z[0, 0] - z[0, 0]) + (z[0, 1] - z[0, 1]) == 0)  # every element is a term of these
        if is_real and not is_inverse:
            z[m, 0], z[m, 1] = z[0, 0], z[0, 1]
            _untangle(z, roots, False, 0.5 * factor)
        elif factor != 1:
            for k in range(m):
                z[k, 0], z[k, 1] = factor * z[k, 0], factor * z[k, 1]
        scatter(a, target[some])
        for item in range(start, min(start + LANES, call.items)):
            if not done >> item - start & 1:
                _by_numpy(call, x[item : item + 1], y[item : item + 1], n, factor, scratch)


@compiled
def _in_pairs(x: Array, dtype: Any) -> Array:
    apart, step = x.strides[0], x.strides[1]
    return view(address_of(x), (len(x), x.shape[1] // 2, 2), (apart, 2 * step, step), dtype)


@compiled
def _untangle(z: Array, roots: Array, is_inverse: bool, factor: float) -> None:
    """Between the spectrum of a real signal and that of its pairs. Both have one term more than there are pairs."""
    m = len(z) - 1
    for k in range(m // 2 + 1):
        (a, b), (c, d) = (z[k, 0], z[k, 1]), (z[m - k, 0], z[m - k, 1])
        cosine = -roots[k, 0] if is_inverse else roots[k, 0]
        re, im = _times((b + d, c - a), cosine, roots[k, 1])
        z[m - k, 0], z[m - k, 1] = factor * (a + c - re), factor * (d - b + im)
        z[k, 0], z[k, 1] = factor * (a + c + re), factor * (b - d + im)


@compiled
def _times(z: Any, re: Any, im: Any) -> Any:
    return z[0] * re - z[1] * im, z[0] * im + z[1] * re


@compiled
def _transform(a: Array, b: Array, n: int, roots: Array, is_inverse: bool, dtype: Any) -> Any:
    """Gives the one of the two arrays that has the result, and the other."""
    # With its two parts exchanged, the inverse transform is the forward one.
    (point, part, lane), count = a.strides, 1
    start, across = (part, -part) if is_inverse else (0, part)
    while n > 1:
        radix = min(n, 4)
        n //= radix
        x_strides = (count * point, n * count * point, point, across, lane)
        y_strides = (radix * count * point, count * point, point, across, lane)
        x = lanes_of(view(address_of(a) + start, (n, radix, count, 2, LANES), x_strides, dtype))
        y = lanes_of(view(address_of(b) + start, (n, radix, count, 2, LANES), y_strides, dtype))
        if radix == 4:
            _pass_of_four(x, y, roots)
        else:
            _last_pass(x[0], y[0])
        a, b, count = b, a, count * radix
    return a, b


@compiled
def _pass_of_four(x: Array, y: Array, roots: Array) -> None:
    """Splits each of the transforms that are left, which the third axis counts, into four."""
    step = len(roots) // (4 * len(x))
    for p in range(len(x)):
        source, target, first, second, third = x[p], y[p], roots[p * step], roots[2 * p * step], roots[3 * p * step]
        w1, w2, w3 = (first[0], first[1]), (second[0], second[1]), (third[0], third[1])
        for q in range(x.shape[2]):
            a, b, c, d = source[0, q], source[1, q], source[2, q], source[3, q]
            even_sum, even_gap = (a[0] + c[0], a[1] + c[1]), (a[0] - c[0], a[1] - c[1])
            odd_sum, odd_gap = (b[0] + d[0], b[1] + d[1]), (b[1] - d[1], d[0] - b[0])
            a, b, c, d = target[0, q], target[1, q], target[2, q], target[3, q]
            a[0], a[1] = even_sum[0] + odd_sum[0], even_sum[1] + odd_sum[1]
            b[0], b[1] = _times((even_gap[0] + odd_gap[0], even_gap[1] + odd_gap[1]), *w1)
            c[0], c[1] = _times((even_sum[0] - odd_sum[0], even_sum[1] - odd_sum[1]), *w2)
            d[0], d[1] = _times((even_gap[0] - odd_gap[0], even_gap[1] - odd_gap[1]), *w3)


@compiled
def _last_pass(x: Array, y: Array) -> None:
    for q in range(x.shape[1]):
        for part in range(2):
            y[0, q, part], y[1, q, part] = x[0, q, part] + x[1, q, part], x[0, q, part] - x[1, q, part]
