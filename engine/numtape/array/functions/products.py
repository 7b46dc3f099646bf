"""Products of vectors and matrices."""

import functools
import string
from typing import Any

import numpy as np

from numtape.array.convert import as_tensor, compute, result_type
from numtape.array.dispatch import implements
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


@implements(np.dot)
def dot(a: Any, b: Any) -> Any:
    a, b = as_tensor(a), as_tensor(b)
    dtype = result_type(a.dtype, b.dtype)
    if a.ndim == 0 or b.ndim == 0:
        return np.multiply(a, b, dtype=dtype)
    left, others = _BATCH_LETTERS[: a.ndim - 1], _BATCH_LETTERS[a.ndim - 1 : a.ndim + b.ndim - 2]
    return compute(Matmul(left + "k", others[:-1] + "k" + others[-1:], left + others), a, b, dtype=dtype)
