"""Factorizations of up to `LANES` small matrices at once, one in each lane.

Each gives the bits of the lanes that it has dealt with. LAPACK then takes any matrix whose squares could overflow or
underflow, that is not finite, or on which the method breaks down. So these need no scaling and no special cases.
"""

import math
from typing import Any

import numpy as np

from numtape_kernels.library.language import LANES, Array, Lanes, bits, compiled, lanes_of, take, where
from numtape_kernels.library.routine import bytes_for

_ROUNDING = 2.0**-52
#: Sweeps converge quadratically, and seldom number ten.
_MOST_SWEEPS = 30


def scratch_for(rows: int, columns: int) -> int:
    """Enough for any of them."""
    side = max(rows, columns)
    return bytes_for((side, side, LANES), (side, side, LANES), (side, LANES))


@compiled
def gather(source: Array, numbers: Array) -> None:
    """Put each matrix into a lane. The last fills the spare ones too."""
    last = len(source) - 1
    for i in range(numbers.shape[0]):
        for j in range(numbers.shape[1]):
            for lane in range(LANES):
                numbers[i, j, lane] = source[min(lane, last), i, j]


@compiled
def scatter(numbers: Array, target: Array) -> None:
    last = len(target) - 1
    for i in range(target.shape[1]):
        for j in range(target.shape[2]):
            for lane in range(LANES):
                target[min(lane, last), i, j] = numbers[i, j, lane]


@compiled
def _loaded(source: Array, scratch: Array) -> Any:
    """Also gives the lanes in which a product of four entries stays in range."""
    numbers, scratch = take(scratch, (source.shape[1], source.shape[2], LANES), np.float64)
    gather(source, numbers)
    a, is_tame = lanes_of(numbers), True
    for i in range(a.shape[0]):
        for j in range(a.shape[1]):
            size = abs(a[i, j])
            is_tame &= (size < 1e70) & ((size > 1e-70) | (size == 0))
    return numbers, is_tame, scratch


@compiled
def _identity(scratch: Array, rows: int, columns: int) -> Any:
    numbers, scratch = take(scratch, (rows, columns, LANES), np.float64)
    a = lanes_of(numbers)
    for i in range(rows):
        for j in range(columns):
            a[i, j] = 1.0 if i == j else 0.0
    return numbers, scratch


@compiled
def _dot(x: Array, y: Array) -> Lanes:
    total = 0.0
    for i in range(len(x)):
        total += x[i] * y[i]
    return total


@compiled
def _rotation(first: Lanes, coupling: Lanes, second: Lanes, is_wanted: Lanes) -> Any:
    """The tangent and cosine of the smaller angle that makes a symmetric 2 by 2 matrix diagonal, or else of 0."""
    gap = 0.5 * (second - first)
    tangent = where(is_wanted, coupling / (gap + math.copysign(math.sqrt(gap * gap + coupling * coupling), gap)), 0.0)
    return tangent, 1.0 / math.sqrt(1.0 + tangent * tangent)


@compiled
def _rotate(x: Array, y: Array, tangent: Lanes, cosine: Lanes) -> None:
    sine = tangent * cosine
    for i in range(len(x)):
        x[i], y[i] = cosine * x[i] - sine * y[i], sine * x[i] + cosine * y[i]


@compiled
def _swap(x: Array, y: Array, is_wanted: Lanes) -> None:
    for i in range(len(x)):
        x[i], y[i] = where(is_wanted, y[i], x[i]), where(is_wanted, x[i], y[i])


@compiled
def eigh(source: Array, values: Array, vectors: Array, scratch: Array) -> Any:
    """Jacobi's method. The signs of the vectors are not LAPACK's."""
    n = source.shape[1]
    a_numbers, is_tame, scratch = _loaded(source, scratch)
    v_numbers, scratch = _identity(scratch, n, n)
    w_numbers, _ = take(scratch, (1, n, LANES), np.float64)
    a, v, w = lanes_of(a_numbers), lanes_of(v_numbers), lanes_of(w_numbers)
    for _ in range(_MOST_SWEEPS):
        moved = 0
        for p in range(n):
            for q in range(p + 1, n):
                first, coupling, second = a[p, p], a[p, q], a[q, q]
                is_wanted = is_tame & (coupling * coupling > _ROUNDING**2 / 4 * abs(first * second))
                if bits(is_wanted):
                    moved |= bits(is_wanted)
                    tangent, cosine = _rotation(first, coupling, second, is_wanted)
                    _rotate(a[p], a[q], tangent, cosine)
                    _rotate(v[:, p], v[:, q], tangent, cosine)
                    for i in range(n):
                        a[i, p], a[i, q] = a[p, i], a[q, i]
                    a[p, p], a[q, q] = first - tangent * coupling, second + tangent * coupling
                    a[p, q] = a[q, p] = where(is_wanted, 0.0, coupling)
        if not moved:
            break
    for q in range(n):
        w[0, q] = a[q, q]
        for p in range(q - 1, -1, -1):
            is_misplaced = w[0, p] > w[0, p + 1]
            _swap(w[:, p], w[:, p + 1], is_misplaced)
            _swap(v[:, p], v[:, p + 1], is_misplaced)
    scatter(w_numbers, values)
    scatter(v_numbers, vectors)
    return bits(is_tame) & ~moved


