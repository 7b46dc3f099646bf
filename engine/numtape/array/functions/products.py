"""Products of vectors and matrices."""

import functools
import itertools
import operator
import string
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from numtape.array.complex.linear import bilinear
from numtape.array.convert import as_array, compute, result_type
from numtape.array.lengths import broadcast_shapes, is_dynamic, matched, stretched_to, with_length
from numtape.array.registry import SAME, implements
from numtape.array.tensor import Tensor
from numtape.array.types import ArrayLike
from numtape.errors import NeedsPython, message
from numtape.ir import Shape
from numtape.ir.dimensions import Dim, bounded
from numtape.ops.matmul import Matmul
from numtape.tape import context

_BATCH_LETTERS = string.ascii_letters.translate(str.maketrans("", "", "ijk"))
_UNALIGNED = "the axes that a product sums over have different lengths"


@implements(np.matmul, complex=bilinear())
def matmul(a: Tensor, b: Tensor) -> Tensor:
    if context.staging is not None and a.ndim and b.ndim and (is_dynamic(a) or is_dynamic(b)):
        a, b = matched(_UNALIGNED, (a, -1), (b, -min(b.ndim, 2)))
        batch = broadcast_shapes(a._dims[:-2], b._dims[:-2])
        a, b = (stretched_to(x, batch + x._dims[-2:]) for x in (a, b))
    try:
        op, left, right = _matmul_plan(a._dims, b._dims)
    except ValueError as error:
        raise ValueError(message(f"matmul: shapes {a._dims} and {b._dims} do not fit: {error}")) from None
    return compute(op, a if left == a._dims else a.reshape(left), b if right == b._dims else b.reshape(right))


@functools.lru_cache(maxsize=1024)
def _matmul_plan(a: Shape, b: Shape) -> tuple[Matmul, Shape, Shape]:
    """The op, and the operands' shapes without the batch axes along which they broadcast."""
    if not a or not b:
        raise ValueError("an operand has no dimensions")
    left, right = "ik"[-len(a) :], "kj"[: len(b)]
    if a[-1] != b[-len(right)]:
        raise ValueError(f"the summed axis has sizes {a[-1]} and {b[-len(right)]}")
    batch = broadcast_shapes(a[:-2], b[:-2])
    letters = _BATCH_LETTERS[: len(batch)]

    def operand(shape: Shape, core: str) -> tuple[str, Shape]:
        axes = zip(letters[::-1], shape[:-2][::-1], batch[::-1], strict=False)
        kept = [(letter, n) for letter, n, whole in axes if n == whole][::-1]
        return "".join(letter for letter, _ in kept) + core, (*(n for _, n in kept), *shape[-2:])

    (left_term, left_shape), (right_term, right_shape) = operand(a, left), operand(b, right)
    return Matmul(left_term, right_term, letters + left[:-1] + right[1:]), left_shape, right_shape


@implements(np.tensordot, complex=bilinear())
def tensordot(a: ArrayLike, b: ArrayLike, axes: Any = 2) -> Tensor:
    a, b = as_array(a), as_array(b)
    if not np.iterable(axes):
        count = operator.index(axes)
        axes = range(-count, 0), range(count)
    ours, theirs = (normalize_axis_tuple(which, x.ndim) for which, x in zip(axes, (a, b), strict=True))
    product = _contract(a, b, ours, theirs)
    return product if product.ndim else product[...]


def _contract(a: Tensor, b: Tensor, ours: tuple[int, ...], theirs: tuple[int, ...]) -> Tensor:
    """Sum over these pairs of axes. The result has the other axes of `a`, and then those of `b`."""
    for own, other in zip(ours, theirs, strict=False) if is_dynamic(a) or is_dynamic(b) else ():
        a, b = matched(_UNALIGNED, (a, own), (b, other))
    if [a._dims[axis] for axis in ours] != [b._dims[axis] for axis in theirs]:
        raise ValueError(message(f"shapes {a._dims} and {b._dims} are not aligned along axes {ours} and {theirs}"))
    left, fresh = string.ascii_letters[: a.ndim], string.ascii_letters[a.ndim :]
    right = "".join(left[ours[theirs.index(axis)]] if axis in theirs else fresh[axis] for axis in range(b.ndim))
    result = "".join(letter for letter in left + right if (letter in left) != (letter in right))
    return compute(Matmul(left, right, result), a, b, dtype=result_type(a, b))


