"""The matrices and `LinearOperator`s that a solver is given, as linear maps that close over nothing."""

import functools
import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.linalg import LinearOperator

from numtape.array import Tensor
from numtape.array.functions.common import is_tracked
from numtape.array.subclasses import bare
from numtape.capture.escapes.opaque_calls import Trial
from numtape.errors import Error, message
from numtape.invocation.closures import ClosedFunction, convert_closure
from numtape.invocation.custom.own_rules import pull_back
from numtape.ir import Array, DType
from numtape.ops.primitive import Library
from numtape.scipy.sparse.arguments import dense
from numtape.scipy.sparse.entries import Entries
from numtape.scipy.sparse.lu import from_reals, reals
from numtape.scipy.sparse.traced import TracedSparse, is_any_sparse
from numtape.solvers.running import data_of, evaluate
from numtape.tape import context
from numtape.transforms.differentiate import stop_gradient


@dataclass(frozen=True)
class Map:
    """A square one. Its operands are real."""

    n: int
    dtype: DType

    def apply(self, x: Any, *operands: Any) -> Any:
        """To a vector, or to the columns of a matrix."""
        return x

    def for_scipy(self, *arrays: Array) -> Any:
        """None is the identity."""
        return None


class _Dense(Map):
    def apply(self, x: Any, *operands: Any) -> Any:
        return from_reals(operands[0], self.dtype) @ x

    def for_scipy(self, *arrays: Array) -> Any:
        return as_numbers(arrays[0], self.dtype)


class _Sparse(Map):
    def apply(self, x: Any, *operands: Any) -> Any:
        values, rows, columns = operands
        return Entries(from_reals(values, self.dtype), rows, columns, (self.n, self.n)).apply(x)

    def for_scipy(self, *arrays: Array) -> Any:
        values, rows, columns = arrays
        starts = np.searchsorted(rows, np.arange(self.n + 1))
        return csr_array(
            (as_numbers(values, self.dtype), columns.astype(np.intc), starts.astype(np.intc)), (self.n,) * 2
        )


@dataclass(frozen=True)
class _Traced(Map):
    product: ClosedFunction
    adjoint: ClosedFunction

    def apply(self, x: Any, *operands: Any) -> Any:
        if x.ndim == 2:
            return np.stack([self.apply(column, *operands) for column in x.T], axis=1)
        return from_reals(self.product.first(reals(x), *operands), self.dtype)

    def for_scipy(self, *arrays: Array) -> Any:
        def run(function: ClosedFunction, x: Array) -> Array:
            return as_numbers(function.on_arrays(as_reals(x.ravel(), self.dtype), *arrays)[0], self.dtype)

        product, adjoint = (functools.partial(run, function) for function in (self.product, self.adjoint))
        return LinearOperator((self.n, self.n), product, adjoint, dtype=self.dtype)


@dataclass(frozen=True)
class _Untraced(Map):
    """An aid that only Python can run. It stands in for its own adjoint, which at worst slows a solver down."""

    matvec: Callable[[Any], Any]

    def for_scipy(self, *arrays: Array) -> Any:
        def run(x: Array) -> Any:
            return data_of(evaluate(self.matvec, x))

        return LinearOperator((self.n, self.n), run, run, dtype=self.dtype)


def as_numbers(array: Array, dtype: DType) -> Array:
    """`from_reals` for a plain array."""
    return np.ascontiguousarray(array).view(dtype)


def as_reals(array: Array, dtype: DType) -> Array:
    return np.ascontiguousarray(array, dtype).view(np.finfo(dtype).dtype)


@dataclass(frozen=True)
class Maps:
    """Several, whose operands come one after the other."""

    maps: tuple[Map, ...]
    counts: tuple[int, ...]

    def _with(self, operands: Sequence[Any]) -> list[tuple[Map, list[Any]]]:
        given = iter(operands)
        return [(map, list(itertools.islice(given, n))) for map, n in zip(self.maps, self.counts, strict=True)]

    def products(self, operands: Sequence[Any]) -> list[Callable[[Any], Any]]:
        return [functools.partial(_apply, map, own) for map, own in self._with(operands)]

    def for_scipy(self, arrays: Sequence[Array]) -> list[Any]:
        return [map.for_scipy(*own) for map, own in self._with(arrays)]


