"""`check_grads` catches wrong derivatives, and passes right ones."""

import numpy as np
import pytest

import numtape as nt

X = np.array([[0.3, -1.2, 2.0], [0.7, 1.1, -0.4]])


def rosenbrock(x):
    return np.sum(100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2)


RIGHT = {
    "scalar": (rosenbrock, (X.ravel(),)),
    "minimum": (rosenbrock, (np.ones(4),)),
    "many elements": (rosenbrock, (np.linspace(-1, 1, 2000),)),
    "array": (lambda x: np.tanh(x @ x.T), (X,)),
    "float32": (lambda x: np.sum(np.sin(x) * x), (X.astype(np.float32),)),
    "float32 inside": (lambda x: np.sum(np.sin(x.astype(np.float32))).astype(float), (X,)),
    "python float": (lambda a, n: a**n, (1.5, 3)),
    "containers": (lambda p, i: {"a": p["x"][i] * p["y"], "n": i}, ({"x": X, "y": 2.0}, np.array([1, 1]))),
    "tensor": (np.exp, (nt.tensor(X, requires_grad=True),)),
    "writes": (lambda x: np.multiply(x, x[::-1], out=x), (X,)),
    "constant": (lambda x: 1.0, (X,)),
    "cancels": (lambda x: np.sum(np.sin(x) ** 2 + np.cos(x) ** 2) - x.size, (X,)),
    "empty": (np.sum, (np.zeros(0),)),
    "large offset": (lambda x: 1e8 + np.sum(x * x), (X,)),
    "large argument": (lambda x: np.log(x), (np.array([1e8, 3e12]),)),
    "small argument": (lambda x: np.log(x), (np.array([1e-6, 3e-5]),)),
    "small result": (lambda x: 1e-20 * np.sin(x), (X,)),
    "steep": (lambda x: np.sin(1000 * x), (X,)),
    "near a kink": (np.abs, (np.array([1.0, -1e-4]),)),
}


def bent(x, amount):
    """The value of `x`, with a slope of `1 + amount`."""
    return x + amount * (x - nt.stop_gradient(x))


WRONG = {
    "stopped": (lambda x: np.sum(x * nt.stop_gradient(x)), (X,)),
    "wholly stopped": (lambda x: np.sum(nt.stop_gradient(x)), (X,)),
    "slightly": (lambda x: np.sin(bent(x, 1e-4)), (X,)),
    "float32": (lambda x: np.sum(bent(x, 0.2) ** 2), (X.astype(np.float32),)),
    "second argument": (lambda x, a: np.sum(x) + nt.stop_gradient(a), (X, 1.0)),
    "one element of many": (lambda x: np.sum(x[1:] ** 2) + nt.stop_gradient(x[0]), (np.ones(2000),)),
    "small result": (lambda x: 1e-20 * x * nt.stop_gradient(x), (X,)),
    "large argument": (lambda x: np.log(bent(x, 0.01)), (np.array([1e8, 3e12]),)),
    "not a number": (np.sqrt, (-np.ones(2),)),
}


@pytest.mark.parametrize("name", RIGHT)
def test_right_derivatives_pass(name):
    assert nt.check_grads(*RIGHT[name], order=2) is None


@pytest.mark.filterwarnings("ignore:invalid value")
@pytest.mark.parametrize("name", WRONG)
def test_wrong_derivatives_fail(name):
    with pytest.raises(AssertionError, match="but finite differences give"):
        nt.check_grads(*WRONG[name])


def test_a_wrong_second_derivative_needs_the_second_order():
    def f(x):
        frozen = nt.stop_gradient(x)
        return frozen**2 + 2 * frozen * (x - frozen)

    nt.check_grads(f, (X,))
    with pytest.raises(AssertionError, match=r"jvp\(f\)"):
        nt.check_grads(f, (X,), order=2)


def test_a_check_of_nothing_is_refused():
    with pytest.raises(TypeError, match="no floating-point argument"):
        nt.check_grads(np.sin, (1,))
    with pytest.raises(TypeError, match="no floating-point result"):
        nt.check_grads(lambda x: None, (X,))
    with pytest.raises(TypeError, match="as a tuple"):
        nt.check_grads(np.sin, X)
    with pytest.raises(ValueError, match="at least 1"):
        nt.check_grads(np.sin, (X,), order=0)
