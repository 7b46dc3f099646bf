"""`quad` and its kin, against closed forms."""

import math

import numpy as np
import pytest
from scipy import special
from scipy.integrate import IntegrationWarning, dblquad, quad, quad_vec

import numtape as nt
from numtape.solvers.quadrature import adaptive

P = np.array([1.2, 0.3, 2.5])


def test_the_rules_are_exact_to_their_degrees():
    for weights, degree in ((adaptive._WEIGHTS, 31), (adaptive._GAUSS_WEIGHTS, 19)):
        powers = np.arange(degree + 1)
        np.testing.assert_allclose(weights @ adaptive._NODES[:, None] ** powers, 1 / (powers + 1), rtol=1e-14)


def gaussian(p):
    return np.sqrt(np.pi / p[0]) / 2 * (special.erf(np.sqrt(p[0]) * p[2]) - special.erf(np.sqrt(p[0]) * p[1]))


def stepped(x, p):
    return p[0] * x if x < p[1] else np.cos(x)


def stepped_integral(p):
    return p[0] * p[1] ** 2 / 2 + np.sin(p[2]) - np.sin(p[1])


CASES = {
    "limits": (lambda p: quad(lambda x: math.exp(-p[0] * x * x), p[1], p[2])[0], gaussian),
    "reversed": (lambda p: -quad(lambda x, a: np.exp(-a * x * x), p[2], p[1], args=p[0])[0], gaussian),
    "empty": (
        lambda p: quad(lambda x: np.exp(p[0] * x), 0.3, p[1])[0],
        lambda p: (np.exp(p[0] * p[1]) - np.exp(p[0] * 0.3)) / p[0],
    ),
    "half line": (lambda p: quad(lambda x: np.exp(p[0] * x), -np.inf, p[1])[0], lambda p: np.exp(p[0] * p[1]) / p[0]),
    "whole line": (
        lambda p: quad(lambda x: 1 / (p[0] + (x - p[1]) ** 2), -np.inf, np.inf)[0],
        lambda p: np.pi / np.sqrt(p[0]),
    ),
    "singular": (lambda p: quad(lambda x: x ** (p[1] - 1), 0, p[2])[0], lambda p: p[2] ** p[1] / p[1]),
    "jump": (lambda p: quad(stepped, 0, p[2], (p,), epsabs=1e-11, epsrel=0)[0], stepped_integral),
    "points": (lambda p: quad(stepped, 0, p[2], (p,), points=[p[1]])[0], stepped_integral),
    "kink": (
        lambda p: quad(lambda x: abs(x - p[1]), 0, 1, epsabs=1e-11, epsrel=0)[0],
        lambda p: p[1] ** 2 - p[1] + 0.5,
    ),
    "jump at a fixed point": (lambda p: quad(stepped, 0, p[2], (p,), points=[0.3])[0], stepped_integral),
    "empty and singular": (lambda p: quad(lambda x: np.sin(p[0] * x) / x, 0, 0)[0] + p[0], lambda p: p[0]),
    "jump of no height": (
        lambda p: quad(lambda x: 1 + (p[0] - 1.2) * (x > p[1]), 0, 1)[0],
        lambda p: 1 + (p[0] - 1.2) * (1 - p[1]),
    ),
    "complex": (
        lambda p: quad(lambda x: np.exp(1j * p[0] * x), 0, p[1], complex_func=True)[0].imag,
        lambda p: (1 - np.cos(p[0] * p[1])) / p[0],
    ),
    "vector": (
        lambda p: np.sum(quad_vec(lambda x: x ** (p[0] + np.array([[1, 2], [3, 4]])), 1, p[2], points=[2, 1.5, 9])[0]),
        lambda p: np.sum((p[2] ** (p[0] + np.arange(2, 6)) - 1) / (p[0] + np.arange(2, 6))),
    ),
    "double": (
        lambda p: dblquad(lambda y, x: x * y, 0, p[2], 0, lambda x: p[0] * x)[0],
        lambda p: p[0] ** 2 * p[2] ** 4 / 8,
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_value_and_gradient(name):
    ours, exact = (nt.value_and_grad(f)(P) for f in CASES[name])
    np.testing.assert_allclose(np.hstack(ours), np.hstack(exact), rtol=1e-7, atol=1e-9)


@pytest.mark.parametrize(
    "name",
    ["limits", "kink", *(pytest.param(x, marks=pytest.mark.slow) for x in ("jump", "jump of no height", "singular"))],
)
def test_second_derivatives(name):
    f, exact = CASES[name]
    np.testing.assert_allclose(nt.jit(nt.hessian(f))(P), nt.hessian(exact)(P), rtol=1e-6, atol=1e-8)


def test_a_derivative_has_its_own_error_control():
    """At 0 the integrand vanishes, and one interval would do for the value."""
    slope = nt.jit(nt.grad(lambda a: 1e-30 * quad(lambda x: a * np.cos(200 * x), 0, 1)[0]))
    assert slope(0.0) == pytest.approx(1e-30 * np.sin(200) / 200, rel=1e-7, abs=0)


def test_integrals_in_a_loop_stay_native():
    def f(a):
        return np.sum([quad(lambda x: np.exp(a * x), 0, end)[0] for end in np.arange(1, 9) / 4])

    exact = nt.grad(lambda a: np.sum(np.expm1(a * np.arange(1, 9) / 4)) / a)
    assert nt.jit(nt.grad(f))(0.7) == pytest.approx(exact(0.7), rel=1e-12)
    assert nt.trace(f, 0.7).count("sealed") == 2  # the first, and the loop over the rest


@pytest.mark.parametrize("mode", [lambda f: f, nt.jit], ids=["eager", "jit"])
def test_a_divergent_integral_warns_and_has_no_gradient(mode):
    with pytest.warns(IntegrationWarning, match="maximum number of subdivisions"):
        assert np.isnan(mode(nt.grad(lambda a: quad(lambda x: a / x, 0, 1)[0]))(1.0))


def test_full_output_tells_of_a_failure_without_a_warning():
    def f(a):
        value, _, report, complaint = quad(lambda x: a / x, 0, 1, full_output=True)
        return value, (report["neval"], complaint)

    _, (evaluations, complaint) = nt.vjp(f, 1.0)[0]
    assert evaluations > 21
    assert "not converged" in complaint


@pytest.mark.parametrize(
    ("solve", "error", "text"),
    [
        (lambda f: quad(f, 0, 1, weight="cos", wvar=2), nt.UnsupportedError, "option weight"),
        (lambda f: quad(f, 0, 1, epsabs=0, epsrel=0), ValueError, "'epsrel' must be greater"),
        (lambda f: quad(lambda x: [f(x), x], 0, 1), TypeError, "one real number"),
        (lambda f: quad(lambda x: 1j * f(x), 0, 1), TypeError, "one real number"),
        (lambda f: quad_vec(f, 0, 1, quadrature="trapezoid"), nt.UnsupportedError, "quadrature"),
    ],
)
def test_bad_arguments_are_refused(solve, error, text):
    with pytest.raises(error, match=text):
        nt.grad(lambda a: solve(lambda x: a * x)[0])(1.0)
