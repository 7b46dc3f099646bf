"""Moves the work that no iteration changes out of its loop."""

import math
from collections.abc import Callable, Sequence

from numtape.analysis.bounds import bounds, stays_inside
from numtape.analysis.work import cost
from numtape.ir import UNBOUNDED, Graph, Located, Node, Result, Rewriter
from numtape.ops.arithmetic import minimum, power
from numtape.ops.custom import Ruled
from numtape.ops.elementwise import AsType, Elementwise
from numtape.ops.indexing import Read
from numtape.ops.indices import Within
from numtape.ops.linear import View, fill_value, zeros
from numtape.ops.loop import Blank, Loop, Reserve, repeat
from numtape.ops.primitive import Pointwise
from numtape.ops.window import Window
from numtape.optimize.windows import ramp_of
from numtape_kernels.scalar import INT64

#: A scalar that takes no more instructions than this is left to the compiler of the kernel.
_CHEAP = 4
#: A row is taken whole if the loop may read at least one element in so many.
_ROW_USE = 4


def hoisted(node: Node, loop: Loop, operands: Sequence[Node]) -> list[Node] | None:
    """What could fail, or spoil a derivative, runs only if the loop has a step."""
    return _without(_worth_moving(loop, _is_cheap), loop, operands)


def with_rows_hoisted(node: Node, loop: Loop, operands: Sequence[Node]) -> list[Node] | None:
    """For a loop inside a strip. It takes `x[i]` once instead of `x[i, j]` at each step, and so the rows of all the
    lanes can be laid out with those side by side.
    """
    steady = _steady(loop)
    region = Rewriter(loop.region).run(
        lambda x, copies: _from_row(x, copies, steady, _ROW_USE * (loop.most_trips or 1))
    )
    loop = loop.with_region(region)
    return _without(_worth_moving(loop, lambda x: not (isinstance(x.op, Read) and stays_inside(x))), loop, operands)


def _from_row(node: Node, operands: tuple[Node, ...], steady: dict[Node, None], longest: int) -> Node | None:
    if not isinstance(node.op, Read) or node in steady or node.inputs[0] not in steady or not stays_inside(node):
        return None
    window, (source, *shifts) = node.op.window, operands
    if window.limited:
        return None
    shift_of = dict(zip(window.shifted, shifts, strict=True))
    fixed = [axis for axis, x in zip(window.shifted, node.inputs[1:], strict=True) if x in steady and not x.shape]
    fixed = [axis for axis in fixed if not any(step[axis] for step in window.steps)]
    free = [axis for axis in range(len(source.shape)) if axis not in fixed]
    if not fixed or math.prod(shape := tuple(source.shape[axis] for axis in free)) > longest * node.size:
        return None
    starts = tuple(start * (axis in fixed) for axis, start in enumerate(window.starts))
    steps = tuple(Window.slab(source.shape).steps[axis] for axis in free)
    row = Read(Window(shape, starts, steps, tuple(fixed)))(source, *map(shift_of.__getitem__, fixed))
    moving = [axis for axis in window.shifted if axis in free]
    starts, *steps_in_row = (tuple(items[axis] for axis in free) for items in (window.starts, *window.steps))
    within = Window(window.shape, starts, tuple(steps_in_row), tuple(map(free.index, moving)))
    return Read(within)(row, *map(shift_of.__getitem__, moving))


def with_own_indices(node: Node, loop: Loop, operands: Sequence[Node]) -> list[Node] | None:
    """The other way round: a body computes an evenly spaced index for itself, and can then make a slice of it."""
    invariants = operands[1 + loop.carried :]
    ramps = {x: ramp for x in invariants if x.dtype == INT64 and x.size > 1 and (ramp := ramp_of(x))}
    if not ramps:
        return None

    def body(*state: Node) -> list[Node]:
        given = [ramps[x].emit(x.shape) if x in ramps else x for x in invariants]
        return loop.region.inline([*state, *given])

    return repeat(operands[0], loop.most_trips, operands[1 : 1 + loop.carried], body, loop.carries, **loop.options)