@implements(np.dot, complex=bilinear())
def dot(a: ArrayLike, b: ArrayLike) -> Tensor:
    a, b = as_array(a), as_array(b)
    return a * b if 0 in (a.ndim, b.ndim) else _contract(a, b, (a.ndim - 1,), (max(b.ndim - 2, 0),))


@implements(np.inner, complex=bilinear())
def inner(a: ArrayLike, b: ArrayLike, /) -> Tensor:
    a, b = as_array(a), as_array(b)
    return a * b if 0 in (a.ndim, b.ndim) else _contract(a, b, (a.ndim - 1,), (b.ndim - 1,))


@implements(np.vdot, complex=bilinear(conjugated=0))
def vdot(a: ArrayLike, b: ArrayLike, /) -> Tensor:
    return dot(as_array(a).ravel().conj(), as_array(b).ravel())


@implements(np.outer, complex=bilinear())
def outer(a: ArrayLike, b: ArrayLike) -> Tensor:
    return as_array(a).ravel()[:, None] * as_array(b).ravel()


@implements(np.kron, complex=bilinear())
def kron(a: ArrayLike, b: ArrayLike) -> Tensor:
    a, b = as_array(a), as_array(b)
    ndim = max(a.ndim, b.ndim)
    blocks, block = ((1,) * (ndim - x.ndim) + x._dims for x in (a, b))
    product = a.reshape([k for n in blocks for k in (n, 1)]) * b.reshape([k for n in block for k in (1, n)])
    return product.reshape(list(map(operator.mul, blocks, block)), copy=is_dynamic(product) or None)


@implements(np.linalg.vecdot, complex=bilinear(conjugated=0), calls_method=True)
def vecdot(x1: ArrayLike, x2: ArrayLike, /, *, axis: int = -1) -> Tensor:
    x1, x2 = as_array(x1), as_array(x2)
    return _batched(np.moveaxis(x1, axis, -1).conj(), "k", np.moveaxis(x2, axis, -1), "k", "")


def _batched(a: Tensor, left: str, b: Tensor, right: str, result: str) -> Tensor:
    """A product over the last axes, which have these letters. The axes before them broadcast."""
    if a.ndim < len(left) or b.ndim < len(right) or a.shape[-1] != b.shape[-len(right)]:
        raise ValueError(message(f"shapes {a.shape} and {b.shape} do not fit ({left}),({right})->({result})"))
    return np.einsum(f"...{left},...{right}->...{result}", a, b)


implements(np.vecdot, complex=bilinear(conjugated=0))(lambda x1, x2: vecdot(x1, x2))
if hasattr(np, "matvec"):  # from NumPy 2.2 on
    implements(np.matvec, complex=bilinear())(lambda x1, x2: _batched(x1, "ik", x2, "k", "i"))
    implements(np.vecmat, complex=bilinear(conjugated=0))(lambda x1, x2: _batched(x1.conj(), "k", x2, "kj", "j"))
implements(np.linalg.matmul, complex=bilinear(), calls_method=True)(
    lambda x1, x2, /: np.matmul(as_array(x1), as_array(x2))
)
implements(np.linalg.tensordot, complex=bilinear())(lambda x1, x2, /, *, axes=2: tensordot(x1, x2, axes))


