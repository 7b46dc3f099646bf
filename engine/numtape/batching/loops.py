"""Batches a loop. Where the lanes differ in their trips, it runs until the last has finished."""

from collections.abc import Sequence
from dataclasses import replace

from numtape.analysis.accesses import changes
from numtape.analysis.liveness import fixed_point
from numtape.batching.lanes import Lanes, Value, batched
from numtape.ir import Builder, Graph, Node, Type, constant
from numtape.ops.elementwise import where
from numtape.ops.extrema import Max
from numtape.ops.loop import INDEX, Loop, bookkeeping_input
from numtape_kernels.scalar import BOOL, INT64


@batched.register
def _loop(loop: Loop, lanes: Lanes, node: Node, trips: Value, *operands: Value) -> list[Value]:
    initial, invariants = operands[: loop.carried], operands[loop.carried :]
    if lanes.are_iterations and loop.name == "cond" and (trips.is_batched or lanes.running is not None):
        return _predicated(loop, lanes, trips, initial, invariants)
    if not trips.is_batched and (results := _in_step(loop, lanes, trips.node, initial, invariants)) is not None:
        return results
    starts = list(map(lanes.each, initial))
    finals = _diverging(loop, lanes, trips, starts, invariants) if lanes.size else starts
    return [Value(final, True) for final in finals]


def _in_step(
    loop: Loop, lanes: Lanes, trips: Node, initial: Sequence[Value], invariants: Sequence[Value]
) -> list[Value] | None:
    """The loop with lanes in only the carries that come to differ. None if its condition does."""
    steady = _inputs(loop.invariants, lanes, [x.is_batched for x in invariants])
    masks = [] if lanes.running is None else [lanes.running]
    inner_masks = [bookkeeping_input(mask.type) for mask in masks]
    regions: list[Graph] = []

    def reached(flags: list[bool]) -> list[bool]:
        carries = _as_common(_inputs(loop.carries, lanes, flags), initial)
        with Builder() as builder:
            inner = lanes._replace(running=inner_masks[0]) if masks else lanes
            found = inner.sweep(loop.region, [Value(loop.counter, False), *carries, *steady])
            outputs = [lanes.each(x) if flag else x.node for x, flag in zip(found, [*flags, False], strict=False)]
        inputs = [loop.counter, *(x.node for x in (*carries, *steady)), *inner_masks]
        regions.append(Graph(inputs, builder.nodes, outputs))
        return [x.is_batched for x in found[: loop.carried]]

    flags = fixed_point(reached, [x.is_batched or (loop.is_deep_branch and not x.is_common) for x in initial])
    if loop.stops_early and regions[-1].outputs[-1].shape:
        return None
    starts = [lanes.each(x) if flag else x.node for x, flag in zip(initial, flags, strict=True)]
    results = loop.with_region(regions[-1]).results(trips, *starts, *(x.node for x in invariants), *masks)
    return _as_common(list(map(Value, results, flags)), initial)


def _as_common(values: list[Value], initial: Sequence[Value]) -> list[Value]:
    return [value._replace(is_common=first.is_common) for value, first in zip(values, initial, strict=True)]


def _predicated(
    branch: Loop, lanes: Lanes, trips: Value, initial: Sequence[Value], invariants: Sequence[Value]
) -> list[Value]:
    """A branch as straight code, which takes effect in the lanes that would have entered it."""
    entering = lanes.each(trips) > 0
    inner = lanes._replace(running=entering if lanes.running is None else lanes.running & entering)
    carries = [x if x.is_common else Value(lanes.each(x), True) for x in initial]
    steady = [x._replace(is_common=False) for x in invariants]
    found = inner.sweep(branch.region, [Value(constant(0, INT64), False), *carries, *steady])
    return _kept_where_idle(branch, inner, carries, found)


def _kept_where_idle(loop: Loop, lanes: Lanes, carries: list[Value], found: list[Value]) -> list[Value]:
    """The next carries."""
    return [
        new
        if old.is_common or _only_writes(loop, number)
        else Value(where(lanes.mask(old.shape), new.aligned(old.shape), old.node), True)
        for number, (old, new) in enumerate(zip(carries, found, strict=False))
    ]


def _diverging(loop: Loop, lanes: Lanes, trips: Value, starts: list[Node], invariants: Sequence[Value]) -> list[Node]:
    """The loop with lanes in every carry. A while loop also carries its own count, and which lanes go on."""
    own_trips = lanes.zeroed(Value(lanes.each(trips), True)).node
    limits = bookkeeping_input(own_trips.type)
    state = [bookkeeping_input(INDEX), bookkeeping_input(Type((lanes.size,), BOOL))] if loop.stops_early else []
    carries = _inputs(loop.carries, lanes, [True] * loop.carried)
    steady = _inputs(loop.invariants, lanes, [x.is_batched for x in invariants])
    with Builder() as builder:
        running = state[1] if state else loop.counter < limits
        inner = Lanes(lanes.size, running)
        found = inner.sweep(loop.region, [Value(loop.counter, False), *carries, *steady])
        outputs = [x.node for x in _kept_where_idle(loop, inner, carries, found)]
        if state:
            going_on = running & found[-1].node & (loop.counter + 1 < limits)
            outputs = [state[0] + 1, going_on, *outputs, Max((0,))(going_on)]
    inputs = [loop.counter, *state, *(x.node for x in (*carries, *steady)), limits]
    together = replace(
        loop, region=Graph(inputs, builder.nodes, outputs), carried=len(state) + loop.carried, extends=None
    )
    first = [constant(0, INT64), own_trips > 0] if state else []
    results = together.results(Max((0,))(own_trips), *first, *starts, *(x.node for x in invariants), own_trips)
    return results[len(state) :]


def _inputs(nodes: Sequence[Node], lanes: Lanes, flags: Sequence[bool]) -> list[Value]:
    return [
        Value(Node(x.op, (), lanes.type(x.type)) if flag else x, flag) for x, flag in zip(nodes, flags, strict=True)
    ]


def _only_writes(loop: Loop, number: int) -> bool:
    """Whether a carry changes by writes alone. These spare the idle lanes, and cost less than selecting all of it."""
    return changes(loop, number, lambda _: True) is not None
