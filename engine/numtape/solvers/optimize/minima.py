"""`minimize`, and the older names of its methods."""

import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import optimize

from numtape.solvers.optimize.arguments import UserFunction, array_of, in_place_of
from numtape.solvers.optimize.constraints import as_constraint, limits_of_pairs, with_user_functions
from numtape.solvers.optimize.finding import by_scipy, taken
from numtape.solvers.optimize.stationarity import gradient_of, minimum_near


class _Method(NamedTuple):
    #: Otherwise SciPy warns and ignores them, and so must the equation.
    takes_bounds: bool = False
    takes_constraints: bool = False
    #: The status for a search that has stalled in rounding errors.
    stalled: int | None = None
    #: The field of the result that has the objective's gradient.
    gradient: str = "jac"
    #: Whether the result has a matrix as `hess_inv`.
    has_inverse: bool = False


_METHODS = {
    "bfgs": _Method(stalled=2, has_inverse=True),
    **dict.fromkeys(("cg", "newton-cg", "dogleg", "trust-ncg", "trust-krylov", "trust-exact"), _Method(stalled=2)),
    **dict.fromkeys(("nelder-mead", "powell"), _Method(takes_bounds=True)),
    "l-bfgs-b": _Method(takes_bounds=True, stalled=2),
    "tnc": _Method(takes_bounds=True, stalled=4),
    "slsqp": _Method(takes_bounds=True, takes_constraints=True, stalled=8),
    "trust-constr": _Method(takes_bounds=True, takes_constraints=True, gradient="grad"),
}
_ANY_OTHER = _Method(takes_bounds=True, takes_constraints=True)


@in_place_of(optimize.minimize)
def minimize(fun: Any, x0: Any, args: Any, jac: Any, hess: Any, hessp: Any, constraints: Any, **others: Any) -> Any:
    zeros = np.zeros(array_of(x0).size)
    function = UserFunction(fun, args, zeros, has_several=jac is True)
    if isinstance(others["bounds"], Iterator):  # they are read twice
        others["bounds"] = list(others["bounds"])
    bounds, constraints, options = others["bounds"], with_user_functions(constraints, zeros), others["options"] or {}
    name = others["method"] or ("slsqp" if constraints else "bfgs" if bounds is None else "l-bfgs-b")
    method = _METHODS.get(str(name).lower(), _ANY_OTHER)
    arguments = {
        "fun": function,
        "x0": x0,
        "jac": UserFunction.if_callable(jac, args, zeros),
        "hess": UserFunction.if_callable(hess, args, zeros),
        "hessp": UserFunction.if_callable(hessp, args, zeros, zeros),
        "constraints": constraints,
        **others,
    }
    prints = options.get("disp") or options.get("verbose")
    result = by_scipy(optimize.minimize, arguments, lambda: _like(zeros, method), prints=prints)
    return _with_derivatives(result, method, function, x0, bounds, constraints)


def _like(x: Any, method: _Method) -> dict[str, Any]:
    floats = {"x": x, "fun": np.float64(0), method.gradient: x}
    if method.has_inverse:
        floats["hess_inv"] = np.eye(x.size)
    return floats | {"success": False} | dict.fromkeys(("status", "nit", "nfev", "njev", "nhev"), 0)


def _with_derivatives(
    result: Any, method: _Method, function: Any, x0: Any, bounds: Any = None, constraints: Sequence[Any] = ()
) -> Any:
    def objective(x: Any) -> Any:
        return function(x).reshape(()).astype(float)

    limits = limits_of_pairs(bounds) if method.takes_bounds else None
    heeded = list(map(as_constraint, constraints)) if method.takes_constraints else []
    has_stalled = method.stalled is not None and result.get("status") == method.stalled
    solution = minimum_near(
        objective, result["x"], result.get("success", True), (x0, limits), limits, heeded, has_stalled
    )
    x = solution.x
    return solution.for_result(result, x=x, fun=objective(x), **{method.gradient: gradient_of(objective)(x)})


def _older(solver: Any, method: _Method, fields: Sequence[str], args: Any, full_output: Any, **arguments: Any) -> Any:
    """For a function that takes the objective first, and gives these fields as a tuple."""

    def solve(**given: Any) -> dict[str, Any]:
        result = dict(zip([*fields, "allvecs"], solver(**given, full_output=True), strict=False))
        return result | {"success": result["status"] == 0}

    objective, zeros = next(iter(arguments)), np.zeros(array_of(arguments["x0"]).size)
    for key in (objective, "fprime"):
        if callable(arguments.get(key)):
            arguments[key] = UserFunction(arguments[key], args, zeros)
    result = by_scipy(solve, arguments, lambda: _like(zeros, method), prints=arguments["disp"])
    wanted = [*(fields if full_output else ["x"]), *(["allvecs"] if arguments["retall"] else [])]
    values = taken(_with_derivatives(result, method, arguments[objective], arguments["x0"]), *wanted)
    return tuple(values) if len(values) > 1 else values[0]


def _in_place_of_older(solver: Any, method: str, *fields: str) -> Callable[..., Any]:
    return in_place_of(solver)(functools.partial(_older, solver, _METHODS[method], ("x", "fun", *fields, "status")))


fmin = _in_place_of_older(optimize.fmin, "nelder-mead", "nit", "nfev")
fmin_powell = _in_place_of_older(optimize.fmin_powell, "powell", "direc", "nit", "nfev")
fmin_cg = _in_place_of_older(optimize.fmin_cg, "cg", "nfev", "njev")
fmin_bfgs = _in_place_of_older(optimize.fmin_bfgs, "bfgs", "jac", "hess_inv", "nfev", "njev")
