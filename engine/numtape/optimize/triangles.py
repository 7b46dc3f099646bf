"""Skips the part of a large product that a fixed mask discards, or has made zero, as `np.tril` does.

Only a derivative's product skips zeros. In the user's own, a zero times an infinity must give NumPy's NaN.
"""

import functools

import numpy as np

from numtape.analysis.flows import ancestors
from numtape.errors import Derived
from numtape.ir import Array, Constant, Graph, Node, Rewriter
from numtape.ops.elementwise import AsType, Elementwise, where
from numtape.ops.indices import Arange
from numtape.ops.linalg.matrices import transpose
from numtape.ops.linalg.structured import Strip, in_strips, is_worth_cutting, strips_of
from numtape.ops.linear import View
from numtape.optimize.symmetry import Operand, large_products, users_in
from numtape.optimize.zeros import is_zero

#: Strips must leave no more than this share of the work.
_MOST_LEFT = 0.75


def without_masked_parts(graph: Graph) -> Graph:
    products = large_products(graph)
    users, masks = users_in(graph) if products else {}, _Masks(graph)
    plans = {x: plan for x, (a, b) in products.items() if (plan := _best_plan(x, a, b, users[x], masks))}
    if not plans:
        return graph
    rewriter = Rewriter(graph)

    def rule(node: Node, operands: tuple[Node, ...]) -> Node | None:
        if node not in plans:
            return None
        (a, b), (strips, is_flipped) = products[node], plans[node]
        if is_flipped:
            return transpose(in_strips(b.flipped().value(rewriter), a.flipped().value(rewriter), strips))
        return in_strips(a.value(rewriter), b.value(rewriter), strips)

    return rewriter.run(rule)


class _Masks:
    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        self._values: dict[Node, Array | None] = {}

    def _value(self, mask: Node) -> Array | None:
        """None unless it follows from constants and positions alone."""
        needed = ancestors([mask], bool)
        if not all(
            isinstance(x.op, Constant | Arange | Elementwise | AsType | View) and not x.op.may_raise for x in needed
        ):
            return None
        with np.errstate(all="ignore"):
            return Graph([], [node for node in self._graph.nodes if node in needed], [mask]).evaluate([])[0]

    def chosen(self, choice: Node, position: int) -> Array | None:
        """Where a `where` takes its operand at this position. Here and below, None may be anywhere."""
        if (condition := choice.inputs[0]) not in self._values:
            self._values[condition] = self._value(condition)
        mask = self._values[condition]
        return None if mask is None else np.broadcast_to(mask if position == 1 else ~mask, choice.shape)

    def nonzero(self, operand: Operand) -> Array | None:
        node, masks = operand.matrix, []
        while node.op is where and node.shape == operand.matrix.shape and any(map(is_zero, node.inputs[1:])):
            position = 1 if is_zero(node.inputs[2]) else 2
            if (mask := self.chosen(node, position)) is not None:
                masks.append(mask.T if operand.is_flipped else mask)
            node = node.inputs[position]
        return functools.reduce(np.logical_and, masks) if masks else None

    def needed(self, node: Node, users: list[Node | None], is_flipped: bool) -> Array | None:
        match users:
            case [Node() as user] if user.op is where and user.shape == node.shape:
                mask = self.chosen(user, user.inputs.index(node))
                return mask.T if is_flipped and mask is not None else mask
        return None


def _best_plan(
    node: Node, a: Operand, b: Operand, users: list[Node | None], masks: _Masks
) -> tuple[list[Strip], bool] | None:
    """The strips of the product or, if the flag says so, of its transpose."""
    (rows, columns), terms = node.shape, a.matrix.size // node.shape[0]
    plans = []
    for is_flipped, height, width, right in ((False, rows, columns, b), (True, columns, rows, a.flipped())):
        if is_worth_cutting(width, min(height, terms)):
            needed = masks.needed(node, users, is_flipped)
            nonzero = masks.nonzero(right) if isinstance(node.site, Derived) else None
            strips = [Strip(x, _span(needed, x, height), _span(nonzero, x, terms)) for x in strips_of(width)]
            plans.append((strips, is_flipped))

    def work(plan: tuple[list[Strip], bool]) -> int:
        return sum(len(x.columns) * len(x.rows) * len(x.terms) for x in plan[0])

    best = min(plans, key=work, default=None)
    return best if best and work(best) <= _MOST_LEFT * node.size * terms else None


def _span(mask: Array | None, columns: range, height: int) -> range:
    """The rows from the first to the last that has a true element in these columns."""
    if mask is None:
        return range(height)
    (found,) = mask[:, columns.start : columns.stop].any(1).nonzero()
    return range(int(found[0]), int(found[-1]) + 1) if len(found) else range(0)
