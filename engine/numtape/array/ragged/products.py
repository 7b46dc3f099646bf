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


@handles(np.inner)
def _inner(a: Any, b: Any, /) -> Any:
    return _dot(a, np.transpose(b))


@handles(np.vdot)
def _vdot(a: Any, b: Any, /) -> Any:
    if np.ndim(a) != 1 or np.ndim(b) != 1:
        raise refusal("np.vdot of anything but vectors", "Multiply, and sum.")
    return _matmul(np.conjugate(a) if parts(a)[0].dtype.kind == "c" else a, b)


@handles(np.einsum)
def _einsum(subscripts: Any, /, *operands: Any, optimize: Any = False) -> Any:
    if not isinstance(subscripts, str) or "." in subscripts:
        raise refusal("np.einsum without a letter for each axis")
    inputs, arrow, output = subscripts.replace(" ", "").partition("->")
    output = output if arrow else "".join(sorted(x for x in inputs if x != "," and inputs.count(x) == 1))
    terms = [(letters, *parts(x)) for letters, x in zip(inputs.split(","), operands, strict=True)]
    uses = [use for letters, _, axes in terms for use in zip(letters, axes, strict=True)]
    frames = {letter: common([axis for x, axis in uses if x == letter]) for letter in dict(uses)}
    cleaned = []
    for letters, padded, axes in terms:
        for k, letter in enumerate(letters):
            padded = moved(padded, k, axes[k], frames[letter])
        cleaned.append(filled(assemble(padded, [frames[x] for x in letters]), 0))
    return assemble(np.einsum(f"{inputs}->{output}", *cleaned, optimize=optimize), [frames[x] for x in output])


@handles(np.outer)
def _outer(a: Any, b: Any) -> Any:
    column, row = (x if isinstance(x, Ragged) else as_array(x).ravel() for x in (a, b))
    if column.ndim > 1 or row.ndim > 1:
        raise refusal("np.outer of a matrix", "Multiply with broadcasting.")
    return column[:, None] * row