@compiled
def svd(source: Array, left: Array, values: Array, right: Array, scratch: Array) -> Any:
    """The one-sided Jacobi method, for matrices that are not wide. The vectors are columns, without LAPACK's signs."""
    _, rows, n = source.shape
    u_numbers, is_tame, scratch = _loaded(source, scratch)
    v_numbers, scratch = _identity(scratch, n, n)
    s_numbers, _ = take(scratch, (1, n, LANES), np.float64)
    u, v, s = lanes_of(u_numbers).T, lanes_of(v_numbers).T, lanes_of(s_numbers).T
    # A column below this is rounding noise. It may never become orthogonal, and has no direction to give to `left`.
    noise = 0.0
    for p in range(n):
        noise += 2.0**-90 * _dot(u[p], u[p])
    for _ in range(_MOST_SWEEPS):
        moved = 0
        for p in range(n):
            for q in range(p + 1, n):
                first, coupling, second = _dot(u[p], u[p]), _dot(u[p], u[q]), _dot(u[q], u[q])
                is_tame &= (first > noise) & (second > noise)
                is_wanted = is_tame & (coupling * coupling > rows * _ROUNDING**2 * (first * second))
                if bits(is_wanted):
                    moved |= bits(is_wanted)
                    tangent, cosine = _rotation(first, coupling, second, is_wanted)
                    _rotate(u[p], u[q], tangent, cosine)
                    _rotate(v[p], v[q], tangent, cosine)
        if not moved:
            break
    for q in range(n):
        s[q, 0] = math.sqrt(_dot(u[q], u[q]))
        is_tame &= s[q, 0] > 0
        for i in range(rows):
            u[q, i] /= s[q, 0]
        for p in range(q - 1, -1, -1):
            is_misplaced = s[p, 0] < s[p + 1, 0]
            for factor in (u, s, v):
                _swap(factor[p], factor[p + 1], is_misplaced)
    scatter(u_numbers, left)
    scatter(s_numbers, values)
    scatter(v_numbers, right)
    return bits(is_tame) & ~moved


@compiled
def qr(source: Array, orthogonal: Array, triangular: Array, scratch: Array) -> Any:
    """Householder's reflections, with LAPACK's choice of signs."""
    _, rows, columns = source.shape
    a_numbers, is_tame, scratch = _loaded(source, scratch)
    q_numbers, scratch = _identity(scratch, rows, orthogonal.shape[2])
    a, q = lanes_of(a_numbers), lanes_of(q_numbers)
    scales = lanes_of(take(scratch, (min(rows, columns), LANES), np.float64)[0])
    for k in range(len(scales)):
        head, tail = a[k, k], a[k + 1 :, k]
        is_done = True
        for i in range(len(tail)):
            is_done &= tail[i] == 0
        square = head * head + _dot(tail, tail)
        is_tame &= is_done | (square > 1e-280)
        a[k, k] = where(is_done, head, -math.copysign(math.sqrt(square), head))
        scales[k] = where(is_done, 0.0, (a[k, k] - head) / a[k, k])
        shrink = where(is_done, 0.0, 1.0 / (head - a[k, k]))
        for i in range(len(tail)):
            tail[i] *= shrink
        _reflect(tail, scales[k], a[k:, k + 1 :])
    for k in range(len(scales) - 1, -1, -1):
        _reflect(a[k + 1 :, k], scales[k], q[k:, k:])
        for i in range(k + 1, rows):
            a[i, k] = 0.0
    scatter(q_numbers, orthogonal)
    scatter(a_numbers, triangular)
    return bits(is_tame)


@compiled
def _reflect(tail: Array, scale: Lanes, a: Array) -> None:
    """`a -= scale * outer(v, v) @ a`, where `v` is 1 followed by `tail`."""
    for j in range(a.shape[1]):
        rest = a[1:, j]
        weight = scale * (a[0, j] + _dot(tail, rest))
        a[0, j] -= weight
        for i in range(len(tail)):
            rest[i] -= weight * tail[i]
