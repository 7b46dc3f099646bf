"""The end of a compiled call: its writes and its other effects, all or none."""

import math
import operator
from collections import deque
from collections.abc import Callable, Sequence

import numpy as np

from numtape.ir import Array, Input, Node
from numtape.ops.elementwise import where
from numtape.ops.indexing import Write
from numtape.ops.linear import Copy, Reshape, Transpose
from numtape.ops.window import Window

#: With more, one comparison of the whole array is quicker than a copy of each.
_MOST_WINDOWS = 8


def commit(steps: Sequence[Callable[[], object]]) -> None:
    """Take all the steps, even if Ctrl-C comes in between.

    Python handles a signal only where it runs bytecode. This loop has none, so the step that was taken last is the
    one that was interrupted. A step that is written in Python must therefore bear being repeated.
    """
    steps = [*steps, tuple]  # after the last there is nothing to repeat
    pending = iter(steps)
    try:
        deque(map(operator.call, pending), 0)
    except Exception:
        raise
    except BaseException:
        commit(steps[max(len(steps) - operator.length_hint(pending) - 1, 0) :])
        raise


class Footprint:
    """Which elements of an array a graph writes. The others may be another thread's, and must be left alone."""

    def __init__(self, final: Node) -> None:
        self.is_whole = False
        self._windows: list[Window] = []
        self._bits = np.dtype(f"u{final.dtype.itemsize}")
        node, is_rearranged = final, False
        while not self.is_whole and (_is_fixed_write(node) or isinstance(node.op, Copy | Reshape | Transpose)):
            if isinstance(node.op, Write):
                self._windows.append(window := node.op.window)
                self.is_whole = math.prod(window.shape) == node.size and not window.may_repeat
            is_rearranged |= isinstance(node.op, Reshape | Transpose)
            node = node.inputs[0]
        are_known = isinstance(node.op, Input) and not is_rearranged and len(self._windows) <= _MOST_WINDOWS
        #: Whether only a comparison with what the graph was given can tell.
        self.needs_snapshot = not (self.is_whole or are_known)

    def write(self, target: Array, value: Array, snapshot: Array | None) -> None:
        if self.is_whole:
            target[...] = value
        elif snapshot is not None:
            np.copyto(target, value, "unsafe", value.view(self._bits) != snapshot.view(self._bits))
        else:
            for window in self._windows:
                window.view(target)[...] = window.view(value)


def _is_fixed_write(node: Node) -> bool:
    """A masked write puts the old elements back through `where`."""
    return isinstance(node.op, Write) and len(node.inputs) == 2 and node.inputs[1].op is not where
