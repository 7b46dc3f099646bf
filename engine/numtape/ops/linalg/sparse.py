"""Sparse systems, by SuperLU.

Note: kept factors. Their size depends on the pivots, so they cannot be values of a graph. The ops take the matrix's
entries instead, and look its factors up by those. So factors cannot go stale, and to drop them costs only time.
"""

import threading
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from numtape.ir import Array, Constant, DType, Node, Type, emit
from numtape.ops.indexing import AddAt, Read
from numtape.ops.linear import Reshape, Sum, zeros
from numtape.ops.primitive import Library
from numtape.ops.window import Window
from numtape_kernels.scalar import BOOL

#: The most that a system keeps beside its latest factors, as for the steps of a loop whose matrix changes.
_KEPT_BYTES = 256 * 2**20
#: What SuperLU allocates for the smallest matrix.
_LEAST_BYTES = 2**16


@dataclass
class _Factors:
    #: SciPy's object, or None for a singular matrix.
    lu: Any
    size: int
    has_served_adjoint: bool = False


class _Kept(threading.local):
    """SuperLU frees memory only in the thread that took it."""

    def __init__(self) -> None:
        self.by_entries: dict[bytes, _Factors] = {}


class System:
    """The real matrices of one pattern. Their factors live no longer than the tapes and graphs that hold this."""

    def __init__(self, rows: Array, columns: Array, dtype: DType, factorize: Callable[[Array], Any]) -> None:
        """If the `dtype` of the factors is complex, each two unknowns are the parts of one of theirs."""
        self.rows, self.columns, self._dtype, self._factorize = rows, columns, dtype, factorize
        #: Whether an adjoint may come back for factors.
        self.has_adjoint = False
        self._kept = _Kept()

    def release(self) -> None:
        """Drop the factors that have done their work."""
        kept = self._kept.by_entries.items() if self.has_adjoint else ()
        self._kept.by_entries = {key: factors for key, factors in kept if not factors.has_served_adjoint}

    def factors(self, values: Array) -> _Factors:
        kept, key = self._kept.by_entries, values.tobytes()
        if (found := kept.get(key)) is None:
            try:
                lu = self._factorize(np.frombuffer(key, values.dtype))
            except RuntimeError as error:
                if "singular" not in str(error):
                    raise
                lu = None
            found = _Factors(lu, _LEAST_BYTES + len(key) + (lu.nnz if lu else 0) * (self._dtype.itemsize + 4))
            while kept and len(kept) * found.size > _KEPT_BYTES:
                del kept[next(iter(kept))]
            kept[key] = found
        return found

    def solve(self, values: Array, sides: Array, is_transposed: bool, is_adjoint: bool) -> Array:
        """Each row of `sides` is a right-hand side."""
        factors = self.factors(values)
        factors.has_served_adjoint |= is_adjoint
        if factors.lu is None:
            return np.nan
        columns = np.ascontiguousarray(sides).view(self._dtype).T
        return factors.lu.solve(columns, "H" if is_transposed else "N").T.view(sides.dtype)


@dataclass(frozen=True)
class Factorize(Library):
    """`factorize(values)` is whether the matrix is regular. A solve takes that, and so comes after it."""

    system: System
    #: The class of what a singular matrix raises, or warns with.
    complaint: type[Exception] | None
    name = "sparse_factorize"
    is_reusable = False
    may_raise = True

    def infer(self, *operands: Type) -> Type:
        return Type(operands[0].shape[:-1], BOOL)

    def evaluate(self, *operands: Array) -> Array:
        (values,) = operands
        self.system.release()
        batch = values.shape[:-1]
        is_regular = np.array([self.system.factors(values[i]).lu is not None for i in np.ndindex(batch)], bool)
        if self.complaint is not None and not is_regular.all():
            if not issubclass(self.complaint, Warning):
                raise self.complaint("Factor is exactly singular")
            warnings.warn("Matrix is exactly singular", self.complaint, stacklevel=1)
        return is_regular.reshape(batch)[()]

    def __str__(self) -> str:
        return self.name


@dataclass(frozen=True)
class SparseSolve(Library):
    """`sparse_solve(values, is_regular, b)`, with the unknowns along the last axis. A singular matrix gives NaN.

    The axes of `b` between the batch and that one are further right-hand sides.
    """

    system: System
    is_transposed: bool = False
    is_adjoint: bool = False
    name = "sparse_solve"
    is_reusable = False

    def infer(self, *operands: Type) -> Type:
        return operands[2]

    def evaluate(self, *operands: Array) -> Array:
        values, _, b = operands
        x = np.empty(b.shape, b.dtype)
        for i in np.ndindex(values.shape[:-1]) if b.size else ():
            sides = b[i].reshape(-1, b.shape[-1])
            x[i].reshape(sides.shape)[...] = self.system.solve(values[i], sides, self.is_transposed, self.is_adjoint)
        return x

    def jvp(self, out: Node, operands: Sequence[Node], tangents: Sequence[Node | None]) -> Node | None:
        (values, is_regular, _), (d_values, _, d_b) = operands, tangents
        if d_values is not None:
            rows, columns = self._coordinates()
            window, spread = self._window(out), (1,) * (len(out.shape) - len(values.shape))
            terms = Reshape((*values.shape[:-1], *spread, values.shape[-1]))(d_values) * Read(window)(out, columns)
            d_b = AddAt(window)(zeros(out.type) if d_b is None else d_b, -terms, rows)
        assert d_b is not None
        return self(values, is_regular, d_b)

    def vjp(self, out: Node, operands: Sequence[Node], cotangent: Node, wanted: Sequence[bool]) -> list[Node | None]:
        values, is_regular, _ = operands
        self.system.has_adjoint = True
        d_b = replace(self, is_transposed=not self.is_transposed, is_adjoint=True)(values, is_regular, cotangent)
        if not wanted[0]:
            return [None, None, d_b]
        (rows, columns), read = self._coordinates(), Read(self._window(out))
        terms, sides = read(d_b, rows) * read(out, columns), tuple(range(len(values.shape) - 1, len(out.shape) - 1))
        return [-(Sum(sides)(terms) if sides else terms), None, d_b if wanted[2] else None]

    def _coordinates(self) -> list[Node]:
        both = [emit(Constant(self.system.rows)), emit(Constant(self.system.columns))]
        return both[::-1] if self.is_transposed else both

    def _window(self, x: Node) -> Window:
        """It takes one unknown for each entry."""
        slab = Window.slab((*x.shape[:-1], len(self.system.rows)))
        return slab._replace(steps=(*slab.steps[:-1], slab.starts), shifted=(len(x.shape) - 1,))

    def __str__(self) -> str:
        return f"{self.name}[transposed]" if self.is_transposed else self.name
