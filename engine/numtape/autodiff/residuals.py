"""Which values an op's derivatives read, found by tracing its rules. The tape keeps only those."""

from collections.abc import Sequence

from numtape.analysis.liveness import Liveness
from numtape.autodiff.sweeps import RESULT, Sweep, forward, itself, reverse
from numtape.ir import INPUT, Builder, Graph, Node, Op, Result, Type
from numtape.ops.custom import Ruled
from numtape.ops.linear import Linear
from numtape.ops.loop import Loop


def residual_slots(op: Op, types: Sequence[Type], active: Sequence[bool]) -> tuple[int, ...]:
    """The slots that either sweep may recall when the `active` operands have derivatives."""
    if isinstance(op, Loop | Result):
        return tuple(range(len(types))) if isinstance(op, Loop) else ()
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
