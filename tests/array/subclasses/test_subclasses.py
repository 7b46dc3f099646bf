"""Subclasses of ndarray with traced elements, against the same code on real arrays."""

import copy
import functools
import math

import numpy as np
import pandas as pd
import pytest
from scipy import special

import numtape as nt
from tests.support.plain_python import X, assert_alike, check, check_results

modes = pytest.mark.parametrize("wrap", [lambda f: f, nt.jit], ids=["eager", "jit"])

P = np.array([1.0, 2.0, 3.0, 4.0])
A = np.eye(4) + 0.1 * np.arange(16).reshape(4, 4)


class Scaled(np.ndarray):
    def __new__(cls, values, scale=1.0):
        self = np.asarray(values).view(cls)
        self.scale = scale
        return self

    def __array_finalize__(self, parent):
        self.scale = getattr(parent, "scale", -1.0)

    @property
    def first(self):
        return self[0]

    @first.setter
    def first(self, value):
        self[0] = value

    def energy(self):
        return self.scale * np.sum(self**2)


class Pair(np.ndarray):
    def __new__(cls, a, b):
        return super().__new__(cls, (2,))

    def __init__(self, a, b):
        self[0], self[1] = a, b

    def __mul__(self, other):
        return np.dot(self, other) if isinstance(other, Pair) else super().__mul__(other)

    def __getitem__(self, key):
        return super().__getitem__("ab".index(key) if isinstance(key, str) else key)


class Counted(np.ndarray):
    def __array_finalize__(self, parent):
        self.count = getattr(parent, "count", 0)

    def __array_wrap__(self, array, context=None, return_scalar=False):
        result = super().__array_wrap__(array, context, return_scalar)
        result.count = self.count + (context is not None)
        return result


class Metres(np.ndarray):
    def __new__(cls, values, power=1):
        self = np.asarray(values).view(cls)
        self.power = power
        return self

    def __array_finalize__(self, parent):
        self.power = getattr(parent, "power", 0)

    def __array_ufunc__(self, ufunc, method, *inputs, out=(), **options):
        powers = [getattr(x, "power", 0) for x in inputs]
        if out:
            options["out"] = tuple(np.asarray(x) for x in out)
        result = super().__array_ufunc__(ufunc, method, *(np.asarray(x) for x in inputs), **options)
        power = {np.multiply: sum(powers), np.square: 2 * powers[0]}.get(ufunc, powers[0])
        return Metres(result, power)

    def __array_function__(self, function, types, args, kwargs):
        if function is np.linalg.norm:
            return Metres(function(np.asarray(self)), self.power)
        return super().__array_function__(function, types, args, kwargs)


OUTSIDE, AREAS = Scaled(P, 2.0), Metres(P, 2)


def test_results_have_the_class_and_the_attributes_that_numpy_gives():
    def f(x):
        a = Scaled(x, 3.0)
        return [
            *(a[1:], a[0], a[[0, 2]], a.reshape(2, 2).T, -a, np.exp(a), P - a, a.sum(), a.copy(), copy.copy(a)),
            *(x * OUTSIDE, OUTSIDE @ x, A.dot(a), special.erf(a), special.logsumexp(a), (a * 1j).imag),
            *(np.asarray(a), np.asanyarray(a), np.array(a, subok=True), a.view(np.ndarray), x.view(type=Scaled)),
            *(np.diff(a), np.concatenate([a, a]), np.where(a > 0.5, a, 0), np.linalg.solve(A, a), np.linalg.norm(a)),
            *(np.split(a, 2)[1], np.r_[a, 1.0], Scaled(P, x[0]) + 1),
        ]

    check_results(f)


def test_classes_with_arithmetic_of_their_own():
    def f(x):
        length, counted = Metres(x), x.view(Counted)
        return [
            *(Pair(x[0], x[1]) * Pair(x[2], 1.0), (Pair(x[0], 2.0) * x[1])["b"]),
            *(np.sin(counted + 1), counted.std(), np.linalg.inv((A + x).view(Counted))),
            *(length * AREAS, x * AREAS, length**2, np.sum(length), length.mean(), np.diff(length)),
            *(np.linalg.norm(length), length.reshape(2, 2), np.cumsum(length)),
        ]

    check_results(f)


