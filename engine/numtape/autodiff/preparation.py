"""Brings a loop's body into the form that is best to reverse."""

from collections.abc import Hashable

from numtape.analysis.affine import fingerprint
from numtape.ir import Builder, Graph, Node, Result, emit
from numtape.ops import arithmetic
from numtape.ops.indexing import AddAt, Read, Update
from numtape.ops.loop import Loop


def prepared(region: Graph) -> Graph:
    """A copy in which every result of a loop has one node, used or not, so that any can be logged."""
    new = {node: node for node in region.inputs}
    results: dict[Node, list[Node]] = {}
    reads: dict[Hashable, Node] = {}
    with Builder() as builder:
        for node in region.nodes:
            if isinstance(node.op, Result):
                new[node] = results[node.inputs[0]][node.op.number]
            elif (place := _place(node)) and (first := reads.setdefault(place, node)) is not node:
                new[node] = new[first]  # so its adjoints add up in a register, and reach memory once
            elif isinstance(node.op, Update) and (term := _increment(node)) is not None:
                base, value, *shifts = node.inputs
                is_negated = value.op is arithmetic.subtract
                term = emit(arithmetic.negative, new[term], site=value.site) if is_negated else new[term]
                new[node] = emit(AddAt(node.op.window), new[base], term, *map(new.__getitem__, shifts), site=node.site)
            else:
                new[node] = emit(node.op, *[new[operand] for operand in node.inputs], site=node.site)
            if isinstance(node.op, Loop):
                results[node] = node.op.pick(new[node])
    return Graph(region.inputs, builder.nodes, [new[node] for node in region.outputs])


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
