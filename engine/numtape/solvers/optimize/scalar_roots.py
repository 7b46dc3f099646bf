"""`brentq` and its kin, `newton` and `root_scalar`."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy import optimize

from numtape.array import mark_weak
from numtape.solvers.optimize.arguments import UserFunction, array_of, constant, in_place_of
from numtape.solvers.optimize.equations import root_near
from numtape.solvers.optimize.finding import by_scipy, text_from
from numtape.solvers.optimize.jacobians import Function
from numtape.solvers.optimize.native import brackets, open_methods
from numtape.solvers.optimize.native.steps import Outcome, Unconverged, choose, number, require
from numtape.solvers.optimize.refinement import NOISE, scale_of
from numtape.tape import context

_NATIVE = {"brentq": brackets.brentq, "brenth": brackets.brenth, "bisect": brackets.bisect}


def _in_bracket(name: str, f: Any, a: Any, b: Any, args: Any, full_output: Any, disp: Any, **options: Any) -> Any:
    def solve(**arguments: Any) -> Any:
        return getattr(optimize, name)(**arguments, full_output=True)[1]

    function = UserFunction(f, args, np.float64(0))
    if context.staging is not None and name in _NATIVE:
        outcome = brackets.root_in(_NATIVE[name], brackets.Search(function, **constant(options)), number(a), number(b))
        results = _results(outcome._replace(x=mark_weak(outcome.x)), name, disp)
    else:
        like = {"root": 0.0, "converged": False, "iterations": 0, "function_calls": 0}
        results = by_scipy(solve, {"f": function, "a": a, "b": b, "disp": disp, **options}, lambda: like)
        if context.staging is not None:
            results = _results(Outcome(*(results[key] for key in like)), name, disp)
    _differentiate(results, function, (a, b), _interval(results.root, a, b, options["xtol"], options["rtol"]))
    return (results.root, results) if full_output else results.root


_BRACKETING = {
    name: in_place_of(getattr(optimize, name))(functools.partial(_in_bracket, name))
    for name in ("brentq", "brenth", "bisect", "ridder", "toms748")
}
brentq, brenth, bisect, ridder, toms748 = _BRACKETING.values()


def _interval(root: Any, *given: Any) -> tuple[Any, Any]:
    """Where the sign changes, by the solver's tolerances. A root of the function farther off is another one."""
    x, (a, b, xtol, rtol) = np.reshape(constant(root), 1).astype(float), constant(given)
    radius = 2 * (xtol + rtol * np.abs(x)) + NOISE * scale_of(x)
    return np.maximum(x - radius, np.minimum(a, b)), np.minimum(x + radius, np.maximum(a, b))


def _results(outcome: Outcome, method: str, disp: Any) -> Any:
    """SciPy's `RootResults`, in a trace."""
    x, has_converged, iterations, calls = outcome
    require(has_converged | np.logical_not(disp), f"{method} has failed to converge.", Unconverged)
    results = optimize.RootResults(x, mark_weak(iterations), mark_weak(calls), "", method)
    results.converged = mark_weak(has_converged)
    results.flag = text_from(lambda flag: "converged" if flag else "convergence error", has_converged)
    return results


def _differentiate(results: Any, function: Function, given: object, interval: tuple[Any, Any] | None = None) -> None:
    solution = root_near(function, results.root, results.converged, given, interval=interval)
    results.root = solution.for_value(results.root, solution.x)


class _Roots(NamedTuple):
    """What `newton` gives for an array."""

    root: Any
    converged: Any
    zero_der: Any


@in_place_of(optimize.newton)
def newton(func: Any, x0: Any, fprime: Any, fprime2: Any, args: Any, full_output: Any, **options: Any) -> Any:
    function, slope, curvature = (UserFunction.if_callable(f, tuple(args)) for f in (func, fprime, fprime2))
    start = array_of(x0)
    if context.staging is None:
        arguments = {"func": function, "x0": x0, "fprime": slope, "fprime2": curvature, **options}
        found = by_scipy(functools.partial(optimize.newton, full_output=True), arguments, dict)
    else:
        derivatives = [] if slope is None else [slope, curvature] if curvature else [slope]
        found = _native_newton(function, derivatives, start, **constant(options))
    if start.size == 1:
        _differentiate(results := found[1], function, (x0, options["x1"]))
        return (results.root, results) if full_output else results.root
    solution = root_near(function, found.root, found.converged, x0, may_be_elementwise=True)
    root = solution.for_value(found.root, solution.x)
    return found._replace(root=root) if full_output else root


