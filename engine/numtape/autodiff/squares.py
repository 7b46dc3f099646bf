"""Differentiates the square of a root, an absolute value or a length as the smooth function that it is.

At zero the chain rule fails for `sqrt(v)**2` and `norm(r)**2`, since it passes through a point with no slope. So such
a root gets a *shadow*: its square, made from its operands. The shadow follows it through indexing, writes and scaling.
Where a root is zero, a product of it with itself takes its derivative from the shadow. Values do not change.
"""

import operator
from collections.abc import Callable, Container, Iterator, Sequence
from functools import reduce
from typing import NamedTuple

from numtape.analysis.flows import flood
from numtape.autodiff.sweeps import RESULT, Recall, Sweep, depending_on, derived_site, itself, residual_slots
from numtape.ir import INPUT, Builder, Located, Node, constant, emit
from numtape.ops.arithmetic import absolute, add, divide, multiply, negative, power, sqrt, square, subtract
from numtape.ops.custom import Ruled
from numtape.ops.elementwise import AsType, where
from numtape.ops.guards import differs, speculative
from numtape.ops.indexing import Concatenate, Read, Update
from numtape.ops.kinks import is_origin
from numtape.ops.length import Length, hypot, root, root_at_origin
from numtape.ops.linear import BroadcastTo, Copy, Reshape, Sum, Transpose, broadcast, full, zeros
from numtape.ops.logic import greater_equal
from numtape.ops.loop import Loop
from numtape.ops.matmul import Matmul
from numtape.ops.padding import Cut, Pad
from numtape.ops.rounding import floor
from numtape_kernels.scalar import BOOL

_LENGTHS = (absolute, hypot)
_ROOTS = (sqrt, root, Length())
_SCALINGS = (multiply, divide, negative)
_MOVES = (AsType, BroadcastTo, Concatenate, Copy, Cut, Read, Reshape, Transpose, Update)

#: How many ops back a factor or a product is looked for, and how many ops of two computations are compared.
_DEPTH = 10
_MOST_COMPARED = 64


def with_squares(nodes: Sequence[Node], active: Container[Node], recall: Recall, earlier: Recall) -> Sweep:
    """A sweep over `nodes` that has the shadows in it. It asks `earlier` for values out of turn, all at once."""
    if not any(node.op in _LENGTHS or node.op in _ROOTS for node in nodes):
        return Sweep(nodes, active, recall)
    squares, swept, surrogates = _Squares(nodes, active), [], {}
    for node in nodes:
        if node in squares.rooted or any(x in squares.rooted for x in node.inputs):
            with Builder() as draft, Located(node.site):
                if surrogate := squares.restated(node):
                    surrogates[node] = surrogate
            swept += draft.nodes
        swept.append(node)
    if not surrogates:
        return Sweep(nodes, active, recall)

    real = dict.fromkeys(nodes)
    drafted = [node for node in swept if node not in real]
    values = {leaf: value(earlier) for leaf, value in squares.leaves.items()}
    for node in drafted:
        with Located(derived_site(node)):
            values[node] = emit(node.op, *map(values.__getitem__, node.inputs))
    moving = depending_on(drafted, [leaf for leaf in squares.leaves if leaf in active])
    moving |= dict.fromkeys(x for node in nodes for x in (node, *node.inputs) if x in active)

    def recall_either(node: Node, slot: int) -> Node:
        return recall(node, slot) if node in real else values[itself(node, slot)]

    return Sweep(swept, moving, recall_either, surrogates)


def _rarely(condition: Node, smooth: Node, usual: Node) -> Node:
    return where(speculative(condition, constant(False, BOOL)), smooth, usual)


class _Shadow(NamedTuple):
    #: Where the value comes from a root of zero. Elsewhere the square may be anything.
    is_zero: Node
    square: Node


class _Scaled(NamedTuple):
    """A value as some scalings of another. Each step is a node, and the slot of what it scales."""

    base: Node
    steps: tuple[tuple[Node, int], ...] = ()


