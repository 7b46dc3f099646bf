"""Proves that a carried array is only scratch space: no iteration reads what an earlier one has left in it.

The indices that inner loops compute from their counters alone are evaluated, for all their iterations at once. That
gives, for each element, the time at which an iteration first overwrites it.
"""

import math
from typing import NamedTuple

import numpy as np

from numtape.analysis.accesses import chain_of
from numtape.ir import Array, Constant, Node, Result
from numtape.ops.elementwise import AsType, Elementwise
from numtape.ops.indexing import Read, Update, Write, shifts_of
from numtape.ops.indices import Within, WrapIndex
from numtape.ops.loop import Loop

#: The most elements of the array, and the most that one access may touch in an iteration.
_MOST_POINTS = 2**20
_NEVER = 2**62


class _Grid(NamedTuple):
    """The iterations of the inner loops around a body, listed flat."""

    #: For each integer that is known, its value in each.
    values: dict[Node, Array]
    #: When the body starts in each.
    starts: Array
    #: False if the list may have iterations that do not happen.
    is_exact: bool


def is_scratch(loop: Loop, number: int) -> bool:
    """It also holds that the last iteration alone decides what the array ends as."""
    if loop.carries[number].size > _MOST_POINTS or not chain_of(loop, number):
        return False
    timeline = _Timeline(loop.carries[number])
    timeline.follow(loop, number, {}, _Grid({}, np.zeros(1, np.int64), True))
    return timeline.is_settled()


class _Timeline:
    def __init__(self, array: Node) -> None:
        self._shape = array.shape
        self._overwritten = np.full(array.size, _NEVER)
        self._first_use = np.full(array.size, _NEVER)
        self._is_changed = np.zeros(array.size, bool)

    def is_settled(self) -> bool:
        return bool(np.all((self._overwritten < self._first_use) | ~self._is_changed))

    def follow(self, loop: Loop, number: int | None, versions: dict[Node, Array], grid: _Grid) -> None:
        """`versions` has the time at which each version of the array from outside the body was made."""
        chain = {} if number is None else chain_of(loop, number)
        carried = {x.inputs[0]: x.op.number for x in chain if isinstance(x.op, Result)}
        if number is not None:
            versions[loop.carries[number]] = grid.starts
        now = grid.starts
        for node in loop.region.nodes:
            used = [versions[x] for x in node.inputs if x in versions]
            if isinstance(node.op, Loop) and used:
                self._enter(node, node.op, carried.get(node), versions, grid._replace(starts=now))
            elif isinstance(node.op, Read) and node.inputs[0] in versions and len(used) == 1:
                self._use(node, used[0], grid)
            elif node in chain and isinstance(node.op, Write) and len(used) == 1:
                self._write(node, now, grid)
            else:
                self._use_all(used, changes=node in chain and bool(used))
                _evaluate(node, grid.values)
            now = now + _duration(node)
            if node in chain:
                versions[node] = now
        others = [x for k, x in enumerate(loop.region.outputs) if k != number]
        self._use_all([versions[x] for x in others if x in versions])

    def _enter(self, node: Node, loop: Loop, number: int | None, versions: dict[Node, Array], grid: _Grid) -> None:
        starts = node.inputs[1 : 1 + loop.carried]
        self._use_all([versions[x] for k, x in enumerate(starts) if x in versions and k != number])
        most, trips = loop.most_trips, grid.values.get(node.inputs[0])
        if most is None or most * len(grid.starts) > _MOST_POINTS:
            self._use_all([versions[x] for x in node.inputs if x in versions], changes=number is not None)
            return
        limits = np.broadcast_to(most if trips is None else trips, grid.starts.shape)
        outer, counter = np.nonzero(np.arange(most) < limits[:, None])

        def inside(known: dict[Node, Array]) -> dict[Node, Array]:
            pairs = zip(loop.invariants, node.inputs[1 + loop.carried :], strict=True)
            return {x: np.broadcast_to(known[y], grid.starts.shape)[outer] for x, y in pairs if y in known}

        is_exact = grid.is_exact and trips is not None and not loop.stops_early
        times = grid.starts[outer] + counter * (_duration(node) // most)
        self.follow(
            loop, number, inside(versions), _Grid(inside(grid.values) | {loop.counter: counter}, times, is_exact)
        )

    def _write(self, node: Node, now: Array, grid: _Grid) -> None:
        if (elements := self._elements(node, grid)) is None:
            self._is_changed[:] = True
        else:
            self._is_changed[elements] = True
        if not isinstance(node.op, Update):
            self._use(node, now, grid)
        elif elements is not None and grid.is_exact:
            np.minimum.at(self._overwritten, elements, now[:, None])

    def _use(self, node: Node, made: Array, grid: _Grid) -> None:
        if (elements := self._elements(node, grid)) is None:
            self._use_all([made])
        else:
            np.minimum.at(self._first_use, elements, made[:, None])

    def _use_all(self, made: list[Array], *, changes: bool = False) -> None:
        self._is_changed |= changes
        for times in made:
            np.minimum(self._first_use, times.min(initial=_NEVER), out=self._first_use)

    def _elements(self, node: Node, grid: _Grid) -> Array | None:
        """A row of flat positions for each iteration, if they are known."""
        assert isinstance(node.op, Read | Write)
        window, count = node.op.window, len(grid.starts)
        is_known = not window.limited and all(x in grid.values for x in shifts_of(node))
        if not is_known or count * math.prod(window.shape) > _MOST_POINTS:
            return None
        shifts = [np.reshape(grid.values[x], (-1, *[1] * len(window.shape))) for x in shifts_of(node)]
        coordinates = [np.broadcast_to(x, (count, *window.shape)) for x in window.coordinates(shifts)]
        # One that is out of range does not happen, or raises.
        return np.ravel_multi_index(coordinates, self._shape, mode="clip").reshape(count, math.prod(window.shape))


def _duration(node: Node) -> int:
    if not isinstance(node.op, Loop) or (node.op.most_trips or _NEVER) > _MOST_POINTS:
        return 1
    return (node.op.most_trips or 1) * (1 + sum(map(_duration, node.op.region.nodes)))


def _evaluate(node: Node, values: dict[Node, Array]) -> None:
    op = node.op
    if node.shape != () or node.type.is_float or not all(x in values for x in node.inputs):
        return
    operands = [values[x] for x in node.inputs]
    if isinstance(op, WrapIndex):
        values[node] = np.where(operands[0] < 0, operands[0] + op.extent, operands[0])
    elif isinstance(op, Constant | Elementwise | AsType | Within) and op.name != "power":  # that one may raise
        with np.errstate(all="ignore"):
            values[node] = op.evaluate(*operands)
