"""Brings a loop's body into the form that is best to reverse."""

from collections.abc import Hashable

from numtape.analysis.affine import fingerprint
from numtape.ir import Graph, Located, Node, Result, Rewriter
from numtape.ops import arithmetic
from numtape.ops.indexing import AddAt, Read, Update
from numtape.ops.loop import Loop


def prepared(region: Graph) -> Graph:
    """A copy in which every result of a loop has one node, used or not, so that any can be logged."""
    rewriter = Rewriter(region)
    results: dict[Node, list[Node]] = {}
    reads: dict[Hashable, Node] = {}

    def prepare(node: Node, operands: tuple[Node, ...]) -> Node | None:
        op = node.op
        if isinstance(op, Loop):
            results[node] = op.pick(loop := op(*operands))
            return loop
        if isinstance(op, Result):
            return results[node.inputs[0]][op.number]
        if (place := _place(node)) and (first := reads.setdefault(place, node)) is not node:
            return rewriter.new[first]  # so its adjoints add up in a register, and reach memory once
        if isinstance(op, Update) and (term := _increment(node)) is not None:
            term, value = rewriter.new[term], node.inputs[1]
            with Located(value.site):
                term = -term if value.op is arithmetic.subtract else term
            return AddAt(op.window)(operands[0], term, *operands[2:])
        return None

    return rewriter.run(prepare)


def _place(node: Node) -> Hashable:
    """Equal for two reads of the same elements at computed positions. None for any other node."""
    if not isinstance(node.op, Read) or not node.inputs[1:] or any(shift.size > 1 for shift in node.inputs[1:]):
        return None
    return node.op.window, node.inputs[0], *map(fingerprint, node.inputs[1:])


def _increment(update: Node) -> Node | None:
    """The `t` of `a[i] = a[i] + t` or `a[i] - t`. As an `add_at`, its adjoint leaves the element alone."""
    assert isinstance(update.op, Update)
    (base, value, *shifts), window = update.inputs, update.op.window
    is_sum = value.type.is_float and value.op in (arithmetic.add, arithmetic.subtract)
    if not is_sum or window.may_repeat or any(shift.size > 1 for shift in shifts):
        return None
    old, term = value.inputs
    is_same = old.op == Read(window) and old.inputs[0] is base
    return term if is_same and list(map(fingerprint, old.inputs[1:])) == list(map(fingerprint, shifts)) else None
