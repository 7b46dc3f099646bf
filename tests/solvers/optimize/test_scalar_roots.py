import math

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize
from scipy.optimize import bisect, brentq, newton, root_scalar

import numtape as nt
from tests.support.sensitivities import POINT, both_modes, check_gradient, check_higher_orders, check_no_slope

MEANS = np.linspace(0.5, 3, 40)


def cubic(x, p):
    return p[1] * x * x * x - p[0]


def slope(x, p):
    return 3 * p[1] * x * x


def cube_root(p):
    return np.cbrt(p[0] / p[1])


SOLVERS = {
    "brentq": lambda p: brentq(cubic, 0, 2, (p,)),
    "a loose tolerance": lambda p: bisect(lambda x: cubic(x, p), p[1], 0, xtol=1e-2),
    "ridder": lambda p: optimize.ridder(cubic, 0, 2, p),
    "toms748": lambda p: optimize.toms748(cubic, 0, 2, (p,), k=2, full_output=True)[1].root,
    "secant": lambda p: newton(cubic, p[0], args=(p,)),
    "halley": lambda p: newton(cubic, 1, slope, (p,), fprime2=lambda x, p: 6 * p[1] * x),
    "a wrong slope": lambda p: newton(cubic, 1, lambda x, p: 3.0, (p,)),
    "root_scalar": lambda p: root_scalar(cubic, (p,), bracket=[0, 2], method="brenth").root,
    "a slope returned": lambda p: root_scalar(lambda x: (cubic(x, p), slope(x, p)), x0=1, fprime=True).root,
}


@pytest.mark.parametrize("name", SOLVERS)
def test_the_slope_is_that_of_the_exact_root(name):
    check_gradient(SOLVERS[name], cube_root)


def test_second_order_forward_mode_and_vmap():
    check_higher_orders(SOLVERS["brentq"], cube_root)


def test_third_order():
    third = [nt.grad(nt.grad(nt.grad(lambda a, f=f: f([a, 1.3]))))(0.7) for f in (SOLVERS["brentq"], cube_root)]
    assert_allclose(*third, rtol=1e-9)


def test_arrays_and_complex_numbers():
    def roots(p):
        real = newton(lambda x: x * x - p[0] * MEANS, np.ones(40), full_output=True).root
        z = newton(lambda z: z * z - (p[0] + 1j * p[1]) * MEANS, np.full(40, 1 + 1j), lambda z: 2 * z)
        return np.sum(real * z.imag) + newton(lambda z: z * z + p[1], 1j).imag

    check_gradient(
        roots, lambda p: np.sum(np.sqrt(p[0] * MEANS) * np.sqrt((p[0] + 1j * p[1]) * MEANS).imag) + p[1] ** 0.5
    )


def test_a_loop_of_roots_is_traced_once():
    def total(p):
        result = 0.0
        for mean in MEANS:
            x, report = brentq(lambda x, m: math.exp(p[0] * x) - m * p[1], -9, 9, mean, full_output=True, disp=False)
            if not report.converged:
                raise RuntimeError(f"no root: {report.flag}")
            result += x
        return result

    check_gradient(total, lambda p: np.sum(np.log(MEANS * p[1]) / p[0]))
    assert nt.trace(total, POINT).count("exp") < 20


def test_a_solver_in_the_function_of_another():
    check_gradient(
        lambda p: newton(lambda y: brentq(lambda x: x**3 - y * p[0], -9, 9) - p[1], 3), lambda p: p[1] ** 3 / p[0]
    )


def test_a_start_or_an_end_that_is_the_root():
    check_gradient(
        lambda p: newton(lambda x: x - p[0], 0.7) + 2 * brentq(lambda x: x - p[1], 1.3, 2), lambda p: p @ [1, 2]
    )


def test_float32_keeps_scipys_types():
    point = POINT.astype(np.float32)
    for step in both_modes(nt.value_and_grad(lambda p: p[1] * SOLVERS["brentq"](p))):
        value, gradient = step(point)
        assert value.dtype == gradient.dtype == np.float32
        assert_allclose(gradient, nt.grad(lambda p: p[1] * cube_root(p))(point), rtol=1e-6)


NO_REGULAR_ROOT = {
    "a step": lambda p: brentq(lambda x: 1.0 if x > p[0] else -1.0, 0, 2),
    "a small jump": lambda p: bisect(lambda x: x - p[0] + 1e-3 * np.sign(x - p[0]), 0, 2),
    "a pole": lambda p: bisect(lambda x: np.tan(x * p[0]), 1, 3),
    "a triple root": lambda p: bisect(lambda x: (x - p[0]) ** 3, 0, 2),
    "too few steps": lambda p: brentq(cubic, 0, 2, p, maxiter=7, disp=False),
    "only the start is traced": lambda p: newton(lambda x: x * x - 2, p[0], maxiter=2, disp=False),
}


@pytest.mark.parametrize("name", NO_REGULAR_ROOT)
def test_anything_but_a_regular_root_has_no_slope(name):
    check_no_slope(NO_REGULAR_ROOT[name])


def test_a_failure_has_no_curvature_either():
    for hessian in both_modes(nt.hessian(lambda p: bisect(lambda x: x - p[0], 0, 2, maxiter=9, disp=False))):
        assert np.isnan(hessian(POINT)[0, 0])


def test_a_jump_in_a_function_that_cannot_be_traced():
    def jump(p):
        seen = []
        return brentq(lambda x: seen.append(x) or x - p[0] + np.sign(x - p[0]), 0, 2)

    assert np.isnan(nt.grad(jump)(POINT)[0])


def test_only_the_elements_and_lanes_that_fail_lose_their_slopes(uncompiled):
    a, expected = np.array([1.0, -1.0, 4.0]), [0.5, np.nan, 0.25]
    for gradient in both_modes(nt.grad(lambda a: np.sum(newton(lambda x: x * x - a, np.full(3, 1.5), maxiter=20)))):
        with pytest.warns(RuntimeWarning, match="some failed to converge"):
            assert_allclose(gradient(a), expected)

    def lane(a):
        return root_scalar(lambda x: x * x - a, x0=1.5, fprime=lambda x: 2 * x).root

    assert_allclose(nt.vmap(nt.grad(lane))(a), expected)


def test_elements_that_depend_on_each_other(uncompiled):
    def coupled(p):
        return newton(lambda x: x + x[::-1] / 10 - p, np.ones(2), lambda x: np.ones(2))[0]

    check_gradient(coupled, lambda p: (p[0] - p[1] / 10) / 0.99)
    assert "depend on each other" in str(uncompiled[0])


@pytest.mark.parametrize(
    ("solve", "error", "text"),
    [
        (lambda p: brentq(cubic, 1, 2, p), ValueError, "must have different signs"),
        (lambda p: brentq(cubic, 0, 2, p, xtol=0), ValueError, "xtol too small"),
        (lambda p: bisect(cubic, 0, 2, p, maxiter=3), RuntimeError, "ailed to converge"),
        (lambda p: newton(cubic, 0, slope, (p,)), RuntimeError, "ailed to converge"),
        (lambda p: root_scalar(cubic, p, method="halley", x0=1).root, ValueError, "fprime"),
        (lambda p: brentq(cubic, 0, 2, p, tol=1), TypeError, "unexpected keyword"),
    ],
)
def test_errors_are_scipys(solve, error, text, uncompiled):
    for function in (solve, *both_modes(nt.grad(solve)), lambda p: nt.vmap(solve)(p[None])):
        with pytest.raises(error, match=text):
            function(POINT)
