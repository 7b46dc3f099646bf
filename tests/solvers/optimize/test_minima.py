import math

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize
from scipy.optimize import Bounds, LinearConstraint, NonlinearConstraint, minimize, minimize_scalar

import numtape as nt
from tests.support.sensitivities import POINT, both_modes, check_gradient, check_higher_orders, check_no_slope

pytestmark = pytest.mark.filterwarnings("ignore:delta_grad == 0.0")
slow = pytest.mark.slow


def bowl(u, p):
    return np.exp(u[0]) - p[0] * u[0] + (u[1] - p[1] * u[0]) ** 2


def bowls_gradient(u, p):
    pull = 2 * (u[1] - p[1] * u[0])
    return np.array([np.exp(u[0]) - p[0] - p[1] * pull, pull])


def least(p):
    """The second unknown, plus the value."""
    return p[1] * np.log(p[0]) + p[0] - p[0] * np.log(p[0])


def total(result):
    if not result.success:
        raise RuntimeError(result.message)
    return result.x[1] + result.fun


FREE = {
    "BFGS": lambda p: total(minimize(bowl, [0, 0], p, jac=bowls_gradient)),
    "Nelder-Mead": lambda p: total(minimize(bowl, [1, p[0]], (p,), "Nelder-Mead")),
    "jac=True": lambda p: total(minimize(lambda u: (bowl(u, p), bowls_gradient(u, p)), [0, 0], jac=True, method="CG")),
    "idle bounds": lambda p: total(minimize(bowl, [0, 0], p, jac=bowls_gradient, bounds=[(-p[1], None), (None, 9)])),
    "fmin": lambda p: (found := optimize.fmin(bowl, [1, 1], (p,), disp=False, full_output=True))[0][1] + found[1],
}


@pytest.mark.parametrize("name", FREE)
def test_the_slope_is_that_of_the_exact_minimum(name):
    check_gradient(FREE[name], least)


def distance(u, p):
    return (u[0] - 2) ** 2 + (u[1] - p[1] * u[0]) ** 2


def on_bound(method, bounds):
    return lambda p: minimize(distance, [0.1, 0.1], (p,), method, bounds=bounds(p)).x[1]


def on_circle(method, constraint):
    """The objective has no curvature of its own."""
    return lambda p: minimize(lambda u: -u[0] - p[1] * u[1], [0.5, 0.5], method=method, constraints=constraint(p)).x[1]


def circles_point(p):
    return p[1] * np.sqrt(p[0] / (1 + p[1] ** 2))


def on_line(p):
    line, strip = LinearConstraint([[1, p[1]]], p[0], p[0]), LinearConstraint(np.eye(2), -5, 5)
    return minimize(lambda u: u @ u, [0, 0], constraints=[line, strip], bounds=[(-1, 1)]).x[1]


def at_vertex(p):
    limits = {"type": "ineq", "fun": lambda u, p: [p[0] - u[0] - p[1] * u[1], 9 - u[0]], "args": (p,)}
    return minimize(lambda u: -u[1], [0.1, 0.1], bounds=[(0, None)] * 2, constraints=limits).x[1]


DISC = {"type": "ineq", "fun": lambda u, p: p[0] - u @ u}


@pytest.mark.parametrize(
    ("solve", "closed_form"),
    [
        pytest.param(on_bound("L-BFGS-B", lambda p: [(None, p[0]), (0, None)]), np.prod, id="pairs"),
        pytest.param(on_bound("trust-constr", lambda p: Bounds(0, [p[0], 9])), np.prod, id="stops inside"),
        pytest.param(on_bound("SLSQP", lambda p: [(p[0], p[0]), (0, 9)]), np.prod, id="fixed", marks=slow),
        pytest.param(on_circle("SLSQP", lambda p: DISC | {"args": (p,)}), circles_point, id="dict"),
        pytest.param(
            on_circle("trust-constr", lambda p: NonlinearConstraint(lambda u: u @ u, 0.1, p[0])),
            circles_point,
            id="nonlinear",
            marks=slow,
        ),
        pytest.param(on_line, lambda p: p[0] * p[1] / (1 + p[1] ** 2), id="equality", marks=slow),
        pytest.param(at_vertex, lambda p: p[0] / p[1], id="linear program", marks=slow),
    ],
)
def test_active_limits(solve, closed_form):
    for gradient in both_modes(nt.grad(solve)):
        assert_allclose(gradient(POINT), nt.grad(closed_form)(POINT), rtol=1e-7)


@slow
def test_second_order_on_a_constraint():
    check_higher_orders(on_circle("SLSQP", lambda p: DISC | {"args": (p,)}), circles_point)


def test_one_compiled_function_serves_every_active_set():
    def clipped(p):
        result = minimize_scalar(lambda x: np.cosh(x - p[0]), bounds=(0, p[1]))
        return np.array([result.x, result.fun])

    def closed_form(p):
        x = np.clip(p[0], 0, p[1])
        return np.array([x, np.cosh(x - p[0])])

    for jacobian in both_modes(nt.jacobian(clipped)):
        for centre in (-1, -1e-7, 1e-7, 0.5, 1 - 1e-7, 1 + 1e-7, 3):  # the solver's own tolerance is 1e-5
            p = np.array([centre, 1.0])
            assert_allclose(jacobian(p), nt.jacobian(closed_form)(p), atol=1e-9)


