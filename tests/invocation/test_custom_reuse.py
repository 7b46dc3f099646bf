"""Custom rules that reuse their work arrays, and rules that are defined again."""

import contextlib
import dataclasses
import functools
import types
import warnings

import numpy as np
import pytest
import scipy.sparse

import numtape as nt

X = np.array([1.0, 2.0, 3.0])
SLOPE = np.cos(np.sin(X)) * np.cos(X)
WORK = np.zeros(3)


@dataclasses.dataclass
class Record:
    slope: np.ndarray


class Workspace:
    def __init__(self):
        self.slope, self.forward, self.backward, self.total, self.log = np.zeros(3), 0, 0, np.zeros(3), []

    def read(self):
        return self.slope


class Slotted:
    __slots__ = ("slope",)


def sine_with(forward, backward):
    sine = nt.custom_vjp(lambda x: np.sin(x))
    sine.defvjp(lambda x: (np.sin(x), forward(x)), lambda saved, g: (backward(saved, g),))
    return lambda x: sine(sine(x)).sum()


#: How the work array is wrapped, and how it is read again.
WRAPPINGS = {
    "itself": (lambda work: work, lambda saved: saved),
    "view": (lambda work: work[::-1], lambda saved: saved[::-1]),
    "read-only view": (lambda work: np.broadcast_to(work, (2, 3)), lambda saved: saved[1]),
    "containers": (lambda work: {"a": [Record(work)]}, lambda saved: saved["a"][0].slope),
    "object": (lambda work: types.SimpleNamespace(inner=[work, work[1:]]), lambda saved: saved.inner[0]),
    "read-only view in an object": (lambda work: types.SimpleNamespace(a=np.broadcast_to(work, 3)), lambda s: s.a),
    "closure": (lambda work: lambda: work, lambda saved: saved()),
    "default": (lambda work: lambda slope=work: slope, lambda saved: saved()),
    "global": (lambda _: lambda: WORK, lambda saved: saved()),
    "partial": (lambda work: functools.partial(np.multiply, work), lambda saved: saved(1.0)),
    "array's method": (lambda work: work.copy, lambda saved: saved()),
    "sparse": (lambda work: scipy.sparse.csr_array((work, [0, 1, 2], [0, 1, 2, 3])), lambda saved: saved.diagonal()),
}


@pytest.mark.parametrize("name", WRAPPINGS)
def test_a_residual_in_a_work_array(name):
    wrap, read = WRAPPINGS[name]
    f = sine_with(lambda x: wrap(np.cos(x, out=WORK)), lambda saved, g: g * read(saved))

    np.testing.assert_allclose(nt.grad(f)(X), SLOPE)
    np.testing.assert_array_equal(WORK, np.cos(np.sin(X)))
    _, pullback = nt.vjp(f, X)
    WORK[:] = 7
    np.testing.assert_allclose([pullback(1.0)[0], pullback(2.0)[0]], [SLOPE, 2 * SLOPE])
    assert WORK.tolist() == [7, 7, 7]


@pytest.mark.parametrize("kind", [Workspace, Slotted, functools.partial(Record, None)])
def test_a_residual_object_that_is_filled_again(kind):
    space = kind()

    def forward(x):
        space.slope = np.cos(x)
        return space

    np.testing.assert_allclose(nt.grad(sine_with(forward, lambda saved, g: g * saved.slope))(X), SLOPE)
    np.testing.assert_array_equal(space.slope, np.cos(np.sin(X)))


def test_a_list_and_a_closure_variable_that_are_filled_again():
    slopes, sign = [None], 1

    def forward(x):
        nonlocal sign
        sign = -2 * sign
        slopes[0] = sign * np.cos(x)
        return lambda g: g * slopes[0] / sign

    np.testing.assert_allclose(nt.grad(sine_with(forward, lambda saved, g: saved(g)))(X), SLOPE)
    assert sign == 4


def test_what_bwd_counts_and_logs_in_a_residual_is_kept():
    space = Workspace()

    def forward(x):
        space.forward += 1
        np.cos(x, out=space.slope)
        return space.read

    def backward(read, g):
        assert read.__self__ is space
        space.backward += 1
        space.total += g
        space.log.append(g[0])
        return np.multiply(read(), g, out=read())

    np.testing.assert_allclose(nt.grad(sine_with(forward, backward))(X), SLOPE)
    assert (space.forward, space.backward, space.log) == (2, 2, [1, np.cos(np.sin(1))])
    np.testing.assert_allclose(space.total, 1 + np.cos(np.sin(X)))


def test_values_and_cotangents_in_one_buffer():
    sine = nt.custom_vjp(lambda x: np.sin(x, out=WORK))
    sine.defvjp(lambda x: (sine(x), x), lambda x, g: (np.multiply(g, np.cos(x), out=WORK),))
    value, gradient = nt.value_and_grad(lambda x: np.sum(sine(x) * sine(2 * x)))(X)

    np.testing.assert_allclose(value, np.sum(np.sin(X) * np.sin(2 * X)))
    np.testing.assert_allclose(gradient, np.cos(X) * np.sin(2 * X) + 2 * np.sin(X) * np.cos(2 * X))


