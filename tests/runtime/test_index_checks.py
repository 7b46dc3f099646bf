"""Compiled code refuses an index that is out of range, and touches no memory through it."""

import numpy as np
import pytest

import numtape as nt


def write_in_place(y, index):
    y[index] = 1
    return y


def scatter_add(x, index):
    y = np.zeros_like(x)
    np.add.at(y, index, 1.0)
    return y


PROGRAMS = {
    "read": lambda x, index: x[index],
    "read_of_a_computed_value": lambda x, index: (x + 1)[index],
    "read_of_a_fill": lambda x, index: np.ones_like(x)[index],
    "read_of_a_broadcast": lambda x, index: np.broadcast_to(x[0], x.shape)[index],
    "read_of_a_unit_axis": lambda x, index: x[None][index],
    "write": lambda x, index: write_in_place(2 * x, index),
    "write_to_a_unit_axis": lambda x, index: write_in_place((2 * x)[None].copy(), index),
    "scatter_add": scatter_add,
    "gradient": nt.grad(lambda x, index: np.sum(x[index])),
}


@pytest.mark.parametrize("name", PROGRAMS)
@pytest.mark.parametrize("bad", [5, -6, 2**62, -(2**63)])
def test_an_index_out_of_range(name, bad):
    f, x, index = PROGRAMS[name], np.arange(5.0), np.array([0, -1] * 5 + [0])
    compiled = nt.jit(f)
    np.testing.assert_array_equal(compiled(x, index), f(x, index))
    index[-1] = bad
    with pytest.raises(IndexError, match=f"index {bad} is out of bounds"):
        compiled(x, index)


def test_an_ignored_index_into_a_reversed_view():
    f = nt.jit(lambda x, i: np.ones_like(x)[::-1][i])
    assert f(np.zeros(7), np.array(2)) == 1
    with pytest.raises(IndexError, match="index 7 is out of bounds"):
        f(np.zeros(7), np.array(7))


def test_an_index_may_have_a_long_history():
    def f(x, k):
        for _ in iter(range(400)):
            k = (k * k + 1) % 7
        return x[k] + np.zeros_like(x)[k]

    assert nt.jit(f)(np.arange(7.0), np.array(3)) == f(np.arange(7.0), 3)
