"""The transpose of a linear Python function, which is how one mode of a custom rule gives the other."""

import operator
from collections.abc import Callable, Sequence
from itertools import compress
from typing import Any

import numpy as np

from numtape.analysis.flows import ancestors
from numtape.array import Tensor, cell_of
from numtape.array.lengths import arange
from numtape.autodiff import RESULT, Sweep, forward, residual_slots
from numtape.autodiff.sweeps import itself
from numtape.errors import Derived, message
from numtape.invocation.recording import Recording, seed
from numtape.ir import Builder, Node, Type
from numtape.ops.custom import Ruled
from numtape.ops.require import Require
from numtape.tape import Recorded
from numtape.tape.scopes import Scope


def transposed(name: str, linear: Callable[..., list[Any]], types: Sequence[Type], seeds: Sequence[Any]) -> list[Any]:
    """The transpose of a function of arrays of these types, applied to the seeds."""

    def checked(*tensors: Tensor) -> list[Any]:
        inputs = _nodes(tensors)
        with Scope(name) as watcher:  # unlike a differentiation, it follows comparisons too
            for node in inputs:
                node.scopes += (watcher,)
            outputs = linear(*tensors)
            nodes = ancestors(_nodes(outputs), lambda node: isinstance(node, Recorded) and watcher in node.scopes)
            _check_linear(name, inputs, sorted(nodes, key=operator.attrgetter("sequence")))
        return outputs

    # Any point would do. At zero, an iteration that stops at a small residual would not start.
    points = [np.cos(arange(type.size)).reshape(type.shape).astype(type.dtype)[()] for type in types]
    recording = Recording(name, checked, points, {}, range(len(points)))
    cotangents = [seed(given, like, "a seed") for given, like in zip(seeds, recording.outputs, strict=True)]
    return list(recording.gradients(recording.tape(recording.outputs).transpose(cotangents)).values())


def _nodes(values: Sequence[Any]) -> list[Recorded]:
    return [node for value in values if isinstance(value, Tensor) and (node := cell_of(value).node)]


def _check_linear(name: str, inputs: Sequence[Node], nodes: Sequence[Node]) -> None:
    """A loop may carry other values beside the derivatives, and is trusted. So is a check that they are finite."""
    reached = dict.fromkeys(inputs)
    for node in nodes:
        flags = [operand in reached for operand in node.inputs]
        is_reached = any(flags[1:] if isinstance(node.op, Require) else flags)
        if node.op.region is not None or not is_reached:
            continue
        if isinstance(node.site, Derived) and not node.type.is_float:
            continue  # the rule takes a derivative of its own, and this is a mask of that
        reached[node] = None
        if node.type.is_float and not isinstance(node.op, Ruled | Require) and not _is_linear(node, flags):
            raise TypeError(
                message(
                    f"{name} is not linear in the derivatives that it is given, at {node.op.name}. "
                    "So the other mode cannot be derived from it.",
                    "Use only jvp with such a custom_jvp, and only grad and vjp with such a custom_vjp.",
                    node.site,
                )
            )


def _is_linear(node: Node, flags: list[bool]) -> bool:
    """Whether the op has a derivative by these operands, and that reads none of them."""
    if not all(operand.type.is_float for operand in compress(node.inputs, flags)):
        return False
    seeds = {x: x for x in compress(node.inputs, flags)}
    with Builder():
        has_derivative = node in forward(Sweep([node], seeds, itself), seeds)
    slots = residual_slots(node.op, [operand.type for operand in node.inputs], flags)
    return has_derivative and not any(slot == RESULT or flags[slot] for slot in slots)
