"""Compares results, and looks inside compiled loops."""

import numpy as np

import numtape as nt
from numtape.ops.loop import Blank
from numtape.runtime.capacity import with_capacity
from numtape.runtime.compiled import Compiled
from numtape.runtime.lower import lower
from numtape.tracing.containers import flatten
from numtape_kernels.cpu import executable
from numtape_kernels.nest import dense_strides
from numtape_kernels.program import blocks, leaves


def assert_close(actual, expected, way=""):
    actual, expected = flatten(actual)[0], flatten(expected)[0]
    if way and len(actual) == len(expected) + 1:  # a graph's last output keeps the unused ops that may raise
        assert actual.pop().tolist() is True
    for got, wanted in zip(actual, expected, strict=True):
        got, wanted = (x.numpy() if isinstance(x, nt.Tensor) else np.asarray(x) for x in (got, wanted))
        tolerance = 1e-5 if wanted.dtype == np.float32 else 1e-10
        scale = np.abs(wanted).max(initial=1)
        np.testing.assert_allclose(got, wanted, 0, tolerance * scale, equal_nan=False, err_msg=way, strict=True)


def interpret(graph, *arrays, capacity=200):
    """Run a graph with NumPy alone."""
    return with_capacity(graph, capacity).evaluate(arrays)


def compile_graph(graph, *arrays):
    return Compiled(graph, [np.asarray(array).strides for array in arrays])


def run_poisoned(graph, *arrays):
    """Compile and run, so that reading memory that was never written gives NaN or -1."""
    compiled = compile_graph(graph, *arrays)
    compiled(*arrays)
    for workspace in executable._thread.workspaces:
        workspace[:] = 0xFF
    return compiled(*arrays)


def workspace_bytes(f, *arrays):
    return compile_graph(nt.trace(f, *arrays), *arrays).executable.workspace.shared_bytes


def logged_elements(graph):
    """The size of all that the graph's loops stack or keep."""
    return sum(node.size for node in graph.walk() if isinstance(node.op, Blank))


def carries(graph):
    return [loop.num_carries for loop in graph.loops()]


def widest_step(graph):
    """The most elements that one nest inside a loop touches."""
    program = lower(graph, [dense_strides(x.shape) for x in graph.inputs])
    return max(nest.points for loop in blocks(program.nests) for nest in leaves(loop.body))
