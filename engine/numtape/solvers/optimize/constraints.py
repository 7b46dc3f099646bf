"""SciPy's several forms of bounds and constraints, in the one form that `stationarity.py` takes."""

import copy
from typing import Any

import numpy as np
from scipy import optimize
from scipy.sparse import issparse

from numtape.solvers.optimize.arguments import UserFunction, floats, in_place_of
from numtape.solvers.optimize.stationarity import Constraint


@in_place_of(optimize.LinearConstraint)
def LinearConstraint(A: Any, lb: Any, ub: Any, keep_feasible: Any) -> Any:
    """SciPy's own changes the filters of warnings, which a trace cannot follow."""
    matrix = A if issparse(A) else np.atleast_2d(floats(A))
    lower, upper = floats(lb), floats(ub)
    constraint = optimize.LinearConstraint(*(np.zeros(x.shape) for x in (matrix, lower, upper)), keep_feasible)
    constraint.A, constraint.lb, constraint.ub = matrix, lower + constraint.lb, upper + constraint.ub
    return constraint


def limits_of_pairs(bounds: Any) -> tuple[Any, Any] | None:
    """As `minimize` takes them: a pair for each unknown."""
    if bounds is None or isinstance(bounds, optimize.Bounds):
        return limits_of(bounds)
    lower = [-np.inf if x is None else np.reshape(x, ()) for x, _ in bounds]
    upper = [np.inf if x is None else np.reshape(x, ()) for _, x in bounds]
    return limits_of((lower, upper))


def limits_of(bounds: Any) -> tuple[Any, Any] | None:
    """As the other solvers take them: all the lower ones, and all the upper ones. None if there are none."""
    if bounds is None:
        return None
    lower, upper = map(floats, (bounds.lb, bounds.ub) if isinstance(bounds, optimize.Bounds) else bounds)
    is_open = all(isinstance(x, np.ndarray) and np.isinf(x).all() for x in (lower, upper))
    return None if is_open else (lower, upper)


def with_user_functions(constraints: Any, x: Any) -> list[Any]:
    """The constraints, ready for `by_scipy`."""

    def prepared(item: Any) -> Any:
        if isinstance(item, dict):
            args = tuple(item.get("args", ()))
            return {key: UserFunction.if_callable(part, args, x) for key, part in item.items() if key != "args"}
        if isinstance(item, optimize.NonlinearConstraint):
            item = copy.copy(item)
            item.fun, item.jac = (UserFunction.if_callable(f, (), x) for f in (item.fun, item.jac))
        return item

    is_single = isinstance(constraints, dict | optimize.LinearConstraint | optimize.NonlinearConstraint)
    return list(map(prepared, [constraints] if is_single else constraints or ()))


def as_constraint(constraint: Any) -> Constraint:
    if isinstance(constraint, dict):
        return Constraint(constraint["fun"], 0.0, 0.0 if constraint["type"].lower() == "eq" else np.inf)
    limits = floats(constraint.lb), floats(constraint.ub)
    if isinstance(constraint, optimize.NonlinearConstraint):
        return Constraint(constraint.fun, *limits)
    matrix = floats(constraint.A.toarray() if issparse(constraint.A) else constraint.A)
    return Constraint(lambda x: matrix @ x, *limits)
