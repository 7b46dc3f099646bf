"""The native loops take SciPy's steps. Polynomials round alike in both, so even the counts are equal."""

import warnings

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import bisect, brenth, brentq, fixed_point, minimize_scalar, newton, root_scalar

import numtape as nt


def cubic(x, p):
    return ((p[0] * x + p[1]) * x + p[2]) * x + p[3]


def slope(x, p):
    return (3 * p[0] * x + 2 * p[1]) * x + p[2]


def curvature(x, p):
    return 6 * p[0] * x + 2 * p[1]


def quartic(x, p):
    y = x - 5 * p[3]
    return y * (p[1] + y * (abs(p[2]) + y * (p[1] / 30 + y * p[0] * p[0] / 50)))


def of_root(result):
    result = result[1] if isinstance(result, tuple) else result
    return result.root, result.converged, result.iterations, result.function_calls


def of_minimum(p, most, **arguments):
    result = minimize_scalar(quartic, args=(p,), options={"maxiter": most}, **arguments)
    return result.x, result.fun, result.success, result.nit, result.nfev


QUIET = {"full_output": True, "disp": False}
CALLS = {
    "brentq": lambda p, most: of_root(brentq(cubic, -9, 9, (p,), maxiter=most, **QUIET)),
    "brenth": lambda p, most: of_root(brenth(cubic, 9, -9, (p,), maxiter=most, **QUIET)),
    "bisect": lambda p, most: of_root(bisect(cubic, -9, 9, (p,), maxiter=most, **QUIET)),
    "secant": lambda p, most: of_root(newton(cubic, p[0], args=(p,), maxiter=most, **QUIET)),
    "halley": lambda p, most: of_root(newton(cubic, p[0], slope, (p,), 1e-6, most, curvature, **QUIET)),
    "differences": lambda p, most: of_root(root_scalar(cubic, (p,), x0=p[1], maxiter=most)),
    "together": lambda p, most: of_root(root_scalar(lambda x: (cubic(x, p), slope(x, p)), x0=1, fprime=True)),
    "secants": lambda p, most: newton(cubic, p, args=(p,), maxiter=most),
    "halleys": lambda p, most: newton(cubic, p, slope, (p,), maxiter=most, fprime2=curvature),
    "fixed_point": lambda p, most: fixed_point(lambda x: 1 / (2 + x * x) + p / 3, p, maxiter=most),
    "brent": of_minimum,
    "three points": lambda p, most: of_minimum(p, most, bracket=(50, 5 * p[3], -60), tol=1e-4),
    "bounded": lambda p, most: of_minimum(p, most, bounds=(-4, 4)),
}


def outcome(call, *args):
    """The numbers, or else the type of the error or the warning."""
    with warnings.catch_warnings(action="error"):
        try:
            return np.array(call(*args), float)
        except (ValueError, RuntimeError, RuntimeWarning) as error:
            return type(error)


COMMON = ("brentq", "bisect", "secant", "brent")


@pytest.mark.parametrize("name", [x if x in COMMON else pytest.param(x, marks=pytest.mark.slow) for x in CALLS])
def test_every_step_is_scipys(name, rng, uncompiled):
    call, compiled, failures = CALLS[name], nt.jit(CALLS[name]), 0
    for most in (1, 2, 5, 9, 12, 60, 60, 200) * 6:
        p = rng.normal(size=4)
        expected, found = outcome(call, p, most), outcome(compiled, p, most)
        if isinstance(expected, type):
            assert found is expected
            failures += 1
        else:
            assert_allclose(found, expected, rtol=1e-13)
    assert len(uncompiled) == failures < 40


def test_messages_are_scipys(capsys):
    def report(p, most):
        print(minimize_scalar(quartic, args=(p,), tol=1e-3, options={"maxiter": most}).message)
        print(root_scalar(cubic, (p,), bracket=(-9, 9), maxiter=most).flag)

    texts = []
    for function in (report, nt.jit(report)):
        function(np.ones(4), 2)
        function(np.ones(4), 99)
        texts.append(capsys.readouterr().out)
    assert texts[0] == texts[1]
