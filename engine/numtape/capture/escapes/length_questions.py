"""Answers what code without hooks asks about a run-time length, as in `if a.shape[0] != b.shape[0]: raise`."""

import operator
from collections.abc import Callable

import numpy as np

from numtape.array import Scalar
from numtape.array.escape import LENGTH_ORACLES
from numtape.capture.escapes.failures import check
from numtape.capture.state import state
from numtape.errors import needs_python
from numtape.ir import Array, Op
from numtape.ir.dimensions import Dim, limits
from numtape.ops import logic
from numtape.ops.loop import INDEX
from numtape.tape import Cell, context
from numtape.tape.symbols import size_in

_COMPARISONS: dict[Op, Callable[[int, int], bool]] = {
    logic.equal: operator.eq,
    logic.not_equal: operator.ne,
    logic.less: operator.lt,
    logic.less_equal: operator.le,
    logic.greater: operator.gt,
    logic.greater_equal: operator.ge,
}


def _answer(cell: Cell) -> Array | None:
    """What is proved, or else in a loop or a branch what is usual, under a check. Elsewhere `jit` takes a path."""
    node = cell.node
    if node is None or node.op not in _COMPARISONS or any(x.type != INDEX for x in node.inputs):
        return None
    a, b = (size_in(Cell(INDEX, None, x), makes_symbols=False) for x in node.inputs)  # type: ignore[arg-type]
    if a is None or b is None:
        return None
    compare, (low, high) = _COMPARISONS[node.op], limits(a - b)
    if len({compare(gap, 0) for gap in (low, high, min(max(0, low), high))}) == 1:
        return np.bool_(compare(low, 0))
    if state.deciding() or state.checks_passed is None or state.staging is None or context.staging is None:
        return None
    # Lengths are usually long, and equal to what they are compared with, unless that is 0 or 1.
    are_equal = node.op in (logic.equal, logic.not_equal) and all(isinstance(x, Dim) or x > 1 for x in (a, b))
    usual = compare(0 if are_equal else max(limits(a), key=abs) - max(limits(b), key=abs), 0)
    check(Scalar(cell) == usual, needs_python("a function that chooses by a length that changes from step to step"))
    return np.bool_(usual)


LENGTH_ORACLES.append(_answer)
