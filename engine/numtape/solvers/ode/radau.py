"""The stiff method: Radau IIA of order 5, as in Hairer and Wanner's book, with the exact Jacobian at each step."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from numtape.array import as_tensor
from numtape.solvers.loops import repeat_while
from numtape.solvers.ode.explicit import combination
from numtape.solvers.ode.shifted import shifted
from numtape.solvers.ode.stepping import EPSILON, Attempt, Point, System, Work, norm

_ROOT = np.sqrt(6)
_NODES = np.array([4 - _ROOT, 4 + _ROOT, 10]) / 10
_POWERS = np.arange(1, 4)
#: From the changes at the nodes to the coefficients of the cubic through them, and to its slopes there.
_DENSE = np.linalg.inv(_NODES[:, None] ** _POWERS)
_SLOPES = (_POWERS * _NODES[:, None] ** (_POWERS - 1)) @ _DENSE
_ERROR = np.array([-13 - 7 * _ROOT, -13 + 7 * _ROOT, -1]) / 3

# In the eigenvectors of `_SLOPES`, Newton's system falls apart into a real one and a complex one.
_values, _vectors = np.linalg.eig(_SLOPES)
_, _real, _upper = np.argsort(_values.imag)
_REAL_SHIFT, _COMPLEX_SHIFT = float(_values[_real].real), complex(_values[_upper])
_BASIS = np.column_stack([_vectors[:, _real].real, _vectors[:, _upper].real, -_vectors[:, _upper].imag])
_TO_BASIS = np.linalg.inv(_BASIS)

_NEWTON_STEPS = 8
#: The part of the tolerance that the last correction may be.
_NEWTON_TOLERANCE = 0.01


class _Systems:
    """The two of a step. No rate depends on the integrals, so for those they are a division."""

    def __init__(self, system: System, t: Any, y: Any, h: Any) -> None:
        size = self._size = system.size
        matrix = shifted(lambda y: system.rate(t, y)[:size], y[:size], h)
        self._real, self._complex = matrix.real(_REAL_SHIFT), matrix.complex(_COMPLEX_SHIFT)

    def real(self, b: Any) -> Any:
        return np.concatenate([self._real(b[: self._size]), b[self._size :] / _REAL_SHIFT])

    def complex(self, real: Any, imag: Any) -> list[Any]:
        (a, b), factor = (real[self._size :], imag[self._size :]), 1 / _COMPLEX_SHIFT
        integrals = a * factor.real - b * factor.imag, a * factor.imag + b * factor.real
        solved = self._complex(real[: self._size], imag[: self._size])
        return [np.concatenate(parts) for parts in zip(solved, integrals, strict=True)]


@dataclass(frozen=True)
class Radau:
    """Its stages are the changes in the state at three nodes, the last of which is the end of the step."""

    order = 4

    def first_stages(self, system: System, t: Any, y: Any, earlier: Any) -> Any:
        return [np.zeros_like(y)] * 3

    def attempt(self, system: System, point: Point, h: Any) -> Attempt:
        t, y, size = point.t, point.y, system.size
        systems, scale = _Systems(system, t, y, h), system.scale(y, y)[:size]
        tolerance = np.maximum(10 * EPSILON / np.min(system.control.rtol), _NEWTON_TOLERANCE)

        def corrected(state: tuple[Any, ...]) -> tuple[Any, ...]:
            changes, count, correction, _ = state
            misfits = [
                h * system.rate(t + node * h, (y + change)[:size]) - combination(row, changes)
                for node, change, row in zip(_NODES, changes, _SLOPES, strict=True)
            ]
            first, *pair = (combination(row, misfits) for row in _TO_BASIS)
            solved = systems.real(first), *systems.complex(*pair)
            steps = [combination(row, solved) for row in _BASIS]
            smaller = norm(sum(np.abs(step[:size]) for step in steps) / (3 * scale))
            goes_on = (smaller >= tolerance) & (smaller < correction) & (count < _NEWTON_STEPS - 1)
            return [change + step for change, step in zip(changes, steps, strict=True)], count + 1, smaller, goes_on

        start = self._predicted(point, h), 0, np.float64(np.inf), as_tensor(np.True_)
        changes, count, correction, _ = repeat_while(lambda state: state[3], corrected, start)
        following = y + changes[-1]
        estimate = systems.real(h * system.rate(t, y[:size]) + combination(_ERROR, changes))
        error = np.where(correction < tolerance, norm(estimate / system.scale(y, following)), np.inf)
        return Attempt(following, changes, error, Work(nfev=3 * count + 1, njev=1, nlu=2))

    def _predicted(self, point: Point, h: Any) -> list[Any]:
        """From the cubic of the step before, unless that was too short to tell."""
        ratio = np.where(h < 10 * point.last_step, h / point.last_step, 0.0)
        a, b, c = self.polynomial(point.stages, h)
        return [x * (a + x * (b + x * c)) - point.stages[-1] for x in (1 + node * ratio for node in _NODES)]

    def polynomial(self, stages: Any, h: Any) -> Any:
        return [combination(weights, stages) for weights in _DENSE]
