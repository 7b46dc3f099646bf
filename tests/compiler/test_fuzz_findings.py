"""One small program for each kind of fault that `tools/fuzz` has found."""

import numpy as np
import pytest

import numtape as nt


@pytest.mark.parametrize("sign", [1, -1])
def test_a_write_through_a_name_that_widens_on_another_path(sign):
    def f(x):
        y = x
        if x[0] > 0:
            y = x + np.arange(3)
        y[1] = 5
        return x + y

    x, ours = np.float32([sign, 2, 3]), np.float32([sign, 2, 3])
    np.testing.assert_array_equal(nt.jit(f)(ours), f(x))
    np.testing.assert_array_equal(ours, x)


def test_a_write_after_a_running_maximum_down_the_columns():
    def f(x):
        y = np.maximum.accumulate(x, axis=0)
        x[0] = 0
        return y.sum()

    np.testing.assert_array_equal(nt.grad(f)(np.array([[1.0, 4.0], [2.0, 3.0]])), [[1, 2], [1, 0]])
