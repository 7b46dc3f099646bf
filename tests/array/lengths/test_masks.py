"""Masks that depend on traced values. test_slices.py has the selections that are reduced or indexed."""

import numpy as np
import pytest
from scipy import special

import numtape as nt
from numtape.optimize import lowerable, optimize
from tests.support.like_python import assert_jit_is_python

X = np.array([[4.0, -1.0, 0.25], [-9.0, 1.0, 0.0]])


def fill(y, x):
    y[x < 0] = x[0, 0]


def fill_rows(y, x):
    y[x[:, 0] < 0] = x[0] ** 2


def fill_columns(y, x):
    y[:, x[0] < 0] = 7


def shift(y, x):
    y[y > 0.5] += 2.0


def scale(y, x):
    y[x > 0.5] *= x[0, 0]


def root_of_the_positive(y, x):
    y[x > 0.1] = np.sqrt(x[x > 0.1])


def several_operands(y, x):
    mask = (x > 0.1) | (x < -2)
    y[mask] -= x[0, 2] * np.log(np.abs(y[mask])) / x[mask]


def selection_is_a_copy(y, x):
    mask = y > 0.1
    kept = y[mask]
    y *= 3.0
    kept += 1.0
    y.T[...] = y.T + 1
    y[mask] = y[mask] * kept


def selection_from_a_selection(y, x):
    positive = x[x > 0.1]
    roots, is_large = np.full_like(positive, 7.0), positive > 0.5
    roots[is_large] = np.sqrt(positive[is_large] - 0.5)
    y[x > 0.1] = roots


def selection_from_a_slice(y, x):
    count = np.argmax(x[0]) + 1
    y[0, :count][x[1, :count] < 0.5] *= x[0, 0]


@pytest.mark.parametrize(
    "update",
    [
        *(fill, fill_rows, fill_columns, shift, scale, root_of_the_positive, several_operands, selection_is_a_copy),
        *(selection_from_a_selection, selection_from_a_slice),
    ],
)
def test_matches_eager(update):
    def f(x):
        y = x.copy()
        update(y, x)
        return np.sum(y * y), y

    compiled = nt.jit(nt.grad(f, has_aux=True))
    for x in (X, -X):
        gradient, y = compiled(x)
        np.testing.assert_allclose(y, f(x)[1], rtol=1e-14)
        np.testing.assert_allclose(gradient, nt.grad(f, has_aux=True)(x)[0], rtol=1e-13, equal_nan=False)


@pytest.mark.parametrize("run", [lambda f: f, nt.jit], ids=["eager", "jit"])
@pytest.mark.parametrize("statement", ["y[mask] = 0", "y[mask] *= 2", "np.copyto(y, 0, where=mask)"])
def test_a_masked_write_through_detach_cuts_only_what_it_overwrites(run, statement):
    def f(x):
        y = 2 * x
        exec(statement, {"np": np, "y": y.detach(), "mask": x < 0})
        return y.sum()

    assert run(nt.grad(f))(X).tolist() == [[2, 0, 2], [0, 2, 2]]


def other_mask(y):
    y[y > 0] = y[y < 0]


def mask_changed(y):
    mask = y > 0
    selected = y[mask]
    mask[0] = False
    y[mask] = selected


def array_changed(y):
    selected = y[y > 0]
    y -= 1
    y[y > 0] = selected


def one_value_each(y):
    y[y > 0] = np.arange(3.0)


@pytest.mark.parametrize("f", [mask_changed, array_changed, lambda y: y[0, :2] * y[y > 0]])
def test_lengths_that_differ_raise_as_in_numpy(f, uncompiled):
    with pytest.raises(ValueError):
        f(X.copy())
    with pytest.raises(ValueError, match=r"test_masks\.py"):
        nt.jit(f)(X.copy())


@pytest.mark.parametrize("f", [other_mask, one_value_each, lambda y: y[y > 0], lambda y: y[0] * y[y > 0]])
def test_any_values_of_the_right_length_will_do(f):
    nt.trace(f, X.copy())
    assert_jit_is_python(f, (np.where(X == 0, -2, X),), (np.where(X == 0, -2, X)[::-1] * -3,))


def test_a_ufunc_through_detach_cuts_only_the_elements_that_it_selects():
    w = nt.tensor(np.ones(3), requires_grad=True)
    y = 2 * w
    np.add(y.detach(), 1, out=y.detach(), where=np.array([True, False, False]))
    y.sum().backward()
    assert (y.tolist(), w.grad.tolist()) == ([3, 2, 2], [0, 2, 2])


@pytest.mark.parametrize(
    ("f", "is_compacted"),
    [
        (lambda x: np.sum(np.log(x[x > 0]) ** 2) + np.mean(x[x < 0]), False),
        (lambda x: np.max(np.sqrt(x[x > 0])) + x[x > 0] @ np.exp(x)[x > 0], False),
        (lambda x: np.piecewise(x, [x > 0], [np.log, 2.0]) @ x, False),
        (lambda x: x[x > 0] @ np.flatnonzero(x > 0), True),
        (lambda x: x[x > 0] @ x[x > 0][::-1], True),
        (lambda x: x[x > 0] @ np.arange(len(x[x > 0])), True),
        (lambda x: x[x < 0] @ np.arange(len(x[x < 0])) + x[x > 0] @ np.arange(len(x[x > 0])), True),
        (lambda x: np.sum(np.cumsum(x[x > 0]) ** 2), True),
        (lambda x: x[x > 0] @ x[: np.sum(x > 0)], True),
    ],
)
def test_a_selection_stays_in_place_unless_its_order_matters(f, is_compacted):
    both, x = nt.value_and_grad(f), np.cos(np.arange(40.0) ** 2)
    assert bool(lowerable(optimize(nt.trace(both, x))).count("true_positions")) == is_compacted
    for ours, eager in zip(nt.jit(both)(x), both(x), strict=True):
        np.testing.assert_allclose(ours, eager, rtol=1e-13, equal_nan=False)


@pytest.mark.filterwarnings("ignore:divide by zero:RuntimeWarning")
@pytest.mark.parametrize(
    "f",
    [
        special.logsumexp,
        lambda x: special.logsumexp(x, b=-x, return_sign=True),
        lambda x: np.linalg.norm(x, -1),
    ],
)
def test_a_selection_of_nothing_gives_what_an_empty_array_gives(f):
    compiled = nt.jit(lambda x: f(x[x > 0]))
    for x in (np.array([1.0, -2.0, 3.0]), -np.ones(3)):
        np.testing.assert_allclose(compiled(x), f(x[x > 0]), rtol=1e-14)


@pytest.mark.filterwarnings("ignore:jit runs .* in Python:RuntimeWarning")
@pytest.mark.parametrize(
    ("f", "error"),
    [(lambda x: np.quantile(x, 0.3), IndexError), (lambda x: np.linalg.cond(np.diag(x), 1), np.linalg.LinAlgError)],
)
def test_a_selection_of_nothing_raises_what_an_empty_array_raises(f, error):
    compiled = nt.jit(lambda x: f(x[x > 0]))
    np.testing.assert_allclose(compiled(np.array([1.0, -2.0, 3.0])), f(np.array([1.0, 3.0])), rtol=1e-14)
    with pytest.raises(error, match="empty"):
        compiled(-np.ones(3))


def test_an_index_is_checked_only_if_it_has_elements():
    f = nt.jit(lambda x, position, count: np.sum(x[np.full(count % 4, position)]))
    assert f(np.ones(4), np.int64(9), np.int64(0)) == 0
    with pytest.raises(IndexError):
        f(np.ones(4), np.int64(9), np.int64(1))