def test_tangents_in_one_buffer():
    product = nt.custom_jvp(lambda a, b: np.multiply(a, b, out=WORK))
    product.defjvps(
        lambda t, value, a, b: np.multiply(t, value / a, out=WORK),
        lambda t, value, a, b: np.multiply(t, value / b, out=WORK),
    )

    def f(x):
        return product(x, np.sin(x))

    np.testing.assert_allclose(nt.jvp(f, (X,), (np.ones(3),))[1], np.sin(X) + X * np.cos(X))
    np.testing.assert_allclose(nt.grad(lambda x: f(x).sum())(X), np.sin(X) + X * np.cos(X))


def test_a_second_derivative_through_a_work_array():
    f = sine_with(lambda x: np.cos(x, out=WORK), lambda slope, g: g * slope)
    np.testing.assert_allclose(nt.hessian(f)(X), nt.hessian(lambda x: np.sin(np.sin(x)).sum())(X))


@pytest.mark.parametrize("name", ["itself", "object", "closure"])
@pytest.mark.slow
def test_under_jit_a_work_array_gives_the_right_gradient_or_an_error(name):
    wrap, read = WRAPPINGS[name]
    f = sine_with(lambda x: wrap(np.cos(x, out=WORK)), lambda saved, g: g * read(saved))
    gradient = nt.jit(nt.grad(f))
    for x in (X, 2 * X):
        with (
            warnings.catch_warnings(action="ignore", category=RuntimeWarning),
            contextlib.suppress(nt.UnsupportedError),
        ):
            np.testing.assert_allclose(gradient(x), np.cos(np.sin(x)) * np.cos(x))
        assert np.all(np.isfinite(WORK))


def test_under_jit_a_rule_that_no_derivative_needs_writes_nothing():
    WORK[:] = 7
    f = sine_with(lambda x: np.cos(x, out=WORK), lambda slope, g: g * slope)
    np.testing.assert_allclose(nt.jit(f)(X), np.sin(np.sin(X)).sum())
    assert WORK.tolist() == [7, 7, 7]


def test_under_jit_a_residual_from_outside_is_read_at_each_call():
    gradient = nt.jit(nt.grad(sine_with(lambda x: (x, WORK), lambda saved, g: g * saved[1])))
    for slope in (2, 3):
        WORK[:] = slope
        assert gradient(X).tolist() == [slope**2] * 3


DEFINITIONS = {
    "defvjp": (nt.custom_vjp, lambda f, slope: f.defvjp(lambda x: (2 * x, None), lambda _, g: (slope * g,))),
    "defjvp": (nt.custom_jvp, lambda f, slope: f.defjvp(lambda x, t: (2 * x[0], slope * t[0]))),
    "defjvps": (nt.custom_jvp, lambda f, slope: f.defjvps(lambda t, *_: slope * t)),
}


class Holder(nt.nn.Module):
    def __init__(self, kind):
        self.weight, self.double = nt.nn.Parameter(1.0), kind(self.doubled)

    def doubled(self, x):
        return 2 * x


@pytest.mark.parametrize("name", DEFINITIONS)
def test_jit_uses_a_rule_that_is_defined_again(name, traces):
    kind, define = DEFINITIONS[name]
    model = Holder(kind)
    double = model.double
    gradients = [nt.jit(nt.grad(f)) for f in (double, lambda x: double(x), nt.checkpoint(double))]
    by_weight = nt.jit(nt.grad(lambda model: model.double(model.weight)))
    for slope in (1.0, 2.0, 3.0):
        define(double, slope)
        assert [gradient(1.0) for gradient in gradients] == [slope] * 3
        assert by_weight(model).weight == slope
    traces.clear()
    gradients[1](2.0)
    assert not traces


@pytest.mark.parametrize("kind", ["jvp", "vjp"])
@pytest.mark.parametrize("wrap", [lambda f: f, nt.jit], ids=["eager", "jit"])
def test_a_rule_sees_outside_state_as_it_was_at_the_call(kind, wrap):
    def f(x):
        total = 0
        for k in (1.0, 3.0):
            scaled = getattr(nt, f"custom_{kind}")(lambda v: k * np.sin(v))  # noqa: B023
            if kind == "jvp":
                scaled.defjvps(lambda t, _, v: k * np.cos(v) * t)  # noqa: B023
            else:
                scaled.defvjp(lambda v: (k * np.sin(v), k * np.cos(v)), lambda slope, g: (slope * g,))  # noqa: B023
            total = total + scaled(x)
        return total

    assert wrap(nt.grad(f))(0.5) == pytest.approx(4 * np.cos(0.5))
