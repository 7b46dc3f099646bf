"""Where a derivative is live: how a mask passes through each kind of linear op.

A mask is an array of bools that broadcasts to its derivative, and is kept as small as that allows. None means live
everywhere. A mask may err by being true, which costs a NaN, and never by being false.
"""

import functools
from collections.abc import Sequence
from typing import TypeAlias

from numtape.ir import Node, Op, Shape, Type, constant
from numtape.ops import arithmetic
from numtape.ops.correlate import Correlate
from numtape.ops.cumulative import Cumsum, Recurrence
from numtape.ops.elementwise import AsType, Elementwise, where
from numtape.ops.erasure import Sized
from numtape.ops.indexing import AddAt, Concatenate, Update
from numtape.ops.linalg import Solve
from numtape.ops.linear import BroadcastTo, Reshape, Sum, Transpose, View, broadcast, fill_value
from numtape.ops.matmul import Matmul
from numtape.ops.require import Require
from numtape_kernels.scalar import BOOL, DType

Mask: TypeAlias = Node | None


def nonzero(value: Node) -> Mask:
    fill = fill_value(value)
    if fill is None:
        return value.ne(0)
    return None if fill != 0 else constant(False, BOOL)


def as_bools(mask: Mask, shape: Shape = ()) -> Node:
    """With a shape, it is broadcast to that."""
    bools = mask or constant(True, BOOL)
    return broadcast(bools, shape) if shape else bools


def is_dead(mask: Mask) -> bool:
    return mask is not None and fill_value(mask) == 0


def both(a: Mask, b: Mask) -> Mask:
    if a is None or b is None:
        return a or b
    if a is b or is_dead(a):
        return a
    return b if is_dead(b) else a & b


def either(a: Mask, b: Mask) -> Mask:
    if a is None or b is None:
        return None
    if a is b or is_dead(b):
        return a
    return b if is_dead(a) else a | b


@functools.singledispatch
def mask_of(op: Op, result: Node, masks: Sequence[Mask]) -> Mask:
    """The mask of a derivative, from one for each operand. An op with no rule of its own mixes all its elements."""
    pairs = zip(result.inputs, masks, strict=True)
    anywhere = [mask and _any(mask, range(len(mask.shape))) for x, mask in pairs if x.type.is_float]
    return _unless_nonzero(functools.reduce(either, anywhere), result)


def _unless_nonzero(mask: Mask, result: Node) -> Mask:
    """A user's rule may apply any op, so the result is not known to be zero where the operands are."""
    return mask and either(mask, result.ne(0))


def _any(mask: Node, axes: Sequence[int]) -> Node:
    return Sum(tuple(axes))(mask) if axes else mask


def _with_rank(mask: Node, rank: int) -> Node:
    return mask if len(mask.shape) == rank else Reshape((1,) * (rank - len(mask.shape)) + mask.shape)(mask)


@mask_of.register
def _elementwise(op: Elementwise, result: Node, masks: Sequence[Mask]) -> Mask:
    if op is where:
        condition, (if_true, if_false) = result.inputs[0], masks[1:]
        return if_true if if_true is if_false else either(both(condition, if_true), both(~condition, if_false))
    if op is arithmetic.multiply:
        return both(*masks)
    merged = functools.reduce(either, (mask for x, mask in zip(result.inputs, masks, strict=True) if x.type.is_float))
    return merged if op in _ADDITIVE else _unless_nonzero(merged, result)


_ADDITIVE = (arithmetic.add, arithmetic.subtract, arithmetic.negative)


@mask_of.register(AsType | BroadcastTo)
def _same(op: Op, result: Node, masks: Sequence[Mask]) -> Mask:
    return masks[0]


@mask_of.register
def _required(op: Require, result: Node, masks: Sequence[Mask]) -> Mask:
    return masks[1]


@mask_of.register(View | Cumsum)
def _rearranged(op: Op, result: Node, masks: Sequence[Mask]) -> Mask:
    (source, *shifts), mask = result.inputs, masks[0]
    if mask is None or mask.shape == ():
        return mask
    return op(broadcast(mask, source.shape), *shifts)


@mask_of.register
def _summed(op: Sum, result: Node, masks: Sequence[Mask]) -> Mask:
    (mask,) = masks
    return mask if mask is None or mask.shape == () else op(_with_rank(mask, len(result.inputs[0].shape)))


@mask_of.register
def _concatenated(op: Concatenate, result: Node, masks: Sequence[Mask]) -> Mask:
    return op(*map(as_bools, masks, (x.shape for x in result.inputs))) if any(masks) else None


@mask_of.register(Update | AddAt)
def _written(op: Update | AddAt, result: Node, masks: Sequence[Mask]) -> Mask:
    (base, value, *_), shifts = masks, result.inputs[2:]
    if base is value and (base is None or base.shape == ()):
        return base
    if isinstance(op, AddAt) and (base is None or is_dead(value)):
        return base
    return op(as_bools(base, result.shape), as_bools(value), *shifts)


@mask_of.register
def _multiplied(op: Matmul, result: Node, masks: Sequence[Mask]) -> Mask:
    """Only rows and columns that are dead as a whole count, since the exact mask would take a second product."""

    def outer(mask: Mask, term: str) -> Mask:
        if mask is None or mask.shape == ():
            return mask
        kept = [letter for letter in term if letter in op.result]
        lines = _any(_with_rank(mask, len(term)), [axis for axis, letter in enumerate(term) if letter not in kept])
        ordered = Transpose(tuple(kept.index(letter) for letter in op.result if letter in kept))(lines)
        return Reshape(tuple(lines.shape[kept.index(x)] if x in kept else 1 for x in op.result))(ordered)

    return both(*map(outer, masks, (op.left, op.right)))


@mask_of.register
def _solved(op: Solve, result: Node, masks: Sequence[Mask]) -> Mask:
    if (mask := masks[1]) is None or mask.shape == ():
        return mask
    *batch, _, columns = (mask := _with_rank(mask, len(result.shape))).shape
    return Reshape((*batch, 1, columns))(_any(mask, [len(batch)]))


@mask_of.register
def _correlated(op: Correlate, result: Node, masks: Sequence[Mask]) -> Mask:
    if not any(masks):
        return None
    return op(*(_counts(mask, x.shape, x.dtype) for mask, x in zip(masks, result.inputs, strict=True))).ne(0)


@mask_of.register
def _recurrence(op: Recurrence, result: Node, masks: Sequence[Mask]) -> Mask:
    mask, links = masks[0], result.inputs[1]
    return mask and op(*(_counts(x, result.shape, result.dtype) for x in (mask, links.ne(0)))).ne(0)


@mask_of.register
def _sized(op: Sized, result: Node, masks: Sequence[Mask]) -> Mask:
    with op.erasing(result.inputs) as builder:
        given = [
            builder.lifted(broadcast(mask, x.shape), Type(type.shape, BOOL)) if mask and mask.shape else mask
            for mask, x, type in zip(masks, result.inputs, op.types, strict=False)
        ]
        mask = mask_of(op.op, op.inner(builder, result, result.inputs), given)
        return mask and builder.padded(mask)


def _counts(mask: Mask, shape: Shape, dtype: DType) -> Node:
    return AsType(dtype)(as_bools(mask, shape))
