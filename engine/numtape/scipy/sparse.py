"""Products of a constant `scipy.sparse` matrix and a dense Tensor, and the ways to make one with traced entries."""

import functools
import operator
import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from numtape.array import Tensor, as_tensor, holds_tensor
from numtape.array.convert import AnyArray
from numtape.array.escape import plain
from numtape.array.functions.common import is_tracked
from numtape.array.registry import implements
from numtape.errors import message, unsupported
from numtape.scipy._traced_sparse import TracedSparse
from numtape.scipy._traced_sparse import is_sparse as is_sparse

__all__ = ["matmul"]


def matmul(a: Any, b: Any) -> AnyArray:
    """`a @ b`, where one side is a sparse matrix or array of any format. The cost is linear in its entries."""
    if is_sparse(a) == is_sparse(b):
        raise TypeError(message("exactly one side of this product must be sparse", "Write a @ b."))
    if not holds_tensor([a, b]):
        return a @ b
    is_on_left = is_sparse(a)
    matrix, dense = (a, as_tensor(b)) if is_on_left else (b, as_tensor(a))
    if dense.ndim == 0:
        raise ValueError(message("Scalar operands are not allowed, use '*' instead"))
    if matrix.ndim > 2 or dense.ndim > 2:
        raise unsupported("a sparse product with more than two dimensions", "Reshape the dense side to a matrix.")
    left, right = (matrix, dense) if is_on_left else (dense, matrix)
    if left.shape[-1] != right.shape[0]:
        raise ValueError(message(f"matmul: dimension mismatch between shapes {left.shape} and {right.shape}"))
    return _product(matrix, dense) if is_on_left else _product(matrix.T, dense.T).T


def _product(matrix: Any, dense: Tensor) -> AnyArray:
    entries = matrix.tocoo()
    *rows, columns = entries.coords
    dtype = np.result_type(entries.dtype, dense.dtype)
    terms = entries.data.astype(dtype).reshape(-1, *[1] * (dense.ndim - 1)) * dense[columns]
    if not rows:
        return np.sum(terms, axis=0, dtype=dtype)
    product = np.zeros_like(terms, shape=(matrix.shape[0], *dense.shape[1:]), order="C")
    np.add.at(product, rows[0], terms)
    return product


# Constructors. SciPy's own check the pattern and lay it out, with other numbers in place of the values.


def _pattern(value: Any) -> Any:
    if type(value) in (list, tuple):
        return type(value)(map(_pattern, value))
    return plain(value, "The pattern of a sparse matrix", "constant") if isinstance(value, Tensor) else value


def _constructor(name: str) -> Callable[..., Any]:
    def construct(arg1: Any, shape: Any = None, dtype: Any = None, copy: bool = False) -> Any:
        """It declines the forms without a list of entries, and the lists that nothing tracks."""
        if type(arg1) is not tuple or not holds_tensor(arg1[:1]) or not is_tracked(values := as_tensor(arg1[0])):
            return NotImplemented
        kind, pattern = getattr(sys.modules["scipy.sparse"], name), _pattern(arg1[1:])
        if values.ndim != 1 or values.dtype.kind != "f":
            return NotImplemented
        if len(pattern) == 1:  # the other formats would merge repeated entries
            kind = sys.modules["scipy.sparse"].coo_array
        layout = kind((np.ones(len(values)), *pattern), shape=_pattern(shape)).tocoo()
        is_shared = not copy and (len(pattern) == 2 or name.startswith("coo"))
        values = values[: len(layout.row)].astype(dtype or values.dtype, copy=not is_shared)
        return TracedSparse(values, layout.row, layout.col, layout.shape, name[:3], name.endswith("matrix"))

    return construct


for _name in (f"{layout}_{kind}" for layout in ("coo", "csr", "csc") for kind in ("array", "matrix")):
    implements(f"scipy.sparse.{_name}", joins_arrays=True)(_constructor(_name))


@implements("scipy.sparse.diags_array", joins_arrays=True)
def _diags_array(
    diagonals: Any, /, *, offsets: Any = 0, shape: Any = None, format: str | None = None, dtype: Any = None
) -> Any:
    return _banded(diagonals, offsets, shape, format, dtype, is_matrix=False)


@implements("scipy.sparse.diags", joins_arrays=True)
def _diags(diagonals: Any, offsets: Any = 0, shape: Any = None, format: str | None = None, dtype: Any = None) -> Any:
    return _banded(diagonals, offsets, shape, format, dtype, is_matrix=True)


def _banded(diagonals: Any, offsets: Any, shape: Any, format: str | None, dtype: Any, is_matrix: bool) -> Any:
    offsets, shape = _pattern((offsets, shape))
    parts = [np.atleast_1d(as_tensor(x)) for x in (diagonals if np.ndim(offsets) else [diagonals])]
    if not any(map(is_tracked, parts)) or any(x.ndim != 1 for x in parts):
        return NotImplemented
    # From 1, since SciPy drops a zero.
    numbers = np.split(np.arange(1.0, sum(map(len, parts)) + 1), np.cumsum([len(x) for x in parts[:-1]], dtype=int))
    layout = sys.modules["scipy.sparse"].diags_array(numbers, offsets=np.atleast_1d(offsets), shape=shape).tocoo()
    values = np.concatenate(parts)[layout.data.astype(int) - 1]
    values = values.astype(dtype or values.dtype)
    return TracedSparse(values, layout.row, layout.col, layout.shape, format or "dia", is_matrix)


# For capture


def equivalent(matrix: object, method: str | None) -> Callable[[Tensor], AnyArray] | None:
    return functools.partial(matmul, matrix) if method in ("dot", "__matmul__") else None


def sparse_operator(operation: Callable[[Any, Any], Any], left: object, right: object) -> Any:
    """`left @ right` or `left * right` for a sparse matrix and a Tensor, and otherwise NotImplemented."""
    matrix, dense = (right, left) if isinstance(left, Tensor) else (left, right)
    if isinstance(matrix, TracedSparse):
        return operation(left, right)
    if not (isinstance(dense, Tensor) and is_sparse(matrix)):
        return NotImplemented
    # For the old matrix classes, `*` is the matrix product too.
    if operation is operator.matmul or (dense.ndim and isinstance(matrix, sys.modules["scipy.sparse"].spmatrix)):
        return matmul(left, right)
    return TracedSparse.of(matrix) * dense
