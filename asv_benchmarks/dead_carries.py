"""The loss of examples/nearest_neighbours.py, whose search carries ten arrays and needs two."""

import runpy
import types
from pathlib import Path

import numpy as np

import numtape as nt
from numtape.runtime.compiled import Compiled

from .common import gradient_call, peak_bytes, ratio_of_times

EXAMPLE = types.SimpleNamespace(**runpy.run_path(str(Path(__file__).parents[1] / "examples/nearest_neighbours.py")))


def _lean_search(points, labels, queries, candidates):
    def visit(found, index):
        distances, votes = found
        distance = np.sum((points[index] - queries) ** 2, axis=1)
        is_worst = np.arange(EXAMPLE.K) == np.argmax(distances, axis=1)[:, None]
        replaced = is_worst & (distance[:, None] < distances)
        return (
            np.where(replaced, distance[:, None], distances),
            np.where(replaced, labels[index][:, None], votes),
        ), None

    shape = len(queries), EXAMPLE.K
    (distance, label), _ = nt.scan(visit, (np.full(shape, np.inf), np.zeros(shape, int)), candidates)
    return types.SimpleNamespace(distance=distance, label=label)


def lean_loss(*args):
    """The same loss, with the eight dead carries taken out of the source."""
    return EXAMPLE.loss(*args, search=_lean_search)


def _arguments():
    return EXAMPLE.problem(points=2000, queries=2000, candidates=100)


class Passes:
    """The value and gradient, compiled from the optimized graph and from the graph as it was traced.

    "off" is no naive reverse mode: autodiff itself prunes a reverse loop, so both sides compute two
    adjoints and keep the same logs. What the passes remove is the eight dead carries, the copies that
    tracing makes, and a second run of the forward loop.
    """

    params = (("on", "off"),)
    param_names = ("passes",)

    def setup(self, passes):
        args = _arguments()
        graph = nt.trace(nt.value_and_grad(EXAMPLE.loss), *args, optimize=passes == "on")
        compiled = Compiled(graph, [array.strides for array in args])
        self.call = lambda: compiled(*args)
        self.call()

    def time_value_and_grad(self, passes):
        self.call()

    def track_peak_memory(self, passes):
        return peak_bytes(self.call)

    track_peak_memory.unit = "bytes"


class EightDeadCarries:
    """The time with them over the time without. It should stay under 1.05."""

    unit = "ratio"

    def track_slowdown(self):
        calls = [gradient_call(loss, _arguments(), "jit") for loss in (EXAMPLE.loss, lean_loss)]
        np.testing.assert_array_equal(*(call()[1] for call in calls))
        return ratio_of_times(*calls)
