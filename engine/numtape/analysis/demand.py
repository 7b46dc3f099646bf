"""How much of each value is read: along each axis all of it, or only what comes before a run-time length.

This looks back from the ops that take lengths. Where it finds none, the padding is computed too: slow, but right.
"""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import TypeAlias

from numtape.analysis.flows import flood
from numtape.errors import NeedsPython
from numtape.ir import INPUT, Graph, Node, Op, Result, Shape
from numtape.ops.elementwise import AsType, Elementwise
from numtape.ops.erasure.sized import AtLengths
from numtape.ops.indexing import Concatenate, Read, Write, limited_axes, own_lengths
from numtape.ops.indices import Within, WrapIndex
from numtape.ops.linear import BroadcastTo, Identity, Reduction, Reshape, Transpose, fill_value, reshaped_groups
from numtape.ops.loop import Loop
from numtape.ops.matmul import Matmul
from numtape.ops.padding import Cut, Pad, Trim, shortened
from numtape.ops.require import Require
from numtape_kernels.nest import Combine, identity

#: By axis. One that is absent is read to its end.
Lengths: TypeAlias = dict[int, Node]

_BROADCASTING = (Elementwise, AsType, Identity, BroadcastTo, Require, WrapIndex, Within)


def takes_lengths(op: Op) -> bool:
    return isinstance(op, AtLengths) or bool(limited_axes(op))


def lengths_of(node: Node) -> Sequence[Node]:
    """The operands that are run-time lengths."""
    return node.inputs[len(node.op.types) :] if isinstance(node.op, AtLengths) else list(own_lengths(node).values())


def checked_lengths(node: Node) -> Lengths:
    """For an op that may raise, the lengths beyond which it checks nothing."""
    if isinstance(node.op, AtLengths):
        return node.op.lengths(node.inputs)[-1]
    cuts = [x for x in node.inputs if isinstance(x.op, Cut) and isinstance(node.op, _BROADCASTING)]
    return dict(
        sorted({k + len(node.shape) - len(x.shape): n for x in cuts for k, n in own_lengths(x).items()}.items())
    )


