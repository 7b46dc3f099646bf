"""Runs a graph with NumPy alone: no fusion, no shared memory, nothing in place."""

import numpy as np


def all_values(graph, *arrays):
    """The value of every node, each checked against its type."""
    values = dict(zip(graph.inputs, map(np.asarray, arrays), strict=True))
    for node in graph.nodes:
        with np.errstate(all="ignore"):
            value = values[node] = np.array(node.op.evaluate(*(values[operand] for operand in node.inputs)))
        assert (value.shape, value.dtype) == node.type, f"{node!r} evaluates to {value.dtype}{value.shape}"
    return values


def interpret(graph, *arrays):
    values = all_values(graph, *arrays)
    return [values[node] for node in graph.outputs]
