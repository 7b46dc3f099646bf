"""Removes and merges views, and moves broadcasts past the work that they would repeat."""

from numtape.analysis.bounds import is_checked
from numtape.ir import Node, Op, Type
from numtape.ops.elementwise import AsType, Elementwise
from numtape.ops.indexing import Read, Write
from numtape.ops.linear import BroadcastTo, Identity, Reduction, Reshape, Transpose, View, broadcast, fill_value, full
from numtape.ops.window import Window
from numtape.optimize.rules import Rules

RULES = Rules()


@RULES.on(Identity)
def _copy(op: Identity, type: Type, x: Node) -> Node:
    return x


@RULES.on(AsType, BroadcastTo, Reshape)
def _same_type(op: Op, type: Type, x: Node) -> Node | None:
    return x if x.type == type else None


@RULES.on(Reduction)
def _no_axes(op: Reduction, type: Type, x: Node) -> Node | None:
    return None if op.axes else x


@RULES.on(BroadcastTo, Reshape)
def _twice(op: Op, type: Type, x: Node) -> Node | None:
    return op(*x.inputs) if x.op.__class__ is op.__class__ else None


@RULES.on(Transpose)
def _transpose(op: Transpose, type: Type, x: Node) -> Node | None:
    if isinstance(x.op, Transpose):
        return Transpose(tuple(x.op.axes[axis] for axis in op.axes))(*x.inputs)
    return x if list(op.axes) == sorted(op.axes) else None


@RULES.on(Read)
def _read_all(op: Read, type: Type, x: Node, *shifts: Node) -> Node | None:
    return x if op.window == Window.slab(x.shape) else None


@RULES.on(Write)
def _write_all(op: Write, type: Type, base: Node, value: Node, *shifts: Node) -> Node | None:
    if op.window != Window.slab(base.shape):
        return None
    return base + value if op.combine else broadcast(value, type.shape)


@RULES.on(View)
def _view_of_fill(op: View, type: Type, x: Node, *shifts: Node) -> Node | None:
    value = None if isinstance(op, BroadcastTo) else fill_value(x)
    return None if value is None or any(map(is_checked, shifts)) else full(type, value)


@RULES.on(Elementwise, AsType)
def _broadcast_last(op: Op, type: Type, *operands: Node) -> Node | None:
    if not any(isinstance(x.op, BroadcastTo) for x in operands):
        return None
    return broadcast(op(*(x.inputs[0] if isinstance(x.op, BroadcastTo) else x for x in operands)), type.shape)


@RULES.on(Reshape)
def _unit_axes_before_broadcast(op: Reshape, type: Type, x: Node) -> Node | None:
    if not isinstance(x.op, BroadcastTo) or [n for n in x.shape if n != 1] != [n for n in op.shape if n != 1]:
        return None
    (source,) = x.inputs
    padded = (1,) * (len(x.shape) - len(source.shape)) + source.shape
    extents = iter(n for n, whole in zip(padded, x.shape, strict=True) if whole != 1)
    return broadcast(Reshape(tuple(1 if n == 1 else next(extents) for n in op.shape))(source), op.shape)
