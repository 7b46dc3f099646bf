"""`fsolve`, `root` and `fixed_point`."""

from typing import Any

import numpy as np
from scipy import optimize

from numtape.errors import message
from numtape.solvers.optimize.arguments import UserFunction, array_of, constant, in_place_of
from numtape.solvers.optimize.equations import root_near
from numtape.solvers.optimize.finding import by_scipy, taken
from numtape.solvers.optimize.native import open_methods
from numtape.solvers.optimize.stationarity import minimum_near
from numtape.solvers.reports import warn
from numtape.tape import context

#: From this status on, MINPACK's hybrid method could make no more progress.
_STALLED = 3


@in_place_of(optimize.fsolve)
def fsolve(func: Any, x0: Any, args: Any, fprime: Any, full_output: Any, **options: Any) -> Any:
    def solve(**arguments: Any) -> dict[str, Any]:
        x, info, status, text = optimize.fsolve(**arguments, full_output=True)
        if status != 1 and not full_output:
            if status == 0:
                raise TypeError(text)
            warn(text, RuntimeWarning)
        return {"x": x, "status": status, "message": text, **info}

    zeros = np.zeros(array_of(x0).size)
    function = UserFunction(func, args, zeros)
    arguments = {"func": function, "x0": x0, "fprime": UserFunction.if_callable(fprime, args, zeros), **options}
    info = by_scipy(solve, arguments, lambda: {"x": zeros, "fvec": zeros, "status": 0, "nfev": 0, "njev": 0})
    solution = root_near(function, info["x"], info["status"] == 1, x0, has_stalled=info["status"] >= _STALLED)
    if not full_output:
        return solution.for_value(info["x"], solution.x)
    x, status, text = taken(
        solution.for_result(info, x=solution.x, fvec=function(solution.x)), "x", "status", "message"
    )
    return x, info, status, text


@in_place_of(optimize.root)
def root(fun: Any, x0: Any, args: Any, jac: Any, **options: Any) -> Any:
    def like() -> dict[str, Any]:
        counts = dict.fromkeys(("status", "nfev", "njev", "nit"), 0)
        return {"x": zeros, "fun": np.zeros(function.size), "success": False, **counts}

    method = options["method"].lower()
    is_minpack = method in ("hybr", "lm")
    zeros = np.zeros(array_of(x0).size if is_minpack else array_of(x0).shape)
    function = UserFunction(fun, args, zeros, has_several=is_minpack and bool(jac) and not callable(jac))
    arguments = {"fun": function, "x0": x0, "jac": UserFunction.if_callable(jac, args, zeros), **options}
    result = by_scipy(optimize.root, arguments, like, prints=(options["options"] or {}).get("disp"))
    x, success = result["x"], result["success"]
    if np.size(result["fun"]) > x.size:  # "lm" takes more equations than unknowns
        solution = minimum_near(lambda x: np.sum(function(x) ** 2), x, success, x0)
    else:
        solution = root_near(function, x, success, x0, has_stalled=method == "hybr" and result["status"] >= _STALLED)
    return solution.for_result(result, x=solution.x, fun=function(solution.x))


@in_place_of(optimize.fixed_point)
def fixed_point(func: Any, x0: Any, args: Any, method: str, **options: Any) -> Any:
    function = UserFunction(func, tuple(args))
    if context.staging is None:
        x = by_scipy(optimize.fixed_point, {"func": function, "x0": x0, "method": method, **options}, dict)
    elif method in ("del2", "iteration"):
        x = open_methods.fixed_point(function, array_of(x0), **constant(options), is_accelerated=method == "del2")
    else:
        raise KeyError(message(f"fixed_point has no method {method!r}.", "Use 'del2' or 'iteration'."))
    solution = root_near(lambda x: x - function(x), x, True, x0)
    return solution.for_value(x, solution.x)
