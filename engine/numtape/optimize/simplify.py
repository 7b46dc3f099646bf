"""Rebuilds a graph in order, applying rewrite rules and sharing common subexpressions as it goes."""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeAlias

from numtape.errors import Provenance
from numtape.ir import Builder, Constant, Graph, Node, Op, Result, Type
from numtape.ops.arithmetic import add, subtract
from numtape.ops.elementwise import AsType, where
from numtape.ops.indexing import Read, Write, limited_axes
from numtape.ops.linear import BroadcastTo, Copy, Reshape, Transpose
from numtape.ops.loop import Loop
from numtape.optimize import algebra, constants, indices, lengths, pieces, views, windows, zeros
from numtape.optimize.loops.steady_carries import Findings, simplify_loop
from numtape.optimize.rules import Simplification

_RulesFor: TypeAlias = Callable[[Op, Type], list[Simplification]]

#: Of the rules for one op or class, the first that applies wins. Within a family they stand in order.
_RULES = indices.RULES + zeros.RULES + algebra.RULES + constants.RULES + pieces.RULES + views.RULES
_LOOP_RULES = _RULES + algebra.CONDITIONS + windows.RULES
#: The ops on floats whose rules change no derivative, not even at a singular point.
_PLAIN = (Read, Write, Reshape, Transpose, BroadcastTo, Copy, Constant, AsType)


@dataclass(eq=False)
class Probe(Provenance):
    """A site that only one node has. Passes hand a site on to whatever replaces its node, so this follows it."""

    node: Node
    #: What `simplify` made of it.
    became: Node | None = None


def simplify(graph: Graph) -> Graph:
    return _simplified(graph, lambda op, type: _RULES.for_op(op))


def simplify_for_loops(graph: Graph) -> Graph:
    """For a graph that may yet be differentiated. It also turns computed indices into slices."""

    def rules(op: Op, type: Type) -> list[Simplification]:
        is_plain = not type.is_float or isinstance(op, _PLAIN) or op in (where, add, subtract)
        return _LOOP_RULES.for_op(op) if is_plain else []

    return _simplified(graph, rules)


def _simplified(graph: Graph, rules: _RulesFor) -> Graph:
    with _Simplifier(rules) as builder:
        outputs = graph.inline(graph.inputs)
    return Graph(graph.inputs, builder.nodes, outputs)


class _Simplifier(Builder):
    """What a rule emits comes back here, so one pass reaches the fixed point."""

    def __init__(self, rules: _RulesFor, findings: Findings | None = None) -> None:
        """Only a loop's body has findings, since nothing else is gone over again."""
        super().__init__()
        self._rules, self._findings = rules, findings
        self._known: dict[tuple[Op, tuple[Node, ...]], Node] = {}
        #: What stands for each result of each loop that came in.
        self._results: dict[Node, list[Node]] = {}

    def add(self, op: Op, inputs: tuple[Node, ...]) -> Node:
        node = self._known.get((op, inputs))
        if node is None:
            node = self._known[op, inputs] = self._simplest(op, inputs)
        if isinstance(self.site, Probe):
            self.site.became = node
        return node

    def _simplest(self, op: Op, inputs: tuple[Node, ...]) -> Node:
        type = op.infer(*[operand.type for operand in inputs])
        if isinstance(op, Loop):
            original = Node(op, inputs, type)
            inner, findings = functools.partial(_Simplifier, self._rules), self._findings
            self._results[original] = simplify_loop(
                op, inputs, inner, self._append, {} if findings is None else findings
            )
            return original
        if isinstance(op, Result):
            return self._results[inputs[0]][op.number]
        for rule in lengths.RULES.for_op(op) if limited_axes(op) else self._rules(op, type):
            if (simpler := rule(op, type, *inputs)) is not None:
                return simpler
        return self._append(op, inputs, type)

    def _append(self, op: Op, inputs: tuple[Node, ...], type: Type) -> Node:
        self.nodes.append(Node(op, inputs, type, self.site))
        return self.nodes[-1]
