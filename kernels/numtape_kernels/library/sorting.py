"""Sorts of vectors, in NumPy's order: NaNs come last, and ties fall as NumPy's own sort leaves them.

A short vector is sorted by counting, for each element, those that are smaller. That takes no branch, and a few vector
instructions for each element. The counts are the positions unless some elements tie or are NaN. Such a vector, and
any long one, goes to NumPy's compiled sort, whose vector code has nothing to fear from one written here.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from numtape_kernels.library import symbols
from numtape_kernels.library.call import Call, option, vectors
from numtape_kernels.library.language import (
    LANES,
    Array,
    address_of,
    bits,
    compiled,
    foreign,
    lanes_of,
    load,
    store,
    take,
    view,
    where,
)
from numtape_kernels.library.routine import VECTOR, Kernel, Layout, Phase, Problem, Routine, bytes_for

#: The longest vector that is sorted by counting.
_COUNTED = 16
#: A partition sorts a part that is this short.
_SORTED = 256


class _Sorting(Routine):
    axes = (VECTOR, VECTOR)
    layouts = (Layout.ROWS,)
    uses_lapack = False

    def _phase(self, kernel: Kernel, problem: Problem, scratch_bytes: int, *options: Any) -> list[Phase]:
        (n,) = problem.shapes[0]
        return [Phase(kernel, 4 * n * n.bit_length(), scratch_bytes, options)]


@dataclass(frozen=True)
class Sort(_Sorting):
    stable: bool

    def phases(self, problem: Problem) -> list[Phase]:
        function = symbols.numpy_sort("sort", problem.dtype, stable=self.stable)
        return self._phase(_sort, problem, bytes_for(_COUNTED), function)


@dataclass(frozen=True)
class Argsort(_Sorting):
    stable: bool

    def phases(self, problem: Problem) -> list[Phase]:
        function = symbols.numpy_sort("argsort", problem.dtype, stable=self.stable)
        return self._phase(_argsort, problem, bytes_for(_COUNTED), function)


@dataclass(frozen=True)
class Ranks(_Sorting):
    """How many elements are smaller than each. NaNs come last, and tie with each other."""

    def phases(self, problem: Problem) -> list[Phase]:
        function = symbols.numpy_sort("argsort", problem.dtype, stable=False)
        return self._phase(_ranks, problem, bytes_for(_COUNTED, problem.shapes[0]), function)


@dataclass(frozen=True)
class Partition(_Sorting):
    """Puts the elements at these places where a sort would, or with `gives_positions` says where they are."""

    places: tuple[int, ...]
    gives_positions: bool

    def phases(self, problem: Problem) -> list[Phase]:
        shape, places = problem.shapes[0], (len(self.places), *self.places)
        if self.gives_positions:
            function = symbols.numpy_sort("argsort", problem.dtype, stable=False)
            return self._phase(_argpartition, problem, bytes_for(shape, shape, shape), function, *places)
        function = symbols.numpy_sort("sort", problem.dtype, stable=False)
        return self._phase(_partition, problem, bytes_for(shape), function, *places)


@compiled
def _sort(call: Call) -> None:
    operands, results = vectors(call, 0, call.dtype), vectors(call, 1, call.dtype)
    n = operands.shape[1]
    counts, _ = take(call.scratch, (_COUNTED,), np.int64)
    for item in range(call.items):
        x, result = operands[item], results[item]
        if n <= _COUNTED and _count_smaller(x, counts):
            for i in range(n):
                result[counts[i]] = x[i]
        else:
            _copy(x, result)
            _sort_by_numpy(option(call, 0), result)


@compiled
def _argsort(call: Call) -> None:
    operands, results = vectors(call, 0, call.dtype), vectors(call, 1, np.int64)
    n = operands.shape[1]
    counts, _ = take(call.scratch, (_COUNTED,), np.int64)
    for item in range(call.items):
        x, result = operands[item], results[item]
        if n <= _COUNTED and _count_smaller(x, counts):
            for i in range(n):
                result[counts[i]] = i
        else:
            _argsort_by_numpy(option(call, 0), x, result)


@compiled
def _ranks(call: Call) -> None:
    operands, results = vectors(call, 0, call.dtype), vectors(call, 1, np.int64)
    n = operands.shape[1]
    counts, scratch = take(call.scratch, (_COUNTED,), np.int64)
    order, _ = take(scratch, (n,), np.int64)
    for item in range(call.items):
        x, ranks = operands[item], results[item]
        if n <= _COUNTED and _count_smaller(x, counts):
            _copy(counts, ranks)
            continue
        if _is_sorted(x):
            _number(order)
        else:
            _argsort_by_numpy(option(call, 0), x, order)
        first = 0
        for i in range(n):
            first = i if _precedes(x[order[max(i - 1, 0)]], x[order[i]]) else first
            ranks[order[i]] = first


@compiled
def _count_smaller(x: Array, counts: Array) -> Any:
    """Gives whether the counts all differ. Each pair adds one to their total, unless it ties or has a NaN."""
    n, total = len(x), 0
    in_lanes = lanes_of(view(address_of(counts), (_COUNTED // LANES, LANES), (8 * LANES, 8), np.int64))
    for group in range(-(-n // LANES)):
        some, smaller = load(x, group * LANES), 0
        for i in range(n):
            smaller += where(x[i] < some, 1, 0)
        in_lanes[group] = smaller
    for i in range(n):
        total += counts[i]
    return 2 * total == n * (n - 1)


@compiled
def _precedes(a: Any, b: Any) -> Any:
    return (a < b) | ((a == a) & (b != b))


@compiled
def _is_sorted(x: Array) -> bool:
    i = 1
    while i < len(x) and x[i - 1] <= x[i]:
        i += 1
    return i >= len(x)


@compiled
def _copy(source: Array, target: Array) -> None:
    for start in range(0, len(target), LANES):
        store(target, start, load(source, start))


@compiled
def _number(positions: Array) -> None:
    for i in range(len(positions)):
        positions[i] = i


@compiled
def _sort_by_numpy(function: int, x: Array) -> None:
    if len(x) > 1 and foreign(function, x, len(x), 0):
        raise MemoryError


@compiled
def _argsort_by_numpy(function: int, x: Array, order: Array) -> None:
    _number(order)
    if len(x) > 1 and foreign(function, x, order, len(x), 0):
        raise MemoryError


@compiled
def _partition(call: Call) -> None:
    operands, results = vectors(call, 0, call.dtype), vectors(call, 1, call.dtype)
    for item in range(call.items):
        x = results[item]
        _copy(operands[item], x)
        start, stop = _next_part(call, x, None, 0, call.scratch)
        while start < stop:
            _sort_by_numpy(option(call, 0), x[start:stop])
            start, stop = _next_part(call, x, None, stop, call.scratch)


@compiled
def _argpartition(call: Call) -> None:
    operands, results = vectors(call, 0, call.dtype), vectors(call, 1, np.int64)
    x, scratch = take(call.scratch, (operands.shape[1],), call.dtype)
    order, _ = take(scratch, (len(x),), np.int64)
    for item in range(call.items):
        positions = results[item]
        _copy(operands[item], x)
        _number(positions)
        start, stop = _next_part(call, x, positions, 0, scratch)
        while start < stop:
            part = order[: stop - start]
            _argsort_by_numpy(option(call, 0), x[start:stop], part)
            for i in range(len(part)):
                part[i] = positions[start + part[i]]
            _copy(part, positions[start:stop])
            start, stop = _next_part(call, x, positions, stop, scratch)


@compiled
def _next_place(call: Call, start: int, n: int) -> int:
    """The first from `start` on that the caller has asked for, or else `n`."""
    found = n
    for number in range(option(call, 1)):
        place = option(call, 2 + number)
        place += n if place < 0 else 0
        found = place if start <= place < found else found
    return found


@compiled
def _next_part(call: Call, x: Array, positions: Array | None, start: int, scratch: Array) -> Any:
    """Quickselect. Gives the ends of the next part that must be sorted, which is empty if no place is left.

    The part is short, unless the pivots have been so poor that sorting it is the safer way on.
    """
    place, stop, allowed = _next_place(call, start, len(x)), len(x), 6 * (len(x) - start)
    while place < len(x) and _SORTED < stop - start <= allowed:
        allowed -= stop - start
        pivot = _pivot(x[start:stop], place - start)
        middle = _move_to_front(x, positions, start, stop, pivot, False, scratch)
        if place < middle:
            stop = middle
            continue
        start = middle if middle > start else _move_to_front(x, positions, start, stop, pivot, True, scratch)
        if place < start:  # it is among the pivot's ties
            place, stop, allowed = _next_place(call, start, len(x)), len(x), 6 * (len(x) - start)
    return start, stop if place < len(x) else start


@compiled
def _pivot(x: Array, place: int) -> Any:
    """Of an evenly spaced sample, the element that is likely to leave `place` in the shorter part, and near its end."""
    count = 15 if len(x) < 2**13 else 127
    step = len(x) // count
    wanted = place * count // len(x)
    wanted += (1 + count // 20) * (1 if 2 * place < len(x) else -1)
    best, best_rank = x[0], -1
    for i in range(count):
        candidate, rank = x[i * step + step // 2], 0
        for j in range(count):
            rank += _precedes(x[j * step + step // 2], candidate)
        if best_rank < rank <= wanted:
            best, best_rank = candidate, rank
    return best


@compiled
def _move_to_front(
    x: Array, positions: Array | None, start: int, stop: int, pivot: Any, with_ties: bool, scratch: Array
) -> int:
    """Gives the end of the elements that precede the pivot. Writing each to both sides saves a branch."""
    later, scratch = take(scratch, (stop - start,), x.dtype)
    later_positions = take(scratch, (len(later) if positions is not None else 0,), np.int64)[0]
    some, end = x[start:stop], np.uint64(0)
    for first in range(0, len(some), 64):
        # Comparing ahead keeps a load from waiting for the comparison before it, which decides where that one stores.
        flags = 0
        for offset in range(0, min(len(some) - first, 64), LANES):
            lanes = load(some, first + offset)
            flags |= (~bits(_precedes(pivot, lanes)) & 255 if with_ties else bits(_precedes(lanes, pivot))) << offset
        for i in range(np.uint64(first), np.uint64(min(first + 64, len(some)))):
            some[end] = later[i - end] = some[i]
            if positions is not None:
                positions[start:][end] = later_positions[i - end] = positions[start:][i]
            end, flags = end + np.uint64(flags & 1), flags >> 1
    middle = start + int(np.int64(end))
    _copy(later, x[middle:stop])
    if positions is not None:
        _copy(later_positions, positions[middle:stop])
    return middle
