"""Lowers a `Library` op: to a call of one of the library's routines, or else to one of Python."""

import functools
from collections.abc import Callable, Sequence

from numtape.ir import Array, Node
from numtape.ops.erasure import SizedCall
from numtape.ops.padding import corner
from numtape.runtime.values import Values
from numtape_kernels.library.routine import Layout, Routine
from numtape_kernels.nest import Buffer, Nest, dense_strides, whole_space
from numtape_kernels.program import HostCall, LibraryCall, View


def library_call(node: Node, routine: Routine, values: Values) -> LibraryCall[Nest]:
    """An operand stays where it is, also if it is a slice, a transpose or a broadcast of what is there."""
    result, layouts = values.buffer_for(node), routine.layouts or [Layout.ANY] * (len(routine.axes) - 1)
    if isinstance(node.op, SizedCall):
        homes, lengths = _with_lengths(node, node.op, values)
        views = list(map(_whole, homes[: len(layouts)], lengths))
    else:
        lengths, result.room = [{}], None
        views = [_in_place(x, values) or _whole(values.copy(x), {}) for x in node.inputs]
    for number, (view, layout) in enumerate(zip(views, layouts, strict=True)):
        if not layout.admits(view.shape, view.strides):
            views[number] = _whole(values.copy(node.inputs[number]), view.lengths)
        if not isinstance(node.op, SizedCall):
            views[number].buffer.room = None
    operands = tuple(view.buffer for view in views)
    views.append(_whole(result, lengths[-1]))
    return LibraryCall(
        (), node.op.name, operands, result, (node,), tuple(x.lengths for x in views), routine, tuple(views)
    )


def _whole(buffer: Buffer, lengths: dict[int, Buffer]) -> View:
    _lay_out(buffer)
    return View(buffer, buffer.shape, whole_space(buffer.shape)[1], lengths)


def _in_place(node: Node, values: Values) -> View | None:
    element = values.element(node, whole_space(node.shape)[1]) if node.size else None
    if element is None or element.op != "load" or element.args:
        return None
    _lay_out(element.attr.buffer)
    return View(element.attr.buffer, node.shape, element.attr.point, {})


def _lay_out(buffer: Buffer) -> None:
    """Before the back end does, for the sake of its nests. In any other order, the callee would gather the elements."""
    buffer.strides = buffer.strides or dense_strides(buffer.shape)


def _with_lengths(node: Node, op: SizedCall, values: Values) -> tuple[list[Buffer], list[dict[int, Buffer]]]:
    """A buffer for each operand, and the lengths of each array that the op takes and then of its result."""
    homes = {x: home for x in node.inputs if (home := values.homes.get(x)) and home.shape == x.shape}
    operands = [homes.get(x) or values.copy(x) for x in node.inputs]
    return operands, [{k: operands[node.inputs.index(n)] for k, n in x.items()} for x in op.lengths(node.inputs)]


def host_call(node: Node, values: Values, read: dict[int, Buffer]) -> HostCall[Nest]:
    """Of its result, only what is `read` is kept."""
    if isinstance(node.op, SizedCall):
        return _sized_host_call(node, node.op, values)
    op, shapes = node.op, [operand.shape for operand in node.inputs]

    def function(*arrays: Array) -> Array:
        result = op.evaluate(*[array.reshape(shape) for array, shape in zip(arrays, shapes, strict=False)])
        return result[corner(dict(zip(read, arrays[len(shapes) :], strict=True)), result.ndim)] if read else result

    operands = [values.homes.get(x) or values.copy(x) for x in node.inputs]
    for buffer in operands:
        buffer.room = None
    operands += read.values()
    return _host_call(node, function, operands, values, [*[{}] * len(operands), read] if read else [])


def _sized_host_call(node: Node, op: SizedCall, values: Values) -> HostCall[Nest]:
    """The function is handed the elements alone."""
    split, for_values = len(op.types), functools.lru_cache(maxsize=256)(op.for_values)

    def function(*arrays: Array) -> Array:
        return for_values(tuple(map(int, arrays[split:])))[0].evaluate(*arrays[:split])

    operands, (*lengths, last) = _with_lengths(node, op, values)
    return _host_call(node, function, operands, values, [*lengths, *[{}] * len(op.dims), last])


def _host_call(
    node: Node,
    function: Callable[..., Array],
    operands: Sequence[Buffer],
    values: Values,
    lengths: Sequence[dict[int, Buffer]],
) -> HostCall[Nest]:
    result = values.buffer_for(node)
    for buffer in (*operands, result):
        _lay_out(buffer)
    return HostCall((), node.op.name, tuple(operands), result, (node,), tuple(lengths), function)