def _native_newton(function: Function, derivatives: list[Function], x0: Any, x1: Any, disp: Any, **limits: Any) -> Any:
    stop = open_methods.Stop(**limits)
    require(stop.tol > 0, "tol too small: it must be positive.")
    require(stop.maxiter >= 1, "maxiter must be greater than 0.")
    if x0.size > 1:
        root = open_methods.roots_from(function, derivatives, x0, stop)
        return _Roots(root, np.ones(root.shape, bool), np.zeros(root.shape, bool))
    outcome = open_methods.root_from(function, derivatives, x0, x1, stop)
    return outcome.x, _results(outcome, ("secant", "newton", "halley")[len(derivatives)], disp)


@in_place_of(optimize.root_scalar)
def root_scalar(f: Any, args: Any, fprime: Any, fprime2: Any, **arguments: Any) -> Any:
    #: How many derivatives the function gives after its value.
    given = max(order if x and not callable(x) else 0 for order, x in enumerate((fprime, fprime2), 1))
    function = UserFunction(f, args, has_several=given > 0)
    slope, curvature = (UserFunction.if_callable(x, args) for x in (fprime, fprime2))
    options = {key: arguments[key] for key in ("xtol", "rtol", "maxiter") if arguments[key] is not None}
    options |= arguments["options"] or {}
    method, bracket, x0, x1 = (arguments[key] for key in ("method", "bracket", "x0", "x1"))
    if context.staging is None:
        results = by_scipy(
            optimize.root_scalar, {"f": function, "fprime": slope, "fprime2": curvature, **arguments}, dict
        )
        interval = None
        if results.method in _BRACKETING:
            interval = _interval(results.root, *bracket[:2], options.get("xtol", 2e-12), options.get("rtol", 0))
        _differentiate(results, function, (bracket, x0, x1), interval)
        return results
    slope = (lambda x: function.results(x)[1]) if given >= 1 else slope
    curvature = (lambda x: function.results(x)[2]) if given == 2 else curvature
    method = (method or _default_method(bracket, x0, x1, slope, curvature)).lower()
    results = _traced_root_scalar(method, function, slope, curvature, bracket, x0, x1, options)
    if given and method in ("newton", "halley"):  # SciPy then counts the points
        results.function_calls = (results.function_calls - 1) // (2 if method == "newton" else 3) + 1
    return results


def _default_method(bracket: Any, x0: Any, x1: Any, slope: Any, curvature: Any) -> str:
    require(bracket is not None or x0 is not None, "root_scalar needs a bracket or an x0.")
    if bracket is not None:
        return "brentq"
    if slope:
        return "halley" if curvature else "newton"
    return "newton" if x1 is None else "secant"


def _traced_root_scalar(
    method: str, function: Function, slope: Any, curvature: Any, bracket: Any, x0: Any, x1: Any, options: dict[str, Any]
) -> Any:
    options = options | {"full_output": True, "disp": False}
    if method in _BRACKETING:
        require(bracket is not None, f"{method} needs a bracket.")
        return _BRACKETING[method](function, bracket[0], bracket[1], **options)[1]
    uses: dict[str, dict[str, Any]] = {
        "secant": {"x1": x1},
        "newton": {"fprime": slope or _forward_difference(function)},
        "halley": {"fprime": slope, "fprime2": curvature},
    }
    require(method in uses, f"root_scalar has no method {method!r}.")
    require(x0 is not None, f"{method} needs an x0.")
    require(method != "halley" or bool(slope and curvature), "halley needs fprime and fprime2.")
    return newton(function, x0, **uses[method], **{"tol" if key == "xtol" else key: x for key, x in options.items()})[1]


def _forward_difference(function: Function) -> Callable[[Any], Any]:
    def slope(x: Any) -> Any:
        beside = x + np.sqrt(np.finfo(x.dtype).eps) * choose(x >= 0, np.maximum(x, 1), np.minimum(x, -1))
        return (function(beside) - function(x)) / (beside - x)

    return slope
