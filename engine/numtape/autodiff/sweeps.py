"""The two sweeps over a list of nodes. A derivative that is zero is absent, and so costs nothing."""

from collections.abc import Callable, Container, Iterable, Mapping, Sequence
from typing import NamedTuple, Protocol, TypeAlias

from numtape.analysis.liveness import Liveness
from numtape.errors import Derived, place_of
from numtape.ir import INPUT, Builder, Graph, Located, Node, Op, Result, Type, emit
from numtape.ops.arithmetic import divide, multiply
from numtape.ops.correlate import Correlate
from numtape.ops.custom import Ruled
from numtape.ops.linear import Linear, StopGradient, broadcast, full, unbroadcast
from numtape.ops.links import Coefficients, linked
from numtape.ops.loop import Loop
from numtape.ops.matmul import Matmul
from numtape.ops.primitive import Contribution, Primitive
from numtape.ops.program import Program

#: The slot of a node's own result. Its operands have the slots 0, 1, ...
RESULT = -1

#: Gives the value in one slot of a node, as a node that the derivative may use.
Recall: TypeAlias = Callable[[Node, int], Node]

#: Takes away the adjoint that a value has so far, for the caller to go on adding to in place.
Total: TypeAlias = Callable[[Node], Node | None]


def itself(node: Node, slot: int) -> Node:
    """Recalls a value in the graph that computed it."""
    return node if slot == RESULT else node.inputs[slot]


class Sweep(NamedTuple):
    """What a sweep goes over."""

    nodes: Sequence[Node]
    #: The values that have derivatives.
    active: Container[Node]
    recall: Recall
    #: For a node that has the derivative of another, which comes before it, that other one.
    surrogates: Mapping[Node, Node] = {}
    #: The nodes are themselves a derivative, to be transposed. So an inactive factor is a partial, and no constant.
    is_linear: bool = False


class LoopRules(Protocol):
    """The derivatives of a loop, which are sweeps over its body in their turn."""

    def forward(self, node: Node, recall: Recall, tangents: list[Node | None]) -> list[Node | None]:
        """The tangent of each result, from that of each operand."""

    def reverse(
        self, node: Node, recall: Recall, cotangents: list[Node | None], wanted: list[bool], total: Total
    ) -> list[Node | None]:
        """A term for each operand's adjoint. One that starts from `total(operand)` includes that."""


def forward(sweep: Sweep, seeds: dict[Node, Node], loops: LoopRules | None = None) -> dict[Node, Node]:
    """Emit the tangents that follow from `seeds`, and return each node's."""
    nodes, _, recall, surrogates, _ = sweep
    tangents = dict(seeds)
    several: dict[Node, list[Node | None]] = {}
    for node in nodes:
        given = [tangents.get(operand) for operand in node.inputs]
        if node in surrogates:
            if tangent := tangents.get(surrogates[node]):
                tangents[node] = tangent
        elif isinstance(node.op, Result):
            if node.inputs[0] in several and (tangent := several[node.inputs[0]][node.op.number]):
                tangents[node] = tangent
        elif not (node.type.is_float and any(given)):
            continue
        elif isinstance(node.op, Loop):
            assert loops is not None
            with Located(node.site):  # it goes on computing the values too
                several[node] = loops.forward(node, recall, given)
        else:
            with Located(site := derived_site(node)):
                op, out, operands = _recalled(node, recall)
                if tangent := op.jvp(out, _marked(op, operands, given), given):
                    tangents[node] = broadcast(_as_result(tangent, site), node.shape)
    return tangents


