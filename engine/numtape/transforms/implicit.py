"""`implicit`: the derivatives of a solution, by the implicit function theorem."""

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np

from numtape.array import Tensor, as_tensor, cell_of, compute
from numtape.array.registry import overrides
from numtape.capture import call_captured
from numtape.capture.escapes.values import use
from numtape.capture.searches import excuse_searches
from numtape.errors import message
from numtape.invocation.closures import convert_closure
from numtape.invocation.custom.own_rules import Derivatives, perturbation, pull_back, push_forward, with_rules
from numtape.ops.linalg import SolveOrNan
from numtape.scipy.sparse import lu
from numtape.tape import Differentiation, context, open_scopes
from numtape.tracing.containers import flatten
from numtape.tracing.vectors import Vectors
from numtape.transforms.differentiate import check_callable, stop_gradient
from numtape.transforms.jacobian import jacobian

#: `residual(x, *operands)`, a vector that is as long as `x`. It closes over nothing that moves.
Residual: TypeAlias = Callable[..., Any]
#: `inverse(is_transposed, b, x, *operands)` solves a system with the residual's Jacobian by `x`.
#: It may iterate, so only its value is used.
Inverse: TypeAlias = Callable[..., Any]

#: A larger system is solved by its pattern, unless this part of its matrix is filled.
_SMALL, _DENSE = 32, 0.2


def implicit(residual: Callable[[Any], Any], solution: Any, solve: Callable[..., Any] | None = None) -> Any:
    """`solution`, with the derivatives that keep `residual(solution)` at zero, by whatever `residual` closes over.

    How the solution was found plays no part. It may be a number, an array or a container of them, and the residual
    must have as many elements. Each derivative solves a linear system with the Jacobian of `residual`, or with its
    transpose. `solve(matvec, b)` replaces the default solver, and gives the `x` for which `matvec(x)` is `b`.
    """
    check_callable(residual)
    if not context.transforms and not any(isinstance(leaf, Tensor) for leaf in flatten(solution)[0]):
        given = call_captured(residual, solution)
        if not any(isinstance(leaf, Tensor) for leaf in flatten(given)[0]):
            return solution
    excuse_searches()
    unknowns = Vectors(solution := use(solution), "the solution")
    equation = _Equation(residual, unknowns)
    x = stop_gradient(unknowns.ravel(solution))
    if context.staging is None and solve is None:
        with np.errstate(all="ignore"):
            solved = default_solver(equation, x, stop_gradient)
            return unknowns.unravel(with_newton_steps(lambda x: solved(False, equation(x)), x))
    closed, operands = convert_closure("implicit", lambda x: [equation(x)], x)

    def closed_residual(*values: Any) -> Any:
        return closed.first(*values[: len(closed.graph.inputs)])  # those of `solve` may follow

    if solve is None:
        return unknowns.unravel(root_of(closed_residual, x, operands))
    inverse, more = _users_inverse(solve, closed_residual, equation, x, operands)
    return unknowns.unravel(root_of(closed_residual, x, [*operands, *more], inverse))


overrides(implicit)(implicit)  # it guards what it needs of its arguments, and no more


class _Equation:
    """The user's residual, from a vector to a vector."""

    results: Vectors

    def __init__(self, residual: Callable[[Any], Any], unknowns: Vectors) -> None:
        self._residual, self.unknowns = residual, unknowns

    def __call__(self, x: Tensor) -> Tensor:
        value = use(call_captured(self._residual, self.unknowns.unravel(x)))
        self.results = Vectors(value, "the residual")
        if self.results.size != x.size:
            what = f"the residual has {self.results.size} real elements, but the solution has {x.size}."
            raise ValueError(message(what, "For a minimum or a fit, the residual is the gradient of the objective."))
        return self.results.ravel(value).astype(x.dtype)


