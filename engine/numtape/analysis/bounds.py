"""The range that an integer cannot leave, as far as a short look at its operands shows."""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from numtape.analysis import affine
from numtape.ir import Constant, Input, Node, Op
from numtape.ops import arithmetic, rounding
from numtape.ops.elementwise import AsType, where
from numtape.ops.indexing import Read, Write, limited_axes, shifts_of
from numtape.ops.indices import Arange, Within, WrapIndex
from numtape.ops.linear import View
from numtape.ops.padding import Pad, shortened
from numtape_kernels.scalar import BOOL, INT64

_DEPTH = 12
_LONGEST_HISTORY = 64
_SAFE = 2**62

_Bounds: TypeAlias = tuple[int, int] | None


def bounds(node: Node) -> _Bounds:
    """The least and the greatest value of an int64 node, or None if nothing is known."""
    return _remembered(node, _DEPTH, {})


def _remembered(node: Node, depth: int, seen: dict[tuple[Node, int], _Bounds]) -> _Bounds:
    """Without `seen`, a value that is used twice at every level would be visited `2**depth` times."""
    if node.dtype != INT64 or node.size == 0 or depth == 0:
        return None
    if (node, depth) not in seen:
        seen[node, depth] = _from_operands(node, lambda operand: _remembered(operand, depth - 1, seen))
    return seen[node, depth]


def _from_operands(node: Node, bounds_of: Callable[[Node], _Bounds]) -> _Bounds:
    op = node.op
    if isinstance(op, Input):
        return op.bounds
    if isinstance(op, Constant):
        return int(np.min(op.data)), int(np.max(op.data))
    if isinstance(op, WrapIndex):
        return 0, op.extent - 1
    if isinstance(op, Within):
        low, high = bounds_of(node.inputs[0]) or (op.low, op.high)
        low, high = max(low, op.low), min(high, op.high)
        return (low, max(low, high)) if max(-low, high) < _SAFE else None
    if isinstance(op, Arange):
        ends = op.start, op.start + op.step * (op.count - 1)
        return min(ends), max(ends)
    if isinstance(op, View):
        inside, fill = bounds_of(node.inputs[0]), int(op.fill) if isinstance(op, Pad) else 0
        return (min(inside[0], fill), max(inside[1], fill)) if inside and limited_axes(op) else inside
    if isinstance(op, AsType) and node.inputs[0].dtype == BOOL:
        return 0, 1
    # So `range(4 * i, 4 * i + 4)` has four trips.
    if op is arithmetic.subtract and node.shape == () and (gap := affine.difference(*node.inputs)) is not None:
        return (gap, gap) if abs(gap) < _SAFE else None
    if op in (rounding.floor_divide, rounding.remainder):
        dividend, divisor = map(bounds_of, node.inputs)
        if divisor is None or divisor[0] < 1:
            return None
        if op is rounding.remainder:
            return 0, divisor[1] - 1
        quotients = [a // b for a in dividend or () for b in divisor]
        return (min(quotients), max(quotients)) if quotients else None
    if op not in _CORNERS:
        return None
    first, second = map(bounds_of, (node.inputs[-2:] * 2)[:2])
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
    shortened: lambda a, b: [min(a, b)],
    arithmetic.negative: lambda a, _: [-a],
    where: lambda a, b: [a, b],
}


def known_value(node: Node) -> int | None:
    low, high = bounds(node) or (0, 1)
    return low if low == high else None


def is_checked(shift: Node) -> bool:
    """Whether dropping this shift could hide an index that is out of range. After a long history, it is assumed."""
    history = [shift]
    for node in history:
        if len(history) > _LONGEST_HISTORY or bounds(node) is None or _may_fail(node):
            return True
        history += [operand for operand in node.inputs if operand not in history]
    return False


def stays_inside(access: Node) -> bool:
    """Whether a read or a write is in range for all that its shifts can be."""
    assert isinstance(access.op, Read | Write)
    window, shape = access.op.window, access.inputs[0].shape
    if window.limited and not window.fits(shape):
        return False
    for axis, shift in zip(window.shifted, shifts_of(access), strict=True):
        reach, limits = window.reach(axis), bounds(shift)
        if limits is None or reach.start + limits[0] < 0 or reach.stop + limits[1] > shape[axis]:
            return False
    return True


def _may_fail(node: Node) -> bool:
    if not isinstance(node.op, WrapIndex):
        return False
    limits = bounds(node.inputs[0])
    return limits is None or limits[0] < -node.op.extent or limits[1] >= node.op.extent
