"""The plain memory of an array that holds traced values has no data, and must not be read as if it had."""

import heapq
import math

import numba
import numpy as np
import pandas as pd
import pytest
from scipy import interpolate, sparse

import numtape as nt
from tests.support.capture.agreement import assert_agrees, collector

X = np.array([0.7, 0.3, 0.5])
RIGHT, right = collector()
REFUSED, refused = collector()


class Part:
    def __init__(self, array, position):
        self.array, self.position = array, position

    def __lt__(self, other):
        return self.array[self.position] < other.array[other.position]


@right
def sorted_by_their_own_comparison(x):
    values = np.zeros(3)
    parts = [Part(values, k) for k in range(3)]
    values[:] = x
    return x[sorted(parts)[0].position] * x[max(parts).position]


@right
def sorted_by_a_key(x):
    values = np.zeros(3)
    values[:] = x
    return x[sorted(range(3), key=values.__getitem__)[0]] ** 2


@right
def pushed_on_a_heap(x):
    values = np.zeros(3)
    values[:] = x
    heap = [(2, values)]
    heapq.heappush(heap, (1, 2 * values))
    return len(heap) * heap[0][1][0]


@right
def restored_at_the_end_of_a_block(x):
    class Trial:
        def __enter__(self):
            self.old = state.copy()

        def __exit__(self, *_):
            state[:] = self.old

    state = np.ones(3)
    state *= x
    with Trial():
        state *= x
        trial = state.sum()
    return trial + state.sum()


@right
def read_through_a_numba_container(x):
    values = np.zeros(3)
    arrays = numba.typed.List([values])
    values[:] = x
    return x[0] * arrays[0][1]


@pytest.mark.parametrize("f", RIGHT)
def test_code_of_the_users_sees_the_values(f):
    assert_agrees(f, X, modes=["eager"])


@right
def a_sparse_matrix(x):
    matrix = sparse.csr_array(np.eye(3))
    matrix.data[:] = x
    return np.sum(matrix.toarray())


@refused
def a_comparison_in_a_sparse_matrix(x):
    matrix = sparse.csr_array(np.eye(3))
    matrix.data[:] = x
    return x[matrix.argmax() // 3]


@refused
def a_table_that_skips_nan(x):
    values = np.ones(3)
    series = pd.Series(values, copy=False)
    values[:] = x
    return x[0] * series.sum()


@refused
def a_pointer(x):
    values = np.ones(3)
    kept = memoryview(values)
    values[:] = x
    return math.fsum(kept)


@right
def a_spline(x):
    spline = interpolate.BSpline(np.array([0.0, 0, 0, 1, 1, 1]), np.ones(3), 2)
    spline.c[:] = x
    return x[0] * spline(0.5)


@refused
def a_heap(x):
    values = np.zeros(3)
    parts = [Part(values, k) for k in range(3)]
    values[:] = x
    heapq.heapify(parts)
    return x[parts[0].position]


@right
def a_mask(x):
    data = np.ma.array([1.0, -999.0, 3.0], mask=[0, 1, 0])
    data *= x
    return data.sum()


@right
def a_subclass(x):
    class Clipped(np.ndarray):
        def sum(self):
            return np.asarray(self).clip(0, 0.4).sum()

    data = np.ones(3).view(Clipped)
    data[:] = x
    return data.sum()


@pytest.mark.parametrize("f", REFUSED)
def test_a_gradient_refuses_and_jit_gives_pythons_value(f, uncompiled):
    with pytest.raises(nt.Error, match=r"test_adopted_memory\.py"):
        nt.grad(f)(X)
    assert nt.jit(f)(X) == f(X)
