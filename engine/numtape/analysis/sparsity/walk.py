"""Follows the vertices through a graph, its loops, and the rules that users have written."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from itertools import compress
from typing import NamedTuple, TypeAlias

import numpy as np
from scipy.sparse import coo_array, csr_array, vstack

from numtape.analysis.sparsity import windows  # noqa: F401 (importing it registers its rules)
from numtape.analysis.sparsity.choices import Choices, among, anything, evaluated
from numtape.analysis.sparsity.dependencies import Dependencies, Vertices
from numtape.analysis.sparsity.relevance import Relevance
from numtape.analysis.sparsity.rules import Value, dependence, vertices_of
from numtape.ir import Array, Graph, Node, Result, replace_ops
from numtape.ir.collector import collector_paused
from numtape.ops.correlate import Correlate
from numtape.ops.custom import Custom
from numtape.ops.indexing import Read
from numtape.ops.loop import Loop
from numtape.ops.primitive import Expandable
from numtape.ops.program import Program

#: After so many ops or edges, which take some seconds, no loop is followed trip by trip any further.
_MOST_STEPS, _MOST_EDGES = 2**22, 2**25
#: A loop whose trips all have one pattern has as a rule reached all that it can after so many.
_MOST_EQUAL_TRIPS = 256

_NOTHING = Value()

#: A node, or a loop with the number of one of its results.
_Name: TypeAlias = Node | tuple[Node, int]


def patterns(
    graph: Graph, varying: Sequence[bool], known: Mapping[Node, Callable[[], Array]] | None = None
) -> list[csr_array]:
    """For each output, a boolean matrix with a row for each element, and a column for each of the `varying` inputs'.

    It is true wherever the derivative may be other than zero. The data of a `known` input counts as a constant, and is
    asked for only if it matters.
    """
    return _patterns(graph, varying, known or {}, is_rule=False)


@collector_paused()
def _patterns(
    graph: Graph, varying: Sequence[bool], known: Mapping[Node, Callable[[], Array]], *, is_rule: bool
) -> list[csr_array]:
    while (inlined := replace_ops(graph, lambda x: isinstance(x.op, Program | Correlate), _expansion)) is not graph:
        graph = inlined
    walk = _Walk(Relevance(graph, compress(graph.inputs, varying), known, is_rule=is_rule))
    found = walk.dependencies
    columns = {x: found.new(x.shape) for x in compress(graph.inputs, varying)}
    inputs = _flat(list(columns.values()))
    data = {x: [known[x]()] for x in graph.inputs if x in known and x in walk.relevance.steering}
    with np.errstate(all="ignore"):
        outputs = walk.run(graph, [Value(columns.get(x), data.get(x) or walk.unknown(x)) for x in graph.inputs])
    matrix = found.paths(_flat(list(map(vertices_of, outputs, graph.outputs))), inputs)
    ends = np.cumsum([x.size for x in graph.outputs], dtype=int)
    return [matrix[end - x.size : end] for x, end in zip(graph.outputs, ends, strict=True)]


def _expansion(node: Node, operands: tuple[Node, ...]) -> Node:
    assert isinstance(node.op, Expandable)
    return node.op.expand(*operands)


def _flat(arrays: list[Vertices]) -> Vertices:
    return np.concatenate([np.zeros(0, int), *arrays], axis=None)


class _Step(NamedTuple):
    node: Node
    #: None unless the node is active.
    rule: Callable[..., Vertices] | None
    passing: Sequence[bool]
    operands: Sequence[_Name]
    #: Those that it may hand on, or write, and that are used again.
    shared: list[_Name]


class _Walk:
    def __init__(self, relevance: Relevance) -> None:
        self.relevance, self.dependencies = relevance, Dependencies()
        self._plans: dict[Graph, list[_Step]] = {}
        self._rules: dict[Node, coo_array] = {}
        self._steps = 0

    def unknown(self, node: Node) -> Choices:
        return anything(node) if node in self.relevance.steering else None

    def run(self, graph: Graph, inputs: Sequence[Value]) -> list[Value]:
        """Vertices that are writable have no other user, so that a write in a loop need not copy them."""
        if graph not in self._plans:
            self._plans[graph] = self._plan(graph)
        plan, steering, unknown = self._plans[graph], self.relevance.steering, self.relevance.unknown
        self._steps += len(plan) + 1
        values: dict[_Name, Value] = dict(zip(graph.inputs, inputs, strict=True))
        for node, rule, passing, names, shared in plan:
            op, operands = node.op, [values.get(x, _NOTHING) for x in names]
            if shared:
                _share([values.get(x, _NOTHING) for x in shared])
            if isinstance(op, Loop):
                values |= {(node, number): x for number, x in enumerate(self._loop(op, operands))}
            elif isinstance(op, Result):
                values[node] = operands[0]
            else:
                vertices = choices = None
                if rule is not None:
                    given = (
                        x if passes else Value(None, x.choices) for x, passes in zip(operands, passing, strict=True)
                    )
                    vertices = rule(op, self.dependencies, node, *given)
                if node in steering:
                    choices = anything(node) if node in unknown else evaluated(node, [x.choices for x in operands])
                values[node] = Value(vertices, choices)
        _share([values.get(x, _NOTHING) for x in graph.outputs if graph.outputs.count(x) > 1])
        return [values.get(x, _NOTHING) for x in graph.outputs]

    def _plan(self, graph: Graph) -> list[_Step]:
        active, steering = self.relevance.active, self.relevance.steering
        steps, used = [], set[_Name](graph.outputs)
        for node in reversed(graph.nodes):
            results = node.op.carries if isinstance(node.op, Loop) else [node]
            if any(x in active or x in steering for x in results):
                rule = self._custom if isinstance(node.op, Custom) else dependence.dispatch(type(node.op))
                names: Sequence[_Name] = node.inputs
                if isinstance(node.op, Result):
                    names = [(node.inputs[0], node.op.number)]
                passing = self.relevance.passing(node)
                shared = [x for x, count in Counter(names).items() if x in used or count > 1]
                steps.append(
                    _Step(
                        node,
                        rule if node in active else None,
                        passing,
                        names,
                        [] if isinstance(node.op, Read) else shared,
                    )
                )
                used.update(names)
        return steps[::-1]

    # Loops

    def _loop(self, loop: Loop, operands: list[Value]) -> list[Value]:
        """Follows it trip by trip while that can tell more than `_any_trips` would."""
        trips, invariants = operands[0].choices, operands[1 + loop.carried :]
        _share(invariants)
        state = self._as_carried(loop, operands[1 : 1 + loop.carried])
        fewest, most = (int(min(trips)), int(max(trips))) if trips else (0, loop.most_trips)
        followed, exits = self._trips_to_follow(loop, most), None
        for counter in range(followed + 1):
            if counter == most or (most is not None and most < 0):
                break
            if counter == followed or self._steps > _MOST_STEPS or self.dependencies.edges > _MOST_EDGES:
                state = self._any_trips(loop, state, invariants)
                break
            if counter >= fewest:
                exits = self._merged(loop, exits, _share(state))
            outputs = self.run(loop.region, [Value(None, [np.int64(counter)]), *state, *invariants])
            state = self._as_carried(loop, outputs[: loop.carried])
            if loop.stops_early:
                goes_on = outputs[-1].choices or (False, True)
                if not any(goes_on):
                    break
                fewest = fewest if all(goes_on) else 0
        return self._merged(loop, exits, state)

    def _trips_to_follow(self, loop: Loop, most: int | None) -> int:
        if most is None:
            return 1
        if any(x in self.relevance.steering for x in (loop.counter, *loop.carries)):
            return max(most, 0)
        # No path needs to pass through an element twice.
        width = sum(x.size for x in loop.carries if x in self.relevance.active)
        return max(most, 0) if most <= min(width, _MOST_EQUAL_TRIPS) else 1

    def _any_trips(self, loop: Loop, state: list[Value], invariants: list[Value]) -> list[Value]:
        """The state after any number of trips: one trip, whose results are also its own inputs."""
        found = self.dependencies
        found.has_cycles = True
        carries = [
            Value(None if x.vertices is None else found.new(x.vertices.shape), self.unknown(carry))
            for x, carry in zip(state, loop.carries, strict=True)
        ]
        outputs = self.run(loop.region, [_NOTHING, *_share(carries), *invariants])
        for carry, first, following in zip(
            carries, state, self._as_carried(loop, outputs[: loop.carried]), strict=True
        ):
            if carry.vertices is not None:
                found.add(carry.vertices, first.vertices)
                found.add(carry.vertices, following.vertices)
        return carries

    def _as_carried(self, loop: Loop, values: list[Value]) -> list[Value]:
        active, steering = self.relevance.active, self.relevance.steering
        return [
            Value(
                vertices_of(x, carry) if carry in active else None,
                x.choices or self.unknown(carry) if carry in steering else None,
            )
            for x, carry in zip(values, loop.carries, strict=True)
        ]

    def _merged(self, loop: Loop, first: list[Value] | None, second: list[Value]) -> list[Value]:
        """A state that is either of two."""
        if first is None:
            return second
        return [
            Value(
                None if a.vertices is None else self.dependencies.either(a.vertices, b.vertices),
                a.choices and among(carry, a.choices, b.choices),
            )
            for a, b, carry in zip(first, second, loop.carries, strict=True)
        ]

    # Custom derivatives

    def _custom(self, op: Custom, found: Dependencies, node: Node, *operands: Value) -> Vertices:
        """The pattern is that of the rule, as a function of its seeds."""
        moving = [x.vertices is not None for x in operands]
        if moving[0]:  # as it is only inside another rule
            return operands[0].vertices
        if node not in self._rules:
            rule, seeds = op.rule(op.mode, moving), sum(moving) if op.mode == "forward" else 1
            blocks = _patterns(rule, [False] * (len(rule.inputs) - seeds) + [True] * seeds, {}, is_rule=True)
            self._rules[node] = (blocks[0] if op.mode == "forward" else vstack(blocks).T).tocoo()
        result, (rows, columns) = found.new(node.shape), self._rules[node].coords
        found.add(result.ravel()[rows], _flat([x.vertices for x in compress(operands, moving)])[columns])
        return result


def _share(values: list[Value]) -> list[Value]:
    for value in values:
        if isinstance(value.vertices, np.ndarray):
            value.vertices.flags.writeable = False
    return values
