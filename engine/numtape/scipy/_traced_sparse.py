"""A sparse matrix whose entries are traced, and whose pattern is constant."""

import sys
from collections.abc import Callable
from typing import Any, NoReturn

import numpy as np

from numtape.array import Tensor, as_tensor
from numtape.array.convert import AnyArray
from numtape.array.types import ArrayLike, NDArray
from numtape.errors import UnsupportedAttributeError, message, unsupported

_REMEDY = "It has sums, products and `.toarray()`. For anything else, give the call a derivative with nt.custom_vjp."


def is_sparse(value: object) -> bool:
    """Whether it is one of SciPy's own."""
    sparse = sys.modules.get("scipy.sparse")  # slow to import, and without it nothing is sparse
    return sparse is not None and sparse.issparse(value)


class TracedSparse:
    """It is a list of entries in any format. They may repeat, and then add up.

    It shares its values with other arrays and matrices where SciPy's would, and has no way to write them.
    """

    ndim = 2
    #: Arrays and Tensors leave their operators to it.
    __array_ufunc__ = None

    def __init__(
        self, values: Any, rows: NDArray, columns: NDArray, shape: tuple[int, int], format: str, is_matrix: bool
    ) -> None:
        self._values, self._rows, self._columns = as_tensor(values), rows.astype(np.int64), columns.astype(np.int64)
        self._shape, self.format = shape, format
        #: For the `spmatrix` classes, `*` is the matrix product.
        self._is_matrix = is_matrix

    @classmethod
    def of(cls, matrix: Any) -> "TracedSparse":
        if isinstance(matrix, TracedSparse):
            return matrix
        if matrix.ndim != 2:
            raise unsupported("traced entries in a sparse array that is no matrix")
        entries, is_matrix = matrix.tocoo(), isinstance(matrix, sys.modules["scipy.sparse"].spmatrix)
        return cls(entries.data.copy(), entries.row, entries.col, matrix.shape, matrix.format, is_matrix)

    def _with(self, values: Any, format: str | None = None) -> "TracedSparse":
        return TracedSparse(values, self._rows, self._columns, self.shape, format or self.format, self._is_matrix)

    def _merged(self) -> "TracedSparse":
        """With one entry for each position, in the order of the rows."""
        keys, groups = np.unique(self._rows * self.shape[1] + self._columns, return_inverse=True)
        rows, columns = np.divmod(keys, self.shape[1])
        return TracedSparse(_totals(self._values, groups, len(keys)), rows, columns, self.shape, "csr", self._is_matrix)

    @property
    def shape(self) -> tuple[int, int]:
        return self._shape

    @property
    def dtype(self) -> np.dtype[Any]:
        return self._values.dtype

    @property
    def T(self) -> "TracedSparse":
        format = {"csr": "csc", "csc": "csr"}.get(self.format, self.format)
        values = self._values if self.format in ("coo", "csr", "csc") else self._values.copy()
        return TracedSparse(values, self._columns, self._rows, self.shape[::-1], format, self._is_matrix)

    def transpose(self) -> "TracedSparse":
        return self.T

    def recipe(self) -> tuple[type, Callable[..., Any], list[Any]]:
        """SciPy's class for it, a function that makes one from plain arrays, and those arrays."""
        module, suffix = sys.modules["scipy.sparse"], "matrix" if self._is_matrix else "array"
        coo, kind, shape = getattr(module, f"coo_{suffix}"), getattr(module, f"{self.format}_{suffix}"), self.shape
        operands = [self._values, self._rows, self._columns]
        return kind, lambda values, *at: kind(coo((values, at), shape, copy=True)), operands

    # Formats

    def asformat(self, format: str | None, copy: bool = False) -> "TracedSparse":
        is_shared = format in (None, self.format) and not copy
        return self if is_shared else self._with(self._values.copy(), format)

    def tocsr(self, copy: bool = False) -> "TracedSparse":
        return self.asformat("csr", copy)

    def tocsc(self, copy: bool = False) -> "TracedSparse":
        return self.asformat("csc", copy)

    def tocoo(self, copy: bool = False) -> "TracedSparse":
        return self.asformat("coo", copy)

    def copy(self) -> "TracedSparse":
        return self.asformat(None, copy=True)

    def eliminate_zeros(self) -> None:
        """An entry that happens to be zero stays, since it has a derivative."""
        self._values = self._values.copy()

    sum_duplicates = eliminate_zeros

    def toarray(self) -> AnyArray:
        height, width = self.shape
        return _totals(self._values, self._rows * width + self._columns, height * width).reshape(self.shape)

    def diagonal(self) -> AnyArray:
        (chosen,) = np.nonzero(self._rows == self._columns)
        return _totals(self._values[chosen], self._rows[chosen], min(self.shape))

    def sum(self, axis: int | None = None) -> AnyArray:
        if axis is None:
            return np.sum(self._values)
        if self._is_matrix:
            raise unsupported("the sum along an axis of an spmatrix with traced entries", "Multiply it by ones.")
        return _totals(self._values, (self._columns, self._rows)[axis], self.shape[::-1][axis])

    # Arithmetic

    def __neg__(self) -> "TracedSparse":
        return self._with(-self._values)

    def __add__(self, other: Any) -> Any:
        if isinstance(other, int | float) and other == 0:  # as Python's `sum` starts
            return self.copy()
        if not (isinstance(other, TracedSparse) or is_sparse(other)):
            if self._is_matrix or not np.ndim(other):
                raise unsupported("this sum with a sparse matrix whose entries are traced", "Take .toarray() first.")
            return self.toarray() + np.broadcast_to(other, self.shape)
        other = TracedSparse.of(other)
        if other.shape != self.shape:
            raise ValueError(message(f"inconsistent shapes {self.shape} and {other.shape}"))
        values = np.concatenate([self._values, other._values])
        rows, columns = np.concatenate([self._rows, other._rows]), np.concatenate([self._columns, other._columns])
        return TracedSparse(values, rows, columns, self.shape, "csr", self._is_matrix)._merged()

    def __radd__(self, other: Any) -> Any:
        return TracedSparse.of(other) + self if is_sparse(other) else self + other

    def __sub__(self, other: Any) -> Any:
        return self + (other * self.dtype.type(-1) if _is_unsigned(other) else -other)

    def __rsub__(self, other: Any) -> Any:
        return (-self).__radd__(other)

    def __mul__(self, other: Any) -> Any:
        if _is_number(other):
            return self._with(self._values * other)
        return self @ other if self._is_matrix else self.multiply(other)

    def __rmul__(self, other: Any) -> Any:
        if is_sparse(other):
            return TracedSparse.of(other) * self
        return self.__rmatmul__(other) if self._is_matrix and not _is_number(other) else self * other

    def __truediv__(self, other: Any) -> "TracedSparse":
        if not _is_number(other):
            raise unsupported("this quotient of a sparse matrix whose entries are traced", "Multiply by 1 / x.")
        return self._with(self._values / other)

    def multiply(self, other: Any) -> "TracedSparse":
        if isinstance(other, TracedSparse) or is_sparse(other):
            raise unsupported("the elementwise product of two sparse matrices with traced entries", _REMEDY)
        return self._with(self._values * np.broadcast_to(_dense(other), self.shape)[self._rows, self._columns], "coo")

    def __matmul__(self, other: Any) -> Any:
        is_dense = not (isinstance(other, TracedSparse) or is_sparse(other))
        right: Any = _dense(other) if is_dense else TracedSparse.of(other)
        if right.ndim not in (1, 2) or right.shape[0] != self.shape[1]:
            raise ValueError(message(f"matmul: dimension mismatch between shapes {self.shape} and {right.shape}"))
        if not is_dense:
            return self._merged()._times(right._merged())
        terms = self._values.reshape(-1, *[1] * (right.ndim - 1)) * right[self._columns]
        return _totals(terms, self._rows, self.shape[0])

    dot = __matmul__

    def __rmatmul__(self, other: Any) -> Any:
        return TracedSparse.of(other) @ self if is_sparse(other) else (self.T @ _dense(other).T).T

    def _times(self, right: "TracedSparse") -> "TracedSparse":
        """Each entry meets a run of those of `right`, which must be in the order of the rows."""
        starts = np.searchsorted(right._rows, self._columns)
        counts = np.searchsorted(right._rows, self._columns, "right") - starts
        ours = np.repeat(np.arange(len(counts)), counts)
        theirs = np.arange(len(ours)) + (starts + counts - np.cumsum(counts))[ours]
        values, shape = self._values[ours] * right._values[theirs], (self.shape[0], right.shape[1])
        return TracedSparse(values, self._rows[ours], right._columns[theirs], shape, "csr", self._is_matrix)._merged()

    # What it lacks

    def _refuse_a_write(self, *args: object) -> NoReturn:
        raise unsupported("a write into a sparse matrix whose entries are traced", "Make a new one, as in A = A * c.")

    __imul__ = __itruediv__ = __setitem__ = _refuse_a_write

    def _refuse(self, *args: object) -> NoReturn:
        raise unsupported("this use of a sparse matrix whose entries are traced", _REMEDY)

    __getitem__ = __eq__ = __ne__ = __bool__ = __pow__ = _refuse
    __hash__ = object.__hash__

    def __setattr__(self, name: str, value: object) -> None:
        if name in ("data", "indices", "indptr", "row", "col", "coords"):
            self._refuse_a_write()
        super().__setattr__(name, value)

    def __getattr__(self, name: str) -> NoReturn:
        what = f"numtape does not support .{name} on a sparse matrix whose entries are traced."
        raise AttributeError(name) if name.startswith("_") else UnsupportedAttributeError(message(what, _REMEDY))

    def __repr__(self) -> str:
        """SciPy's solvers swallow a refusal, and show this instead."""
        return f"<sparse matrix of shape {self.shape} whose entries are traced, which SciPy's functions cannot take>"

    def __array__(self, dtype: object = None, copy: object = None) -> NDArray:
        # A matrix of SciPy's leaves a product to the other operand only if that converts to a single object.
        if sys._getframe(1).f_code.co_name not in ("_matmul_dispatch", "_rmatmul_dispatch"):
            self._refuse()
        return np.array(None)


def _totals(terms: Any, positions: NDArray, length: int) -> Any:
    totals = np.zeros_like(terms, shape=(length, *terms.shape[1:]), order="C")
    np.add.at(totals, positions, terms)
    return totals


def _is_number(value: Any) -> bool:
    return not (isinstance(value, TracedSparse) or is_sparse(value)) and np.ndim(value) == 0


def _is_unsigned(value: object) -> bool:
    return getattr(getattr(value, "dtype", None), "kind", "") in ("b", "u")


def _dense(value: ArrayLike) -> Tensor:
    if isinstance(value, np.matrix):
        raise unsupported("an np.matrix with a sparse matrix whose entries are traced", "Take np.asarray of it.")
    return as_tensor(value)
