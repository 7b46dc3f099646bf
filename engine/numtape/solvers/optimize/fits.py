"""`least_squares`, `leastsq` and `curve_fit`. Their minimum has the exact Hessian, not that of Gauss and Newton."""

import inspect
from typing import Any

import numpy as np
from scipy import linalg, optimize

from numtape.array import Tensor
from numtape.capture import call_captured
from numtape.solvers.optimize.arguments import UserFunction, array_of, constant, floats, in_place_of
from numtape.solvers.optimize.constraints import limits_of
from numtape.solvers.optimize.finding import by_scipy, taken
from numtape.solvers.optimize.jacobians import Function, inverse_or_nan
from numtape.solvers.optimize.losses import LOSSES, Misfit
from numtape.solvers.optimize.stationarity import gradient_of, minimum_near
from numtape.solvers.reports import warn

#: The statuses with which MINPACK has converged.
_FIRST_SUCCESS, _LAST_SUCCESS = 1, 4


@in_place_of(optimize.least_squares)
def least_squares(fun: Any, x0: Any, jac: Any, loss: Any, args: Any, kwargs: Any, **options: Any) -> Any:
    def like() -> dict[str, Any]:
        fields: dict[str, Any] = {"x": zeros, "fun": np.zeros(function.size), "grad": zeros}
        fields["active_mask"] = zeros.astype(int)
        if options["jac_sparsity"] is None:
            fields["jac"] = np.zeros((function.size, zeros.size))
        fields |= dict.fromkeys(("cost", "optimality"), np.float64(0)) | {"success": False}
        return fields | dict.fromkeys(("status", "nfev", "njev"), 0)

    zeros = np.zeros(array_of(x0).size)
    function, jac = (UserFunction.if_callable(f, tuple(args), zeros, keywords=kwargs) for f in (fun, jac))
    arguments = {"fun": function, "x0": x0, "jac": jac, "loss": loss, **options}
    result = by_scipy(optimize.least_squares, arguments, like, prints=options["verbose"])
    misfit, bounds = _misfit(function, loss, options["f_scale"]), limits_of(options["bounds"])
    solution = minimum_near(misfit.cost, result["x"], result["success"], (x0, bounds), bounds)
    x = solution.x
    exact = {"fun": misfit.residuals(x), "cost": misfit.cost(x), "grad": gradient_of(misfit.cost)(x)}
    if isinstance(dict.get(result, "jac"), np.ndarray | Tensor):  # one that SciPy keeps sparse may be too large to form
        exact["jac"] = misfit.jacobian(x)
    return solution.for_result(result, x=x, **exact)


@in_place_of(optimize.leastsq)
def leastsq(func: Any, x0: Any, args: Any, full_output: Any, **options: Any) -> Any:
    def solve(**arguments: Any) -> dict[str, Any]:
        x, covariance, info, text, status = optimize.leastsq(**arguments, full_output=True)
        if not (full_output or _FIRST_SUCCESS <= status <= _LAST_SUCCESS):
            if status == 0:
                raise TypeError(text)
            warn(text, RuntimeWarning)
        return {"x": x, "cov_x": covariance, "message": text, "status": status, **info}

    zeros = np.zeros(array_of(x0).size)
    function = UserFunction(func, args, zeros)
    arguments = {**options, "func": function, "x0": x0, "Dfun": UserFunction.if_callable(options["Dfun"], args, zeros)}
    info = by_scipy(solve, arguments, lambda: _like_minpacks(zeros.size, function.size))
    misfit, status = _misfit(function), info["status"]
    solution = minimum_near(misfit.cost, info["x"], (status >= _FIRST_SUCCESS) & (status <= _LAST_SUCCESS), x0)
    x = solution.x
    if not full_output:
        return solution.for_value(info["x"], x), status
    solution.for_result(info, x=x, cov_x=_covariance(misfit, x), fvec=misfit.residuals(x))
    x, covariance, text, status = taken(info, "x", "cov_x", "message", "status")
    return x, covariance, info, text, status


