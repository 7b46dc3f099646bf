"""Arrays whose lengths differ from step to step, or between the sides of a branch.

A loop carries such an array in its padded form, and each length beside it as an integer.
"""

import functools
import math
from collections.abc import Iterator, Sequence

from numtape.errors import NeedsPython
from numtape.ir import Node, Shape, Type, constant
from numtape.ir.dimensions import LONGEST, Dim, Size, Symbol, bound, bounded, has_dims, limits, refuse
from numtape.ops.arithmetic import minimum
from numtape.ops.elementwise import AsType
from numtape.ops.indexing import Read
from numtape.ops.linear import broadcast, zeros
from numtape.ops.padding import Trim
from numtape.ops.require import Require
from numtape.ops.window import Window
from numtape.tape import Cell
from numtape.tape.lengths import padded, trimmed, with_type
from numtape.tape.selection import index_cell
from numtape.tape.symbols import is_local, symbol_for, value_of
from numtape_kernels.scalar import INT64


class _Any(Symbol):
    """In the type of a carry, it stands for whatever length each value has."""


class _Growing(_Any):
    """Its limit is not proved, but checked in each step."""


@functools.cache
def any_length(most: int, kind: type[_Any] = _Any) -> Dim:
    return Dim.of(kind(0, most))


def _grows(size: Size) -> bool:
    return isinstance(size, Dim) and isinstance(size.atoms[0], _Growing)


def with_room_to_grow(before: Type, after: Type) -> Type:
    """The type for a carry whose bound each step raises, as with `np.append`."""
    changed = [axis for axis in varying_axes(before) if before.shape[axis] != after.shape[axis]]
    if len(changed) != 1:
        return after
    first, (length, *last) = after.shape[: changed[0]], after.shape[changed[0] :]
    most = LONGEST // max(math.prod(bounded((*first, *last))), 1)
    return Type((*first, any_length(most, _Growing), *last), after.dtype) if most > bound(length) else after


def varies(size: Size) -> bool:
    return isinstance(size, Dim) and isinstance(size.atoms[0], _Any)


def varying_axes(type: Type) -> list[int]:
    return [axis for axis, size in enumerate(type.shape) if varies(size)]


def seen_from_outside(type: Type) -> Type:
    """The type of a value that leaves the body which is being traced."""
    shape = tuple(any_length(bound(n)) if not varies(n) and is_local(n) else n for n in type.shape)
    return Type(shape, type.dtype)


def joined_shape(a: Shape, b: Shape) -> Shape | None:
    """The least shape that holds both. Fixed lengths that differ have none, since Python's steps are faster then."""
    if len(a) != len(b) or any(m != n and not has_dims((m, n)) for m, n in zip(a, b, strict=True)):
        return None
    return tuple(m if m == n or _grows(m) else any_length(max(bound(m), bound(n))) for m, n in zip(a, b, strict=True))


def taken_apart(cell: Cell) -> list[Cell]:
    """The padded value, and then each of its lengths, fixed ones too."""
    return [padded(cell), *(value_of(n) if isinstance(n, Dim) else index_cell(n) for n in cell.type.shape)]


def as_carried(value: Node, shape: Shape, lengths: Sequence[Node], type: Type) -> list[Node]:
    """Emit what a loop carries for a padded value that has this shape. A fixed one need not come with its lengths."""
    value = value if value.dtype == type.dtype else AsType(type.dtype)(value)
    if shape == type.shape or not has_dims(type.shape):
        return [broadcast(value, bounded(type.shape))]
    if not shape:  # a number that has become an array
        refuse()
    axes, lengths = varying_axes(type), list(lengths or (constant(n, INT64) for n in shape))
    for axis in axes:
        if bound(shape[axis]) > (most := bound(type.shape[axis])) and _grows(type.shape[axis]):
            check = Require(NeedsPython, f"compiled loops let no array grow past {most} elements along this axis.")
            lengths[axis] = check(lengths[axis] < most + 1, minimum(lengths[axis], most))
    if value.shape != bounded(type.shape) or not all(isinstance(shape[axis], Dim) for axis in axes):
        limited = tuple(axis for axis, size in enumerate(type.shape) if isinstance(size, Dim))
        window, given = Window.slab(bounded(type.shape))._replace(limited=limited), [lengths[k] for k in limited]
        elements = Read(window)(value, *given) if value.size else zeros(Type(window.shape, type.dtype))
        value = Trim(limited)(elements, *given)
    return [value, *(lengths[axis] for axis in axes)]


def put_together(cells: Iterator[Cell], type: Type) -> Cell:
    """The value that a loop carries as the next of these cells."""
    value = next(cells)
    if not has_dims(type.shape):
        return value
    shape = tuple(symbol_for(next(cells), *limits(n)) if varies(n) else n for n in type.shape)
    value = with_type(value, Type(shape, type.dtype))
    return trimmed(value) if varying_axes(type) else value
