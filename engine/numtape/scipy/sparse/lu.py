"""Solutions of sparse systems, with derivatives by the entries and by the right-hand sides."""

import functools
import weakref
from collections.abc import Hashable
from typing import Any, Self

import numpy as np

from numtape.array import Tensor, as_tensor, compute
from numtape.array.complex.convert import pairs_of
from numtape.array.complex.tensor import Complex
from numtape.array.types import NDArray
from numtape.errors import UnsupportedAttributeError, message
from numtape.ops.linalg.sparse import Factorize, SparseSolve, System
from numtape.scipy.sparse.arguments import dense
from numtape.scipy.sparse.entries import Entries
from numtape.tape import context

#: Without it, an eager loop would keep factors for each step on its tape, also of one and the same matrix.
_SHARED: weakref.WeakValueDictionary[Hashable, System] = weakref.WeakValueDictionary()
_NO_INDICES = np.zeros(0, np.int64)


def solve(values: Any, rows: NDArray, columns: NDArray, n: int, b: Any, is_transposed: bool = False) -> Tensor:
    """With the matrix of these entries, which may repeat. `b` is a vector or a matrix. A singular system gives NaN."""
    entries = Entries(values, np.asarray(rows, np.int64), np.asarray(columns, np.int64), (n, n))
    return LU.of(entries, np.result_type(values.dtype, b.dtype), is_shared=True).solve(b, "T" if is_transposed else "N")


def reals(value: Any) -> Tensor:
    """With the two parts of each complex number side by side, along the last axis."""
    value = as_tensor(value)
    return pairs_of(value).reshape(*value.shape[:-1], 2 * value.shape[-1]) if value.dtype.kind == "c" else value


def from_reals(value: Tensor, dtype: np.dtype[Any]) -> Tensor:
    return Complex(value.reshape(*value.shape[:-1], value.shape[-1] // 2, 2)) if dtype.kind == "c" else value


class LU:
    """Stands for SciPy's `SuperLU`."""

    def __init__(self, system: System, values: Any, is_regular: Any, n: int, dtype: np.dtype[Any]) -> None:
        self._system, self._values, self._is_regular, self._dtype = system, values, is_regular, dtype
        self.shape = n, n

    @classmethod
    def of(
        cls,
        entries: Entries,
        dtype: np.dtype[Any],
        complaint: type[Exception] | None = None,
        *,
        is_shared: bool = False,
        method: str = "splu",
        **options: Any,
    ) -> Self:
        """By this function of SciPy's. A singular matrix raises the `complaint`, or warns with it."""
        dtype, (values, columns, rows, (n, _), _) = np.promote_types(dtype, np.float32), entries.T.merged()
        pattern = rows.astype(np.intc), np.searchsorted(columns, np.arange(n + 1)).astype(np.intc)
        factorize = functools.partial(_factorize, method, options, *pattern, dtype)
        values = as_tensor(values).astype(dtype)
        if dtype.kind == "c":  # each entry is a real block of two by two, and the first columns hold all there is
            values = np.concatenate([reals(values), reals(1j * values)])
            rows, columns = np.tile(np.add.outer(2 * rows, [0, 1]).ravel(), 2), np.repeat(2 * columns, 2)
            columns = np.concatenate([columns, columns + 1])
        system = System(rows, columns, dtype, factorize)
        if is_shared and context.staging is None:
            system = _SHARED.setdefault((method, repr(options), dtype, *(x.tobytes() for x in pattern)), system)
            system.has_adjoint = True
        return cls(system, values, compute(Factorize(system, complaint), values), n, dtype)

    @classmethod
    def around(cls, lu: Any) -> "LU":
        """For SciPy's own factors of a constant matrix."""
        dtype = lu.solve(np.zeros((lu.shape[0], 0), np.float32)).dtype
        system = System(_NO_INDICES, _NO_INDICES, dtype, lambda _: lu)
        return cls(system, np.zeros(0, dtype).real, np.True_, lu.shape[0], dtype)

    def solve(self, rhs: Any, trans: str = "N") -> Tensor:
        b = as_tensor(dense(rhs))
        if trans not in ("N", "T", "H"):
            raise ValueError(message("trans must be N, T, or H"))
        if b.ndim not in (1, 2) or len(b) != self.shape[0]:
            raise ValueError(message(f"b is of incompatible size: shape {b.shape}, for a matrix of {self.shape}."))
        if not np.can_cast(b.dtype, self._dtype):
            what = f"Cannot cast array data from {b.dtype!r} to {self._dtype!r} according to the rule 'safe'"
            raise TypeError(message(what, "Factorize the matrix in the dtype of the right-hand side."))
        if trans == "T" and self._dtype.kind == "c":  # the transpose of the real system is the conjugate one
            return np.conjugate(LU.solve(self, np.conjugate(b), "H"))
        op = SparseSolve(self._system, trans != "N")
        return from_reals(compute(op, self._values, self._is_regular, reals(b.astype(self._dtype).T)), self._dtype).T

    def __getattr__(self, name: str) -> Any:
        if name not in ("L", "U", "perm_r", "perm_c", "nnz"):
            raise AttributeError(name)
        what = f"numtape does not support .{name} of the factors of a matrix whose entries are traced."
        raise UnsupportedAttributeError(message(what, "They have .solve and .shape."))


def _factorize(
    method: str, options: dict[str, Any], indices: NDArray, indptr: NDArray, dtype: np.dtype[Any], values: NDArray
) -> Any:
    from scipy.sparse import csc_array, linalg

    n = len(indptr) - 1
    return getattr(linalg, method)(csc_array((values.view(dtype)[: len(indices)], indices, indptr), (n, n)), **options)
