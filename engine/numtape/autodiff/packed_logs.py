"""The log of a value with run-time lengths. Its entries lie end to end, so it takes the memory of their elements."""

import functools
import operator
from collections.abc import Sequence

from numtape.analysis.demand import Lengths
from numtape.ir import UNBOUNDED, Node, Type
from numtape.ops.arithmetic import maximum
from numtape.ops.elementwise import where
from numtape.ops.indexing import Read, Update
from numtape.ops.loop import INDEX, Reserve, bookkeeping_input
from numtape.ops.padding import positions, shortened
from numtape.ops.window import Window


class PackedLog:
    """A row of the log holds the fixed axes of a value. Each method is given the values of the `lengths`."""

    def __init__(self, value: Node, lengths: Lengths) -> None:
        self.lengths = dict(sorted(lengths.items()))
        self._shape, fixed = value.shape, [axis for axis in range(len(value.shape)) if axis not in lengths]
        self.log = bookkeeping_input(Type((UNBOUNDED, *(value.shape[axis] for axis in fixed)), value.dtype))
        #: How many rows are filled.
        self.end = bookkeeping_input(INDEX)
        walked = [max(lengths), *fixed]
        steps = tuple(tuple(int(axis == k) for k in walked) for axis in range(len(value.shape)))
        self._window = Window(value.shape, (0,) * len(walked), steps, (0,), tuple(self.lengths))

    def append(self, log: Node, value: Node, lengths: Sequence[Node]) -> tuple[Node, Node]:
        """The log with one more entry, and its new end. If it is full, nothing is written."""
        wanted = self.end + _rows(lengths)
        end = Reserve(UNBOUNDED)(wanted)
        lengths = [shortened(length, where(end.eq(wanted), length, 0)) for length in lengths]
        return Update(self._window)(log, value, self._shift(self.end, lengths), *lengths), end

    def last(self, lengths: Sequence[Node]) -> tuple[Node, Node]:
        """The last entry, and the end of those before it."""
        start = self.end - _rows(lengths)
        return Read(self._window)(self.log, self._shift(start, lengths), *lengths), start

    def _shift(self, start: Node, lengths: Sequence[Node]) -> Node:
        for number, axis in enumerate(list(self.lengths)[:-1], 1):
            start = start + positions(self._shape, axis) * _rows(lengths[number:])
        return start


def _rows(lengths: Sequence[Node]) -> Node:
    return functools.reduce(operator.mul, (maximum(length, 0) for length in lengths))
