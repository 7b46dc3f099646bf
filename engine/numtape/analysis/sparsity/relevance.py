"""Which nodes of a graph matter to its pattern."""

import functools
from collections.abc import Container, Iterable, Sequence
from itertools import compress

from numtape.analysis.flows import flood, sources_of, users_in
from numtape.analysis.sparsity.choices import whatever_the_data
from numtape.ir import INPUT, UNBOUNDED, Builder, Constant, Graph, Input, Node, Op, Result, Type
from numtape.ops.custom import Callback, Custom, Ruled
from numtape.ops.elementwise import Elementwise
from numtape.ops.indexing import Concatenate, Update
from numtape.ops.linear import StopGradient, View
from numtape.ops.loop import Loop
from numtape.ops.matmul import Matmul


class Relevance:
    def __init__(self, graph: Graph, varying: Iterable[Node], known: Container[Node], *, is_rule: bool) -> None:
        """A graph that `is_rule` computes a derivative itself, so it is its values that are followed."""
        self._is_rule = is_rule
        self._loops = {node: node.op for node in graph.walk() if isinstance(node.op, Loop)}
        #: A counter is known at each trip, even if the number of trips is not.
        self._counters = {loop.counter for loop in self._loops.values()}
        #: The nodes between a varying input and an output.
        self.active = self._active(graph, varying)
        #: Those that only a run could tell.
        self.unknown = self._unknown(graph, known)
        #: Those whose values decide where the elements of the active ones go.
        self.steering = self._steering(graph)

    def _active(self, graph: Graph, varying: Iterable[Node]) -> dict[Node, None]:
        passed = {node: set(compress(node.inputs, self.passing(node))) for node in graph.walk()}
        users = users_in(graph, lambda source, user: isinstance(user.op, Input | Result) or source in passed[user])
        sources, varies = sources_of(users), flood(varying, users.__getitem__).__contains__
        return flood(filter(varies, graph.outputs), lambda node: filter(varies, sources[node]))

    def _unknown(self, graph: Graph, known: Container[Node]) -> dict[Node, None]:
        """It does not spread from a condition or an index, whose range is known."""
        users = users_in(graph, lambda _, user: user not in self._counters)
        starts = [*(x for x in graph.inputs if x not in known), *filter(_is_opaque, graph.walk())]
        return flood(starts, lambda node: users[node] if whatever_the_data(node) is None else ())

    def _steering(self, graph: Graph) -> dict[Node, None]:
        sources = sources_of(users_in(graph, lambda _, user: user not in self.unknown and user not in self._counters))
        wanted = [x for node in self.active for x in _steering_operands(node)]
        for node, loop in self._loops.items():
            exits = [node.inputs[0], *loop.region.outputs[loop.carried :]]
            for carry in loop.carries:
                if carry in self.active:
                    wanted += exits
                elif carry not in self.unknown:
                    sources[carry] += exits
        return flood(wanted, sources.__getitem__)

    def passing(self, node: Node) -> Sequence[bool]:
        """For each operand, whether a change in it may pass into the result."""
        op, floats = node.op, [x.type.is_float and node.type.is_float for x in node.inputs]
        if self._is_rule:
            return [floats[0], *[False] * len(floats[1:])] if isinstance(op, Custom) else floats
        if isinstance(op, Elementwise) and any(floats):
            return _partials(op, tuple(Type((), x.dtype) for x in node.inputs))
        return op.moving(floats) if isinstance(op, Ruled) else [x and not isinstance(op, StopGradient) for x in floats]


@functools.cache
def _partials(op: Op, types: tuple[Type, ...]) -> list[bool]:
    """Whether the op has a partial derivative in each operand, as `floor` has not."""
    assert isinstance(op, Elementwise)
    operands = [Node(INPUT, (), type) for type in types]
    with Builder():
        out = op(*operands)
        alone = ([x if x is moving else None for x in operands] for moving in operands)
        return [
            x.type.is_float and op.jvp(out, operands, given) is not None
            for x, given in zip(operands, alone, strict=True)
        ]


def _is_opaque(node: Node) -> bool:
    """NumPy may round a float otherwise than compiled code, and then decide otherwise. So floats are only moved."""
    is_computed = node.type.is_float and not isinstance(node.op, Constant | View | Concatenate | Update | Result)
    return is_computed or isinstance(node.op, Callback | Custom) or UNBOUNDED in node.shape


def _steering_operands(node: Node) -> Iterable[Node]:
    return node.inputs if isinstance(node.op, Matmul) else (x for x in node.inputs if not x.type.is_float)
