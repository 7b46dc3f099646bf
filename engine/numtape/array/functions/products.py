"""Products of vectors and matrices."""

import functools
import operator
import string
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from numtape.array.convert import compute, result_type
from numtape.array.dispatch import implements
from numtape.array.functions.common import as_array
from numtape.array.tensor import Tensor
from numtape.errors import message
from numtape.ir import Shape
from numtape.ops.matmul import Matmul

_BATCH_LETTERS = string.ascii_letters.translate(str.maketrans("", "", "ijk"))


@implements(np.matmul)
def matmul(a: Tensor, b: Tensor) -> Tensor:
    try:
        op, left, right = _matmul_plan(a.shape, b.shape)
    except ValueError as error:
        raise ValueError(message(f"matmul: shapes {a.shape} and {b.shape} do not fit: {error}")) from None
    return compute(op, a if left == a.shape else a.reshape(left), b if right == b.shape else b.reshape(right))


@functools.lru_cache(maxsize=1024)
def _matmul_plan(a: Shape, b: Shape) -> tuple[Matmul, Shape, Shape]:
    """The op, and the operands' shapes without the batch axes along which they broadcast."""
    if not a or not b:
        raise ValueError("an operand has no dimensions")
    left, right = "ik"[-len(a) :], "kj"[: len(b)]
    if a[-1] != b[-len(right)]:
        raise ValueError(f"the summed axis has sizes {a[-1]} and {b[-len(right)]}")
    batch = np.broadcast_shapes(a[:-2], b[:-2])
    letters = _BATCH_LETTERS[: len(batch)]

    def operand(shape: Shape, core: str) -> tuple[str, Shape]:
        axes = zip(letters[::-1], shape[:-2][::-1], batch[::-1], strict=False)
        kept = [(letter, n) for letter, n, whole in axes if n == whole][::-1]
        return "".join(letter for letter, _ in kept) + core, (*(n for _, n in kept), *shape[-2:])

    (left_term, left_shape), (right_term, right_shape) = operand(a, left), operand(b, right)
    return Matmul(left_term, right_term, letters + left[:-1] + right[1:]), left_shape, right_shape


@implements(np.tensordot)
def tensordot(a: Any, b: Any, axes: Any = 2) -> Tensor:
    a, b = as_array(a), as_array(b)
    if not np.iterable(axes):
        count = operator.index(axes)
        axes = range(-count, 0), range(count)
    ours, theirs = (normalize_axis_tuple(which, x.ndim) for which, x in zip(axes, (a, b), strict=True))
    product = _contract(a, b, ours, theirs)
    return product if product.ndim else product[...]


def _contract(a: Tensor, b: Tensor, ours: tuple[int, ...], theirs: tuple[int, ...]) -> Tensor:
    """Sum over these pairs of axes. The result has the other axes of `a`, and then those of `b`."""
    if [a.shape[axis] for axis in ours] != [b.shape[axis] for axis in theirs]:
        raise ValueError(message(f"shapes {a.shape} and {b.shape} are not aligned along axes {ours} and {theirs}"))
    left, fresh = string.ascii_letters[: a.ndim], string.ascii_letters[a.ndim :]
    right = "".join(left[ours[theirs.index(axis)]] if axis in theirs else fresh[axis] for axis in range(b.ndim))
    result = "".join(letter for letter in left + right if (letter in left) != (letter in right))
    return compute(Matmul(left, right, result), a, b, dtype=result_type(a, b))


@implements(np.dot)
def dot(a: Any, b: Any) -> Any:
    a, b = as_array(a), as_array(b)
    return a * b if 0 in (a.ndim, b.ndim) else _contract(a, b, (a.ndim - 1,), (max(b.ndim - 2, 0),))


@implements(np.inner)
def inner(a: Any, b: Any, /) -> Any:
    a, b = as_array(a), as_array(b)
    return a * b if 0 in (a.ndim, b.ndim) else _contract(a, b, (a.ndim - 1,), (b.ndim - 1,))


@implements(np.vdot)
def vdot(a: Any, b: Any, /) -> Any:
    return dot(as_array(a).ravel(), as_array(b).ravel())


@implements(np.outer)
def outer(a: Any, b: Any) -> Any:
    return as_array(a).ravel()[:, None] * as_array(b).ravel()


@implements(np.kron)
def kron(a: Any, b: Any) -> Any:
    a, b = as_array(a), as_array(b)
    ndim = max(a.ndim, b.ndim)
    blocks, block = ((1,) * (ndim - x.ndim) + x.shape for x in (a, b))
    product = a.reshape([k for n in blocks for k in (n, 1)]) * b.reshape([k for n in block for k in (1, n)])
    return product.reshape(list(map(operator.mul, blocks, block)))