@pytest.mark.filterwarnings("ignore::PendingDeprecationWarning")
def test_matrices():
    m = np.matrix(A)

    def f(x):
        row = np.asmatrix(x)
        return [row * m, x * m, m * row.T, (m * x[0]) ** 2, (m + row).I, (m + x).sum(0), (m + x)[:, 1], row.A1]

    check_results(f)
    check(lambda x: (np.matrix(x) * m * np.matrix(x).T)[0, 0])


def test_questions_about_the_class():
    @functools.singledispatch
    def kind(value):
        return "other"

    kind.register(Scaled, lambda value: "scaled")

    def f(x):
        a = Scaled(x)
        assert type(a) is a.__class__ is Scaled and kind(a) == "scaled"
        assert isinstance(a, Scaled) and isinstance(a, np.ndarray) and not isinstance(a, Pair)
        assert not isinstance(x, Scaled) and not hasattr(a, "power")
        return math.exp(a.mean()) + max(a) * len(a) + a[a > 0.5].sum()

    check(f)


def test_writes():
    def f(x):
        a = OUTSIDE.copy()
        tail = a[1:]
        a[2] = x[0]
        tail *= x[1]
        a.first = x[3] ** 2
        a += x
        return a.energy() + np.sin(tail).energy()

    check(f)


def test_loops_and_branches_are_native():
    def f(x):
        u, total = Scaled(x, 2.0), 0.0
        for _ in range(100):
            u = u + 0.01 * u.scale * np.sin(u)
        for row in Scaled(np.outer(np.tile(u, 5), x), 0.5):
            total += float(row.energy())
        if u.max() > 2.75:
            u = -u
        return total + u.first

    check(f)
    assert "unrolled" not in str(nt.explain(f, X))


@modes
def test_an_instance_as_an_argument(wrap):
    gradient = wrap(nt.grad(lambda a: a.energy().sum() if a.ndim else 0.0))
    for scale in (2.0, 3.0):
        assert_alike(gradient(Scaled(X, scale)), 2 * scale * X)
    weighted = wrap(nt.grad(lambda a: np.sum(a * a.scale)))
    for weights in (P, 2 * P):
        assert_alike(weighted(Scaled(X, weights)), weights)
    assert_alike(wrap(nt.jacobian(np.square))(Scaled(X)), np.diag(2 * X))


def test_jit_sees_changes_to_an_instance_from_outside(traces):
    a = Scaled(P.copy(), 2.0)

    def f(x):
        return (a * x).energy()

    compiled = nt.jit(f)
    assert_alike(compiled(X), f(X))
    a[0] = 5.0
    assert_alike(compiled(X), f(X))
    assert len(traces) == 1
    a.scale = 3.0
    assert_alike(compiled(X), f(X))


def test_jit_leaves_real_instances_behind():
    kept, a = [], Scaled(P.copy(), 2.0)

    @nt.jit
    def f(x):
        a[1:] *= x[1:]
        a.scale = 4.0
        kept.append(Scaled(2 * x, 3.0))

    f(X)
    assert_alike(a, Scaled(P * [1, *X[1:]], 4.0))
    assert_alike(kept[0], Scaled(2 * X, 3.0))


def test_an_argument_that_is_written_under_another_name_is_refused():
    a = Scaled(P.copy())

    def f(x, same):
        same[0] = 7.0
        return np.sum(a * x)

    with pytest.raises(nt.UnsupportedError, match="another name"):
        nt.grad(f)(X, a)


def test_a_table_takes_the_elements_unless_they_have_their_own_arithmetic():
    column = pd.Series(P)
    check(lambda x: (column * Scaled(x)).sum())
    with pytest.raises(nt.UnsupportedError, match=r"Metres(.|\n)*test_subclasses\.py"):
        nt.grad(lambda x: (column * Metres(x)).sum())(X)
