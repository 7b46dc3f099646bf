"""Brings operands into one frame, in which elements that NumPy would pair lie at the same position."""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from numtape.array.keys import along
from numtape.array.ragged.array import assemble, disassemble, refusal
from numtape.array.ragged.axes import Axis, Mask, Span, are_same
from numtape.array.ragged.integers import arange, difference, require
from numtape.array.tensor import Tensor
from numtape.array.types import ArrayLike
from numtape.errors import UnpairedError, message

_LENGTHS_DIFFER = "operands could not be broadcast together: a slice with a traced bound has another length"
_MASKS_DIFFER = "operands were selected by traced masks that differ, so numtape cannot pair their elements"


def common(axes: Sequence[Axis]) -> Axis:
    """The frame for axes that must be equally long. A fixed length is best, since it needs no padding."""
    return functools.reduce(_matched, sorted(axes, key=lambda axis: not isinstance(axis, int)))


def _matched(frame: Axis, other: Axis) -> Axis:
    """`frame`, which from now on raises unless `other` agrees with it. For a fixed length, `moved` checks that."""
    check = _agreement(frame, other)
    return frame if check is None or isinstance(frame, int) else frame.requiring(*check, UnpairedError)


def _agreement(a: Axis, b: Axis) -> tuple[ArrayLike, str] | None:
    """What must hold at run time for their elements to pair up, and the error's text. None if it is proved."""
    if are_same(a, b):
        return None
    if isinstance(a, Mask) and isinstance(b, Mask) and a.extent == b.extent:
        return np.all(a.flags == b.flags), _MASKS_DIFFER
    if isinstance(a, Mask) or isinstance(b, Mask):
        raise refusal(
            "pairing elements with those of an array that the same mask did not select",
            "Select every operand with the same mask, or use np.where(mask, a, b).",
        )
    if isinstance(a, int) and isinstance(b, int):
        raise ValueError(message(f"operands could not be broadcast together: axes of lengths {a} and {b}"))
    a, b = _as_span(a), _as_span(b)
    if difference(a.high - a.low, b.high - b.low) == 0:
        return None
    return a.length() == b.length(), _LENGTHS_DIFFER


def _as_span(axis: int | Span) -> Span:
    return Span.whole(axis) if isinstance(axis, int) else axis


def moved(padded: Tensor, k: int, axis: Axis, frame: Axis) -> Tensor:
    """`padded`, with the elements of its axis `k` moved from `axis` to `frame`, which was matched with it."""
    if (check := _agreement(frame, axis)) is not None:
        # The frame's own check is not enough: in `y[a] = y[b]` the optimizer would find no use for the frame.
        holds, text = check
        padded = np.where(require(holds, True, UnpairedError, text), padded, padded.dtype.type(0))
    if isinstance(axis, Mask) or isinstance(frame, Mask):
        return padded
    source, target = _as_span(axis), _as_span(frame)
    if source.extent == 0:
        return np.zeros_like(padded, shape=(*padded.shape[:k], target.extent, *padded.shape[k + 1 :]))
    shift = difference(source.low, target.low)
    if shift is not None and 0 <= shift <= source.extent - target.extent:
        return along(padded, k, slice(shift, shift + target.extent))
    # Only padding is clipped.
    return along(padded, k, np.clip(arange(target.extent) + (source.low - target.low), 0, source.extent - 1))


def broadcast(operands: Sequence[ArrayLike]) -> tuple[list[Any], list[Axis]]:
    """The operands in one frame, and that frame. Axes that broadcast keep their length of 1."""
    shapes = [disassemble(x)[1] for x in operands]
    frame = [
        common([axes[k] for axes in shapes if len(axes) >= -k and axes[k] != 1] or [1])
        for k in range(-max(map(len, shapes)), 0)
    ]
    return [_in_frame(x, frame) for x in operands], frame


def broadcast_to(value: ArrayLike, target: Sequence[Axis]) -> tuple[ArrayLike, list[Axis]]:
    """`value` in the frame of the array that it will be written to, and that frame with its checks."""
    padded, axes = disassemble(value)
    if len(axes) > len(target):
        spare = len(axes) - len(target)
        if any(axis != 1 for axis in axes[:spare]):
            raise ValueError(message(f"could not broadcast {len(axes)} dimensions into {len(target)}"))
        return broadcast_to(assemble(padded[(0,) * spare], axes[spare:]), target)
    axes = (1,) * (len(target) - len(axes)) + axes
    frame = [ours if theirs == 1 else _matched(ours, theirs) for ours, theirs in zip(target, axes, strict=True)]
    return _in_frame(value, frame), frame


def _in_frame(value: ArrayLike, frame: Sequence[Axis]) -> ArrayLike:
    padded, axes = disassemble(value)
    if not axes:
        return value  # a Python number stays one
    targets = [axis if axis == 1 else to for axis, to in zip(axes, frame[len(frame) - len(axes) :], strict=True)]
    for k, (axis, target) in enumerate(zip(axes, targets, strict=True)):
        padded = moved(padded, k, axis, target)
    return assemble(padded, targets)
