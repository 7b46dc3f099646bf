"""The two sweeps over a list of nodes. A derivative that is zero is absent, and so costs nothing."""

from collections.abc import Callable, Container, Iterable, Sequence
from typing import TypeAlias

from numtape.ir import INPUT, Builder, Node, emit
from numtape.ops.linear import broadcast, unbroadcast
from numtape.ops.primitive import Contribution, Primitive

#: The slot of a node's own result. Its operands have the slots 0, 1, ...
RESULT = -1

#: Gives the value in one slot of a node, as a node that the derivative may use.
Recall: TypeAlias = Callable[[Node, int], Node]


def _itself(node: Node, slot: int) -> Node:
    return node if slot == RESULT else node.inputs[slot]


def forward(nodes: Iterable[Node], seeds: dict[Node, Node], recall: Recall = _itself) -> dict[Node, Node]:
    """Emit the tangents that follow from `seeds`, and return each node's."""
    tangents = dict(seeds)
    for node in nodes:
        given = [tangents.get(operand) for operand in node.inputs]
        if node.type.is_float and any(tangent is not None for tangent in given):
            op, out, operands = _recalled(node, recall)
            if (tangent := op.jvp(out, operands, given)) is not None:
                tangents[node] = broadcast(tangent, node.shape)
    return tangents


def reverse(
    nodes: Sequence[Node],
    seeds: Iterable[tuple[Node, Node]],
    active: Container[Node],
    recall: Recall = _itself,
) -> dict[Node, Node]:
    """Emit the adjoints that follow from `seeds`, and return those of the nodes' `active` inputs.

    Terms add up in the reverse order of the nodes.
    """
    adjoints: dict[Node, Node] = {}

    def contribute(node: Node, term: Contribution) -> None:
        total = adjoints.get(node)
        if isinstance(term, Node):
            term = unbroadcast(term, node.shape)
            adjoints[node] = term if total is None else total + term
        elif term is not None:
            adjoints[node] = term(total)

    for node, seed in seeds:
        contribute(node, seed)
    for node in reversed(nodes):
        if (cotangent := adjoints.pop(node, None)) is None:
            continue
        op, out, operands = _recalled(node, recall)
        wanted = [operand in active for operand in node.inputs]
        terms = op.vjp(out, operands, cotangent, wanted)
        if terms is None:
            terms = _transposed_jvp(op, out, operands, cotangent, wanted)
        for operand, term in zip(node.inputs, terms, strict=True):
            contribute(operand, term)
    return adjoints


def depending_on(nodes: Iterable[Node], sources: Iterable[Node]) -> dict[Node, None]:
    """The sources, and the floating-point nodes that a change in them can reach."""
    active = dict.fromkeys(sources)
    for node in nodes:
        if node.type.is_float and any(operand in active for operand in node.inputs):
            active[node] = None
    return active


def _recalled(node: Node, recall: Recall) -> tuple[Primitive, Node, list[Node]]:
    assert isinstance(node.op, Primitive)
    return node.op, recall(node, RESULT), [recall(node, slot) for slot in range(len(node.inputs))]


def _transposed_jvp(
    op: Primitive, out: Node, operands: list[Node], cotangent: Node, wanted: list[bool]
) -> list[Node | None]:
    """A JVP is linear in its tangents, so its own reverse sweep never needs their values."""
    tangents = [Node(INPUT, (), x.type) if want else None for x, want in zip(operands, wanted, strict=True)]
    with Builder() as draft:
        result = op.jvp(out, operands, tangents)
        if result is None:
            return [None] * len(operands)
        result = broadcast(result, out.shape)
    linear = depending_on(draft.nodes, [tangent for tangent in tangents if tangent is not None])
    emitted: dict[Node, Node] = {}
    for node in draft.nodes:
        if node not in linear:
            emitted[node] = emit(node.op, *(emitted.get(x, x) for x in node.inputs))

    def recall(node: Node, slot: int) -> Node:
        value = _itself(node, slot)
        return emitted.get(value, value)

    adjoints = reverse(draft.nodes, [(result, cotangent)], linear, recall)
    return [None if tangent is None else adjoints.get(tangent) for tangent in tangents]
