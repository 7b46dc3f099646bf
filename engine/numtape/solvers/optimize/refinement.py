"""From a solver's answer to the exact root nearby, with its derivatives.

A solver's success says little. It may have stopped at a jump, a pole or a kink, or where the solution is not isolated.
Newton's method tells all these from a regular root, since only there do both its steps and its Jacobians settle.

The unknowns lie along the last axis. Any axes before it hold systems that have nothing to do with each other.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from numtape.array import cell_of, compute
from numtape.invocation.closures import convert_closure
from numtape.invocation.custom.own_rules import perturbation, push_forward
from numtape.ops.linalg.primitives import SolveOrNan
from numtape.solvers.loops import repeat_while
from numtape.solvers.optimize.arguments import constant
from numtape.tape import Differentiation, context, open_scopes
from numtape.transforms.implicit import root_of
from numtape.transforms.jacobian import jacobian

Function = Callable[[Any], Any]

_MOST_STEPS = 10
#: Relative to `scale_of`: the step at which Newton's method stops, and the most that counts as the function's noise.
_SETTLED, NOISE = 1e-8, 1e-5
#: How much of its size the Jacobian's determinant may still change by. At a double root it halves with each step.
_DRIFT = 0.1
#: What each entry of a Jacobian may be off by. If that can change the determinant as much, it is singular.
_ROUNDING = 1e-14


class Root(NamedTuple):
    x: Any
    #: For each system. Where it is false, `x` is the start and its derivatives mean nothing.
    is_regular: Any


class _Newton(NamedTuple):
    x: Any
    #: From `x`. A system whose step is NaN is given up.
    step: Any
    matrix: Any
    inverse: Any
    is_steady: Any
    count: Any

    def is_within(self, tolerance: float) -> Any:
        return self.is_steady & np.all(np.abs(self.step) <= tolerance * scale_of(self.x), axis=-1)

    def goes_on(self) -> Any:
        is_open = ~self.is_within(_SETTLED) & np.all(np.isfinite(self.step), axis=-1)
        return np.any(is_open) & (self.count < _MOST_STEPS)


def scale_of(x: Any) -> Any:
    """The size of each unknown. One that is zero has the rounding errors of the others, and of numbers near 1."""
    return np.abs(x) + 1e-4 + 1e-8 * np.max(np.abs(x), axis=-1, keepdims=True)


def reach_of(x: Any, has_stalled: Any = False) -> Any:
    """How far from the solution a solver may stop. SciPy's tolerances are absolute for small unknowns.

    One that has stalled in rounding errors claims no success. It counts as converged only if it is at the solution.
    """
    return np.where(has_stalled, NOISE * (0.01 + np.abs(x)), 0.05 * (1 + np.abs(x)))


def root_between(residual: Function, start: Any, low: Any, high: Any, has_converged: Any) -> Root:
    """All but `residual` are constants. Newton's method never leaves the box, nor runs if the solver has failed."""

    def advance(last: _Newton) -> _Newton:
        x = np.minimum(np.maximum(last.x - last.step, low), high)
        value, matrix = constant(linearized(residual, x))
        inverse = constant(inverse_or_nan(matrix))
        # Rounding must not lift an unknown off the bound at which its own equation holds it.
        step = np.where(((x == low) | (x == high)) & (value == 0), 0, product(inverse, value))
        weights = np.swapaxes(inverse, -1, -2)  # the derivatives of the determinant, relative to it
        drift = np.abs(np.sum(weights * (matrix - last.matrix), axis=(-1, -2)))
        noise = _ROUNDING * np.sum(np.abs(weights * matrix), axis=(-1, -2))
        return _Newton(x, step, matrix, inverse, drift + noise < _DRIFT, last.count + 1)

    zeros = np.zeros((*start.shape, start.shape[-1]))
    step = np.where(has_converged, 0.0, np.nan)[..., None] + np.zeros(start.shape)
    state = _Newton(start, step, zeros, zeros, np.zeros(start.shape[:-1], bool)[()], np.int64(0))
    with np.errstate(all="ignore"):
        if context.staging is not None:
            state = constant(repeat_while(_Newton.goes_on, advance, state))
        while context.staging is None and state.goes_on():
            state = advance(state)
        is_regular = state.is_within(NOISE)
        x = np.where(is_regular[..., None], state.x, start)
        inverse = np.where(is_regular[..., None, None], state.inverse, 0)
        return Root(_with_derivatives(lambda x: product(inverse, residual(x)), x), is_regular)


def _with_derivatives(correction: Function, x: Any) -> Any:
    """`x` is a root of this function, whose Jacobian there is the identity. So no system is left to solve."""
    if context.staging is not None:
        closed, operands = convert_closure("a solver", lambda x: [correction(x)], x)
        return root_of(lambda *values: closed(*values)[0], x, operands, lambda is_transposed, b, *point: b)
    first = correction(x)
    orders = sum(isinstance(scope, Differentiation) for scope in open_scopes(cell_of(first)))
    for order in range(orders):  # each step makes one more order right
        x = x - perturbation(correction(x) if order else first)
    return x


def linearized(function: Function, x: Any) -> tuple[Any, Any]:
    """The value, and the Jacobian of each system."""
    if x.shape[-1] == 1:
        value, slope = push_forward(function, [x], [np.ones(x.shape)])
        return value, slope[..., None]
    return function(x), jacobian(lambda shift: function(x + shift))(np.zeros(x.shape[-1]))


def product(matrix: Any, vector: Any) -> Any:
    return matrix[..., 0] * vector if vector.shape[-1] == 1 else (matrix @ vector[..., None])[..., 0]


def inverse_or_nan(matrix: Any) -> Any:
    """A singular matrix must not raise, since the solver's values are wanted all the same."""
    if matrix.shape[-1] == 1:
        return 1 / matrix
    return compute(SolveOrNan(), matrix, np.broadcast_to(np.eye(matrix.shape[-1]), matrix.shape))
