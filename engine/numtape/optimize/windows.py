"""Makes plain slices of computed indices, so that a loop which has become array code needs no gathers."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from numtape.analysis.affine import fingerprint, linear_parts
from numtape.analysis.flows import ancestors
from numtape.ir import Array, Constant, Node, Shape, Type, constant
from numtape.ops import arithmetic
from numtape.ops.elementwise import AsType, Elementwise, where
from numtape.ops.indexing import AddAt, Concatenate, Read, Update, Write, shifts_of
from numtape.ops.indices import Arange, Within, WrapIndex
from numtape.ops.linear import BroadcastTo, Reshape, Total, broadcast
from numtape.ops.window import Window
from numtape.optimize.rules import Rules
from numtape_kernels.scalar import INT64

RULES = Rules()

#: An index such as `(i + 1) % n` is a few slices, end to end.
_MOST_PIECES = 4
_FEWEST_TO_CUT = 8
_MOST_TO_EVALUATE = 2**24
#: How many writes a read looks back through.
_LOOKBACK = 16
_DEPTH = 12


class Ramp(NamedTuple):
    """An array of integers: `offset`, plus a step along each axis, counted from the last, plus multiples of scalars."""

    offset: int
    steps: dict[int, int]
    scalars: dict[Node, int]

    def emit(self, shape: Shape) -> Node:
        total = sum((x * n for x, n in self.scalars.items()), constant(self.offset, INT64))
        for axis, step in self.steps.items():
            total += Reshape((shape[axis], *[1] * (-axis - 1)))(Arange(0, step, shape[axis])())
        return broadcast(total, shape)


def ramp_of(node: Node, depth: int = _DEPTH) -> Ramp | None:
    op = node.op
    if isinstance(op, Constant) and node.size == 1:
        return Ramp(op.data.item(), {}, {})
    if isinstance(op, Arange):
        return Ramp(op.start, {-1: op.step} if op.count > 1 else {}, {})
    if node.shape == ():
        return Ramp(0, {}, {node: 1})
    if depth == 0:
        return None
    if isinstance(op, BroadcastTo):
        return ramp_of(node.inputs[0], depth - 1)
    if isinstance(op, Reshape):
        before, after = _long_axes(node.inputs[0].shape), _long_axes(node.shape)
        if list(before.values()) != list(after.values()) or (source := ramp_of(node.inputs[0], depth - 1)) is None:
            return None
        moved = dict(zip(before, after, strict=True))
        return source._replace(steps={moved[axis]: step for axis, step in source.steps.items()})
    if op is arithmetic.multiply and not all(x.shape == () or not isinstance(x.op, Constant) for x in node.inputs):
        return None
    parts = [(factor, ramp_of(part, depth - 1)) for factor, part in linear_parts(node)]
    total = Ramp(0, {}, {})
    for factor, part in parts:
        if part is None:
            return None
        total = total._replace(offset=total.offset + factor * part.offset)
        total.steps.update({axis: total.steps.get(axis, 0) + factor * n for axis, n in part.steps.items()})
        total.scalars.update({x: total.scalars.get(x, 0) + factor * n for x, n in part.scalars.items()})
    return total if parts else None


def _long_axes(shape: Shape) -> dict[int, int]:
    return {axis: n for axis, n in enumerate(shape, -len(shape)) if n != 1}


@RULES.on(Read, Write)
def _steps_for_shifts(op: Read | Write, type: Type, *operands: Node) -> Node | None:
    window, split = op.window, len(operands) - len(op.window.shifted)
    for position, shift in enumerate(operands[split:]):
        is_plain = shift.shape == () and not isinstance(shift.op, Constant)
        if is_plain or 0 in window.shape or (ramp := ramp_of(shift)) is None:
            continue
        axis = window.shifted[position]
        moved = _moved(window, axis, ramp.offset, ramp.steps)
        terms = [x * n for x, n in ramp.scalars.items() if n]
        if terms:  # the window must fit before its shift
            excess = moved.reach(axis).start
            moved, terms = _moved(moved, axis, -excess, {}), [sum(terms[1:], terms[0]) + excess]
        else:
            moved = moved._replace(shifted=tuple(d for d in window.shifted if d != axis))
        # Only a scatter keeps the order of the writes to one element.
        if moved.fits(operands[0].shape) and not (isinstance(op, Update) and moved.may_repeat):
            return replace(op, window=moved)(*operands[: split + position], *terms, *operands[split + position + 1 :])
    return None


def _moved(window: Window, axis: int, offset: int, steps: dict[int, int]) -> Window:
    def plus(items: tuple[int, ...], amount: int) -> tuple[int, ...]:
        return (*items[:axis], items[axis] + amount, *items[axis + 1 :])

    rows = tuple(plus(row, steps.get(k, 0)) for k, row in enumerate(window.steps, -len(window.shape)))
    return window._replace(starts=plus(window.starts, offset), steps=rows)


def _still_axes(window: Window, shifts: tuple[Node, ...]) -> tuple[int, ...]:
    """Those along which the window stays on one element."""
    varying = [axis for shift in shifts for axis in _long_axes(shift.shape)]
    rank = len(window.shape)
    return tuple(k for k in range(rank) if window.shape[k] > 1 and not any(window.steps[k]) and k - rank not in varying)


def _with_extents(window: Window, axes: tuple[int, ...], extent: int) -> Window:
    return window._replace(shape=tuple(extent if k in axes else n for k, n in enumerate(window.shape)))


@RULES.on(Read)
def _repeated_read(op: Read, type: Type, x: Node, *shifts: Node) -> Node | None:
    still = _still_axes(op.window, shifts)
    return broadcast(Read(_with_extents(op.window, still, 1))(x, *shifts), type.shape) if still else None


@RULES.on(AddAt)
def _repeated_addition(op: AddAt, type: Type, base: Node, value: Node, *shifts: Node) -> Node | None:
    if not (still := _still_axes(op.window, shifts)):
        return None
    window = _with_extents(op.window, still, 1)
    return AddAt(window)(base, Reshape(window.shape)(Total(still)(broadcast(value, op.window.shape))), *shifts)


@RULES.on(Read, AddAt)
def _few_slices(op: Read | AddAt, type: Type, *operands: Node) -> Node | None:
    window, split = op.window, len(operands) - len(op.window.shifted)
    varying = [shift for shift in operands[split:] if shift.size > 1]
    if len(varying) != 1 or len(axes := _long_axes(varying[0].shape)) != 1 or not (runs := _runs(varying[0])):
        return None
    position, along = operands[split:].index(varying[0]), len(window.shape) + next(iter(axes))
    axis, others = window.shifted[position], [x for x in operands[split:] if x is not varying[0]]
    if len(others) != len(window.shifted) - 1:
        return None
    pieces = []
    for first, count, start, step in runs:
        starts = tuple(x + first * n for x, n in zip(window.starts, window.steps[along], strict=True))
        piece = _with_extents(window, (along,), count)._replace(starts=starts)
        piece = _moved(piece, axis, start, {along - len(window.shape): step})
        pieces.append(piece._replace(shifted=tuple(d for d in window.shifted if d != axis)))
    if not all(piece.fits(operands[0].shape) for piece in pieces):
        return None
    if isinstance(op, Read):
        parts = [Read(piece)(operands[0], *others) for piece in pieces]
        return Concatenate(along)(*parts) if len(parts) > 1 else parts[0]
    total, value = operands[0], broadcast(operands[1], window.shape)
    for (first, *_), piece in zip(runs, pieces, strict=True):
        part = Window.slab(piece.shape, [first * (k == along) for k in range(len(window.shape))])
        total = AddAt(piece)(total, Read(part)(value), *others)
    return total


@RULES.on(WrapIndex)
def _known_index(op: WrapIndex, type: Type, index: Node) -> Node | None:
    """A branch such as `if i + 1 < n` leaves an index that only its values show to be in range."""
    values = _value(index) if 1 < index.size <= _MOST_TO_EVALUATE else None
    if values is None or values.min() < -op.extent or values.max() >= op.extent:
        return None
    return Within(0, op.extent - 1)(where(index < 0, index + op.extent, index) if values.min() < 0 else index)


def _runs(index: Node) -> list[tuple[int, int, int, int]]:
    """The position, length, start and step of each evenly spaced run, if the index is known and has few."""
    if not _FEWEST_TO_CUT <= index.size <= _MOST_TO_EVALUATE or (values := _value(index)) is None:
        return []
    values, runs, first = values.ravel(), list[tuple[int, int, int, int]](), 0
    while first < len(values):
        if len(runs) == _MOST_PIECES:
            return []
        steps = np.diff(values[first:])
        count = 1 + int(np.argmax(np.append(steps != steps[:1], True)))
        count = 1 if count == 2 and abs(steps[0]) != 1 else count  # any two elements are evenly spaced
        runs.append((first, count, int(values[first]), int(steps[0]) if count > 1 else 0))
        first += count
    return runs


def _value(index: Node) -> Array | None:
    kinds = Constant | Arange | Elementwise | AsType | Reshape | BroadcastTo | WrapIndex | Within
    needed = ancestors([index], lambda node: isinstance(node.op, kinds) and not node.type.is_float)
    if index not in needed or any(x not in needed for node in needed for x in node.inputs):
        return None
    values: dict[Node, Array] = {}

    def value(node: Node) -> Array:
        if node not in values:
            values[node] = node.op.evaluate(*map(value, node.inputs))
        return values[node]

    try:
        with np.errstate(all="ignore"):
            return np.asarray(value(index))
    except (IndexError, ValueError):
        return None  # it will be raised when the graph runs


@RULES.on(Read)
def _what_was_written(op: Read, type: Type, x: Node, *shifts: Node) -> Node | None:
    for _ in range(_LOOKBACK):
        if not isinstance(x.op, Write):
            break
        if isinstance(x.op, Update) and _is_same_place(op.window, shifts, x):
            return broadcast(x.inputs[1], type.shape)
        if not _are_apart(op.window, x.op.window):
            break
        x = x.inputs[0]
    return None


def _is_same_place(window: Window, shifts: tuple[Node, ...], access: Node) -> bool:
    assert isinstance(access.op, Read | Write)
    if access.op.window != window or window.limited or window.may_collide([shift.shape for shift in shifts]):
        return False
    return list(map(fingerprint, shifts)) == list(map(fingerprint, shifts_of(access)))


def _are_apart(a: Window, b: Window) -> bool:
    axes = (axis for axis in range(len(a.starts)) if axis not in (*a.shifted, *b.shifted))
    return any(a.reach(axis).stop <= b.reach(axis).start or b.reach(axis).stop <= a.reach(axis).start for axis in axes)


@RULES.on(Update)
def _written_back(op: Update, type: Type, base: Node, value: Node, *shifts: Node) -> Node | None:
    """`a[i] += row` changes the view `a[i]`, and then assigns it to where it already is."""
    is_in_place = isinstance(base.op, Write) and _is_same_place(op.window, shifts, base)  # which keeps the checks
    return base if is_in_place and _reads(value, base, op.window, shifts) else None


@RULES.on(Update)
def _increment(op: Update, type: Type, base: Node, value: Node, *shifts: Node) -> Node | None:
    """`a[i] = a[i] + t` only adds to `a`, which tells the loop around it that the order does not matter."""
    terms: list[tuple[bool, Node]] = []
    while value.op in (arithmetic.add, arithmetic.subtract) and value.shape == op.window.shape:
        old, term = value.inputs
        if value.op is arithmetic.add and _reads(term, base, op.window, shifts):
            old, term = term, old
        terms.append((value.op is arithmetic.subtract, term))
        value = old
    if not terms or not _reads(value, base, op.window, shifts):
        return None
    for is_subtracted, term in reversed(terms):
        base = AddAt(op.window)(base, -term if is_subtracted else term, *shifts)
    return base


def _reads(node: Node, base: Node, window: Window, shifts: tuple[Node, ...]) -> bool:
    """Whether it is what `base` holds in this place. Writes to other places may have come between."""
    if not isinstance(node.op, Read) or not _is_same_place(window, shifts, node):
        return False
    while base is not node.inputs[0] and isinstance(base.op, Write) and _are_apart(window, base.op.window):
        base = base.inputs[0]
    return base is node.inputs[0]
