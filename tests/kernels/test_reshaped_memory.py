"""Two arrangements of one buffer name the same element by different coordinates."""

import numpy as np

import numtape as nt
from tests.support.compiler.differential import check_all_ways


def test_a_flat_read_sees_an_element_written_by_row_and_column():
    def f(x):
        matrix = np.zeros_like(x, shape=(2, 3))
        matrix[1, 1] = x
        return (2 * matrix.reshape(-1)[4],)

    check_all_ways(f, (np.array(3.0),))


def test_a_read_by_row_and_column_sees_a_flat_write(rng):
    def f(x, y):
        matrix = 2 * x
        before = matrix[1, 1] * y
        flat = matrix.reshape(-1)
        flat[4] = y
        return matrix[1, 1] + before, flat

    check_all_ways(f, (rng.normal(size=(2, 3)), np.array(3.0)))


def test_a_flat_slice_sees_a_row_written_whole(rng):
    def f(row):
        cube = np.zeros_like(row, shape=(2, 3, 6))
        cube[1, 2] = row
        return (2 * cube.reshape(6, 6)[5],)

    check_all_ways(f, (rng.normal(size=6),))


def test_repeated_reads_of_a_scalar_add_up():
    gradient = nt.grad(lambda x: np.sum(x.reshape(1)[[0, 0, 0]] * [1.0, 2.0, 4.0]))
    assert gradient(np.array(1.0)) == nt.jit(gradient)(np.array(1.0)) == 7
