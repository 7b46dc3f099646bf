"""The explicit Runge-Kutta pairs, with SciPy's coefficients."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.polynomial import Polynomial
from scipy import integrate

from numtape.array import as_tensor
from numtape.array.types import NDArray
from numtape.solvers.loops import repeat_for
from numtape.solvers.ode.stepping import Attempt, Point, System, Work, norm


def combination(weights: NDArray, rows: Any) -> Any:
    """Constant weights. Written out term by term it skips their zeros, and fuses with the code around it."""
    first, *terms = (weight * row for weight, row in zip(weights, rows, strict=False) if weight)
    return sum(terms, first)


@dataclass(frozen=True, eq=False)
class RungeKutta:
    """Its stages are slopes. One is that at the end of the step, and so is the first of the next."""

    order: int
    nodes: NDArray
    matrix: NDArray
    last: int
    #: The weights of the error, and for `DOP853` those of a second one of lower order.
    errors: list[NDArray]
    #: A row of weights for each coefficient of the interpolant.
    dense: NDArray

    def first_stages(self, system: System, t: Any, y: Any, earlier: Any) -> Any:
        return [system.rate(t, y[: system.size])] * len(self.nodes)

    def attempt(self, system: System, point: Point, h: Any) -> Attempt:
        slopes = (self._in_a_loop if system.is_long else self._written_out)(system, point, h)
        following = point.y + h * combination(self.matrix[self.last], slopes)
        scale = system.scale(point.y, following)
        error, *rough = (norm(combination(weights, slopes) / scale) for weights in self.errors)
        if rough:
            error = np.where(error == 0, 0.0, error**2 / np.hypot(error, 0.1 * rough[0]))
        return Attempt(following, slopes, h * error, Work(nfev=len(self.nodes) - 1))

    def _written_out(self, system: System, point: Point, h: Any) -> list[Any]:
        slopes = [point.stages[self.last]]
        for node, row in zip(self.nodes[1:], self.matrix[1:], strict=True):
            slopes.append(system.rate(point.t + node * h, (point.y + h * combination(row, slopes))[: system.size]))
        return slopes

    def _in_a_loop(self, system: System, point: Point, h: Any) -> list[Any]:
        matrix, nodes = as_tensor(self.matrix[1:]), as_tensor(self.nodes[1:])

        def stage(number: Any, slopes: Any) -> Any:
            y = point.y + h * sum(matrix[number, k] * slopes[k] for k in range(len(nodes)))
            slopes[number + 1] = system.rate(point.t + nodes[number] * h, y[: system.size])
            return slopes

        first = np.zeros_like(point.y, shape=(len(self.nodes), len(point.y)))
        first[0] = point.stages[self.last]
        return list(repeat_for(len(nodes), stage, first))

    def polynomial(self, stages: Any, h: Any) -> Any:
        return [h * combination(weights, stages) for weights in self.dense]


def _pair(solver: Any) -> RungeKutta:
    matrix = np.zeros((solver.n_stages + 1, solver.n_stages))
    matrix[:-1, : solver.A.shape[1]], matrix[-1] = solver.A, solver.B
    order = solver.error_estimator_order + 1
    return RungeKutta(order, np.r_[solver.C, 1], matrix, solver.n_stages, [solver.E], solver.P.T)


def _dop853(solver: Any = integrate.DOP853) -> RungeKutta:
    """Three more stages serve its interpolant, which is given in a basis of `x` and `1 - x` taken in turn."""
    last, count = solver.n_stages, solver.D.shape[1]
    matrix = np.zeros((count, count))
    matrix[:last, :last], matrix[last, :last], matrix[last + 1 :] = solver.A, solver.B, solver.A_EXTRA
    change, first, final = matrix[last], *np.eye(count)[[0, last]]
    terms = np.vstack([change, first - change, 2 * change - first - final, solver.D])
    x = Polynomial([0, 1])
    basis = [(x ** (k // 2 + 1) * (1 - x) ** ((k + 1) // 2)).coef[1:] for k in range(len(terms))]
    dense = np.transpose([np.pad(powers, (0, len(terms) - len(powers))) for powers in basis]) @ terms
    nodes = np.r_[solver.C, 1, solver.C_EXTRA]
    return RungeKutta(solver.error_estimator_order + 1, nodes, matrix, last, [solver.E5, solver.E3], dense)


RK23, RK45, DOP853 = _pair(integrate.RK23), _pair(integrate.RK45), _dop853()
