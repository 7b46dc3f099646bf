"""The equation of a minimum: the conditions of Karush, Kuhn and Tucker.

Each constraint has a multiplier, which is one more unknown with bounds. Then there is just one condition: an unknown
is on a bound against which it is pushed, or else the force on it is zero. Which of the two holds is part of the
equation, so Newton's method corrects a wrong guess of the active set.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from numtape.invocation.custom.own_rules import pull_back
from numtape.solvers.optimize.arguments import constant
from numtape.solvers.optimize.jacobians import Function, diagonal_of, inverse_or_nan, linearized
from numtape.solvers.optimize.refinement import NOISE, Root, reach_of, root_between, scale_of
from numtape.solvers.optimize.results import Solution

#: The part of its reach within which a solver may stop short of a limit that is active.
_NEAR = 0.2


class Constraint(NamedTuple):
    """`lower <= function(x) <= upper`"""

    function: Function
    lower: Any
    upper: Any

    def gaps(self, x: Any) -> Any:
        """To both limits, and negative beyond them. A limit that is never active has the gap 1."""
        value = np.ravel(self.function(x))
        below = np.where(np.isfinite(self.lower), value - self.lower, 1)
        above = np.where(np.isfinite(self.upper) & (self.lower != self.upper), self.upper - value, 1)
        return np.concatenate([below, above])

    def least_multipliers(self, x: Any) -> Any:
        """An equality pushes either way."""
        zeros = np.zeros(np.size(self.function(x)))
        return np.concatenate([np.where(self.lower == self.upper, -np.inf, zeros), zeros])


def gradient_of(objective: Function) -> Function:
    return lambda x: pull_back(objective, [x], 1.0, [True])[0]


def minimum_near(
    objective: Function,
    found: Any,
    has_converged: Any,
    given: object,
    bounds: tuple[Any, Any] | None = None,
    constraints: Sequence[Constraint] = (),
    has_stalled: Any = False,
) -> Solution:
    """The stationary point at which a solver has stopped. The objective takes a vector, and gives a scalar."""
    start = np.ravel(constant(found)).astype(float)
    problem, reach = _Problem(objective, constraints, start.size), reach_of(start, has_stalled)
    box = start - reach, start + reach
    if bounds is None and not constraints:
        z, is_regular = root_between(gradient_of(objective), start, *box, has_converged | has_stalled)
    else:
        z, is_regular = problem.solved(start, bounds or (-np.inf, np.inf), *box, has_converged | has_stalled)
    if not constraints:
        is_regular = is_regular & _is_downhill(objective, start, constant(z))
    return Solution(Root(z, is_regular), problem.lagrangian, lambda z: z[: start.size], given)


def _is_downhill(objective: Function, start: Any, end: Any) -> Any:
    """From a kink, Newton's method may climb to a maximum beside it."""
    with np.errstate(all="ignore"):
        is_rising = constant(gradient_of(objective)(start)) @ (end - start) > 0
    return ~is_rising | np.all(np.abs(end - start) <= NOISE * scale_of(start))


class _Problem(NamedTuple):
    """Its `z` is the unknowns, followed by the multipliers."""

    objective: Function
    constraints: Sequence[Constraint]
    size: int

    def solved(self, x: Any, bounds: tuple[Any, Any], low: Any, high: Any, has_converged: Any) -> Root:
        """With the unknowns between `low` and `high`."""

        def residual(z: Any) -> Any:
            force = self.forces(z)
            free = np.where((z >= upper) & (force <= 0), z - upper, force)
            return np.where((z <= lower) & (force >= 0), z - lower, free)

        lower, upper = (limit + np.zeros(self.size) for limit in bounds)
        with np.errstate(all="ignore"):
            start, least = self.first_guess(x, *constant((lower, upper)))
        lower, low = (np.append(limit, least) for limit in (lower, low))
        upper, high = (np.append(limit, np.full(least.size, np.inf)) for limit in (upper, high))
        low, high = np.maximum(low, constant(lower)), np.minimum(high, constant(upper))
        return root_between(residual, start, low, high, has_converged)

    def gaps(self, x: Any) -> Any:
        return np.concatenate([constraint.gaps(x) for constraint in self.constraints])

    def lagrangian(self, z: Any) -> Any:
        x, multipliers = z[: self.size], z[self.size :]
        return self.objective(x) - multipliers @ self.gaps(x) if self.constraints else self.objective(x)

    def forces(self, z: Any) -> Any:
        """Positive towards the lower bounds. The Lagrangian is least in the unknowns and greatest in the others."""
        return gradient_of(self.lagrangian)(z) * np.where(np.arange(z.size) < self.size, 1.0, -1.0)

    def first_guess(self, x: Any, lower: Any, upper: Any) -> tuple[Any, Any]:
        """For `z`, with the least multipliers. An unknown goes onto a bound nearby that its own Newton step crosses."""
        x = np.minimum(np.maximum(x, lower), upper)
        multipliers = least = np.zeros(0)
        if self.constraints:
            least = constant(np.concatenate([constraint.least_multipliers(x) for constraint in self.constraints]))
            multipliers = self._multipliers(x, np.minimum(x - lower, upper - x), least)
        gradient = gradient_of(lambda x: self.lagrangian(np.append(x, multipliers)))
        force, curvature = constant(gradient(x)), diagonal_of(gradient, x)
        bound = np.where(force > 0, lower, upper)
        distance = np.abs(bound - x)
        is_active = (distance <= _NEAR * reach_of(x)) & (np.abs(force) > curvature * distance)
        return np.append(np.where(is_active, bound, x), multipliers), least

    def _multipliers(self, x: Any, room: Any, least: Any) -> Any:
        """Those for which each force, times the distance to the limit that would bear it, is least in squares."""
        gradient, (gaps, normals) = constant((gradient_of(self.objective)(x), linearized(self.gaps, x)))
        weighted = normals * np.minimum(room, 1 + np.abs(x)) ** 2
        multipliers = constant(inverse_or_nan(weighted @ normals.T + np.diag(gaps**2))) @ (weighted @ gradient)
        return np.where(gaps <= np.abs(normals) @ (_NEAR * reach_of(x)), np.maximum(multipliers, least), 0)
