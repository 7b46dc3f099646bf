import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import curve_fit, least_squares, leastsq

import numtape as nt
from tests.support.sensitivities import POINT, both_modes, check_gradient, check_higher_orders, check_no_slope

T = np.linspace(0.1, 3, 9)
Y = 2 * np.exp(-T) + 0.3 * np.sin(7 * T)
TIGHT = {"ftol": 1e-15, "xtol": 1e-15, "gtol": 1e-15, "jac": "3-point"}


def line(t, a, b):
    return a + b * t


def normal_equations(t, y, covariance, *, is_absolute=False):
    design, weights = np.stack([np.ones_like(t), t], axis=1), np.linalg.inv(covariance)
    inverse = np.linalg.inv(design.T @ weights @ design)
    x = inverse @ design.T @ weights @ y
    errors = design @ x - y
    return x, inverse * (1 if is_absolute else errors @ weights @ errors / (len(y) - 2))


def total(fit):
    return fit[0] @ [1, 2] + 10 * np.trace(fit[1]) + fit[1][0, 1]


def weighted(p):
    return total(curve_fit(line, T ** p[0], Y * p[1], sigma=1 + p[0] * T))


def weighted_by_hand(p):
    return total(normal_equations(T ** p[0], Y * p[1], np.diag((1 + p[0] * T) ** 2)))


def test_curve_fit_and_its_covariance_by_all_the_data():
    check_gradient(weighted, weighted_by_hand)


@pytest.mark.slow
def test_second_order_forward_mode_and_vmap():
    check_higher_orders(weighted, weighted_by_hand)


@pytest.mark.slow
def test_correlated_errors():
    def covariance(p):
        return np.eye(9) * p[0] + np.exp(-p[1] * np.abs(T - T[:, None]))

    check_gradient(
        lambda p: total(curve_fit(line, T, Y, [1, 1], covariance(p), absolute_sigma=True, method="trf")),
        lambda p: total(normal_equations(T, Y, covariance(p), is_absolute=True)),
    )


def test_missing_data_is_omitted():
    gaps = np.where(np.arange(9) == 0, np.nan, 0)
    gradient = nt.grad(lambda y: total(curve_fit(line, T, y + gaps, nan_policy="omit")))(Y)
    assert_allclose(gradient, nt.grad(lambda y: total(normal_equations(T[1:], y[1:], np.eye(8))))(Y), rtol=1e-7)


def test_the_hessian_is_exact_where_the_residuals_are_large():
    """The point of a circle that is nearest to `p`. Gauss and Newton would be off by the length of `p`."""

    def residuals(u, p):
        return np.array([np.cos(u[0]), np.sin(u[0])]) - p

    check_gradient(lambda p: leastsq(residuals, 1.0, (p,))[0][0], lambda p: np.arctan2(p[1], p[0]))


def test_an_active_bound_and_every_field():
    def fit(p):
        result = least_squares(
            lambda u, y: line(T, *u) - y, [0, 0], bounds=([-9, -p[0] / 9], 9), kwargs={"y": Y * p[1]}
        )
        return result.x @ [1, 2] + result.cost + result.fun[0] + result.grad[1] + result.active_mask[1]

    def by_hand(p):
        a, b = np.mean(Y * p[1] + p[0] / 9 * T), -p[0] / 9
        errors = line(T, a, b) - Y * p[1]
        return a + 2 * b + errors @ errors / 2 + errors[0] + errors @ T

    check_gradient(fit, by_hand)


@pytest.mark.parametrize("loss", ["soft_l1", "huber", "cauchy", "arctan", lambda z: np.array([z, z**0, 0 * z])])
def test_robust_losses(loss):
    def fit(p):
        result = least_squares(
            lambda u: u[0] * np.exp(-u[1] * T) - Y * p[0], [1.4, 1], loss=loss, f_scale=p[1] / 9, **TIGHT
        )
        return result.x @ [1, 2] + result.cost + result.jac[0, 1]

    differences = [(fit(POINT + h) - fit(POINT - h)) / 2e-4 for h in 1e-4 * np.eye(2)]
    assert_allclose(nt.grad(fit)(POINT), differences, rtol=1e-3, atol=1e-4)


def test_parameters_that_the_data_do_not_tell_apart_have_no_slope():
    check_no_slope(lambda p: np.prod(least_squares(lambda u: u[0] * u[1] * T - p[0] * Y, [1, 2]).x))


@pytest.mark.slow
def test_nor_have_they_in_a_large_fit():
    weights = np.linspace(1, 1.7, 299)
    check_no_slope(
        lambda p: least_squares(lambda u: np.diff(u) * weights - p[0] / 300, np.zeros(300), method="dogbox").x[0]
    )


def test_a_fit_that_fails_raises_and_can_be_caught(uncompiled):
    def fit(p):
        return curve_fit(lambda t, a, k: a * np.exp(-k * t), T, Y * p[0], maxfev=3)[0][0]

    def guarded(p):
        try:
            return fit(p)
        except RuntimeError:
            return p[1] ** 2

    for gradient in both_modes(nt.grad(fit)):
        with pytest.raises(RuntimeError, match="Optimal parameters not found"):
            gradient(POINT)
    check_gradient(guarded, lambda p: p[1] ** 2)


def test_a_value_alone_costs_no_derivative():
    compiled = nt.explain(lambda y: curve_fit(line, T, y)[0], Y)
    assert "in a loop" not in str(compiled)
