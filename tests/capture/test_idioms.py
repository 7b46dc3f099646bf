"""Code that NumPy's protocols alone cannot follow, in both modes."""

import numba
import numpy as np
import pytest

import numtape as nt
from tests.support.capture.agreement import X, assert_agrees, loop_outcomes
from tests.support.capture.idioms import IDIOMS, damped, smoothed, views_made_before_the_write_see_it


@pytest.mark.parametrize("mode", ["eager", "jit"])
@pytest.mark.parametrize("f", IDIOMS, ids=lambda f: f.__name__)
def test_idiom(f, mode):
    # Compiling the Numba functions for the reference would take longer than all the rest.
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(type(smoothed), "__call__", lambda self, *args: self.py_func(*args), raising=False)
        patch.setattr(type(damped), "__call__", lambda self, *args: np.vectorize(self.__wrapped__, [float])(*args))
        assert_agrees(f, modes=[mode])


def test_a_numba_function_is_differentiated_as_it_is():
    expected = np.diag(0.5 * smoothed.py_func(X), 0) @ (np.eye(5, 6) + np.eye(5, 6, 1))
    for jacobian in (nt.jacobian(smoothed), nt.jit(nt.jacobian(smoothed))):
        np.testing.assert_allclose(jacobian(X), expected)


@pytest.mark.parametrize("mode", ["eager", "jit"])
def test_an_argument_that_is_not_differentiated_takes_traced_values_and_stays_as_it_was(mode):
    def f(x, work):
        work[1:] += x[:-1] ** 2
        return work @ x

    work = np.ones(6)
    assert_agrees(f, X, work, modes=[mode])
    np.testing.assert_array_equal(work, 1)


@pytest.mark.parametrize("wrap", [lambda f: f, nt.jit], ids=["eager", "jit"])
def test_an_array_from_outside_ends_as_python_would_leave_it(wrap):
    log = np.ones(3)

    def f(x):
        log[1] += x[0]
        return log.sum() * x[1]

    gradient = wrap(nt.grad(f))
    np.testing.assert_allclose(gradient(X)[:2], [X[1], 3 + X[0]])
    np.testing.assert_allclose(gradient(X)[:2], [X[1], 3 + 2 * X[0]])
    np.testing.assert_allclose(log, [1, 1 + 2 * X[0], 1])


def test_code_that_no_hook_reaches_cannot_read_stale_numbers():
    def f(x):
        buffer = np.ones(2)
        hidden = memoryview(buffer)
        buffer[0] = x[0]
        return hidden[0] * x[1]

    with pytest.raises(nt.TraceEscapeError, match=r"(?s)cannot follow.*hidden\[0\]"):
        nt.value_and_grad(f)(X)


def test_second_derivatives_and_forward_mode():
    nt.check_grads(views_made_before_the_write_see_it, (X,), order=2)


def test_the_loop_of_a_vectorized_function_is_native():
    assert loop_outcomes(lambda x: damped(x, 2.0), np.ones((40, 50))) == ["native"]


def test_numbas_names_for_dtypes():
    @numba.njit
    def f(x):
        squares = np.zeros(2, numba.float64)
        squares[numba.int64(1.5)] = numba.float64(x[0]) ** 2
        return squares[1]

    assert nt.grad(f)(X)[0] == nt.jit(nt.grad(f))(X)[0] == 2 * X[0]


@pytest.mark.filterwarnings("ignore:Setting the shape")  # NumPy 2.5 deprecates it
def test_an_array_that_holds_traced_values_takes_a_new_shape():
    def f(x):
        y = np.zeros(4)
        y[:] = x[:4]
        y.shape = (2, 2)
        return np.linalg.det(y)

    assert_agrees(f)