def _apply(map: Map, operands: list[Any], x: Any) -> Any:
    return map.apply(x, *operands)


def close(operators: Sequence[Any], aids: Sequence[Any], dtype: DType) -> tuple[Maps, list[Any]]:
    """The `aids`, such as preconditioners, follow the operators. They decide no result, and so have no gradient."""
    n = size_of(operators[0])
    for other in (*operators, *aids):
        if other is not None and size_of(other) != n:
            raise ValueError(message(f"the matrix has shape {(n, n)}, but another operator has {np.shape(other)}."))
    closed = [*(_close(x, n, dtype) for x in operators), *(_close_aid(x, n, dtype) for x in aids)]
    maps = Maps(tuple(map for map, _ in closed), tuple(len(operands) for _, operands in closed))
    return maps, [x for _, operands in closed for x in operands]


def _close(operator: Any, n: int, dtype: DType) -> tuple[Map, list[Any]]:
    if operator is None:
        return Map(n, dtype), []
    if is_any_sparse(operator):
        values, rows, columns, *_ = TracedSparse.of(operator).entries.merged()
        return _Sparse(n, dtype), [reals(values.astype(dtype)), rows, columns]
    if not is_function(operator):
        return _Dense(n, dtype), [reals(dense(operator).astype(dtype))]

    def product(x: Tensor) -> Tensor:
        result = evaluate(operator.matvec, from_reals(x.copy(), dtype))
        if not np.can_cast(result.dtype, dtype, "same_kind"):
            raise TypeError(message(f"the operator gives {result.dtype}, but the system is {dtype}.", "Set its dtype."))
        return reals(result.reshape(n).astype(dtype))

    def both(x: Tensor) -> list[Tensor]:
        return [product(x), pull_back(product, [np.zeros_like(x)], x, [True])[0]]

    closed, operands = convert_closure("a LinearOperator", both, as_reals(np.ones(n), dtype))
    # A function that solves holds factors, which must not outlive the call.
    is_reusable = all(node.op.is_reusable for node in closed.graph.walk() if isinstance(node.op, Library))
    return (_remembered if is_reusable else _traced)(n, dtype, closed), operands


def _traced(n: int, dtype: DType, both: ClosedFunction) -> Map:
    return _Traced(n, dtype, both.only(0), both.only(1))


#: So that eager calls share the compiled code.
_remembered = functools.lru_cache(maxsize=32)(_traced)


def _close_aid(operator: Any, n: int, dtype: DType) -> tuple[Map, list[Any]]:
    trial = Trial([])
    try:
        map, operands = _close(operator, n, dtype)
    except Error:
        if context.staging is not None or not is_function(operator):
            raise
        trial.retract()
        return _Untraced(n, dtype, operator.matvec), []
    return map, stop_gradient(operands)


def is_function(operator: object) -> bool:
    return hasattr(operator, "matvec")


def size_of(operator: Any) -> int:
    if len(shape := np.shape(operator)) != 2 or shape[0] != shape[1]:
        raise ValueError(message(f"expected square matrix, but got shape={shape}"))
    return int(shape[0])


def working_dtype(*values: Any) -> DType:
    """As SciPy has it, integers count as float64."""
    dtypes = [np.dtype(getattr(x, "dtype", float)) for x in values if x is not None]
    return np.result_type(*(dtype if dtype.kind in "fc" else float for dtype in dtypes))


def is_constant(*values: Any) -> bool:
    """Whether the call is SciPy's own after all. Only a call shows that a function gives traced values."""
    return context.staging is None and not any(map(_is_tracked, values))


def _is_tracked(value: Any) -> bool:
    if is_function(value):
        return is_tracked(evaluate(value.matvec, np.zeros(value.shape[1], working_dtype(value))))
    return isinstance(value, TracedSparse) or is_tracked(bare(value))
