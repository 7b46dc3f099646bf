"""The batching rule of each family of ops."""

import string
from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import compress

import numpy as np

from numtape.batching.lanes import Lanes, Value, batched
from numtape.batching.windows import is_padded_read
from numtape.ir import INPUT, Array, Builder, Graph, Node, Op, Type
from numtape.ops.arithmetic import minimum, power
from numtape.ops.correlate import Correlate
from numtape.ops.cumulative import Sequential
from numtape.ops.custom import Callback, Custom, Mode, Rule
from numtape.ops.elementwise import AsType, Elementwise, where
from numtape.ops.extrema import Max
from numtape.ops.indexing import Concatenate, own_lengths
from numtape.ops.indices import TruePositions, Within, WrapIndex
from numtape.ops.length import Length
from numtape.ops.linalg import Cholesky, Slogdet, Solve
from numtape.ops.linalg.sparse import SparseSolve
from numtape.ops.linear import BroadcastTo, Identity, Perturbation, Reduction, Reshape, Sum, Transpose, broadcast, zeros
from numtape.ops.loop import Reserve
from numtape.ops.matmul import Matmul
from numtape.ops.primitive import Library
from numtape.ops.program import Program, Sealed
from numtape.ops.require import Require, Severed
from numtape.ops.running_extremum import RunningExtremum


@batched.register(Elementwise | AsType | Identity | Perturbation | Severed)
def _elementwise(op: Op, lanes: Lanes, node: Node, *operands: Value) -> Node:
    if op is power and not node.type.is_float:  # it refuses a negative exponent
        operands = tuple(map(lanes.zeroed, operands))
    return op(*(operand.aligned(node.shape) for operand in operands))


@batched.register
def _within(op: Within, lanes: Lanes, node: Node, x: Value) -> Node:
    return x.node  # a lane that has finished keeps no promise


@batched.register
def _true_positions(op: TruePositions, lanes: Lanes, node: Node, found: Value, mask: Value) -> Node:
    return lanes.each(found)


@batched.register
def _reshape(op: Reshape, lanes: Lanes, node: Node, x: Value) -> Node:
    return Reshape(lanes.shape(op.shape))(x.node)


@batched.register
def _broadcast(op: BroadcastTo, lanes: Lanes, node: Node, x: Value) -> Node:
    return broadcast(x.aligned(op.shape), lanes.shape(op.shape))


@batched.register
def _transpose(op: Transpose, lanes: Lanes, node: Node, x: Value) -> Node:
    return Transpose((0, *(axis + 1 for axis in op.axes)))(x.node)


@batched.register
def _reduction(op: Reduction, lanes: Lanes, node: Node, x: Value) -> Node:
    return replace(op, axes=tuple(axis + 1 for axis in op.axes))(x.node)  # type: ignore[type-var]


@batched.register
def _running_extremum(op: RunningExtremum, lanes: Lanes, node: Node, first: Value, x: Value) -> Node:
    reduction = replace(op.reduction, axes=tuple(axis + 1 for axis in op.reduction.axes))
    return RunningExtremum(reduction)(lanes.each(first), lanes.each(x))


@batched.register
def _concatenate(op: Concatenate, lanes: Lanes, node: Node, *pieces: Value) -> Node:
    return Concatenate(op.axis + 1)(*map(lanes.each, pieces))


@batched.register
def _matmul(op: Matmul, lanes: Lanes, node: Node, left: Value, right: Value) -> Node:
    if (masked := _masked_columns(op, lanes, node, left, right)) is not None:
        return masked
    lane = next(letter for letter in reversed(string.ascii_letters) if letter not in op.left + op.right)
    product = Matmul(lane * left.is_batched + op.left, lane * right.is_batched + op.right, lane + op.result)
    return product(lanes.zeroed(left).node, lanes.zeroed(right).node)


def masked_letters(product: Node, position: int) -> dict[str, int]:
    """If this factor is some leading columns of a matrix, the letters that have run-time lengths, and their bounds."""
    op, factor = product.op, product.inputs[position]
    if not (isinstance(op, Matmul) and is_padded_read(factor)):
        return {}
    terms = op.left, op.right
    letters = {terms[position][axis]: factor.shape[axis] for axis in own_lengths(factor)}
    are_free = [x for x in op.result if x in letters and x not in terms[1 - position]] == list(letters)
    return letters if are_free else {}


def _masked_columns(op: Matmul, lanes: Lanes, node: Node, *factors: Value) -> Node | None:
    """Lanes that take different columns of one matrix share one product with all of it."""
    for position, (factor, term) in enumerate(zip(factors, (op.left, op.right), strict=True)):
        if not (lanes.are_iterations and factor.is_batched and (letters := masked_letters(node, position))):
            continue
        if factor.node.op is not where or len(factor.node.inputs[1].shape) > len(term):
            continue
        mask, matrix, _ = factor.node.inputs
        # A column that no lane takes may hold anything. Where the other factor is infinite, zeros still give NaN.
        used = where(Sum((0,))(mask), matrix, 0)
        column = zeros(Type(tuple(1 if x in letters else n for x, n in zip(term, used.shape, strict=True)), used.dtype))
        pair = [Value(lanes.each(factors[1 - position]), True)] * 2
        products = []
        for shared in (used, column):
            pair[position] = Value(shared, False)
            products.append(_matmul(op, lanes, node, *pair))
        return where(Reshape((lanes.size, *(letters.get(x, 1) for x in op.result)))(mask), *products)
    return None


