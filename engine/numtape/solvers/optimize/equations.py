"""The root of a function of any shape, real or complex, as systems of real equations."""

from typing import Any

import numpy as np

from numtape.array import is_complex
from numtape.capture.escapes.failures import check
from numtape.errors import message, needs_python
from numtape.invocation.custom.own_rules import push_forward
from numtape.solvers.optimize.arguments import constant
from numtape.solvers.optimize.jacobians import Function, irregular, linearized, product
from numtape.solvers.optimize.refinement import reach_of, root_between
from numtape.solvers.optimize.results import Solution
from numtape.tape import context


def root_near(
    function: Function,
    found: Any,
    has_converged: Any,
    given: object,
    *,
    has_stalled: Any = False,
    interval: tuple[Any, Any] | None = None,
    may_be_elementwise: bool = False,
) -> Solution:
    """The root at which a solver has stopped. It may say in which interval that must be."""
    pairs = _as_reals(constant(found))

    def unknowns(x: Any) -> Any:
        x = x.reshape(pairs.shape)
        return (x[..., 0] + 1j * x[..., 1] if is_complex(found) else x[..., 0])[()]

    def residual(x: Any) -> Any:
        value = function(unknowns(x))
        values = _as_reals(value + 0j if is_complex(found) else value)
        if values.size != x.size:
            raise ValueError(message(f"the function gives {values.size} real numbers for {x.size} unknowns."))
        return values.reshape(x.shape)

    if np.size(found) > 1 and may_be_elementwise and _is_elementwise(residual, pairs):
        start = pairs
    else:
        start, has_converged = pairs.reshape(-1), np.all(has_converged)
    reach = reach_of(start, has_stalled)
    low, high = interval or (start - reach, start + reach)
    return Solution(root_between(residual, start, low, high, has_converged | has_stalled), residual, unknowns, given)


def _as_reals(value: Any) -> Any:
    """With a last axis for the parts of each number."""
    return np.stack([np.real(value), np.imag(value)] if is_complex(value) else [value], axis=-1, dtype=float)


def _is_elementwise(residual: Function, x: Any) -> bool:
    """Whether the slopes of the elements alone predict the change along an irregular direction. A trace assumes so."""
    direction = irregular(x.shape)
    with np.errstate(all="ignore"):
        slopes, change = constant((linearized(residual, x)[1], push_forward(residual, [x], [direction])[1]))
        is_coupled: Any = np.any(
            np.abs(change - product(slopes, direction)) > 1e-9 * product(np.abs(slopes), direction)
        )
    if context.staging is None:
        return not is_coupled
    check(~is_coupled, needs_python("this solver for a function whose elements depend on each other", "Use fsolve."))
    return True
