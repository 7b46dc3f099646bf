"""One small program for each kind of fault that `tools/fuzz` has found."""

import math

import numpy as np
import pytest

import numtape as nt
from tests.support.like_python import assert_jit_is_python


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


def _by_index(counts):
    counts[[1, 2]] = 7


def _through_a_view(counts):
    tail = counts[1:]
    tail += counts[0]


def _by_flat(counts):
    counts.flat[2] = 7


LATER_WRITES = {
    "index": _by_index,
    "view": _through_a_view,
    "flat": _by_flat,
    "out": lambda counts: np.add(counts, counts[::-1], out=counts),
    "at": lambda counts: np.add.at(counts, [2, 2], counts[0]),
    "copyto": lambda counts: np.copyto(counts, counts[::-1]),
    "fill": lambda counts: counts.fill(1),
    "sort": lambda counts: counts.sort(),
}


@pytest.mark.parametrize("dtype", [bool, int])
@pytest.mark.parametrize("name", LATER_WRITES)
def test_later_writes_into_integers_that_were_given_a_differentiated_value(name, dtype):
    def f(x):
        counts = np.zeros(3, dtype)
        counts[0] = x[0]
        LATER_WRITES[name](counts)
        return np.sum(counts * x), counts

    x = np.array([2.5, 3.0, 4.0])
    gradient, counts = nt.grad(f, has_aux=True)(x)
    np.testing.assert_array_equal(counts, f(x)[1])
    np.testing.assert_array_equal(gradient, counts)


def test_a_later_write_into_an_array_that_an_inner_gradient_has_filled():
    def f(x):
        log = np.zeros(2)

        def inner(y):
            log[0] = y
            return y * y

        slope = nt.grad(inner)(3.0)
        log[1] = 5.0
        return x * (slope + log[0] + log[1])

    assert nt.grad(f)(1.0) == 14


def _after_a_branch(v, x):
    if x[1] > 0:
        v = v + 1
    return v


def _after_branches_in_a_loop(v, x):
    for _ in range(9):
        v = _after_a_branch(v, x)
    return v


def _after_a_while(v, x):
    while v < x[1]:
        v = v + 1
    return v


@pytest.mark.parametrize("perhaps_a_scalar", [_after_a_branch, _after_branches_in_a_loop, _after_a_while])
def test_a_0d_array_that_is_a_scalar_on_another_path(perhaps_a_scalar, uncompiled):
    def f(x, write):
        array = np.array(x[0])
        v = perhaps_a_scalar(array, x)
        if write == "item":
            v[...] = 0
        elif write == "array":
            array *= 2
        else:
            v *= 2
        return v if write == "unseen" else array + v

    x = np.array([0.5, -1])
    assert nt.jit(f)(x, "unseen") == 1
    assert not uncompiled
    for write in ("item", "array", "operator"):
        with pytest.raises(nt.UnsupportedError, match="0-d array"):
            nt.trace(f, x, write)
        assert_jit_is_python(f, (x, write), (np.array([0.5, 2]), write))
        assert "0-d array" in uncompiled[0]
        uncompiled.clear()


def test_a_slice_that_numpy_would_cut_short_is_compiled_so(uncompiled):
    def f(x, i):
        return x[i : i + 2].sum()

    assert nt.jit(f)(np.ones(3), np.int64(2)) == 1
    assert nt.jit(nt.grad(f))(np.ones(3), np.int64(2)).tolist() == [0, 0, 1]
    assert uncompiled == []
    assert nt.vmap(f, (None, 0))(np.ones(3), np.array([0, 2])).tolist() == [2, 1]


def test_a_loop_prints_nothing_after_an_earlier_error(uncompiled, capsys):
    @nt.jit
    def f(t):
        math.acos(t)
        for k in range(5):
            print(k)

    with pytest.raises(ValueError, match="domain"):
        f(2.0)
    assert not capsys.readouterr().out


def test_of_two_errors_a_trapped_one_may_come_first(uncompiled):
    def f(x):
        with np.errstate(invalid="raise"):
            np.log(x)
        return np.linalg.cholesky(np.diag(x))

    with pytest.raises(FloatingPointError):
        nt.jit(f)(-np.ones(2))


def test_a_traced_return_leaves_a_generator_where_it_is():
    seen = []

    def steps():
        for k in range(3):
            seen.append(k)
            yield k

    def f(x):
        for _, k in enumerate(steps()):
            if x < k:
                return x
        return -x

    assert (nt.jit(f)(0.5), seen) == (0.5, [0, 1])


def test_a_traced_key_is_kept_as_a_plain_one():
    counts = {}

    def f(x):
        counts[int(x[0] > 0)] = 1
        counts[tuple((x > 0).tolist())] = 2

    nt.jit(f)(np.array([1.0, -1]))
    assert repr(counts) == "{1: 1, (True, False): 2}"


def test_a_total_that_a_traced_branch_may_reset():
    totals = {"sum": 0.0}

    @nt.jit
    def f(x):
        totals["sum"] += x
        if x > 5:
            totals["sum"] = 0.0

    assert [f(x) or totals["sum"] for x in (1.0, 2.0, 6.0, 3.0)] == [1, 3, 0, 3]


def test_a_refusal_in_a_branch_is_met_again_once_the_branch_is_decided(uncompiled):
    log, grid = [], np.zeros(1)

    class Shelf:
        def __iter__(self):
            log.append(grid[0])
            return iter([1.0])

    shelf = Shelf()

    def f(t):
        grid[0] += 1
        return sum(shelf) if t > 0 else t

    assert (nt.jit(f)(1.0), log) == (1, [1])


def test_a_condition_assigns_nothing_after_a_break():
    def f(x):
        laps = 0
        while (laps := laps + 1) < 9:
            if x < laps:
                break
        return laps

    assert_jit_is_python(f, (0.5,), (3.5,), (20.0,))


def test_an_update_of_the_last_item_whose_operand_appends():
    def f(items, x):
        def grow():
            items.append(1.0)
            return x

        items[-1] += grow()

    items = [2.0]
    nt.jit(lambda x: f(items, x))(0.5)
    assert items == [2, 2.5]
