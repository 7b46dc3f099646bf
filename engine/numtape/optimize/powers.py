"""Many whole powers of one base, as in `x[:, None] ** np.arange(m)`, are products of a few of them."""

import functools
import operator

import numpy as np

from numtape.analysis.bounds import bounds
from numtape.ir import Constant, Graph, Node, replace_ops
from numtape.ops.arithmetic import maximum, power, subtract
from numtape.ops.elementwise import AsType, where
from numtape.ops.indexing import Read
from numtape.ops.indices import Arange
from numtape.ops.linear import Reshape, broadcast, fill_value
from numtape.ops.rounding import floor_divide
from numtape.ops.window import Window
from numtape_kernels.scalar import INT64

#: How many powers of each base pay for its tables.
_FEWEST = 4
_BASE = 8


def by_squaring(graph: Graph) -> Graph:
    return replace_ops(graph, _has_whole_exponents, _product)


def _has_whole_exponents(node: Node) -> bool:
    if node.op.name != "power" or not node.type.is_float or node.size < _FEWEST * max(node.inputs[0].size, 1):
        return False
    limits = _limits(node.inputs[1])
    return limits is not None and limits[0] >= -1 and limits[1] < _BASE**2


def _limits(y: Node) -> tuple[int, int] | None:
    """The range of a float that is plainly whole."""
    if isinstance(y.op, Constant):
        data = y.op.data
        return (int(data.min()), int(data.max())) if np.isfinite(data).all() and (data == np.rint(data)).all() else None
    if isinstance(y.op, AsType):
        return bounds(y.inputs[0])
    if isinstance(y.op, Reshape):
        return _limits(y.inputs[0])
    limits = _limits(y.inputs[0]) if y.op is subtract and fill_value(y.inputs[1]) == 1 else None  # as in a derivative
    return limits and (limits[0] - 1, limits[1] - 1)


def _product(node: Node, operands: tuple[Node, ...]) -> Node:
    """`x**(8 a + b)` from two tables. Each entry is a product of at most three powers that are rounded once."""
    (x, y), (low, high) = operands, _limits(node.inputs[1]) or (0, 0)
    n, x = AsType(INT64)(maximum(y, 0)), Reshape((*[1] * (len(node.shape) - len(x.shape)), *x.shape))(x)
    result = _looked_up(x, 1, min(high + 1, _BASE), n & (_BASE - 1))
    if high >= _BASE:
        result *= _looked_up(x, _BASE, high // _BASE + 1, floor_divide(n, _BASE))
    return broadcast(where(y < 0, 1 / x, result) if low < 0 else result, node.shape)


def _looked_up(x: Node, unit: int, count: int, digit: Node) -> Node:
    """`x ** (unit * digit)`, for digits below `count`."""
    column, digits = Reshape((*x.shape, 1))(x), Arange(0, 1, max(count, 1))()
    bits = [2**bit for bit in range(max(count - 1, 1).bit_length())]
    table = functools.reduce(operator.mul, (where((digits & bit).ne(0), power(column, unit * bit), 1) for bit in bits))
    steps = [
        step if n > 1 else (0,) * len(step) for n, step in zip(x.shape, Window.slab(table.shape).steps, strict=False)
    ]
    window = Window(np.broadcast_shapes(x.shape, digit.shape), (0,) * len(table.shape), tuple(steps), (len(x.shape),))
    return Read(window)(table, digit)
