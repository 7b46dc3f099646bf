"""Which points of a nest may store to the same element. Threads can share out only those that cannot."""

from collections.abc import Sequence

from numtape_kernels.nest import Access, Index


def moving_axes(access: Access, extents: Sequence[int]) -> list[int]:
    """The axes along which the element may change."""
    return sorted({axis for axis in (*access.axes, *access.scattered_axes) if extents[axis] > 1})


def owned_axes(target: Access, others: Sequence[Access], extents: Sequence[int]) -> list[int]:
    """The axes on which two points must agree, if `target` at one is to be any of `others` at the other."""
    rivals = [_told_apart(target, other, extents) for other in others if not _disjoint(target, other, extents)]
    return [axis for axis in range(len(extents)) if all(axis in found for found in rivals)]


def is_regular(target: Access, others: Sequence[Access], extents: Sequence[int]) -> bool:
    """Whether an element is met only by `target`, and only at points that agree on all its moving axes."""

    def is_parallel(other: Access) -> bool:
        return all(i[1:] == j[1:] for i, j in zip(target.point, other.point, strict=True))

    owned = owned_axes(target, others, extents)
    return all(axis in owned for axis in moving_axes(target, extents)) and all(
        _disjoint(target, other, extents) or is_parallel(other) for other in others
    )


def _told_apart(a: Access, b: Access, extents: Sequence[int]) -> list[int]:
    known = [axis for axis, extent in enumerate(extents) if extent == 1]
    pairs = [(i, j) for i, j in zip(a.point, b.point, strict=True) if i[1:] == j[1:]]
    for _ in pairs:  # an axis that one coordinate gives away may explain the shift of another
        for i, j in pairs:
            if all(axis in known for axis in Access(a.buffer, (i,)).scattered_axes):
                digits = sorted((abs(step), axis) for axis, step in i.steps if axis not in known)
                if _is_positional(digits, abs(i.offset - j.offset), extents):
                    known += [axis for _, axis in digits]
    return known


def _is_positional(digits: list[tuple[int, int]], reach: int, extents: Sequence[int]) -> bool:
    """Whether each step is longer than all the shorter ones can go together, as in a written number."""
    for step, axis in digits:
        if step <= reach:
            return False
        reach += step * (extents[axis] - 1)
    return True


def _disjoint(a: Access, b: Access, extents: Sequence[int]) -> bool:
    for i, j in zip(a.point, b.point, strict=True):
        if i.shift is j.shift and not Access(a.buffer, (i,)).scattered_axes:
            (low, high), (other_low, other_high) = span(i, extents), span(j, extents)
            if high < other_low or other_high < low:
                return True
    return False


def span(index: Index, extents: Sequence[int]) -> tuple[int, int]:
    """The least and the greatest value of the affine part."""
    moves = [step * (extents[axis] - 1) for axis, step in index.steps]
    return index.offset + sum(min(move, 0) for move in moves), index.offset + sum(max(move, 0) for move in moves)
