"""A transform hands its function copies of the arguments. The function must not be able to tell."""

import types

import numpy as np
import pytest

import numtape as nt
from tests.support.capture.agreement import assert_like_python

X = np.array([0.5, 1.5, 2.5])
TRANSFORMS = {
    "jit": nt.jit,
    "grad": lambda f: lambda *args: nt.value_and_grad(f)(*args)[0],
    "both": lambda f: lambda *args, g=nt.jit(nt.value_and_grad(f)): g(*args)[0],  # noqa: B008
}


@pytest.mark.parametrize("transform", TRANSFORMS.values(), ids=TRANSFORMS)
@pytest.mark.parametrize("make", [X.copy, lambda: X + 1j, lambda: [X, X], lambda: {"x": X}, lambda: nt.tensor(X)])
def test_is_between_arguments_and_with_an_attribute(transform, make):
    def scenario(transform):
        a, b = make(), make()
        model = types.SimpleNamespace(data=a)
        pair = transform(lambda s, p, q: s * (2 if p is q else 1))
        own = transform(lambda s, p: s * (2 if p is not model.data else 1))
        found = [pair(1.0, *arguments) for arguments in [(a, a), (a, b), (b, b), (b, a)]] + [own(1.0, a), own(1.0, b)]
        model.data = b
        return list(map(float, [*found, own(1.0, a), own(1.0, b)]))

    assert_like_python(scenario, transform)


def test_is_between_the_shared_arguments_of_vmap():
    f = nt.vmap(lambda s, p, q: s * (2 if p is q else 1), (0, None, None))
    np.testing.assert_array_equal([f(X, X, X), f(X, X, X.copy())], [2 * X, X])


def argument_first(model, v):
    v[0] = 2 * v[-1]
    return model.u.sum()


def attribute_first(model, v):
    model.u[0] = 2 * v[-1]
    return v.sum()


def through_a_view(model, v):
    v[0] = 2 * v[-1]
    return np.sum(model.u[::-1] * v)


@pytest.mark.parametrize("step", [argument_first, attribute_first, through_a_view])
def test_an_argument_that_is_also_an_attribute(step):
    def scenario(jit):
        model, f = types.SimpleNamespace(u=X.copy()), jit(step)
        return f(model, X.copy()), f(model, model.u), model.u

    assert_like_python(scenario)
    model = types.SimpleNamespace(u=X.copy())
    with pytest.raises(nt.UnsupportedError, match=r"(?s)under another name.*test_identity\.py"):
        nt.grad(step, 1)(model, model.u)


def test_a_model_that_sets_its_parameters_from_its_own_array():
    class Model:
        def __init__(self):
            self.p, self.work = X.copy(), X.copy()

        def loss(self, p, work):
            self.p[:] = p
            self.work[0] = 9.0
            return np.sum(self.p**2) + p @ p + p[0] * work[1]

    model = Model()
    for wrap in (lambda f: f, nt.jit):
        np.testing.assert_allclose(wrap(nt.grad(model.loss))(model.p, model.work), 4 * X + np.array([X[1], 0, 0]))


def test_a_list_that_is_an_argument_and_is_changed_by_another_name():
    def scenario(jit):
        items = [1.0]
        f = jit(lambda given: (items.append(2.0), sum(given))[1])
        return f([1.0]), f(items), items

    assert_like_python(scenario)