def _without(moved: dict[Node, None], loop: Loop, operands: Sequence[Node]) -> list[Node] | None:
    if not moved or loop.name != "loop" or loop.most_trips == 1:
        return None
    region, trips, invariants = loop.region, operands[0], operands[1 + loop.carried :]
    needed = _with_operands(moved, region)
    left = [x for x in region.nodes if x not in moved]
    used = {operand for x in left for operand in x.inputs}.union(region.outputs)
    handed = [x for x in moved if x in used]
    before = Graph(loop.invariants, needed, handed)
    if (bounds(trips) or (0, 0))[0] > 0 or all(map(_is_harmless, needed)):
        with Located(None):  # the loop keeps its own site
            values = before.inline(invariants)
    else:
        unused = [zeros(x.type) for x in handed]
        values = repeat(minimum(trips, 1), 1, unused, lambda *_: before.inline(invariants), name="cond")
    rest = Graph([*region.inputs, *handed], left, region.outputs)

    def body(*state: Node) -> list[Node]:
        return rest.inline([*state, *invariants, *values])

    return repeat(trips, loop.most_trips, operands[1 : 1 + loop.carried], body, loop.carries, **loop.options)


def _steady(loop: Loop) -> dict[Node, None]:
    steady = dict.fromkeys(loop.invariants)
    for node in loop.region.nodes:
        is_made_anew = isinstance(node.op, Blank | Reserve) or UNBOUNDED in node.shape
        if not (is_made_anew or _has_rule(node)) and all(x in steady for x in node.inputs):
            steady[node] = None
    return steady


def _has_rule(node: Node) -> bool:
    """A user's rule need not be linear, so it must meet the cotangent of each iteration by itself."""
    return any(isinstance(x.op, Ruled) for x in (node, *(node.op.region.walk() if node.op.region else ())))


def _worth_moving(loop: Loop, stays: Callable[[Node], bool]) -> dict[Node, None]:
    """The invariant nodes, less those at their edge that are quicker to compute again than to load."""
    steady, nodes = _steady(loop), loop.region.nodes
    # An array must be stored for an inner loop to take it.
    taken = {x for node in nodes if isinstance(node.op, Loop) for x in node.inputs[1 + node.op.carried :]}
    costly = {x: None for x in nodes if x in steady and (not stays(x) or (x in taken and _is_float_array(x)))}
    return {x: None for x in _with_operands(costly, loop.region) if x in costly or not _is_free(x)}


def _is_float_array(node: Node) -> bool:
    return node.size > 1 and node.type.is_float and fill_value(node) is None


def _with_operands(nodes: dict[Node, None], region: Graph) -> list[Node]:
    needed = dict(nodes)
    for node in reversed(region.nodes):
        if node in needed:
            needed |= dict.fromkeys(node.inputs)
    return [x for x in region.nodes if x in needed or (isinstance(x.op, Result) and x.inputs[0] in needed)]


def _is_free(node: Node) -> bool:
    """It stays in the body, also if what is moved needs it. The proofs about indices rest on such nodes."""
    is_index = node.shape == () and not node.type.is_float and isinstance(node.op, Elementwise | AsType | Within)
    return not node.inputs or is_index or isinstance(node.op, View)


def _is_cheap(node: Node) -> bool:
    if _is_free(node):
        return True
    is_spread = node.size == 1 or node.size > max(x.size for x in node.inputs)
    return isinstance(node.op, Pointwise) and is_spread and cost(node) <= _CHEAP


def _is_harmless(node: Node) -> bool:
    op = node.op
    if isinstance(op, Read):
        return stays_inside(node)
    is_checked = op.may_raise or isinstance(op, Within) or (op is power and not node.type.is_float)
    return not node.inputs or (isinstance(op, Pointwise) and not is_checked)
