"""Products of a constant `scipy.sparse` matrix and a dense Tensor."""

from typing import Any

import numpy as np
from scipy import sparse

from numtape.array import Tensor
from numtape.array.convert import as_tensor, holds_tensor
from numtape.errors import message, unsupported
from numtape.scipy._arguments import AnyArray

__all__ = ["matmul"]


def matmul(a: Any, b: Any) -> AnyArray:
    """`a @ b`, where one side is a sparse matrix or array of any format. The cost is linear in its entries."""
    if sparse.issparse(a) == sparse.issparse(b):
        raise TypeError(message("exactly one side of this product must be sparse", "Write a @ b."))
    if not holds_tensor([a, b]):
        return a @ b
    is_on_left = sparse.issparse(a)
    matrix, dense = (a, as_tensor(b)) if is_on_left else (b, as_tensor(a))
    if dense.ndim == 0:
        raise ValueError(message("Scalar operands are not allowed, use '*' instead"))
    if matrix.ndim > 2 or dense.ndim > 2:
        raise unsupported("a sparse product with more than two dimensions", "Reshape the dense side to a matrix.")
    left, right = (matrix, dense) if is_on_left else (dense, matrix)
    if left.shape[-1] != right.shape[0]:
        raise ValueError(message(f"matmul: dimension mismatch between shapes {left.shape} and {right.shape}"))
    return _product(matrix, dense) if is_on_left else _product(matrix.T, dense.T).T


def _product(matrix: sparse.sparray | sparse.spmatrix, dense: Tensor) -> AnyArray:
    entries = matrix.tocoo()
    *rows, columns = entries.coords
    dtype = np.result_type(entries.dtype, dense.dtype)
    terms = entries.data.astype(dtype).reshape(-1, *[1] * (dense.ndim - 1)) * dense[columns]
    if not rows:
        return np.sum(terms, axis=0, dtype=dtype)
    product = np.zeros_like(terms, shape=(matrix.shape[0], *dense.shape[1:]), order="C")
    np.add.at(product, rows[0], terms)
    return product
