"""Follows the vertices through a graph, its loops, and the rules that users have written."""

import functools
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from itertools import compress
from typing import NamedTuple, TypeAlias

import numpy as np
from scipy.sparse import coo_array, csr_array, vstack

from numtape.analysis.sparsity import windows  # noqa: F401 (importing it registers its rules)
from numtape.analysis.sparsity.choices import Choices, among, certain, evaluated, whatever_the_data
from numtape.analysis.sparsity.dependencies import Dependencies, Vertices
from numtape.analysis.sparsity.relevance import Relevance
from numtape.analysis.sparsity.rules import Value, dependence, vertices_of
from numtape.ir import UNBOUNDED, Array, Graph, Node, Result
from numtape.ir.collector import collector_paused
from numtape.ops.correlate import Correlate
from numtape.ops.custom import Custom
from numtape.ops.indexing import Read
from numtape.ops.loop import Loop
from numtape.ops.primitive import expand_all
from numtape.ops.program import Program

#: The work, in edges, after which no loop is followed trip by trip any further. It grows with what a pattern can save,
#: which is the sweeps of a dense Jacobian.
_LEAST_BUDGET, _BUDGET_PER_SWEEP = 2**23, 2**13
#: The edges that take as long as one op.
_STEP_WORK = 4
#: A loop whose trips all have one pattern has as a rule reached all that it can after so many.
_MOST_EQUAL_TRIPS = 256

_NOTHING = Value()

#: For some inputs, what gives their data.
Known: TypeAlias = Mapping[Node, Callable[[], Array]]
#: A node, or a loop with the number of one of its results.
_Name: TypeAlias = Node | tuple[Node, int]


def patterns(graph: Graph, varying: Sequence[bool], known: Known | None = None) -> list[csr_array]:
    """For each output, a boolean matrix with a row for each element, and a column for each of the `varying` inputs'.

    It is true wherever the derivative may be other than zero. The data of a `known` input counts as a constant, and is
    asked for only if it matters.
    """
    return _patterns(graph, list(compress(graph.inputs, varying)), known or {}, is_rule=False)


@collector_paused()
def _patterns(graph: Graph, varying: Sequence[Node], known: Known, *, is_rule: bool) -> list[csr_array]:
    graph = expand_all(graph, (Program, Correlate))
    relevance = Relevance(graph, varying, known, is_rule=is_rule)
    sweeps = min(sum(x.size for x in nodes) for nodes in (graph.outputs, varying))
    walk = _Walk(relevance, _LEAST_BUDGET + _BUDGET_PER_SWEEP * sweeps)
    columns = {x: walk.dependencies.new(x.shape) for x in varying}
    inputs = _flat(list(columns.values()))
    data = {x: certain(known[x]()) for x in graph.inputs if x in known and x in relevance.steering}
    with np.errstate(all="ignore"):
        outputs = walk.run(graph, [walk.value(x, columns.get(x), data.get(x)) for x in graph.inputs])
    matrix = walk.dependencies.paths(_flat(list(map(vertices_of, outputs, graph.outputs))), inputs)
    ends = np.cumsum([x.size for x in graph.outputs], dtype=int)
    return [matrix[end - x.size : end] for x, end in zip(graph.outputs, ends, strict=True)]


def _flat(arrays: list[Vertices]) -> Vertices:
    return np.concatenate([np.zeros(0, int), *arrays], axis=None)


class _Step(NamedTuple):
    node: Node
    #: None unless the node is active.
    rule: Callable[..., Vertices] | None
    operands: Sequence[_Name]
    passing: Sequence[bool]
    #: The operands that it may hand on, or write, although they are used again.
    shared: list[_Name]


