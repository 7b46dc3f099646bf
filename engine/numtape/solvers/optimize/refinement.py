"""From a solver's answer to the exact root nearby, with its derivatives.

A solver's success says little. It may have stopped at a jump, a pole or a kink, or where the solution is not isolated.
Newton's method tells all these from a regular root, since only there do both its steps and its Jacobians settle.
"""

from typing import Any, NamedTuple

import numpy as np

from numtape.solvers.loops import repeat_while
from numtape.solvers.optimize.arguments import constant
from numtape.solvers.optimize.jacobians import Function, Inverted, Probed, unknown_jacobian
from numtape.tape import context

_MOST_STEPS = 10
#: Relative to `scale_of`: the step at which Newton's method stops, and the most that counts as the function's noise.
_SETTLED, NOISE = 1e-8, 1e-5


class Root(NamedTuple):
    x: Any
    #: For each system. Where it is false, `x` is the start and its derivatives mean nothing.
    is_regular: Any


class _Newton(NamedTuple):
    x: Any
    #: From `x`. A system whose step is NaN is given up.
    step: Any
    jacobian: Inverted | Probed
    has_settled: Any
    steps: Any

    def is_within(self, tolerance: float) -> Any:
        return self.has_settled & np.all(np.abs(self.step) <= tolerance * scale_of(self.x), axis=-1)

    def goes_on(self) -> Any:
        is_open = ~self.is_within(_SETTLED) & np.all(np.isfinite(self.step), axis=-1)
        return np.any(is_open) & (self.steps < _MOST_STEPS)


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
        jacobian, value, step, has_settled = last.jacobian.following(residual, x)
        # Rounding must not lift an unknown off the bound at which its own equation holds it.
        is_held = ((x == low) | (x == high)) & (value == 0)
        return _Newton(x, np.where(is_held, 0, step), jacobian, has_settled, last.steps + 1)

    step = np.where(has_converged, 0.0, np.nan)[..., None] + np.zeros(start.shape)
    state = _Newton(start, step, unknown_jacobian(start), np.zeros(start.shape[:-1], bool)[()], np.int64(0))
    with np.errstate(all="ignore"):
        if context.staging is not None:
            state = constant(repeat_while(_Newton.goes_on, advance, state))
        else:
            while state.goes_on():  # on plain arrays, which a carry would turn into Tensors
                state = advance(state)
        is_regular = state.is_within(NOISE)
        x = np.where(is_regular[..., None], state.x, start)
        return Root(state.jacobian.root(residual, x, is_regular), is_regular)
