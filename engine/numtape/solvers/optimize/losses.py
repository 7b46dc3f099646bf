"""A sum of squares under one of the robust losses of `least_squares`."""

from typing import Any, NamedTuple

import numpy as np

from numtape.invocation.custom.own_rules import push_forward
from numtape.solvers.optimize.jacobians import Function, linearized

#: Each takes the squares of the residuals.
LOSSES: dict[str, Function] = {
    "linear": lambda z: z,
    "soft_l1": lambda z: 2 * (np.sqrt(1 + z) - 1),
    "huber": lambda z: np.where(z <= 1, z, 2 * np.sqrt(np.where(z <= 1, 1, z)) - 1),
    "cauchy": np.log1p,
    "arctan": np.arctan,
}


class Misfit(NamedTuple):
    residuals: Function
    loss: Function = LOSSES["linear"]
    scale: Any = 1.0

    def cost(self, x: Any) -> Any:
        return np.sum(self._costs(self.residuals(x)))

    def jacobian(self, x: Any) -> Any:
        """SciPy scales its rows so that its square is the Hessian of Gauss and Newton."""
        residuals, matrix = linearized(self.residuals, x)
        if self.loss is LOSSES["linear"]:
            return matrix
        ones = np.ones(residuals.shape)
        curvatures = push_forward(lambda r: push_forward(self._costs, [r], [ones])[1], [residuals], [ones])[1]
        return matrix * np.sqrt(np.maximum(curvatures, np.finfo(float).eps))[:, None]

    def _costs(self, residuals: Any) -> Any:
        return self.scale**2 / 2 * self.loss((residuals / self.scale) ** 2)