class _Squares:
    """It drafts nodes whose operands are other drafts, or `leaves`: values that the tape has kept anyway."""

    def __init__(self, nodes: Sequence[Node], active: Container[Node]) -> None:
        self._active = active
        self._position = {node: position for position, node in enumerate(nodes)}
        self._shadows: dict[Node, _Shadow] = {}
        self.leaves: dict[Node, Callable[[Recall], Node]] = {}
        #: The values that can have a shadow.
        self.rooted: dict[Node, None] = {}
        for node in nodes:
            if node in active and (node.op in _LENGTHS or node.op in _ROOTS or self._follows_root(node)):
                self.rooted[node] = None

    def _follows_root(self, node: Node) -> bool:
        if node.op in _SCALINGS:
            return bool(self._scaled_slots(node))
        if isinstance(node.op, Update) and node.inputs[0] in self._active and node.inputs[0] not in self.rooted:
            return False  # the state of a loop would get a whole new shadow for each element written
        return (node.op is where or isinstance(node.op, _MOVES)) and any(x in self.rooted for x in node.inputs)

    def _scaled_slots(self, node: Node) -> list[int]:
        operands = node.inputs[:1] if node.op is divide else node.inputs
        return [slot for slot, x in enumerate(operands) if x in self.rooted] if node.op in _SCALINGS else []

    def restated(self, node: Node) -> Node | None:
        """The draft whose derivative `node` is to have, if it is a square."""
        op, operands = node.op, node.inputs
        if op is square:
            return self._squared(node, 0)
        if op in _LENGTHS:
            return self._length_of_products(node)
        if op is sqrt and (at := self._is_double_zero(operands[0], _DEPTH)):
            return _rarely(at, root_at_origin(self._radicand(node)), sqrt(self._radicand(node)))
        if op == Length() and operands[1] in self.rooted:
            return root(self._radicand(node))  # lengths of zero have no slope, and would seem to stand still
        if op is power and operands[0] in self.rooted and operands[1] not in self._active:
            return self._power(node)
        if not all(x in self.rooted for x in operands):
            return None
        if op is multiply:
            return self._product(node)
        if isinstance(op, Matmul) and op.left == op.right and (product := self._product(node)):
            summed = Sum(tuple(axis for axis, letter in enumerate(op.left) if letter in op.summed))(product)
            kept = [letter for letter in op.left if letter in op.result]
            return Transpose(tuple(map(kept.index, op.result)))(summed)
        return None

    def _squared(self, node: Node, slot: int) -> Node:
        """The square of an operand."""
        operand = node.inputs[slot]
        if operand not in self.rooted:
            return square(self._operand(node, slot))
        shadow = self._shadow(operand)
        if operand.op in _LENGTHS:  # this form is as accurate everywhere, and faster
            return shadow.square
        return _rarely(*shadow, square(self._operand(node, slot)))

    def _power(self, node: Node) -> Node:
        shadow, base, exponent = self._shadow(node.inputs[0]), self._operand(node, 0), self._operand(node, 1)
        squares = floor(0.5 * exponent)
        rest = exponent - 2 * squares
        smooth = power(shadow.square, squares) * power(where(rest.eq(0), 1, base), rest)
        return _rarely(shadow.is_zero & greater_equal(exponent, 2), smooth, power(base, exponent))

    def _product(self, node: Node) -> Node | None:
        pairs = [(a, b) for a in self._unscaled(node.inputs[0]) for b in self._unscaled(node.inputs[1])]
        for a, b in sorted(pairs, key=lambda pair: pair[0].base is not pair[1].base):
            if (matches := self._matching_ops(a.base, b.base)) is None:
                continue
            is_zero, smooth = self._shadow(a.base)
            for step, slot in (*a.steps, *b.steps):
                smooth = step.op(*(smooth if k == slot else self._operand(step, k) for k in range(len(step.inputs))))
            for first, second in matches:
                is_zero &= ~self._differ(first, second)
            return _rarely(is_zero, smooth, self._operand(node, 0) * self._operand(node, 1))
        return None

    def _length_of_products(self, node: Node) -> Node | None:
        """`abs(z * z)` is smooth too, but a slope of 0 would hide the curvature of its operand. This gives it NaN."""
        flags = [self._is_double_zero(x, _DEPTH) for x in node.inputs]
        if not all(flags):
            return None
        sides = [self._operand(node, slot) for slot in range(len(flags))]
        at = reduce(operator.and_, filter(None, flags))
        return where(at, square(root(reduce(operator.add, sides))), node.op(*sides))

    def _is_double_zero(self, node: Node, depth: int) -> Node | None:
        """Where a value is a sum of products of two zeros. None if it is no sum of products."""
        op, moving = node.op, [x for x in node.inputs if x in self._active]
        if node not in self._position or not moving or depth == 0:
            return None
        if op is square or (op is multiply and len(moving) == 2):
            return is_origin([self._kept(node, slot) for slot in range(len(moving))])
        if op in (negative, multiply) or (op in (add, subtract) and len(moving) == 2):
            flags = [flag for x in moving if (flag := self._is_double_zero(x, depth - 1))]
            return broadcast(reduce(operator.and_, flags), node.shape) if len(flags) == len(moving) else None
        if isinstance(op, Sum):
            flag = self._is_double_zero(moving[0], depth - 1)
            return flag and ~op(~flag)
        if not isinstance(op, BroadcastTo | Concatenate | Copy | Cut | Read | Reshape | Transpose):
            return None
        op = Pad(op.axes, fill=True) if isinstance(op, Pad) else op  # its zeros count for nothing
        flags = [
            flag
            for slot, x in enumerate(node.inputs)
            if (flag := self._is_double_zero(x, depth - 1) if x.type.is_float else self._kept(node, slot))
        ]
        return op(*flags) if len(flags) == len(node.inputs) else None

    def _unscaled(self, node: Node) -> Iterator[_Scaled]:
        found = [_Scaled(node)]
        for scaled in found:
            yield scaled
            if len(found) <= _DEPTH:
                base, steps = scaled
                found += [_Scaled(base.inputs[slot], ((base, slot), *steps)) for slot in self._scaled_slots(base)]

    def _matching_ops(self, a: Node, b: Node) -> list[tuple[Node, Node]] | None:
        """If two values come from the same ones by the same ops, the pairs of those ops. Their constants may differ."""
        pairs: dict[tuple[Node, Node], None] = {}
        pending = [(a, b)]
        while pending:
            x, y = pair = pending.pop()
            if x is y or pair in pairs or not (x in self._active or y in self._active):
                continue
            is_alike = x in self._position and y in self._position and x in self._active and y in self._active
            if not is_alike or x.op != y.op or isinstance(x.op, Loop | Ruled) or len(pairs) == _MOST_COMPARED:
                return None
            if [operand.type for operand in x.inputs] != [operand.type for operand in y.inputs]:
                return None
            pairs[pair] = None
            pending += zip(x.inputs, y.inputs, strict=True)
        return list(pairs)

    def _differ(self, a: Node, b: Node) -> Node:
        """Whether the derivatives of two such ops read any different values. The tape has no others to compare."""
        slots = residual_slots(a.op, [x.type for x in a.inputs], [x in self._active for x in a.inputs])
        found = [differs(self._kept(a, slot), self._kept(b, slot)) for slot in slots]
        return reduce(operator.or_, (Sum(tuple(range(len(x.shape))))(x) for x in found), constant(False, BOOL))

    def _kept(self, node: Node, slot: int) -> Node:
        """A value that the tape has kept for `node`, without its derivative."""
        leaf = Node(INPUT, (), itself(node, slot).type)
        self.leaves[leaf] = lambda recall: recall(node, slot)
        return leaf

    def _operand(self, node: Node, slot: int) -> Node:
        """The same with its derivative."""
        if (operand := node.inputs[slot]) not in self._active:
            return self._kept(node, slot)
        self.leaves[operand] = lambda recall: recall(node, slot)
        return operand

    def _radicand(self, node: Node) -> Node:
        """The operand of a root, which the tape has not kept."""
        self.leaves.setdefault(node.inputs[0], lambda recall: square(recall(node, RESULT)))
        return node.inputs[0]

    def _shadow(self, node: Node) -> _Shadow:
        def sources(x: Node) -> list[Node]:
            operands = x.inputs[:1] if x.op is divide else x.inputs
            return [] if x.op in _ROOTS else [y for y in operands if y in self.rooted and y not in self._shadows]

        missing = {} if node in self._shadows else flood([node], sources)
        for x in sorted(missing, key=self._position.__getitem__):
            self._shadows[x] = _Shadow(*(broadcast(part, x.shape) for part in self._parts(x)))
        return self._shadows[node]

    def _parts(self, node: Node) -> tuple[Node, Node]:
        op = node.op
        if op in _LENGTHS:
            sides = [self._operand(node, slot) for slot in range(len(node.inputs))]
            return is_origin(sides), reduce(operator.add, (self._squared(node, k) for k in range(len(sides))))
        if op in _ROOTS:
            return self._kept(node, RESULT).eq(0), self._radicand(node)
        if op in _SCALINGS:
            return self._scaled_parts(node)
        operands = [self._moved(node, slot) for slot in range(len(node.inputs))]
        flags, squares = zip(*operands, strict=True)
        return flags[0] if isinstance(op, AsType) else op(*flags), op(*squares)

    def _moved(self, node: Node, slot: int) -> tuple[Node, Node]:
        """What an op that only moves elements takes for one operand, to move both parts of a shadow."""
        operand = node.inputs[slot]
        if not operand.type.is_float:
            index = self._kept(node, slot)
            return index, index
        return self._shadows.get(operand) or (full(operand.type._replace(dtype=BOOL), False), zeros(operand.type))

    def _scaled_parts(self, node: Node) -> tuple[Node, Node]:
        slots = self._scaled_slots(node)
        shadows = [self._shadows[node.inputs[slot]] for slot in slots]
        if node.op is negative:
            return shadows[0]
        if len(slots) == 1:
            by = self._operand(node, 1 - slots[0])
            return shadows[0].is_zero, node.op(node.op(shadows[0].square, by), by)
        return shadows[0].is_zero | shadows[1].is_zero, self._squared(node, 0) * self._squared(node, 1)
