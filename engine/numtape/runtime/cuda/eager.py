"""One op at a time on a device, by kernels that serve many shapes."""

import functools
from typing import Any

import numpy as np

from numtape.ir import INPUT, Builder, Constant, Graph, Node, Op, Type, emit
from numtape.ops.indexing import Update, Write
from numtape.ops.linear import Reshape
from numtape.ops.loop import Loop
from numtape.ops.primitive import Point, Source
from numtape.ops.window import Window
from numtape.optimize import optimize
from numtape.runtime.cuda.compiled import CompiledOnDevice, Form, Operand, executable, form_of
from numtape.runtime.cuda.memory import empty, view, window_of
from numtape_kernels.cuda.device import Device, Strided
from numtape_kernels.cuda.executable import Executable
from numtape_kernels.nest import Access, Buffer, Nest, Store, dense_strides, whole_space
from numtape_kernels.program import Program
from numtape_kernels.scalar import Expr

_Kinds = tuple[tuple[Type, Form], ...]


def evaluate(device: Device, op: Op, *operands: Operand) -> Any:
    if isinstance(op, Loop):
        return _run_loop(device, op, operands)
    if len(operands) == 1 and isinstance(operands[0], Strided) and (same := view(op, operands[0])) is not None:
        return same
    if isinstance(op, Reshape):
        return copy(device, operands[0], in_c_order=True)._replace(shape=op.shape, strides=dense_strides(op.shape))
    return _compiled(device, op, _kinds(operands))(*operands)[0]


def copy(device: Device, source: Operand, *, in_c_order: bool = False) -> Strided:
    """Its axes lie in the order of the source's, as in NumPy's copies."""
    shape, order = source.shape, None
    if isinstance(source, Strided) and not in_c_order and 0 not in source.strides:
        order = sorted(range(len(shape)), key=lambda axis: -abs(source.strides[axis]))
    result = empty(device, source.dtype, shape, dense_strides(shape, order))
    write(device, Update(Window.slab(shape)), result, source)
    return result


def write(device: Device, op: Write, base: Strided, value: Operand, *shifts: Operand) -> None:
    """In place. The shifts have been checked."""
    if 0 in op.window.shape:
        return
    operands = [copy(device, x) if isinstance(x, Strided) and x.memory is base.memory else x for x in (value, *shifts)]
    if not shifts and not op.window.may_repeat:  # then all windows of one shape share a plan
        base, op = window_of(base, op.window), type(op)(Window.slab(op.window.shape))
    _writer(device, op, _kinds([base, *operands])).run(*operands, base)


def _kinds(operands: Any) -> _Kinds:
    return tuple([(Type(x.shape, x.dtype), form_of(x)) for x in operands])


@functools.lru_cache(maxsize=4096)
def _compiled(device: Device, op: Op, kinds: _Kinds) -> CompiledOnDevice:
    inputs = tuple(Node(INPUT, (), type) for type, _ in kinds)
    node = Node(op, inputs, op.infer(*(type for type, _ in kinds)))
    return CompiledOnDevice(Graph(inputs, [node], [node]), device, [form for _, form in kinds], generic=True)


@functools.lru_cache(maxsize=4096)
def _writer(device: Device, op: Write, kinds: _Kinds) -> Executable:
    """Lowering would not do, since it never writes into an input."""
    base, *operands = (Buffer(type.dtype, type.shape, form or ()) for type, form in kinds)
    extents, point = whole_space(op.window.shape)
    value, *shifts = (Source(x.shape, functools.partial(_load, x)).broadcast(point) for x in operands)
    nest = Nest(extents, (Store(Access(base, op.window.point_in_source(point, shifts)), value, op.combine),))
    return executable(Program(tuple(operands), (base,), {}, (nest,)), device, [form for _, form in kinds[1:]], True)


def _load(buffer: Buffer, point: Point) -> Expr:
    return Access(buffer, point).load()


def _run_loop(device: Device, op: Loop, operands: tuple[Operand, ...]) -> list[Strided]:
    inputs = [Node(INPUT, (), type) for type, _ in _kinds(operands)]
    trips = operands[0].download() if isinstance(operands[0], Strided) else operands[0]
    with Builder() as builder:
        results = op.results(emit(Constant(np.int64(trips))), *inputs[1:])
    graph = optimize(Graph(inputs, builder.nodes, results))
    return CompiledOnDevice(graph, device, list(map(form_of, operands)))(*operands)