def reverse(sweep: Sweep, seeds: Iterable[tuple[Node, Node]], loops: LoopRules | None = None) -> dict[Node, Node]:
    """Emit the adjoints that follow from `seeds`, and return those of the nodes' active inputs.

    Terms add up in the reverse order of the nodes.
    """
    nodes, active, recall, surrogates, is_linear = sweep
    adjoints: dict[Node, Node] = {}
    several: dict[Node, dict[int, Node]] = {}

    def contribute(node: Node, term: Contribution, site: Derived | None = None) -> None:
        total = adjoints.get(node)
        if isinstance(term, Node):
            term = unbroadcast(term, node.shape)
            adjoints[node] = _as_result(term if total is None else total + term, site)
        elif term is not None:
            adjoints[node] = _as_result(term(total), site)

    for node, seed in seeds:
        contribute(node, seed)
    for node in reversed(nodes):
        cotangent = adjoints.pop(node, None)
        if node not in active or (cotangent is None and node not in several):
            continue
        wanted = [operand in active for operand in node.inputs]
        terms: Sequence[Contribution] | None
        with Located(site := derived_site(node)):
            if cotangent is None:
                assert isinstance(node.op, Loop)
                assert loops is not None
                given = list(map(several.pop(node).get, range(node.op.carried)))
                terms = loops.reverse(node, recall, given, wanted, lambda operand: adjoints.pop(operand, None))
            elif node in surrogates:
                contribute(surrogates[node], cotangent)
                continue
            elif isinstance(node.op, Result):
                found, number = several.setdefault(node.inputs[0], {}), node.op.number
                found[number] = found[number] + cotangent if number in found else cotangent
                continue
            else:
                op, out, operands = _recalled(node, recall)
                if is_linear and op in (multiply, divide) and sum(wanted) == 1:
                    partial = 1 / operands[1] if op is divide else operands[wanted[0]]
                    terms = [linked(cotangent, partial) if want else None for want in wanted]
                else:
                    terms = op.vjp(out, operands if is_linear else _marked(op, operands, wanted), cotangent, wanted)
                if terms is None:
                    terms = _transposed_jvp(op, out, operands, cotangent, wanted, loops)
            for operand, term in zip(node.inputs, terms, strict=True):
                contribute(operand, term, site)
    return adjoints


def depending_on(nodes: Iterable[Node], sources: Iterable[Node]) -> dict[Node, None]:
    """The sources, and the floating-point nodes that a change in them can reach."""
    active = dict.fromkeys(sources)
    for node in nodes:
        if node.type.is_float and not isinstance(node.op, StopGradient) and any(x in active for x in node.inputs):
            active[node] = None
    return active


def derived_site(node: Node) -> Derived | None:
    """The site for what the rule of `node` writes. A node that has none is part of another's rule."""
    site = node.site
    if isinstance(site, Derived):
        return Derived(site.place, site.name, site.order + 1)
    return None if site is None else Derived(place_of(site), node.op.name)


def _as_result(node: Node, site: Derived | None) -> Node:
    """Mark `node` as what a rule arrived at, unless the rule only handed it on."""
    if site is not None and node.site is site:
        node.site = Derived(site.place, site.name, site.order, "result")
    return node


def _recalled(node: Node, recall: Recall) -> tuple[Primitive, Node, list[Node]]:
    assert isinstance(node.op, Primitive)
    return node.op, recall(node, RESULT), [recall(node, slot) for slot in range(len(node.inputs))]


def _marked(op: Primitive, operands: list[Node], moving: Sequence[object]) -> list[Node]:
    if not isinstance(op, Matmul | Correlate):
        return operands
    return [x if moves else Coefficients()(x) for x, moves in zip(operands, moving, strict=True)]


def _transposed_jvp(
    op: Primitive, out: Node, operands: list[Node], cotangent: Node, wanted: list[bool], loops: LoopRules | None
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
        if node in linear:
            continue
        if any(x in linear for x in node.inputs):  # it asks whether a tangent moves, and any may
            emitted[node] = full(node.type, True)
        else:
            emitted[node] = emit(node.op, *(emitted.get(x, x) for x in node.inputs))

    def recall(node: Node, slot: int) -> Node:
        value = itself(node, slot)
        return emitted.get(value, value)

    adjoints = reverse(Sweep(draft.nodes, linear, recall, is_linear=True), [(result, cotangent)], loops)
    return [None if tangent is None else adjoints.get(tangent) for tangent in tangents]


# Which values an op's derivatives read, found by tracing its rules. The tape keeps only those.


def residual_slots(op: Op, types: Sequence[Type], active: Sequence[bool]) -> tuple[int, ...]:
    """The slots that either sweep may recall when the `active` operands have derivatives."""
    if isinstance(op, Loop | Program | Result):
        return () if isinstance(op, Result) else tuple(range(len(types)))
    if isinstance(op, Ruled):  # a user's rule is not traced until it is needed
        return (*range(len(types)), RESULT)
    if isinstance(op, Linear):
        return tuple(slot for slot, type in enumerate(types) if not type.is_float)
    operands = tuple(Node(INPUT, (), type) for type in types)
    node = Node(op, operands, op.infer(*types))
    tangents = {x: Node(INPUT, (), x.type) for x, is_active in zip(operands, active, strict=True) if is_active}
    sweep = Sweep([node], {node, *tangents}, itself)
    with Builder() as builder:
        derivatives = [forward(sweep, tangents).get(node)]
        derivatives += reverse(sweep, [(node, Node(INPUT, (), node.type))]).values()
    outputs = [derivative for derivative in derivatives if derivative is not None]
    needed = Liveness(Graph((), builder.nodes, outputs), outputs).live
    return tuple(slot for slot, value in [*enumerate(operands), (RESULT, node)] if value in needed)
