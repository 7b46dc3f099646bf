"""Linear systems. The padding of a square matrix becomes the identity, which leaves the rest of it alone."""

from typing import Any

import numpy as np

from numtape.array.ragged.alignment import common, moved
from numtape.array.ragged.array import Ragged, assemble, filled, handles, parts, refusal, valid
from numtape.array.ragged.axes import Axis, Span, extent_of, length_of
from numtape.array.ragged.integers import minimum


def _square(a: Any, *others: Axis) -> tuple[Any, Axis]:
    padded, axes = parts(a)
    if len(axes) != 2:
        raise refusal("linear algebra on anything but one matrix")
    frame = common([*axes, *others])
    for k, axis in enumerate(axes):
        padded = moved(padded, k, axis, frame)
    if isinstance(frame, int):
        return padded, frame
    return np.where(valid([frame, frame]), padded, np.eye(frame.extent, dtype=padded.dtype)), frame


def _right_side(b: Any, frame: Axis) -> tuple[Any, tuple[Axis, ...]]:
    """`b` with its rows in the frame, and its other axes."""
    padded, axes = parts(b)
    if len(axes) not in (1, 2):
        raise refusal("a right-hand side that is no vector or matrix")
    return filled(assemble(moved(padded, 0, axes[0], frame), (frame, *axes[1:])), 0), axes[1:]


@handles(np.linalg.solve)
def _solve(a: Any, b: Any) -> Any:
    matrix, frame = _square(a, *parts(b)[1][:1])
    target, others = _right_side(b, frame)
    return assemble(np.linalg.solve(matrix, target), (frame, *others))


@handles(np.linalg.inv)
def _inv(a: Ragged) -> Any:
    matrix, frame = _square(a)
    return assemble(np.linalg.inv(matrix), (frame, frame))


@handles(np.linalg.cholesky)
def _cholesky(a: Ragged) -> Any:
    matrix, frame = _square(a)
    return assemble(np.linalg.cholesky(matrix), (frame, frame))


handles(np.linalg.det)(lambda a: np.linalg.det(_square(a)[0]))
handles(np.linalg.slogdet)(lambda a: np.linalg.slogdet(_square(a)[0]))


@handles(np.linalg.lstsq)
def _lstsq(a: Any, b: Any, rcond: Any = None) -> Any:
    """Zeros for padding add only singular values of zero, which are dropped."""
    padded, axes = parts(a)
    if len(axes) != 2 or any(not isinstance(axis, int) for axis in parts(b)[1][1:]):
        raise refusal("this call of numpy.linalg.lstsq")
    frame, columns = common([axes[0], *parts(b)[1][:1]]), axes[1]
    matrix = filled(assemble(moved(padded, 0, axes[0], frame), (frame, columns)), 0)
    target, others = _right_side(b, frame)
    x, _, rank, s = np.linalg.lstsq(matrix, target, rcond)
    sums = np.sum(np.square(target - matrix @ x), 0).reshape(-1)
    has_sums = (length_of(frame) > length_of(columns)) & (rank == length_of(columns))
    shortest = Span(min(extent_of(frame), extent_of(columns)), 0, minimum(length_of(frame), length_of(columns)))
    residuals = Ragged(sums, [Span(len(sums), 0, has_sums * len(sums))])
    return assemble(x, (columns, *others)), residuals, rank, Ragged(s, [shortest])
