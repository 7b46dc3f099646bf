"""The range that an integer cannot leave, as far as a short look at its operands shows."""

from collections.abc import Callable

import numpy as np

from numtape.ir import Constant, Input, Node, Op
from numtape.ops import arithmetic
from numtape.ops.elementwise import AsType, where
from numtape.ops.indexing import Arange, WrapIndex
from numtape.ops.linear import Copy, View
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
    if op is arithmetic.subtract and len(terms := _terms(node, depth)) == 1:
        return (terms[None], terms[None]) if abs(terms[None]) < _SAFE else None
    if op not in _CORNERS:
        return None
    first, second = (bounds(x, depth - 1) for x in (node.inputs[-2:] * 2)[:2])
    if first is None or second is None:
        return None
    corners = [value for a in first for b in second for value in _CORNERS[op](a, b)]
    return (min(corners), max(corners)) if max(map(abs, corners)) < _SAFE else None


def _terms(node: Node, depth: int) -> dict[Node | None, int]:
    """An integer as a constant, under None, plus multiples of nodes. So `range(4 * i, 4 * i + 4)` has four trips."""
    op = node.op
    if node.dtype != INT64 or node.shape != () or depth == 0:
        return {None: 0, node: 1}
    if isinstance(op, Constant):
        return {None: int(op.data)}
    if isinstance(op, Copy | AsType) and node.inputs[0].dtype == INT64:
        return _terms(node.inputs[0], depth - 1)
    if op in (arithmetic.add, arithmetic.subtract, arithmetic.multiply):
        first, second = (_terms(operand, depth - 1) for operand in node.inputs)
        if op is not arithmetic.multiply:
            sign = 1 if op is arithmetic.add else -1
            total = {x: first.get(x, 0) + sign * second.get(x, 0) for x in first | second}
            return {x: factor for x, factor in total.items() if factor or x is None}
        for scale, scaled in ((first, second), (second, first)):
            if len(scale) == 1:
                return {x: scale[None] * factor for x, factor in scaled.items()}
    return {None: 0, node: 1}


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
