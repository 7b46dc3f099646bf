"""With NUMTAPE_CHECK_BOUNDS=1, every load and store is checked against its buffer. That finds faults in the compiler.

The user's own indices are always checked. These checks come after scheduling, so they cover what fusion, packing
and tiling have made. An affine access is proved at once, and a computed one gains a test in the kernel.
"""

import os
from collections.abc import Iterable, Sequence

from numtape_kernels import scalar
from numtape_kernels.cpu.tile import Call, Stage
from numtape_kernels.nest import Access, Index
from numtape_kernels.program import Block, leaves
from numtape_kernels.scalar import Failure


class BoundsError(SystemError):
    def __init__(self, access: str = "a computed access") -> None:
        super().__init__(f"numtape generated code in which {access} leaves its buffer. Please report this as a bug.")


def are_checked() -> bool:
    return os.environ.get("NUMTAPE_CHECK_BOUNDS", "") not in ("", "0")


def add_checks(stages: Sequence[Stage | Block[Stage]]) -> None:
    for stage in leaves(stages):
        stage.setup = [_checked_call(call, stage) for call in stage.setup]
        stage.calls = [_checked_call(call, stage) for call in stage.calls]


def span(start: int, moves: Iterable[tuple[int, int]]) -> tuple[int, int]:
    """The lowest and the highest position that a walk reaches, given the stride and the extent of each loop."""
    reaches = [stride * (extent - 1) for stride, extent in moves]
    return start + sum(min(reach, 0) for reach in reaches), start + sum(max(reach, 0) for reach in reaches)


def _checked_call(call: Call, stage: Stage) -> Call:
    step, rows = call

    def checked(access: Access) -> Access:
        extents, followed = list(step.nest.extents), access.scattered_axes
        if limited := [axis for axis in access.axes if axis in step.nest.limited]:  # its extents prove nothing
            first, *others = access.point
            access = Access(access.buffer, (first._replace(shift=Index(shift=first.shift).value()), *others))
            followed += limited
        if rows and access.buffer in stage.scratch:  # it holds one tile, and each tile starts it afresh
            extents[rows.axis], followed = rows.per_tile, [axis for axis in followed if axis != rows.axis]
        return _checked_access(access, extents, followed)

    nest = step.nest.with_targets(checked).with_loads(lambda access: checked(access).load())
    return step._replace(nest=nest), rows


def _checked_access(access: Access, extents: Sequence[int], followed: Sequence[int]) -> Access:
    """Only the `followed` axes enter the test. The ends of the others suffice, so a contiguous load stays one."""
    buffer, walk = access.buffer, access.flat()
    assert buffer.strides is not None
    first, last = span(0, zip(buffer.strides, buffer.room or buffer.shape, strict=True)) if buffer.size else (0, -1)
    low, high = span(walk.offset, [(stride, extents[axis]) for axis, stride in walk.steps if axis not in followed])
    if walk.shift is None and not followed:
        if low < first or high > last:
            raise BoundsError(f"the walk from element {low} to {high} of {buffer.dtype}{list(buffer.shape)}")
        return access
    moved = Index(0, tuple(step for step in walk.steps if step[0] in followed), walk.shift).value()
    is_inside = (moved >= first - low) & (moved <= last - high)
    return access.with_shifts(scalar.require(is_inside, shift, Failure.OUT_OF_BOUNDS) for shift in access.shifts)
