"""`scipy.integrate`'s rules for samples, by SciPy's own names."""

import numpy as np
import pytest
from scipy import integrate

import numtape as nt

RULES = [integrate.trapezoid, integrate.simpson, integrate.cumulative_trapezoid]


@pytest.mark.parametrize("count", [1, 2, 3, 6])
@pytest.mark.parametrize("rule", RULES)
def test_values_and_derivatives(rule, count):
    rng = np.random.default_rng(count)
    y, x = rng.normal(size=(count, 2)), np.cumsum(rng.uniform(0.5, 1, (count, 2)), 0)

    def f(y, x):
        return rule(y, x=x, axis=0), rule(y.T, x=x[:, 0]), rule(list(y[:, 0]), dx=x[0, 0])

    for found, expected in zip(nt.vjp(f, y, x)[0], f(y, x), strict=True):
        np.testing.assert_allclose(found, expected, rtol=1e-13, strict=True)
    if count == 6:
        np.testing.assert_allclose(nt.jit(f)(y, x)[0], f(y, x)[0], rtol=1e-13)
        nt.check_grads(f, (y, x))


def test_a_running_integral_may_start_at_zero():
    def f(y, initial=0):
        return integrate.cumulative_trapezoid(y, initial=initial)

    np.testing.assert_array_equal(nt.jacobian(f)(np.ones(3)), [[0, 0, 0], [0.5, 0.5, 0], [0.5, 1, 0.5]])
    with pytest.raises(ValueError, match="initial"):
        nt.jacobian(f)(np.ones(3), 1)
