"""Products of vectors and matrices."""

from typing import Any

import numpy as np

from numtape.array.functions.common import as_array
from numtape.array.ragged.alignment import common, moved
from numtape.array.ragged.array import Ragged, assemble, filled, handles, parts, refusal
from numtape.errors import message


@handles(np.matmul)
def _matmul(a: Any, b: Any, /) -> Any:
    (left, rows), (right, columns) = parts(a), parts(b)
    if not rows or not columns:
        raise ValueError(message("matmul: an operand has no dimensions"))
    if len(rows) > 2 or len(columns) > 2:
        raise refusal("a product with more than two dimensions", "Multiply with broadcasting, and sum.")
    summed = common([rows[-1], columns[0]])
    left = assemble(moved(left, len(rows) - 1, rows[-1], summed), (*rows[:-1], summed))
    right = assemble(moved(right, 0, columns[0], summed), (summed, *columns[1:]))
    # Both sides are cleaned, since zero times NaN is NaN.
    return assemble(filled(left, 0) @ filled(right, 0), (*rows[:-1], *columns[1:]))


@handles(np.dot)
def _dot(a: Any, b: Any) -> Any:
    a, b = (x if isinstance(x, Ragged) else as_array(x) for x in (a, b))
    return _matmul(a, b) if a.ndim and b.ndim else a * b


@handles(np.outer)
def _outer(a: Any, b: Any) -> Any:
    column, row = (x if isinstance(x, Ragged) else as_array(x).ravel() for x in (a, b))
    if column.ndim > 1 or row.ndim > 1:
        raise refusal("np.outer of a matrix", "Multiply with broadcasting.")
    return column[:, None] * row