class Demand:
    """That of one graph or body. A length is named by the outermost node that has its value."""

    def __init__(
        self, graph: Graph, outputs: Sequence[Lengths | None] | None = None, outside: Mapping[Node, Node] = {}
    ) -> None:
        """What is read of its `outputs` is by default all. None is nothing. `outside` has each invariant's value."""
        self._graph, self._outside = graph, outside
        #: For each value that is read at all.
        self._read: dict[Node, Lengths] = {}
        self._bodies: dict[Node, Demand] = {}
        #: The lengths at which some op stops, although an operand of it that varies along them is computed further.
        self.exceeded: dict[Node, None] = {}
        #: For each reduction and product, the lengths of its terms. For each write, those of its window.
        self.terms: dict[Node, Lengths] = {}
        #: For each loop, what is read of each carry's next value.
        self.carried: dict[Node, list[Lengths | None]] = {}
        if outputs is None and not any(takes_lengths(node.op) for node in graph.walk()):
            return
        self._position = {node: position for position, node in enumerate(graph.nodes)}
        self._results: dict[tuple[Node, int], Lengths] = {}
        for node, lengths in zip(graph.outputs, outputs or [{}] * len(graph.outputs), strict=True):
            self._ask(node, lengths or {})
        for node in reversed(graph.nodes):
            if node in self._read:
                for operand, lengths in zip(node.inputs, self._of_operands(node), strict=True):
                    self._ask(operand, lengths)

    def body(self, loop: Node) -> "Demand":
        assert loop.op.region is not None
        return self._bodies.get(loop) or Demand(Graph((), (), ()))

    def read(self, node: Node) -> Lengths:
        return self._read.get(node, {})

    def own(self, node: Node) -> Lengths:
        """The lengths that it takes as operands, for its window or else its result."""
        given = node.op.lengths(node.inputs)[-1] if isinstance(node.op, AtLengths) else own_lengths(node)
        return self._named(given)

    def computed(self, node: Node) -> Lengths:
        """How much of a value must be computed."""
        return self.read(node) | (self.own(node) if isinstance(node.op, Trim | AtLengths) else {})

    def hides_padding(self, node: Node) -> bool:
        """For a `pad`, a `trim` or a read: whether nothing reads beyond its own lengths."""
        return self.own(node).items() <= self.read(node).items()

    def lengths(self) -> dict[Node, None]:
        """All that it mentions, in its bodies too."""
        mentions = [*self._read.values(), *self.terms.values(), *map(self.own, self._read)]
        mentions += [self._named(x) for n in self._read if isinstance(n.op, AtLengths) for x in n.op.lengths(n.inputs)]
        found = {length: None for lengths in mentions for length in lengths.values()}
        return found | {length: None for body in self._bodies.values() for length in body.lengths()}

    def name(self, length: Node) -> Node:
        return self._outside.get(length, length)

    def _named(self, lengths: Lengths) -> Lengths:
        return {axis: self.name(length) for axis, length in lengths.items()}

    def _ask(self, node: Node, lengths: Lengths) -> None:
        """A length that is computed after the value comes too late to be of use."""
        before = self._position.get(node.inputs[0] if isinstance(node.op, Result) else node, math.inf)
        usable = {axis: length for axis, length in lengths.items() if self._position.get(length, -1) < before}
        known = self._read.get(node)
        self._read[node] = common = _common(known, usable)
        if fill_value(node) is None:
            self.exceeded |= {n: None for x in (known or {}, lengths) for axis, n in x.items() if axis not in common}

    def _of_operands(self, node: Node) -> list[Lengths]:
        op, operands, wanted = node.op, node.inputs, self._read[node]
        found: Iterable[Lengths] = []
        if isinstance(op, Cut):
            found = [wanted | self.own(node)]
        elif isinstance(op, _BROADCASTING):
            found = [_broadcast(wanted, node.shape, x.shape) for x in operands]
        elif isinstance(op, Transpose):
            found = [{op.axes[axis]: length for axis, length in wanted.items()}]
        elif isinstance(op, Reshape) and wanted:
            kept = [(a[0], b[0]) for a, b in reshaped_groups(node.shape, operands[0].shape) if len(a) == len(b) == 1]
            found = [{source: wanted[axis] for axis, source in kept if axis in wanted}]
        elif isinstance(op, Concatenate):
            found = [{axis: length for axis, length in wanted.items() if axis != op.axis}] * len(operands)
        elif isinstance(op, Read):
            source = {axis: wanted[k] for k, axis in op.window.whole_axes(operands[0].shape).items() if k in wanted}
            found = [source, *(_broadcast(wanted | self.own(node), node.shape, x.shape) for x in operands[1:])]
        elif isinstance(op, Write):
            whole = {k: wanted[axis] for k, axis in op.window.whole_axes(node.shape).items() if axis in wanted}
            self.terms[node] = whole | self.own(node)
            window = {k: self.name(n.inputs[0]) if n.op is shortened else n for k, n in self.terms[node].items()}
            found = [wanted, *(_broadcast(window, op.window.shape, x.shape) for x in operands[1:])]
        elif isinstance(op, Reduction):
            found = [self._of_terms(node, op)]
        elif isinstance(op, Matmul):
            found = self._of_factors(node, op)
        elif isinstance(op, AtLengths):
            found = map(self._named, op.lengths(operands)[:-1])
        elif isinstance(op, Result):
            self._results[operands[0], op.number] = _common(self._results.get((operands[0], op.number)), wanted)
        elif isinstance(op, Loop):
            found = self._of_loop(node, op)
        found = list(found)
        return found + [{}] * (len(operands) - len(found))

    def _neutral_beyond(self, x: Node, combine: Combine) -> Lengths:
        """The lengths beyond which a value changes nothing in such a reduction."""
        fill = x.op.fill if isinstance(x.op, Pad) else 0 if isinstance(x.op, Read) else None
        return self.own(x) if fill == identity(combine, x.dtype) else {}

    def _of_terms(self, node: Node, op: Reduction) -> Lengths:
        (x,) = node.inputs
        kept = [axis for axis in range(len(x.shape)) if axis not in op.axes]
        lengths = {axis: n for axis, n in self._neutral_beyond(x, op.combine).items() if axis in op.axes}
        self.terms[node] = lengths | {kept[axis]: length for axis, length in self._read[node].items()}
        return self.terms[node]

    def _of_factors(self, node: Node, op: Matmul) -> list[Lengths]:
        terms = op.left, op.right
        zeros = {
            term[k]: n
            for term, x in zip(terms, node.inputs, strict=True)
            for k, n in self._neutral_beyond(x, "add").items()
        }
        letters = {x: zeros[x] for x in op.summed if x in zeros} | {
            op.result[k]: n for k, n in self._read[node].items()
        }

        def along(term: str) -> Lengths:
            return {axis: letters[letter] for axis, letter in enumerate(term) if letter in letters}

        self.terms[node] = along(op.result + op.summed)
        return list(map(along, terms))

    def _of_loop(self, node: Node, loop: Loop) -> list[Lengths]:
        """A carry's next value is read by what reads the result, and by the next iteration."""
        given = dict(zip(loop.invariants, map(self.name, node.inputs[1 + loop.carried :]), strict=True))
        inside = {*loop.region.inputs, *loop.region.nodes}
        results = [self._results.get((node, number)) for number in range(loop.carried)]
        is_once = loop.most_trips == 1
        following: list[Lengths | None] = results if is_once else [lengths or {} for lengths in results]

        def entering(body: Demand, x: Node) -> Lengths | None:
            return {k: n for k, n in body._read[x].items() if n not in inside} if x in body._read else None

        while True:
            body = Demand(loop.region, [*following, *[{}] * loop.stops_early], given)
            starts = [_either(lengths, entering(body, x)) for lengths, x in zip(following, loop.carries, strict=True)]
            if is_once or starts == following:
                break
            following = starts
        self._bodies[node], self.carried[node] = body, following
        return [{}, *(lengths or {} for lengths in starts), *(entering(body, x) or {} for x in loop.invariants)]