def with_newton_steps(step: Callable[[Any], Any], x: Any) -> Any:
    """A root on an eager tape, where `step` may be any Python. Each step makes one more order of derivatives right."""
    first = step(x)
    for order in range(sum(isinstance(scope, Differentiation) for scope in open_scopes(cell_of(first)))):
        x = x - perturbation(step(x) if order else first)
    return x


def default_solver(
    residual: Callable[[Any], Any], x: Any, hold: Callable[[Any], Any] = lambda matrix: matrix
) -> Callable[[bool, Any], Any]:
    """A function of `is_transposed` and `b`. The Jacobian's entries pass through `hold`."""
    if x.size == 1:
        slope = hold(push_forward(residual, [x], [np.ones(1)])[1])
        return lambda is_transposed, b: b / slope
    if x.size > _SMALL:
        from numtape.transforms.sparse_jacobian import jacobian_entries  # it imports scipy.sparse

        values, rows, columns = jacobian_entries(residual, x)
        values = hold(values)
        if len(rows) == x.size and np.all((rows == columns) & (rows == np.arange(x.size))):
            return lambda is_transposed, b: b / values
        if len(rows) < _DENSE * x.size**2:
            return lambda is_transposed, b: lu.solve(values, rows, columns, x.size, b, is_transposed)
        matrix = np.zeros_like(values, shape=(x.size, x.size))
        matrix[rows, columns] = values
    else:
        matrix = hold(jacobian(residual)(x))
    return lambda is_transposed, b: compute(SolveOrNan(is_transposed), matrix, as_tensor(b)[:, None])[:, 0]


def _product(residual: Residual, is_transposed: bool, v: Any, x: Any, *operands: Any) -> Any:
    """With the Jacobian by `x`."""
    if is_transposed:
        return pull_back(residual, [x, *operands], v, [True, *[False] * len(operands)])[0]
    return push_forward(residual, [x, *operands], [v])[1]


def _users_inverse(
    solve: Callable[..., Any], residual: Residual, equation: _Equation, x: Tensor, operands: Sequence[Tensor]
) -> tuple[Inverse, list[Tensor]]:
    """Both systems are traced now, while what `solve` closes over is still there. Gives those values too."""
    check_callable(solve)

    def both(b: Tensor, *point: Tensor) -> list[Tensor]:
        def solved(is_transposed: bool, sources: Vectors, targets: Vectors) -> Tensor:
            def matvec(v: object) -> Any:
                return targets.unravel(_product(residual, is_transposed, sources.ravel(use(v)), *point))

            return sources.ravel(use(call_captured(solve, matvec, targets.unravel(b))))

        return [solved(False, equation.unknowns, equation.results), solved(True, equation.results, equation.unknowns)]

    closed, more = convert_closure("the solve of implicit", both, np.ones(x.shape, x.dtype), x, *operands)
    return lambda is_transposed, *values: closed.only(is_transposed).first(*values), more


def root_of(residual: Residual, x: Any, operands: Sequence[Any], inverse: Inverse | None = None) -> Any:
    """The vector `x`, with the derivatives of a root. These are roots again, so they have every order."""

    def solved(is_transposed: bool, b: Any, x: Any, *operands: Any) -> Any:
        if inverse is None:
            return default_solver(lambda x: residual(x, *operands), x)(is_transposed, b)
        return root_of(
            lambda v, b, *point: _product(residual, is_transposed, v, *point) - b,
            inverse(is_transposed, *stop_gradient((b, x, *operands))),
            [b, x, *operands],
            lambda again, c, v, b, *point: inverse(is_transposed != again, c, *point),
        )

    def forward(x: Any, operands: Sequence[Any], tangents: Derivatives) -> Any:
        return -solved(False, push_forward(residual, [x, *operands], [None, *tangents])[1], x, *operands)

    def reverse(x: Any, operands: Sequence[Any], cotangent: Any, wanted: Sequence[bool]) -> Derivatives:
        return pull_back(residual, [x, *operands], -solved(True, cotangent, x, *operands), [False, *wanted])[1:]

    return with_rules("implicit", x, operands, forward, reverse)
