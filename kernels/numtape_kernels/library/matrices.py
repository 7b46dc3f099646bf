"""Steps on matrices that kernels share. Those that call BLAS take any matrix whose layout is `Layout.BLAS`."""

from typing import Any

import numpy as np

from numtape_kernels.library.language import Array, address_of, blas, compiled, take, view

#: A copy that transposes takes strips this wide, whose cache lines are all used before they are evicted.
_STRIP = 16
_FLOAT_BYTES = 8


@compiled
def copy(source: Array, target: Array) -> None:
    if target.strides[0] < target.strides[1] or target.shape[1] == 1:
        source, target = source.T, target.T
    rows, columns = target.shape
    width = max(columns, 1) if source.strides[1] == _FLOAT_BYTES else _STRIP
    for left in range(0, columns, width):
        some, others = source[:, left : left + width], target[:, left : left + width]
        for i in range(rows):
            for j in range(others.shape[1]):
                others[i, j] = some[i, j]


@compiled
def fill(a: Array, value: float, diagonal: float) -> None:
    for i in range(a.shape[0]):
        for j in range(a.shape[1]):
            a[i, j] = diagonal if i == j else value


@compiled
def keep_lower(a: Array) -> None:
    for i in range(a.shape[0]):
        right = a[i, i + 1 :]
        for j in range(len(right)):
            right[j] = 0


@compiled
def largest_size(a: Array) -> float:
    """NaN if it holds one."""
    largest, has_nan = 0.0, False
    for i in range(a.shape[0]):
        for j in range(a.shape[1]):
            largest = abs(a[i, j]) if abs(a[i, j]) > largest else largest
            has_nan |= a[i, j] != a[i, j]
    return np.nan if has_nan else largest


@compiled
def take_fortran(scratch: Array, rows: int, columns: int) -> Any:
    transposed, scratch = take(scratch, (columns, rows), np.float64)
    return transposed.T, scratch


@compiled
def unpacked(packed: Array, start: int, rows: int, columns: int) -> Array:
    """The matrices in C order that lie from `start` on in each of these contiguous vectors."""
    strides = (packed.strides[0], columns * _FLOAT_BYTES, _FLOAT_BYTES)
    return view(address_of(packed) + start * _FLOAT_BYTES, (len(packed), rows, columns), strides, np.float64)


@compiled
def is_fortran(a: Array) -> Any:
    """If not, its transpose is."""
    rows, columns = a.shape
    return (rows <= 1 or a.strides[0] == _FLOAT_BYTES) and (columns <= 1 or a.strides[1] >= rows * _FLOAT_BYTES)


@compiled
def lead(a: Array) -> Any:
    """The leading dimension of whichever is in Fortran order."""
    a = a if is_fortran(a) else a.T
    return max(a.strides[1] // _FLOAT_BYTES if a.shape[1] > 1 else a.shape[0], 1)


@compiled
def multiply(alpha: float, a: Array, b: Array, beta: float, c: Array) -> None:
    """`c = alpha * a @ b + beta * c`."""
    if not is_fortran(c):
        a, b, c = b.T, a.T, c.T
    form_a, form_b = "N" if is_fortran(a) else "T", "N" if is_fortran(b) else "T"
    blas("dgemm", form_a, form_b, c.shape[0], c.shape[1], a.shape[1], alpha, a, lead(a), b, lead(b), beta, c, lead(c))


@compiled
def substitute(a: Array, b: Array, lower: bool, unit: bool) -> None:
    """Overwrite `b` with the solution for one triangle of `a`. A `unit` one has ones on its diagonal."""
    (n, k), is_plain = b.shape, is_fortran(a)
    triangle, diagonal = "L" if lower == is_plain else "U", "U" if unit else "N"
    if k == 1:  # trsm would pack the whole triangle first
        step = b.strides[0] // _FLOAT_BYTES if n > 1 else 1
        blas("dtrsv", triangle, "N" if is_plain else "T", diagonal, n, a, lead(a), b, step)
    elif is_fortran(b):
        blas("dtrsm", "L", triangle, "N" if is_plain else "T", diagonal, n, k, 1.0, a, lead(a), b, lead(b))
    else:
        blas("dtrsm", "R", triangle, "T" if is_plain else "N", diagonal, k, n, 1.0, a, lead(a), b, lead(b))
