"""`minimize_scalar`, and the older names of its methods."""

from typing import Any

import numpy as np
from scipy import optimize

from numtape.array import as_tensor, mark_weak
from numtape.solvers.optimize.arguments import UserFunction, constant, in_place_of
from numtape.solvers.optimize.constraints import limits_of
from numtape.solvers.optimize.finding import by_scipy, text_from
from numtape.solvers.optimize.native import descent
from numtape.solvers.optimize.native.steps import Unconverged, number, require, scalar
from numtape.solvers.optimize.stationarity import minimum_near
from numtape.tape import context

#: The options of the methods that are native, with their defaults. SciPy runs a call with any other.
_NATIVE = {"bounded": {"xatol": 1e-5, "maxiter": 500}, "brent": {"xtol": 1.48e-8, "maxiter": 500}}
_LIKE = {"x": np.float64(0), "fun": np.float64(0), "success": False, "status": 0, "nit": 0, "nfev": 0}


@in_place_of(optimize.minimize_scalar)
def minimize_scalar(fun: Any, args: Any, **arguments: Any) -> Any:
    function = UserFunction(fun, args, np.float64(0))
    bracket, bounds, tol = arguments["bracket"], arguments["bounds"], arguments["tol"]
    usual = "brent" if bounds is None else "bounded"
    options = ({} if tol is None else {"xtol": tol}) | (arguments["options"] or {})
    prints = options.pop("disp", False)
    is_native = str(arguments["method"] or usual).lower() == usual and options.keys() <= _NATIVE[usual].keys()

    def objective(x: Any) -> Any:
        return scalar(function(x)).astype(float)

    if context.staging is not None and is_native and not prints:
        result = _natively(objective, bracket, bounds, constant(_NATIVE[usual] | options))
    else:
        result = by_scipy(optimize.minimize_scalar, {"fun": function, **arguments}, lambda: _LIKE, prints=prints)
    limits = limits_of(bounds)
    solution = minimum_near(lambda x: objective(x[0]), result["x"], result["success"], (bracket, bounds), limits)
    return solution.for_result(result, x=solution.x, fun=objective(solution.x[0]))


def _natively(objective: Any, bracket: Any, bounds: Any, options: dict[str, Any]) -> Any:
    tolerance, unit_bounds = ("xtol", None) if bounds is None else ("xatol", (-1, 1))

    def text(has_converged: Any, value: Any) -> str:
        """SciPy's own words, from a problem that ends in the same way."""
        own = {tolerance: value[()], "maxiter": 500 if has_converged else 1}
        return str(optimize.minimize_scalar(np.square, bounds=unit_bounds, options=own).message)

    if bounds is None:
        outcome, least = descent.brent(objective, list(map(number, (0, 1) if bracket is None else bracket)), **options)
    else:
        require(len(bounds) == 2, "the bounds must have two elements.")
        outcome, least = descent.bounded(objective, *map(number, bounds), **options)
    x, success, nit, nfev = outcome
    result = optimize.OptimizeResult(x=x, fun=least, success=success, nit=mark_weak(nit), nfev=mark_weak(nfev))
    result.message = text_from(text, success, as_tensor(options[tolerance]))
    if bounds is not None:
        result.status = mark_weak((~success).astype(int))
    return result


@in_place_of(optimize.fminbound)
def fminbound(func: Any, x1: Any, x2: Any, args: Any, xtol: Any, maxfun: Any, full_output: Any, disp: Any) -> Any:
    only_warns = context.staging is not None and disp == 1
    options = {"xatol": xtol, "maxiter": maxfun, "disp": 0 if only_warns else int(disp)}
    result = minimize_scalar(func, bounds=(x1, x2), args=tuple(args), options=options)
    if only_warns:
        require(result.success, "fminbound has failed to converge.", Unconverged)
    return (result.x, result.fun, result.status, result.nfev) if full_output else result.x


@in_place_of(optimize.brent)
def brent(full_output: Any, **arguments: Any) -> Any:
    result = _from_bracket("brent", **arguments)
    return (result.x, result.fun, result.nit, result.nfev) if full_output else result.x


@in_place_of(optimize.golden)
def golden(full_output: Any, **arguments: Any) -> Any:
    result = _from_bracket("golden", **arguments)
    return (result.x, result.fun, result.nfev) if full_output else result.x


def _from_bracket(method: str, func: Any, args: Any, brack: Any, tol: Any, maxiter: Any) -> Any:
    result = minimize_scalar(func, brack, args=args, method=method, options={"xtol": tol, "maxiter": maxiter})
    require(result.success | (result.nit > 0), f"{method} has found no bracket around a minimum.", Unconverged)
    return result
