"""`scipy.sparse`: products of a constant matrix and a dense Tensor, and matrices whose entries are traced.

`traced` has such a matrix, `entries` its algebra, `functions` the ways to make one, and `lu` the direct solver.
"""

import functools
import operator
from collections.abc import Callable
from typing import Any

from numtape.array import Tensor, as_tensor, holds_tensor
from numtape.array.convert import AnyArray
from numtape.errors import message, unsupported
from numtape.scipy.sparse import functions as functions
from numtape.scipy.sparse.arguments import is_sparse as is_sparse
from numtape.scipy.sparse.arguments import scipy_sparse
from numtape.scipy.sparse.lu import LU
from numtape.scipy.sparse.traced import TracedSparse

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
    return TracedSparse.of(matrix) @ dense if is_on_left else (TracedSparse.of(matrix.T) @ dense.T).T


# For capture


def equivalent(owner: object, method: str | None) -> Callable[..., Any] | None:
    """For a method of a constant matrix, or of its factors."""
    if is_sparse(owner):
        return functools.partial(matmul, owner) if method in ("dot", "__matmul__") else None
    return LU.around(owner).solve if method == "solve" and type(owner).__name__ == "SuperLU" else None


def sparse_operator(operation: Callable[[Any, Any], Any], left: object, right: object) -> Any:
    """For a sparse matrix, if it or the other operand is traced. Otherwise NotImplemented."""
    matrix, other = (left, right) if is_sparse(left) else (right, left)
    if is_sparse(matrix) and isinstance(other, Tensor):
        # For the old matrix classes, `*` is the matrix product too.
        is_old_product = operation is operator.mul and other.ndim and isinstance(matrix, scipy_sparse().spmatrix)
        if operation is operator.matmul or is_old_product:
            return matmul(left, right)
    elif not (isinstance(left, TracedSparse) or isinstance(right, TracedSparse)):
        return NotImplemented
    return operation(*(TracedSparse.of(x) if is_sparse(x) else x for x in (left, right)))
