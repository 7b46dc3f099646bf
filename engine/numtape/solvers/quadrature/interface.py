"""`quad` and its kin: SciPy's arguments on the way in, and its results on the way out."""

from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

import numpy as np

from numtape.array import Tensor
from numtape.array.escape import is_traced
from numtape.capture import call_captured
from numtape.capture.escapes.failures import check
from numtape.errors import message, needs_python, unsupported
from numtape.invocation.closures import convert_closure
from numtape.solvers.ode.stepping import EPSILON
from numtape.solvers.quadrature.adaptive import Integral
from numtape.solvers.quadrature.integral import Problem
from numtape.solvers.reports import Report, has_succeeded, plain_number, real, require
from numtape.solvers.running import data_of, evaluate, natively
from numtape.tracing.vectors import Vectors


def quad(
    func: Callable[..., Any],
    a: Any,
    b: Any,
    args: Any = (),
    full_output: bool = False,
    epsabs: Any = 1.49e-8,
    epsrel: Any = 1.49e-8,
    limit: int = 50,
    points: Any = None,
    weight: str | None = None,
    wvar: Any = None,
    wopts: Any = None,
    maxp1: int = 50,
    limlst: int = 50,
    complex_func: bool = False,
) -> tuple[Any, ...]:
    """As in SciPy, the four options after `weight` mean something only with it."""
    if weight is not None:
        raise unsupported("quad's option weight with traced values", "Multiply the integrand by the weight.")
    require(limit >= 1, "Invalid 'limit' argument. There must be at least one subinterval")
    text = "If 'epsabs'<=0, 'epsrel' must be greater than both 5e-29 and 50*(machine epsilon)."
    require((epsabs > 0) | (epsrel >= 50 * EPSILON), text)

    def number(x: Tensor) -> Any:
        value = evaluate(func, x, *_as_arguments(args))
        if value.size != 1 or (value.dtype.kind == "c" and not complex_func):
            raise TypeError(message("quad needs one real number.", "Use quad_vec, or complex_func=True."))
        return value.reshape(()).astype(complex if complex_func else float)[()]

    found, vectors = _integral(number, a, b, points, epsabs, epsrel, limit, warns=not full_output)
    results = vectors.unravel(found.value), vectors.unravel(found.error)
    if not full_output:
        return results
    is_right = has_succeeded(found.has_converged)
    complaint = [] if is_traced(is_right) or is_right else ["The integral has not converged."]
    return *results, Report("quad", neval=plain_number(found.evaluations)), *complaint


def quad_vec(
    f: Callable[..., Any],
    a: Any,
    b: Any,
    epsabs: Any = 1e-200,
    epsrel: Any = 1e-8,
    norm: Any = "2",
    cache_size: float = 100e6,
    limit: int = 10000,
    workers: Any = 1,
    points: Any = None,
    quadrature: str | None = None,
    full_output: bool = False,
    *,
    args: Any = (),
) -> tuple[Any, ...]:
    """Each element meets the tolerances, and so any norm of them does. There is no cache for a size to limit."""
    if workers != 1 or quadrature not in (None, "gk21") or norm not in ("2", "max"):
        raise unsupported("this choice of quad_vec's workers, quadrature or norm with traced values", "Leave it out.")

    def array(x: Tensor) -> Any:
        value = evaluate(f, x, *_as_arguments(args))
        return value.astype(np.result_type(value.dtype, float))[()]

    found, vectors = _integral(array, a, b, points, epsabs, epsrel, int(limit), warns=False)
    results = vectors.unravel(found.value), np.max(found.error) if norm == "max" else np.linalg.norm(found.error)
    if not full_output:
        return results
    is_right = has_succeeded(found.has_converged)
    report = SimpleNamespace(success=is_right, status=1 - is_right, neval=plain_number(found.evaluations))
    if not is_traced(is_right):
        report.message = "Target precision reached." if is_right else "Target precision not reached."
    return *results, report


def dblquad(
    func: Callable[..., Any],
    a: Any,
    b: Any,
    gfun: Any,
    hfun: Any,
    args: Any = (),
    epsabs: Any = 1.49e-8,
    epsrel: Any = 1.49e-8,
) -> tuple[Any, ...]:
    def inner(x: Tensor) -> Any:
        low, high = (call_captured(end, x) if callable(end) else end for end in (gfun, hfun))
        return quad(func, low, high, (x, *args), epsabs=epsabs, epsrel=epsrel)[0]

    return quad(inner, a, b, epsabs=epsabs, epsrel=epsrel)


def _integral(
    integrand: Callable[[Tensor], Any], a: Any, b: Any, points: Any, atol: Any, rtol: Any, limit: int, *, warns: bool
) -> tuple[Integral, Vectors]:
    forms = []

    def vector(x: Tensor) -> list[Any]:
        forms.append(Vectors(value := integrand(x), "the integrand's value"))
        return [forms[0].ravel(value)]

    a, b = (real(x).reshape(())[()] for x in (a, b))
    infinities = _infinity(a), _infinity(b)
    ends = [a, *_between(a, b, [0.0] if all(infinities) and points is None else points), b]
    closed, parameters = convert_closure("quad", vector, (np.clip(a, -1e3, 1e3) + np.clip(b, -1e3, 1e3)) / 2)
    return natively(Problem(closed, infinities, limit, warns), ends, real(rtol), real(atol), parameters), forms[0]


def _infinity(limit: Any) -> int:
    if not is_traced(limit):
        return int(np.sign(data_of(limit))) if np.isinf(limit) else 0
    check(~np.isinf(limit), needs_python("a limit of integration that is infinite in some calls only"))
    return 0


def _between(a: Any, b: Any, points: Any) -> list[Any]:
    """Those of the points that are, in order. If a trace cannot tell, the others give pieces of no length."""
    inner, low, high = real([] if points is None else points).ravel(), np.minimum(a, b), np.maximum(a, b)
    if inner.size > 1:
        inner = inner[np.argsort(inner if is_traced(inner) else data_of(inner))]
    if is_traced(is_inside := (low < inner) & (inner < high)):
        inner = np.where(is_inside, inner, np.where(inner <= low, low, high))
    else:
        inner = inner[is_inside]
    return list(np.where(a < b, inner, inner[::-1]))


def _as_arguments(args: Any) -> tuple[Any, ...]:
    return args if isinstance(args, tuple) else (args,)