class _Walk:
    """Vertices that are writable have no other user, so a write in a loop need not copy its array."""

    def __init__(self, relevance: Relevance, budget: int) -> None:
        self.dependencies, self._relevance, self._budget = Dependencies(), relevance, budget
        self._plans: dict[Graph, list[_Step]] = {}
        self._rules: dict[Node, coo_array] = {}
        self._whatever_the_data = functools.cache(whatever_the_data)

    def value(self, node: Node, vertices: Vertices | None, choices: Choices) -> Value:
        """With just the parts that the node needs."""
        if node not in self._relevance.steering:
            choices = None
        elif choices is None:
            choices = self._whatever_the_data(node)
        return Value(vertices_of(Value(vertices), node) if node in self._relevance.active else None, choices)

    def run(self, graph: Graph, inputs: Sequence[Value]) -> list[Value]:
        if graph not in self._plans:
            self._plans[graph] = self._plan(graph)
        plan, steering, unknown = self._plans[graph], self._relevance.steering, self._relevance.unknown
        self._budget -= _STEP_WORK * (len(plan) + 1)
        values: dict[_Name, Value] = dict(zip(graph.inputs, inputs, strict=True))
        for node, rule, names, passing, shared in plan:
            op, operands = node.op, [values.get(x, _NOTHING) for x in names]
            if shared:
                _share([values.get(x, _NOTHING) for x in shared])
            if isinstance(op, Loop):
                values |= {(node, number): x for number, x in enumerate(self._loop(op, operands))}
            elif isinstance(op, Result):
                values[node] = self.value(node, *operands[0])
            else:
                given = (x if passes else Value(None, x.choices) for x, passes in zip(operands, passing, strict=True))
                vertices = None if rule is None else rule(op, self.dependencies, node, *given)
                is_evaluated = node in steering and node not in unknown
                choices = evaluated(node, [x.choices for x in operands]) if is_evaluated else None
                values[node] = self.value(node, vertices, choices)
        outputs = [values.get(x, _NOTHING) for x in graph.outputs]
        return outputs if len(set(graph.outputs)) == len(outputs) else _share(outputs)

    def _plan(self, graph: Graph) -> list[_Step]:
        active, steering = self._relevance.active, self._relevance.steering
        steps, used = [], set[_Name](graph.outputs)
        for node in reversed(graph.nodes):
            op = node.op
            if any(x in active or x in steering for x in (op.carries if isinstance(op, Loop) else [node])):
                rule = self._custom if isinstance(op, Custom) else dependence.dispatch(type(op))
                names: Sequence[_Name] = [(node.inputs[0], op.number)] if isinstance(op, Result) else node.inputs
                # A read makes vertices of its own.
                shared = [] if isinstance(op, Read) else [x for x, n in Counter(names).items() if x in used or n > 1]
                steps.append(
                    _Step(node, rule if node in active else None, names, self._relevance.passing(node), shared)
                )
                used.update(names)
        return steps[::-1]

    # Loops

    def _loop(self, loop: Loop, operands: list[Value]) -> list[Value]:
        trips, invariants = operands[0].choices, _share(operands[1 + loop.carried :])
        state = self._carried(loop, operands[1:])
        fewest, most = (0, UNBOUNDED) if trips is None else (int(trips.min()), int(trips.max()))
        most = most if loop.most_trips is None else min(most, loop.most_trips)
        is_worth_following = self._is_worth_following(loop, most)
        exits = None  # whatever it may have ended with so far
        for counter in range(most):
            may_have_ended = counter >= fewest
            is_hopeless = (may_have_ended and most >= UNBOUNDED) or self.dependencies.edges > self._budget
            if is_hopeless or (counter and not is_worth_following):
                state = self._after_any_trips(loop, state, invariants)
                break
            if may_have_ended:
                exits = self._either(loop, exits, _share(state))
            outputs = self.run(loop.region, [Value(None, certain(np.int64(counter))), *state, *invariants])
            state = self._carried(loop, outputs)
            if loop.stops_early:
                goes_on = (False, True) if outputs[-1].choices is None else outputs[-1].choices
                if not any(goes_on):
                    break
                fewest = fewest if all(goes_on) else 0
        return self._either(loop, exits, state)

    def _is_worth_following(self, loop: Loop, most: int) -> bool:
        """Whether taking it trip by trip can tell more than `_after_any_trips`."""
        if any(x in self._relevance.steering for x in (loop.counter, *loop.carries)):
            return True
        # No path needs to pass through an element twice.
        return most <= min(sum(x.size for x in loop.carries if x in self._relevance.active), _MOST_EQUAL_TRIPS)

    def _after_any_trips(self, loop: Loop, state: list[Value], invariants: list[Value]) -> list[Value]:
        """Takes one trip whose results are also its own inputs, and whose counter is unknown."""
        self.dependencies.has_cycles = True
        new = [_NOTHING if x.vertices is None else Value(self.dependencies.new(x.vertices.shape)) for x in state]
        carries = _share(self._carried(loop, new))
        outputs = self.run(loop.region, [self.value(loop.counter, None, None), *carries, *invariants])
        for carry, first, following in zip(carries, state, self._carried(loop, outputs), strict=True):
            if carry.vertices is not None:
                self.dependencies.add(carry.vertices, first.vertices)
                self.dependencies.add(carry.vertices, following.vertices)
        return carries

    def _carried(self, loop: Loop, values: list[Value]) -> list[Value]:
        """The first of the values, as its carries."""
        return [self.value(carry, *x) for carry, x in zip(loop.carries, values, strict=False)]

    def _either(self, loop: Loop, first: list[Value] | None, second: list[Value]) -> list[Value]:
        if first is None:
            return second
        merged = [
            Value(
                None if a.vertices is None else self.dependencies.either(a.vertices, b.vertices),
                among(a.choices, b.choices),
            )
            for a, b in zip(first, second, strict=True)
        ]
        return self._carried(loop, merged)

    # Custom derivatives

    def _custom(self, op: Custom, graph: Dependencies, node: Node, *operands: Value) -> Vertices:
        """The pattern is that of the rule, as a function of its seeds."""
        moving = [x.vertices is not None for x in operands]
        if moving[0]:  # the value moves only inside another rule
            return operands[0].vertices
        if node not in self._rules:
            rule, seeds = op.rule(op.mode, moving), sum(moving) if op.mode == "forward" else 1
            blocks = _patterns(rule, rule.inputs[-seeds:], {}, is_rule=True)
            self._rules[node] = (blocks[0] if op.mode == "forward" else vstack(blocks).T).tocoo()
        result, (rows, columns) = graph.new(node.shape), self._rules[node].coords
        graph.add(result.ravel()[rows], _flat([x.vertices for x in compress(operands, moving)])[columns])
        return result


def _share(values: list[Value]) -> list[Value]:
    for value in values:
        if isinstance(value.vertices, np.ndarray):
            value.vertices.flags.writeable = False
    return values
