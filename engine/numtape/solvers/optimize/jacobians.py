"""What Newton's method needs of a Jacobian: the step, whether the matrix has settled, and the root's derivatives.

The unknowns lie along the last axis. Any axes before it hold systems that have nothing to do with each other.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from numtape.array import as_tensor, compute
from numtape.invocation.closures import convert_closure
from numtape.invocation.custom.own_rules import push_forward
from numtape.ops.linalg import SolveOrNan
from numtape.solvers.optimize.arguments import constant
from numtape.tape import context
from numtape.transforms.implicit import default_solver, implicit, root_of, with_newton_steps
from numtape.transforms.jacobian import jacobian
from numtape.transforms.sparse_jacobian import jacobian_entries

Function = Callable[[Any], Any]

#: A system with more unknowns is not inverted, and may be sparse.
_SMALL = 256
#: How much of its size a Jacobian that has settled may still change by. At a double root it halves with each step.
_DRIFT = 0.1
#: What each entry may be off by. If that alone can make such a change, the matrix is singular.
_ROUNDING = 1e-14


class Inverted(NamedTuple):
    """Its size is the determinant, which no choice of units affects."""

    matrix: Any
    inverse: Any

    def following(self, residual: Function, x: Any) -> tuple["Inverted", Any, Any, Any]:
        """The Jacobian at the next point, the residual and the step there, and whether it has settled."""
        value, matrix = constant(linearized(residual, x))
        inverse = constant(inverse_or_nan(matrix))
        weights = np.swapaxes(inverse, -1, -2)  # the relative derivatives of the determinant
        drift = np.abs(np.sum(weights * (matrix - self.matrix), axis=(-1, -2)))
        noise = _ROUNDING * np.sum(np.abs(weights * matrix), axis=(-1, -2))
        return Inverted(matrix, inverse), value, product(inverse, value), drift + noise < _DRIFT

    def root(self, residual: Function, x: Any, is_regular: Any) -> Any:
        """The Jacobian of the step is the identity, so a derivative has no system left to solve."""
        inverse = np.where(is_regular[..., None, None], self.inverse, 0)

        def step(x: Any) -> Any:
            return product(inverse, residual(x))

        if context.staging is not None:
            closed, operands = convert_closure("a solver", lambda x: [step(x)], x)
            return root_of(closed.first, x, operands, lambda is_transposed, b, *point: b)
        return with_newton_steps(step, x)


class Probed(NamedTuple):
    """It is known by its product with one direction. Once it has settled, the next one leads back from there."""

    image: Any

    def following(self, residual: Function, x: Any) -> tuple["Probed", Any, Any, Any]:
        probe = irregular(x.shape)
        value, image = constant(push_forward(residual, [x], [probe]))
        solve = default_solver(residual, as_tensor(x), constant)
        step, back = (constant(solve(False, b)) for b in (value, self.image + _ROUNDING * np.abs(image) * probe[::-1]))
        return Probed(image), value, step, np.all(np.abs(back - probe) < _DRIFT)

    def root(self, residual: Function, x: Any, is_regular: Any) -> Any:
        return implicit(residual, as_tensor(x))


def unknown_jacobian(x: Any) -> Inverted | Probed:
    """Zeros, from which none has settled."""
    if x.shape[-1] > _SMALL:
        return Probed(np.zeros(x.shape))
    return Inverted(*[np.zeros((*x.shape, x.shape[-1]))] * 2)


def irregular(shape: tuple[int, ...]) -> Any:
    """A fixed direction that no problem will have as a special one."""
    return np.random.default_rng(0).uniform(1, 2, shape)


def linearized(function: Function, x: Any) -> tuple[Any, Any]:
    """The value, and the Jacobian of each system."""
    if x.shape[-1] == 1:
        value, slope = push_forward(function, [x], [np.ones(x.shape)])
        return value, slope[..., None]
    return function(x), jacobian(lambda shift: function(x + shift))(np.zeros(x.shape[-1]))


def diagonal_of(function: Function, x: Any) -> Any:
    """That of the Jacobian of one system, without derivatives."""
    if x.size <= _SMALL:
        return np.diagonal(constant(linearized(function, x)[1]))
    values, rows, columns = jacobian_entries(function, as_tensor(x))
    return np.bincount(rows, np.where(rows == columns, constant(values), 0), x.size)


def product(matrix: Any, vector: Any) -> Any:
    return matrix[..., 0] * vector if vector.shape[-1] == 1 else (matrix @ vector[..., None])[..., 0]


def inverse_or_nan(matrix: Any) -> Any:
    """A singular matrix must not raise, since the solver's values are wanted all the same."""
    if matrix.shape[-1] == 1:
        return 1 / matrix
    return compute(SolveOrNan(), matrix, np.broadcast_to(np.eye(matrix.shape[-1]), matrix.shape))
