"""`callback` of a `numba.njit` function."""

import ctypes
from typing import NamedTuple

import numba
import numpy as np
import pytest

import numtape as nt
from numtape.invocation.for_numba.frozen import Frozen
from tests.support.compiler.library import most_tasks, natively

X = np.array([0.5, 1.0, 2.0])
has_gil = ctypes.CFUNCTYPE(ctypes.c_int)(("PyGILState_Check", ctypes.pythonapi))


@numba.njit
def cube_roots(x):
    if (x < 0).any():
        raise ValueError("negative")
    roots = np.ones_like(x)
    for _ in range(40):
        roots -= (roots - x / roots**2) / 3
    x[:] = np.nan  # it has a copy
    return roots


@nt.custom_vjp
def cbrt(x):
    return nt.callback(cube_roots, x, like=x)


cbrt.defvjp(lambda x: (cbrt(x), cbrt(x)), lambda y, g: (g / (3 * y**2),))


def iterated(function):
    def run(x):
        for _ in range(4):
            x = function(x) + x
        return np.sum(x)

    return run


def test_a_loop_with_a_custom_derivative_is_native():
    found = natively(nt.value_and_grad(iterated(cbrt)), X)
    for ours, theirs in zip(found, nt.value_and_grad(iterated(np.cbrt))(X), strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=1e-14)


def test_threads_share_its_lanes(rng):
    x = rng.uniform(1, 2, (5000, 3))
    assert most_tasks(nt.vmap(cbrt), x) >= 4
    np.testing.assert_allclose(natively(nt.vmap(cbrt), x), np.cbrt(x), rtol=1e-15)


def test_a_derivative_without_a_rule_raises():
    with pytest.raises(nt.UnsupportedError, match="derivative through the callback cube_roots"):
        nt.jit(nt.grad(lambda x: np.sum(nt.callback(cube_roots, x))))(X)


def test_its_exception_arrives_even_if_the_result_is_not_used():
    @nt.jit
    def checked(x):
        nt.callback(cube_roots, x)
        return x

    np.testing.assert_array_equal(checked(X), X)
    with pytest.raises(ValueError, match=r"(?s)negative.*nt.callback\(cube_roots"):
        checked(-X)


def test_it_is_not_called_where_python_would_not():
    def guarded(x):
        return nt.callback(cube_roots, x, like=x) if x[0] > 0 else x

    for x in (X, -X):
        np.testing.assert_allclose(nt.jit(guarded)(x), guarded(x), rtol=1e-15)


@pytest.mark.slow
def test_it_is_not_called_after_a_failed_read():
    unchecked = numba.njit(lambda x, i: x[i])
    f = nt.jit(lambda x, i: x[i] + nt.callback(unchecked, x, i, like=0.0))
    assert f(X, np.int64(1)) == 2
    with pytest.raises(IndexError):
        f(X, np.int64(10**12))


@pytest.mark.slow
def test_when_python_takes_over_each_callback_keeps_its_own_result(uncompiled):
    calls, check = [], numba.njit(lambda x: None)

    def logged(x):
        calls.append(1)
        return x + 100

    @nt.jit
    def f(x, a):
        _, u, v = nt.callback(check, x, like=()), nt.callback(cube_roots, x, like=x), nt.callback(logged, x, like=x)
        try:
            return u, v, np.sum(np.linalg.cholesky(a))
        except np.linalg.LinAlgError:
            return u, v, 0.0

    for sign in (1, -1):
        np.testing.assert_allclose(f(X, sign * np.eye(2))[:2], [np.cbrt(X), X + 100], rtol=1e-15)
    assert len(calls) == 2


@pytest.mark.slow
def test_it_sees_writes_into_an_array_that_is_too_large_for_numba_to_freeze():
    table = np.ones(200_000)
    look_up = numba.njit(lambda i: table[i])
    f = nt.jit(lambda x: x * nt.callback(look_up, 3))
    assert f(1.0) == 1
    table[3] = 5
    assert f(1.0) == 5


@pytest.mark.slow
def test_a_run_time_length():
    for n in (0, 2, 3):
        found = natively(lambda x, n: np.sum(cbrt(x[:n])), X, np.int64(n))
        np.testing.assert_allclose(found, np.sum(np.cbrt(X[:n])), rtol=1e-15)


class Options(NamedTuple):
    scale: float
    mode: str


@pytest.mark.slow
def test_tuples_numbers_and_every_kind_of_result():
    @numba.njit
    def mixed(a, options, count, turn):
        return a.T @ a * options.scale, (count * 2**60 + 1, a[0] * turn, options.mode == "exact")

    def f(a):
        gram, (count, turned, is_exact) = nt.callback(mixed, a, Options(2.0, "exact"), -3, 1 + 2j)
        return gram, count, turned.real, turned.imag, is_exact

    a = np.arange(6.0).reshape(3, 2)
    for ours, theirs in zip(natively(f, a), f(a), strict=True):
        np.testing.assert_array_equal(ours, theirs, strict=True)


@pytest.mark.slow
def test_a_result_of_another_shape_is_never_cut_to_fit(uncompiled):
    positive = numba.njit(lambda x: x[x > 0])
    total = nt.jit(lambda x: np.sum(nt.callback(positive, x)))
    assert (total(X - 0.75), total(X)) == (1.5, 3.5)
    with pytest.raises(ValueError, match="should be float64 of shape"):
        nt.jit(lambda x: nt.callback(positive, x, like=X[:2]))(X)


@pytest.mark.slow
def test_one_with_effects_runs_once_for_each_call_and_without_the_gil():
    noisy = numba.njit(lambda x: np.random.normal() + 0 * x)

    def f(x):
        first, second = (nt.callback(noisy, nt.stop_gradient(x)) for _ in range(2))
        return x * first, first - second

    (value, gap), gradient = nt.jit(nt.value_and_grad(f, has_aux=True))(1.0)
    assert (value, gap != 0) == (gradient, True)
    asking = numba.njit(lambda x: has_gil() + 0 * x)
    assert (asking(1.0), nt.jit(lambda x: nt.callback(asking, x))(1.0)) == (1, 0)


@pytest.mark.slow
def test_numba_calls_it_back_without_python(monkeypatch):
    gradient = nt.jit(nt.grad(iterated(cbrt))).compile(X)
    monkeypatch.setattr(Frozen, "run", lambda *_: pytest.fail("the call went through Python"))
    np.testing.assert_allclose(numba.njit(lambda x: gradient(x))(X), nt.grad(iterated(np.cbrt))(X), rtol=1e-14)
