"""The range that an integer cannot leave, as far as a short look at its operands shows."""

from collections.abc import Callable

import numpy as np

from numtape.ir import Constant, Input, Node, Op
from numtape.ops import arithmetic
from numtape.ops.elementwise import AsType, where
from numtape.ops.indexing import Arange, WrapIndex
from numtape.ops.linear import View
from numtape_kernels.scalar import BOOL, INT64

_DEPTH = 12
_SAFE = 2**62


def bounds(node: Node, depth: int = _DEPTH) -> tuple[int, int] | None:
    """The least and the greatest value of an int64 node, or None if nothing is known."""
    op = node.op
    if node.dtype != INT64 or node.size == 0 or depth == 0:
        return None
    if isinstance(op, Input):
        return op.bounds
    if isinstance(op, Constant):
        return int(np.min(op.data)), int(np.max(op.data))
    if isinstance(op, WrapIndex):
        return 0, op.extent - 1
    if isinstance(op, Arange):
        ends = op.start, op.start + op.step * (op.count - 1)
        return min(ends), max(ends)
    if isinstance(op, View):
        return bounds(node.inputs[0], depth - 1)
    if isinstance(op, AsType) and node.inputs[0].dtype == BOOL:
        return 0, 1
    if op not in _CORNERS:
        return None
    first, second = (bounds(x, depth - 1) for x in (node.inputs[-2:] * 2)[:2])
    if first is None or second is None:
        return None
    corners = [value for a in first for b in second for value in _CORNERS[op](a, b)]
    return (min(corners), max(corners)) if max(map(abs, corners)) < _SAFE else None


#: Each of these is extreme where its operands are.
_CORNERS: dict[Op, Callable[[int, int], list[int]]] = {
    arithmetic.add: lambda a, b: [a + b],
    arithmetic.subtract: lambda a, b: [a - b],
    arithmetic.multiply: lambda a, b: [a * b],
    arithmetic.maximum: lambda a, b: [max(a, b)],
    arithmetic.minimum: lambda a, b: [min(a, b)],
    arithmetic.negative: lambda a, _: [-a],
    where: lambda a, b: [a, b],
}
