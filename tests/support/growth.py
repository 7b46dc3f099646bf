"""Finds, without a clock, what makes a loop over groups take quadratic time."""

from numtape.optimize import lowerable, optimize
from numtape.runtime.capacity import with_capacity
from numtape.runtime.lower import lower
from numtape_kernels.nest import dense_strides
from numtape_kernels.program import Block, HostCall, LibraryCall

#: The length of the axis that groups are cut from.
LONG = 1009


def _passes(items, is_in_loop=False):
    for item in items:
        if isinstance(item, HostCall):
            shapes = item.shapes(lambda length: 0)
        elif isinstance(item, LibraryCall):
            shapes = [[n for axis, n in enumerate(x.shape) if axis not in x.lengths] for x in item.views]
        elif isinstance(item, Block):
            yield from _passes(item.body, is_in_loop=True)
            continue
        else:
            shapes = [[n for axis, n in enumerate(item.extents) if axis not in item.limited]]
            shapes += [
                x.target.buffer.shape for x in item.stores if x.target.buffer.initial is not None and not item.limited
            ]
        if is_in_loop and any(n > LONG // 3 for shape in shapes for n in shape):
            yield [node.op.name for node in item.origins]


def passes_over_long_axis(graph):
    """The nests and the calls in loops that take the whole of an axis of `LONG` elements."""
    graph = with_capacity(lowerable(optimize(graph)), 4096)
    return list(_passes(lower(graph, [dense_strides(x.shape) for x in graph.inputs]).nests))
