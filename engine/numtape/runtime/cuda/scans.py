"""Cumulative ops as trees, where the CPU has a loop: O(n) work in O(log n) steps, each of them parallel.

Neighbours are joined in pairs, the pairs are scanned, and the elements between them follow from those. The
steps are ordinary ops, so they fuse, and the scan of rows that fit a block is one kernel.
"""

from collections.abc import Callable, Sequence
from typing import TypeAlias

from numtape.ir import Graph, Node, Op, Type, replace_ops
from numtape.ops.cumulative import Accumulate, Cumsum, Recurrence, absorbing
from numtape.ops.elementwise import where
from numtape.ops.indexing import Read, Update
from numtape.ops.linear import Reshape, zeros
from numtape.ops.loop import Blank
from numtape.ops.prod import Prod
from numtape.ops.window import Window

#: Joins two runs of elements, each summed up by some values, the first of which is the result so far.
Join: TypeAlias = Callable[[Sequence[Node], Sequence[Node]], Sequence[Node]]

_ASSOCIATIVE = (
    *("add", "multiply", "maximum", "minimum", "fmax", "fmin", "logaddexp", "logaddexp2"),
    *("bitwise_and", "bitwise_or", "bitwise_xor"),
)


def with_parallel_scans(graph: Graph) -> Graph:
    return replace_ops(graph, _has_tree, lambda node, operands: _as_tree(node.op, operands))


def _has_tree(node: Node) -> bool:
    op = node.op
    is_scan = type(op) in (Cumsum, Recurrence, Prod) or (type(op) is Accumulate and op.combine.name in _ASSOCIATIVE)
    return is_scan and node.inputs[0].size > 0


def _as_tree(op: Op, operands: Sequence[Node]) -> Node:
    if isinstance(op, Accumulate):
        return _scan(lambda a, b: _accumulated(op, a, b), operands)[0]
    shape = operands[0].shape
    if isinstance(op, Prod):
        (running,) = _scan(lambda a, b: [a[0] * b[0]], operands)
        return Reshape(shape[:-1])(Read(_columns(shape, shape[-1] - 1, 1))(running))
    assert isinstance(op, Cumsum | Recurrence)
    backwards = Read(_columns(shape, shape[-1] - 1, shape[-1], -1))
    if op.reverse:
        operands = [backwards(x) for x in operands]
        if isinstance(op, Recurrence):  # each term now has the link that came with the one before
            earlier, later = (_columns(shape, start, shape[-1] - 1) for start in (0, 1))
            operands[1] = Update(later)(zeros(operands[1].type), Read(earlier)(operands[1]))
    result = _scan(_linked if isinstance(op, Recurrence) else lambda a, b: [a[0] + b[0]], operands)[0]
    return backwards(result) if op.reverse else result


def _linked(a: Sequence[Node], b: Sequence[Node]) -> list[Node]:
    return [b[0] + absorbing(b[1], a[0]), absorbing(a[1], b[1])]


def _accumulated(op: Accumulate, a: Sequence[Node], b: Sequence[Node]) -> list[Node]:
    joined = op.combine(a[0], b[0])
    return [where(b[1], b[0], joined), a[1] | b[1]] if b[1:] else [joined]


def _scan(join: Join, values: Sequence[Node]) -> Sequence[Node]:
    shape = values[0].shape
    length = shape[-1]
    if length == 1:
        return values

    def read(nodes: Sequence[Node], start: int, count: int, step: int = 2) -> list[Node]:
        return [Read(_columns(shape, start, count, step))(x) for x in nodes]

    odd = _scan(join, join(read(values, 0, length // 2), read(values, 1, length // 2)))
    pieces = [(0, read(values, 0, 1)), (1, odd)]
    if count := (length - 1) // 2:
        pieces.append((2, join(read(odd, 0, count, 1), read(values, 2, count))))
    results = [Blank(Type(shape, x.dtype))() for x in values]
    for start, piece in pieces:
        update = Update(_columns(shape, start, piece[0].shape[-1], 2))
        results = list(map(update, results, piece))
    return results


def _columns(shape: tuple[int, ...], start: int, count: int, step: int = 1) -> Window:
    slab = Window.slab((*shape[:-1], count), (*[0] * (len(shape) - 1), start))
    return slab._replace(steps=(*slab.steps[:-1], tuple(step * n for n in slab.steps[-1])))