@in_place_of(optimize.curve_fit)
def curve_fit(
    f: Any, xdata: Any, ydata: Any, sigma: Any, jac: Any, full_output: Any, kwargs: Any, **options: Any
) -> Any:
    def on_vector(function: Any) -> Any:
        if not callable(function):
            return function
        return UserFunction(lambda x: call_captured(function, xdata, *x), (), np.zeros(size))

    def solve(model: Function, jac: Any, **arguments: Any) -> dict[str, Any]:
        def spread(function: Function) -> Any:
            return _with_parameters(lambda _, *x: function(np.array(x)), size)

        jac = spread(jac) if callable(jac) else jac
        x, covariance, info, text, status = optimize.curve_fit(spread(model), jac=jac, full_output=True, **arguments)
        return {"x": x, "cov_x": covariance, "message": text, "status": status, **info}

    size = _count_parameters(f) if options["p0"] is None else array_of(options["p0"]).size
    is_array = isinstance(xdata, list | tuple | np.ndarray | Tensor)
    xdata, ydata, sigma = floats(xdata) if is_array else xdata, floats(ydata), None if sigma is None else floats(sigma)
    if options["nan_policy"] == "omit" and not options["check_finite"]:
        xdata, ydata, sigma = _without_nans(floats(xdata), ydata, sigma)
    model = on_vector(f)
    data = {"xdata": xdata if is_array else None, "ydata": ydata, "sigma": sigma}  # SciPy only checks the xdata
    arguments = {"model": model, "jac": on_vector(jac), **data, **options, **kwargs}
    info = by_scipy(solve, arguments, lambda: _like_minpacks(size, ydata.size), prints=kwargs.get("verbose"))
    whiten, bounds = _whitening(sigma, ydata.size), limits_of(options["bounds"])
    misfit = _misfit(lambda x: whiten(model(x) - ydata), kwargs.get("loss", "linear"), kwargs.get("f_scale", 1.0))
    solution = minimum_near(misfit.cost, info["x"], True, (options["p0"], bounds), bounds)
    x = solution.x
    covariance = _covariance(misfit, x)
    if not options["absolute_sigma"]:
        covariance = covariance * misfit.cost(x) * (2 / (ydata.size - size) if ydata.size > size else np.nan)
    solution.for_result(info, x=x, cov_x=covariance, fvec=misfit.residuals(x))
    x, covariance, text, status = taken(info, "x", "cov_x", "message", "status")
    return (x, covariance, info, text, status) if full_output else (x, covariance)


def _misfit(function: Function, loss: Any = "linear", scale: Any = 1.0) -> Misfit:
    own = (lambda z: UserFunction(loss, ())(z)[0]) if callable(loss) else LOSSES.get(loss, LOSSES["linear"])
    return Misfit(lambda x: np.ravel(function(x)).astype(float), own, scale)


def _like_minpacks(unknowns: int, residuals: int) -> dict[str, Any]:
    arrays = {"x": np.zeros(unknowns), "cov_x": np.eye(unknowns), "fvec": np.zeros(residuals)}
    return arrays | dict.fromkeys(("status", "nfev", "njev"), 0)


def _covariance(misfit: Misfit, x: Any) -> Any:
    matrix = misfit.jacobian(x)
    return inverse_or_nan(matrix.T @ matrix)


def _count_parameters(model: Any) -> int:
    kinds = [parameter.kind for parameter in inspect.signature(model).parameters.values()]
    return max(sum(kind <= inspect.Parameter.POSITIONAL_OR_KEYWORD for kind in kinds) - 1, 0)


def _with_parameters(model: Any, count: int) -> Any:
    """Without a `p0`, SciPy counts them in the signature."""
    parameters = [inspect.Parameter(f"p{number}", inspect.Parameter.POSITIONAL_ONLY) for number in range(1 + count)]
    model.__signature__ = inspect.Signature(parameters)
    return model


def _without_nans(xdata: Any, ydata: Any, sigma: Any) -> tuple[Any, Any, Any]:
    is_missing = np.isnan(constant(ydata)) | np.isnan(constant(xdata)).reshape(-1, ydata.size).any(axis=0)
    kept = np.flatnonzero(~is_missing)
    for axis in range(np.ndim(sigma)):
        sigma = np.take(sigma, kept, axis)
    return np.take(xdata, kept, -1), np.take(ydata, kept), sigma


def _whitening(sigma: Any, count: int) -> Function:
    """`sigma` has the standard deviations of the errors, or their covariances."""
    if sigma is None:
        return lambda errors: errors
    if sigma.size == 1 or sigma.shape != (count, count):
        return lambda errors: errors / sigma
    factor = np.linalg.cholesky(sigma)
    return lambda errors: call_captured(linalg.solve_triangular, factor, errors, lower=True, check_finite=False)
