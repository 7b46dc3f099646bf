"""A constant array in a loop's body keeps its contents when the loop's small buffers move to the stack."""

import numpy as np

import numtape as nt


def test_constants_in_nested_bodies():
    def inner(_, x):
        return x * x + np.array([1.0, 2.0, 3.0])

    def outer(_, x):
        return nt.fori_loop(0, 2, inner, x) - np.array([4.0, 10.0, 20.0])

    found = nt.jit(lambda x: nt.fori_loop(0, 2, outer, x))(np.ones(3))
    np.testing.assert_array_equal(found, [1, 1, -1])