@batched.register
def _wrap_index(op: WrapIndex, lanes: Lanes, node: Node, index: Value) -> Node:
    return op(lanes.zeroed(index).node)


@batched.register
def _require(op: Require, lanes: Lanes, node: Node, condition: Value, value: Value) -> Node:
    holds = condition.aligned(node.shape)
    return op(holds if lanes.running is None else holds | ~lanes.mask(node.shape), lanes.each(value))


@batched.register
def _reserve(op: Reserve, lanes: Lanes, node: Node, position: Value) -> Node:
    positions = lanes.zeroed(position).node
    return minimum(positions, op(Max((0,))(positions))) if lanes.size else positions


@batched.register(Library | Sequential | Correlate | Cholesky)
def _leading_axes(op: Op, lanes: Lanes, node: Node, *operands: Value) -> Node:
    return op(*map(lanes.mirrored, operands))


@batched.register
def _length(op: Length, lanes: Lanes, node: Node, *operands: Value) -> Node:
    return op(*map(lanes.each, operands))


@batched.register
def _slogdet(op: Slogdet, lanes: Lanes, node: Node, a: Value) -> Node:
    return Transpose((1, 0, *range(2, len(node.shape) + 1)))(op(lanes.mirrored(a)))


@batched.register
def _solve(op: Solve, lanes: Lanes, node: Node, a: Value, b: Value) -> Node:
    if a.is_batched:
        return op(*(Value(lanes.mirrored(x), True).aligned(node.shape) for x in (a, b)))
    # The lanes become further right-hand sides, so the matrix is factorized once.
    *rows, columns = b.shape
    sides = Transpose((*range(1, len(b.shape) + 1), 0))(lanes.zeroed(b).node)
    solved = op(a.node, Reshape((*rows, columns * lanes.size))(sides))
    rank = len(node.shape)
    return Transpose((rank, *range(rank)))(Reshape((*node.shape, lanes.size))(solved))


@batched.register
def _sparse_solve(op: SparseSolve, lanes: Lanes, node: Node, values: Value, is_regular: Value, b: Value) -> Node:
    if values.is_batched or is_regular.shape:
        return op(*map(lanes.mirrored, (values, is_regular, b)))
    return op(values.node, is_regular.node, lanes.each(lanes.zeroed(b)))  # as further right-hand sides


@batched.register
def _program(op: Program, lanes: Lanes, node: Node, *operands: Value) -> Node:
    if lanes != Lanes(lanes.size):
        return lanes.each(lanes.sweep(op.code.graph, operands)[0])
    return Program(op.code.batched(lanes.size, tuple(x.is_batched for x in operands)))(*(x.node for x in operands))


@batched.register
def _sealed(op: Sealed, lanes: Lanes, node: Node, *operands: Value) -> Node:
    inputs = [Node(INPUT, (), x.type) for x in node.inputs]
    one = Node(op, tuple(inputs), node.type, node.site)
    return lanes.in_turn(Graph(inputs, [one], [one]), operands)[0]


# Batches an op that has the user's derivatives. Its rule is batched in turn, when a derivative asks for it.


@batched.register
def _custom(op: Custom, lanes: Lanes, node: Node, value: Value, *arguments: Value) -> Node:
    operands = _safe([Value(lanes.each(value), True), *arguments], lanes)
    rule = _batched_rule(op.rule, lanes.size, [x.is_batched for x in operands])
    return replace(op, rule=rule, callee=object())(*(x.node for x in operands))


@batched.register
def _callback(op: Callback, lanes: Lanes, node: Node, *given: Value) -> Node:
    operands = _safe(given, lanes)
    flags, type = [x.is_batched for x in operands], lanes.type(op.type)
    rule, function = _batched_rule(op.rule, lanes.size, flags), _lane_by_lane(op.function, flags, type)
    return replace(op, rule=rule, function=function, type=type)(*(x.node for x in operands))


def _safe(operands: Sequence[Value], lanes: Lanes) -> Sequence[Value]:
    """A rule does not know which lanes are idle, so what it gives for those is dropped outside it."""
    return operands if lanes.running is None else [Value(lanes.mirrored(x), True) for x in operands]


def _batched_rule(rule: Rule, size: int, flags: list[bool]) -> Rule:
    lanes = Lanes(size)

    def batched_rule(mode: Mode, moving: Sequence[bool]) -> Graph:
        graph = rule(mode, moving)
        seeds = compress(flags, moving) if mode == "forward" else [True]
        inputs = [
            Value(Node(INPUT, (), lanes.type(x.type) if flag else x.type), flag)
            for x, flag in zip(graph.inputs, [True, *flags, *seeds], strict=True)
        ]
        with Builder() as builder:
            outputs = list(map(lanes.each, lanes.sweep(graph, inputs)))
            if mode == "reverse":  # the adjoint of a shared operand is the sum over the lanes
                pairs = zip(outputs, compress(flags, moving), strict=True)
                outputs = [x if flag else Sum((0,))(x) for x, flag in pairs]
        return Graph((x.node for x in inputs), builder.nodes, outputs)

    return batched_rule


def _lane_by_lane(function: Callable[..., Array], flags: list[bool], type: Type) -> Callable[..., Array]:
    """Code that cannot be traced cannot be batched either."""

    def each(*operands: Array) -> Array:
        result = np.empty(*type)
        for lane in range(len(result)):
            result[lane] = function(*[x[lane] if flag else x for x, flag in zip(operands, flags, strict=True)])
        return result

    return each
