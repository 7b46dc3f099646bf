"""SciPy's matrices and the other operands that a sparse matrix with traced entries meets."""

import sys
from typing import Any

import numpy as np

from numtape.array import Tensor, as_tensor, holds_tensor
from numtape.array.escape import plain
from numtape.array.subclasses import bare, class_of
from numtape.array.subclasses.inherited import view
from numtape.errors import unsupported
from numtape.scipy.sparse.entries import Entries

#: In these, `data` has one value for each entry.
LISTED_FORMATS = ("coo", "csr", "csc")


def scipy_sparse() -> Any:
    """It is slow to import, and whoever has a sparse matrix has done so."""
    return sys.modules["scipy.sparse"]


def is_sparse(value: object) -> bool:
    """Whether it is one of SciPy's own."""
    sparse = sys.modules.get("scipy.sparse")
    return sparse is not None and sparse.issparse(value)


def scipy_class(format: str, is_matrix: bool) -> Any:
    if (kind := getattr(scipy_sparse(), f"{format}_{'matrix' if is_matrix else 'array'}", None)) is None:
        raise ValueError(f"Format {format} is unknown.")
    return kind


def as_matrix(shape: tuple[int, ...]) -> tuple[int, int]:
    """A vector is held as a matrix of one row."""
    return (shape[0] if len(shape) == 2 else 1), shape[-1]


def stored_entries(matrix: Any) -> Entries:
    """Those of one of SciPy's, in the order of its `data`."""
    if matrix.ndim > 2:
        raise unsupported("traced entries in a sparse array of more than two dimensions", "Reshape it to a matrix.")
    listed = matrix.tocoo(copy=True)
    return Entries(listed.data, listed.row.astype(np.int64), listed.col.astype(np.int64), as_matrix(matrix.shape))


def constant(value: Any) -> Any:
    """An argument that says where entries lie."""
    if type(value) in (list, tuple):
        return type(value)(map(constant, value))
    if type(value) is slice:
        return slice(*constant((value.start, value.stop, value.step)))
    return plain(value, "The pattern of a sparse matrix", "constant")[()] if isinstance(value, Tensor) else value


def dense(value: Any) -> Any:
    """As an array or a Tensor."""
    return as_tensor(value) if holds_tensor(value := bare(value)) else np.asarray(value)


def is_np_matrix(value: object) -> bool:
    return issubclass(class_of(value), np.matrix)


def np_matrix_if(is_matrix: bool, array: Any) -> Any:
    return view(array, np.matrix) if is_matrix else array
