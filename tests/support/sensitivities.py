"""Checks a function that calls a solver against one that has the solution in closed form."""

import numpy as np
from numpy.testing import assert_allclose

import numtape as nt

POINT = np.array([0.7, 1.3])


def both_modes(transformed):
    return transformed, nt.jit(transformed)


def check_gradient(solve, closed_form, point=POINT, rtol=1e-7):
    """The value must be SciPy's: eagerly to the last bit, and compiled as far as rounding changes its steps."""
    eager, compiled = (step(point) for step in both_modes(nt.value_and_grad(solve)))
    assert eager[0] == solve(point)
    assert_allclose(compiled[0], eager[0], rtol=1e-6)
    for _, gradient in (eager, compiled):
        assert_allclose(gradient, nt.grad(closed_form)(point), rtol=rtol, atol=1e-9)


def check_higher_orders(solve, closed_form, point=POINT):
    for hessian in both_modes(nt.hessian(solve)):
        assert_allclose(hessian(point), nt.hessian(closed_form)(point), rtol=1e-7, atol=1e-9)
    points = np.stack([point, point * 1.1])
    slopes = [nt.vmap(lambda p, f=f: nt.jvp(f, (p,), (point[::-1],))[1])(points) for f in (solve, closed_form)]
    assert_allclose(*slopes, rtol=1e-7)


def check_no_slope(solve, point=POINT):
    """By the first parameter."""
    for step in both_modes(nt.value_and_grad(solve)):
        value, gradient = step(point)
        assert_allclose(value, solve(point), rtol=1e-6, atol=1e-6)
        assert np.isnan(gradient[0])