@pytest.mark.parametrize(
    "solve",
    [
        lambda f: minimize_scalar(f, (1e-3, 2e-3, 1)).x,
        lambda f: optimize.fminbound(f, 0, 1, xtol=1e-9),
        lambda f: optimize.golden(f, brack=(1e-3, 2e-3, 1)),
    ],
    ids=["brent", "fminbound", "golden"],
)
def test_a_scalar_minimum_near_the_edge_of_the_domain(solve):
    check_gradient(lambda p: solve(lambda x: 300 * p[1] * x - p[0] * math.log(x)), lambda p: p[0] / (300 * p[1]))


def test_bounds_that_scipy_ignores_are_ignored():
    with pytest.warns(RuntimeWarning, match="cannot handle bounds"):
        check_gradient(lambda p: total(minimize(bowl, [0, 0], p, "BFGS", bowls_gradient, bounds=[(0, 1)] * 2)), least)


def test_a_search_that_stalls_at_the_minimum_keeps_its_slope():
    def stalled(p):
        return minimize(bowl, [0, 0], p, tol=1e-30)

    assert stalled(POINT).status == 2
    assert_allclose(nt.grad(lambda p: stalled(p).x[0])(POINT), [1 / 0.7, 0], atol=1e-9)


def test_a_function_may_write_into_its_argument():
    def doubling(u, p):
        u *= 2
        return np.sum((u - p) ** 2)

    check_gradient(
        lambda p: minimize(doubling, [0, 0], p, bounds=zip([0, 0], [9, 0.5], strict=True)).x @ [1, 1],
        lambda p: p[0] / 2,
    )


@slow
def test_a_large_problem_with_active_bounds():
    targets = np.linspace(-1, 1, 30_000)

    def clipped(p):
        def objective(u):
            return np.sum((u - p[0] * targets) ** 2), 2 * (u - p[0] * targets)

        return np.mean(minimize(objective, 0 * targets, jac=True, bounds=Bounds(0, p[1] / 3)).x)

    expected = nt.grad(lambda p: np.mean(np.clip(p[0] * targets, 0, p[1] / 3)))(POINT)
    for gradient in both_modes(nt.grad(clipped)):
        assert_allclose(gradient(POINT), expected, rtol=1e-7)


NO_REGULAR_MINIMUM = {
    "a kink beside a maximum": lambda p: (
        minimize_scalar(lambda x: -((abs(x - p[0]) - 0.03) ** 2), (0.69, 0.701, 0.72)).x
    ),
    "a kink": lambda p: minimize(lambda u: abs(u[0] - p[0]) + (u[1] - 1) ** 2, [0, 0], method="Nelder-Mead").x[0],
    "a slight kink": lambda p: minimize_scalar(lambda x: 1e-3 * abs(x - p[0]) + (x - 0.7) ** 2).x,
    "a valley": lambda p: minimize(lambda u: (u[0] + 0.3 * u[1] - p[0]) ** 2, [0, 0]).x[0],
    "a success far away": lambda p: minimize(lambda u: 1e-9 * (u[0] - p[0]) ** 2, [0]).x[0],
    "too few steps": lambda p: minimize(bowl, [0, 0], p, jac=bowls_gradient, options={"maxiter": 4}).fun,
}


@pytest.mark.parametrize("name", NO_REGULAR_MINIMUM)
def test_anything_but_a_regular_minimum_has_no_slope(name):
    check_no_slope(NO_REGULAR_MINIMUM[name])


@pytest.mark.parametrize(
    ("method", "read"),
    [
        ("BFGS", lambda result: result.hess_inv[0, 0]),
        ("L-BFGS-B", lambda result: result.hess_inv.todense()[0, 0]),
        ("Nelder-Mead", lambda result: result.final_simplex[1][0]),
    ],
)
def test_a_field_that_tells_of_the_iteration_has_no_derivative(method, read, uncompiled):
    for gradient in both_modes(nt.grad(lambda p: read(minimize(bowl, [0, 0], p, method)))):
        with pytest.raises(nt.UnsupportedError, match=r"a derivative of the \w+ in this(.|\n)*test_minima\.py"):
            gradient(POINT)


def test_a_callback_and_a_report_happen_once_for_each_call(uncompiled, capsys):
    seen = []

    def watched(p):
        def callback(intermediate_result):
            seen.append(intermediate_result.fun)

        return total(minimize(bowl, [0, 0], p, callback=callback)) + optimize.fmin(bowl, [0, 0], (p,))[0]

    watched(POINT)
    expected, text = seen.copy(), capsys.readouterr().out
    for gradient in both_modes(nt.grad(watched)):
        seen.clear()
        assert_allclose(gradient(POINT), nt.grad(least)(POINT) + np.array([1 / 0.7, 0]), rtol=1e-7)
        assert (seen, capsys.readouterr().out) == (expected, text)
