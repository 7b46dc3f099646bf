"""What can be proved about traced integers while tracing, and checks at run time for the rest."""

import operator
from collections.abc import Hashable
from typing import Any, TypeAlias

import numpy as np

from numtape.analysis import affine
from numtape.analysis.bounds import bounds
from numtape.array.convert import cell_of, compute
from numtape.array.escape import is_traced
from numtape.array.tensor import Scalar, Tensor
from numtape.array.types import ArrayLike
from numtape.errors import message
from numtape.ir import Node
from numtape.ops.require import Require
from numtape.tape import Cell, context
from numtape.tape.staging import leak_error
from numtape_kernels.scalar import INT64

#: A Python int, or a traced int64 scalar.
Integer: TypeAlias = int | Tensor

_UNKNOWN = -(2**63), 2**63 - 1


def _node(cell: Cell) -> Node:
    if context.staging is None:
        raise leak_error(cell)
    return context.staging.node_of(context.staging.current(cell))


def as_integer(value: Any) -> Integer:
    """The value that an index has now, whatever is later written to it."""
    if not is_traced(value):
        return operator.index(value)
    if value.shape != () or value.dtype.kind not in "iu":
        raise TypeError(message("slice indices must be integers or None or have an __index__ method"))
    if value.dtype == np.uint64:
        value = np.minimum(value, np.uint64(_UNKNOWN[1]))  # a larger one would turn negative
    return Scalar(cell_of(value if isinstance(value, Scalar) else value.copy(), INT64))


def limits(value: Integer) -> tuple[int, int]:
    """The least and the greatest that `value` can be."""
    return (value, value) if isinstance(value, int) else bounds(_node(value._cell())) or _UNKNOWN


def minimum(a: Integer, b: Integer) -> Integer:
    if limits(a)[1] <= limits(b)[0]:
        return a
    return b if limits(b)[1] <= limits(a)[0] else np.minimum(a, b)


def maximum(a: Integer, b: Integer) -> Integer:
    if limits(a)[0] >= limits(b)[1]:
        return a
    return b if limits(b)[0] >= limits(a)[1] else np.maximum(a, b)


def require(condition: ArrayLike, value: ArrayLike, error: type[Exception], text: str) -> Tensor:
    """`value`, which raises at run time unless `condition` holds. A check lives only while its value is used."""
    return compute(Require(error, text), condition, value)


def fingerprint(cell: Cell) -> Hashable:
    """Equal for two values only if the same ops made them from the same values."""
    return affine.fingerprint(_node(cell))


def difference(a: Integer, b: Integer) -> int | None:
    """`a - b`, if as affine forms they differ by a constant."""
    return affine.difference(*(x if isinstance(x, int) else _node(x._cell()) for x in (a, b)))


def steps_between(start: Integer, stop: Integer) -> Integer:
    """`stop - start` if that is positive, and otherwise not positive, even where the subtraction would wrap."""
    is_safe = limits(start) == (0, 0) or _UNKNOWN not in (limits(start), limits(stop))
    return stop - start if is_safe or difference(stop, start) is not None else np.maximum(stop, start) - start
