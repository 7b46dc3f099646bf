"""Transformed functions pickle, however they were made."""

import copy
import functools
import inspect
import pickle

import numpy as np
import pytest

import numtape as nt

X = np.array([0.5, -1.0, 2.0])


def energy(x, scale=2.0):
    return scale * np.sum(np.sin(x) ** 2)


@nt.jit
@nt.grad
def decorated(x, *, power=3):
    return np.sum(x**power)


def doubled_tangent(primals, tangents):
    return np.sin(*primals), 2 * tangents[0]


def doubled_term(tangent, value, x):
    return 2 * tangent


def forward(x):
    return np.sin(x), None


def backward(_, cotangent):
    return (2 * cotangent,)


def custom(decorator, method, *rules):
    f = decorator(np.sin)
    getattr(f, method)(*rules)
    return nt.jacobian(f)


class Model:
    def __init__(self, weight):
        self.weight = weight

    @nt.jit
    def predict(self, x):
        return self.weight * x


FUNCTIONS = {
    "grad": nt.grad(energy),
    "argnums": functools.partial(nt.grad(energy, argnums=1), X[:2]),
    "jit": nt.jit(nt.value_and_grad(energy)),
    "vmap": nt.vmap(np.outer, in_axes=(None, 0), out_axes=-1),
    "hessian": nt.hessian(energy),
    "hvp": nt.hvp(energy),
    "checkpoint": nt.grad(nt.checkpoint(energy)),
    "partial": nt.jit(functools.partial(energy, scale=3.0)),
    "decorated": decorated,
    "under_a_decorator": decorated.__wrapped__,
    "method": Model(3.0).predict,
    "defjvp": custom(nt.custom_jvp, "defjvp", doubled_tangent),
    "defjvps": custom(nt.custom_jvp, "defjvps", doubled_term),
    "defvjp": custom(nt.custom_vjp, "defvjp", forward, backward),
}
ARGUMENTS = {"argnums": (3.0,), "vmap": (X, X), "hvp": (X, X)}


@pytest.mark.parametrize("name", FUNCTIONS)
def test_a_used_function_survives_pickling(name):
    f, args = FUNCTIONS[name], ARGUMENTS.get(name, (X,))
    expected = f(*args)
    twice = pickle.loads(pickle.dumps(pickle.loads(pickle.dumps(f))))
    np.testing.assert_equal(twice(*args), expected)
    np.testing.assert_equal(copy.deepcopy(f)(*args), expected)


def test_a_decorated_function_is_the_same_one_with_its_compiled_code():
    assert pickle.loads(pickle.dumps(decorated)) is decorated


def test_a_transformed_function_looks_like_its_original():
    f = nt.jit(nt.grad(energy))
    assert (f.__name__, inspect.signature(f)) == ("energy", inspect.signature(energy))
    assert repr(f) == f"jit(grad({energy!r}))"