@implements(np.linalg.outer, complex=bilinear())
def _outer_of_vectors(x1: ArrayLike, x2: ArrayLike, /) -> Tensor:
    x1, x2 = as_array(x1), as_array(x2)
    if (x1.ndim, x2.ndim) != (1, 1):
        raise ValueError(message(f"Input arrays must be one-dimensional, but have shapes {x1.shape} and {x2.shape}"))
    return outer(x1, x2)


@implements(np.cross, complex=bilinear())
def cross(
    a: ArrayLike, b: ArrayLike, axisa: int = -1, axisb: int = -1, axisc: int = -1, axis: int | None = None
) -> Tensor:
    if axis is not None:
        axisa = axisb = axisc = axis
    a, b = as_array(a), as_array(b)
    a, b = np.moveaxis(a, axisa, -1), np.moveaxis(b, axisb, -1)
    text = "compiled code takes a run-time length of the vectors in np.cross to be 3."
    a, b = (with_length(x, -1, 3, text, NeedsPython) if isinstance(x._dims[-1], Dim) else x for x in (a, b))
    lengths = a.shape[-1], b.shape[-1]
    if not all(n in (2, 3) for n in lengths):
        raise ValueError(message("incompatible dimensions for cross product (dimension must be 2 or 3)"))
    if 2 in lengths:
        np.cross(np.zeros(lengths[0]), np.zeros(lengths[1]))  # for NumPy to warn of these, or to refuse them
        if lengths == (2, 2):
            return (a[..., 0] * b[..., 1] - a[..., 1] * b[..., 0])[...]
        a, b = (np.pad(x, [(0, 0)] * (x.ndim - 1) + [(0, 3 - x.shape[-1])]) for x in (a, b))
    product = np.stack([a[..., j] * b[..., k] - a[..., k] * b[..., j] for j, k in ((1, 2), (2, 0), (0, 1))], -1)
    return np.moveaxis(product, -1, normalize_axis_index(axisc, product.ndim))


@implements(np.linalg.cross, complex=bilinear())
def _cross_in_space(x1: ArrayLike, x2: ArrayLike, /, *, axis: int = -1) -> Tensor:
    x1, x2 = as_array(x1), as_array(x2)
    if (x1.shape[axis], x2.shape[axis]) != (3, 3):
        raise ValueError(message("Both input arrays must be (arrays of) 3-dimensional vectors"))
    return cross(x1, x2, axis=axis)


@implements(np.linalg.multi_dot, complex=SAME, joins_arrays=True)
def multi_dot(arrays: Sequence[ArrayLike]) -> Tensor:
    factors = list(map(as_array, arrays))
    if len(factors) < 2:
        raise ValueError(message("Expecting at least two arrays."))
    if len(factors) == 2:
        return np.dot(factors[0], factors[1])
    first, *middle, last = factors
    if any(x.ndim != 2 for x in middle) or not all(x.ndim in (1, 2) for x in (first, last)):
        raise np.linalg.LinAlgError(message("multi_dot takes matrices, of which the first and last may be vectors"))
    rows = first._dims[0] if first.ndim == 2 else 1
    columns = last._dims[1] if last.ndim == 2 else 1
    cuts = _cheapest_cuts(bounded((rows, *(x._dims[0] for x in factors[1:]), columns)))

    def product(start: int, stop: int) -> Tensor:
        if stop - start == 1:
            return factors[start]
        return np.dot(product(start, cuts[start, stop]), product(cuts[start, stop], stop))

    return product(0, len(factors))


@functools.lru_cache(maxsize=256)
def _cheapest_cuts(extents: Shape) -> dict[tuple[int, int], int]:
    """For each stretch of a chain of matrices, where to cut it in two for the fewest multiplications."""
    costs, cuts = dict.fromkeys(itertools.pairwise(range(len(extents))), 0), {}
    for length in range(2, len(extents)):
        for i, k in enumerate(range(length, len(extents))):
            costs[i, k], cuts[i, k] = min(
                (costs[i, j] + costs[j, k] + extents[i] * extents[j] * extents[k], j) for j in range(i + 1, k)
            )
    return cuts
