"""Batches an op that has the user's derivatives. Its rule is batched in turn, when a derivative asks for it."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import compress

import numpy as np

from numtape.batching.lanes import Lanes, Value, batched
from numtape.ir import INPUT, Array, Builder, Graph, Node, Type
from numtape.ops.custom import Callback, Custom, Mode, Rule
from numtape.ops.linear import Sum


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
