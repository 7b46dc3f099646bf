"""Reverse mode through loops whose number of trips has no bound."""

import numpy as np
import plain
from loop_tools import assert_close

import numtape as nt


def repeat(control, n, step, x):
    return control.while_loop(lambda c: c[0] < n, lambda c: (c[0] + 1, step(c[1])), (0, x))[1]


def test_an_inner_while_loop_that_keeps_nothing():
    def f(control, x, n):
        return control.fori_loop(0, 3, lambda _, x: np.sin(repeat(control, n, lambda y: 0.5 * y, x)), x)

    args = 0.7, np.array(4)
    assert_close(nt.jit(nt.grad(lambda *a: f(nt, *a)))(*args), nt.grad(lambda *a: f(plain, *a))(*args))
