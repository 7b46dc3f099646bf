"""Products of a constant `scipy.sparse` matrix and a dense Tensor."""

import functools
import operator
import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from numtape.array import Tensor, as_tensor, holds_tensor
from numtape.array.convert import AnyArray
from numtape.errors import message, unsupported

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


def is_sparse(value: object) -> bool:
    sparse = sys.modules.get("scipy.sparse")  # slow to import, and without it nothing is sparse
    return sparse is not None and sparse.issparse(value)


# For capture


def equivalent(matrix: object, method: str | None) -> Callable[[Tensor], AnyArray] | None:
    return functools.partial(matmul, matrix) if method in ("dot", "__matmul__") else None


def sparse_operator(operation: Callable[[Any, Any], Any], left: object, right: object) -> Any:
    """`left @ right` or `left * right` for a sparse matrix and a Tensor, and otherwise NotImplemented."""
    matrix, dense = (right, left) if isinstance(left, Tensor) else (left, right)
    if not (isinstance(dense, Tensor) and is_sparse(matrix)):
        return NotImplemented
    # For the old matrix classes, `*` is the matrix product too.
    if operation is operator.matmul or (dense.ndim and isinstance(matrix, sys.modules["scipy.sparse"].spmatrix)):
        return matmul(left, right)
    raise unsupported(
        "a sparse matrix with traced entries, which this elementwise product would be",
        "Scale the dense side instead: write c * (A @ x) for (c * A) @ x.",
    )
