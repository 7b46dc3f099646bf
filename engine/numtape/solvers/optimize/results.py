"""Gives the fields of SciPy's result their derivatives: those of the exact solution, NaN, or one that raises."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.sparse import issparse
from scipy.sparse.linalg import LinearOperator

from numtape.array import Tensor, cell_of, is_complex
from numtape.capture.escapes.callbacks import severed
from numtape.capture.escapes.opaque_calls import Opaque, Trial
from numtape.errors import Error, unsupported
from numtape.invocation.closures import ClosedFunction, convert_closure
from numtape.invocation.custom.own_rules import perturbation
from numtape.ir import Constant, Graph
from numtape.optimize.dead_code import remove_dead_code
from numtape.solvers.optimize.arguments import constant, mapped, tensors_in
from numtape.solvers.optimize.jacobians import Function
from numtape.solvers.optimize.refinement import Root
from numtape.tape import context, open_scopes
from numtape.tracing.carries import Slot


class Solution:
    """The exact solution `x` of a solver's problem."""

    def __init__(self, root: Root, function: Function, unknowns: Function, given: object) -> None:
        """From the root, `function` calls the user's and `unknowns` gives `x`. The other arguments are `given`."""
        self._given = tensors_in(given)
        #: Zeros, whose derivatives of every order are NaN where the root is not regular.
        self._doubt: Any = np.zeros(np.shape(root.is_regular))
        if context.staging is not None or not np.all(root.is_regular):
            sources = filter(_moves, (*self._given, *_values_read(function, constant(root.x))))
            changes = (_change(x).real for x in sources if x.dtype.kind in "fc")
            total = sum(x if x.shape == self._doubt.shape else np.sum(x) for x in changes)
            self._doubt = perturbation(np.exp(total) * np.where(root.is_regular, 0, np.nan))
        point = root.x + self._doubt[..., None]
        self.x = unknowns(point)
        if context.staging is None:  # what the function stores at its last call is then right too
            with np.errstate(all="ignore"):
                function(point)

    def for_value(self, value: Any, exact: Any) -> Any:
        """SciPy's value, with the derivatives of what it approximates."""
        change = _change(exact) + self._doubt
        if not _moves(change):
            return value
        result = constant(value) + change.reshape(np.shape(value))
        if is_complex(value):
            return result
        slot = Slot.of(value)
        return slot.tensor(cell_of(result, slot.type.dtype))

    def for_result(self, result: dict[str, Any], **exact: Any) -> Any:
        """The same for the fields that are named. The other floats tell of the iteration, and have no derivative."""
        sources = [x for x in (*self._given, *exact.values(), self._doubt) if _moves(x)]
        for key, value in list(dict.items(result)):
            if key in exact and isinstance(value, Tensor | np.ndarray | np.number | float | complex):
                result[key] = self.for_value(value, exact[key])
            elif sources:
                result[key] = _without_derivative(key, value, sources)
        return result


def _moves(value: object) -> bool:
    if not isinstance(value, Tensor):
        return False
    return context.staging is not None or bool(open_scopes(cell_of(value.real)))


def _change(value: Any) -> Any:
    return perturbation(value.real) + 1j * perturbation(value.imag) if is_complex(value) else perturbation(value)


def _without_derivative(key: str, field: object, sources: Sequence[Any]) -> Any:
    def cut(leaf: Any) -> Any:
        is_object = isinstance(leaf, LinearOperator) or issparse(leaf)
        if not (is_object or np.dtype(getattr(leaf, "dtype", type(leaf))).kind in "fc"):
            return leaf
        error = unsupported(
            f"a derivative of the {key} in this solver's result",
            "Compute it from the solution, or use nt.stop_gradient.",
        )
        reals = [x.real for x in sources]
        if is_object:
            return Opaque(type(leaf), lambda *arrays: leaf, reals, error)
        return severed(leaf, reals, type(error), str(error))

    return field if isinstance(field, Opaque) else mapped(cut, field)


def _values_read(function: Function, x: Any) -> list[Any]:
    """What the function combines with its argument. At a jump the answer moves with values that it only compares."""
    trial = Trial([value := function(x)] if context.staging is None else [])
    try:
        closed, operands = convert_closure("a solver", lambda x: [function(x)], x)
    except Error:
        if context.staging is not None:
            raise
        trial.retract()
        return [value]
    graph = closed.graph
    moving = set(graph.inputs[:1])
    for node in graph.nodes:
        if not moving.isdisjoint(node.inputs):
            moving.add(node)
    used = dict.fromkeys([*(x for node in graph.nodes if node in moving for x in node.inputs), *graph.outputs])
    read = [x for x in used if x not in moving and x.type.is_float and not isinstance(x.op, Constant)]
    return ClosedFunction(remove_dead_code(Graph(graph.inputs, graph.nodes, read)))(x, *operands)