def _common(known: Lengths | None, lengths: Lengths) -> Lengths:
    return lengths if known is None else {axis: n for axis, n in known.items() if lengths.get(axis) is n}


def _either(a: Lengths | None, b: Lengths | None) -> Lengths | None:
    return a if b is None else _common(a, b)


def _broadcast(lengths: Lengths, shape: Shape, source: Shape) -> Lengths:
    shift = len(shape) - len(source)
    return {axis - shift: n for axis, n in lengths.items() if axis >= shift and source[axis - shift] != 1}


def follows_data(length: Node, counter: Node | None) -> bool:
    """Whether a length in a body comes from an array, a carry or an integer without limits, as a group's or a window's
    does. It may then be far below its bound.

    One that follows from the counter and other lengths is likely to be a good part of it. The count of a mask is as
    short as the mask is.
    """

    def sources(node: Node) -> Iterable[Node]:
        if isinstance(node.op, Reduction):
            return own_lengths(node.inputs[0]).values()
        return () if isinstance(node.op, Read) else node.inputs

    def is_data(x: Node) -> bool:
        is_capped = isinstance(x.op, Require) and x.op.error is NeedsPython  # its only bound is the one for all lengths
        is_given = counter is not None and x is not counter and x.op == INPUT
        return isinstance(x.op, Read | Result) or is_capped or is_given

    return any(map(is_data, flood([length], sources)))
