"""Transforms inside each other, and around Tensors that require a gradient."""

import itertools

import numpy as np
import pytest

import numtape as nt


def forward(f):
    return lambda x: nt.jvp(f, (x,), (1.0,))[1]


def pulled_back(f):
    return lambda x: nt.vjp(f, x)[1](1.0)[0]


def compiled(f):
    return nt.jit(nt.grad(f))


DERIVATIVES = [nt.grad, forward, pulled_back, compiled]


def names(functions):
    return "-".join(f.__name__ for f in functions)


def fifth_power_by_writes(x):
    y = np.ones_like(x, shape=3) * x
    y[1:] *= y[:-1]
    square = y[1:] * y[1:]
    y[2] = y[0]
    y *= 0.5
    return 2 * square[0] * y[2]


@pytest.mark.parametrize("chain", list(itertools.product(DERIVATIVES, repeat=3)), ids=names)
def test_every_order_of_three_derivatives(chain):
    f = fifth_power_by_writes
    for derivative in chain:
        f = derivative(f)
    assert f(2.0) == 60 * 2.0**2


@pytest.mark.parametrize("chain", list(itertools.product(DERIVATIVES, repeat=2)), ids=names)
def test_perturbations_are_not_confused(chain):
    outer, inner = chain
    assert outer(lambda x: x * inner(lambda y: x + y)(1.0))(1.0) == 1
    assert outer(lambda x: x * inner(lambda y: x * y)(x))(3.0) == 6
    assert outer(lambda x: x * inner(lambda y: x)(x))(3.0) == 0
    assert outer(lambda x: inner(lambda y: y * y * nt.stop_gradient(x * y))(x))(3.0) == 18


@pytest.mark.parametrize("outer", DERIVATIVES)
def test_an_inner_value_and_its_aux_stay_differentiable(outer):
    def f(x):
        (value, aux), _ = nt.value_and_grad(lambda y: (y * x, y**3), has_aux=True)(x)
        return value + aux

    assert outer(f)(2.0) == 4 + 12


@pytest.mark.parametrize("outer", DERIVATIVES)
def test_a_pullback_is_differentiable_in_its_cotangent(outer):
    _, pullback = nt.vjp(lambda x: x**3, 2.0)
    assert outer(lambda c: pullback(c * c)[0])(5.0) == 120


@pytest.mark.parametrize("outer", DERIVATIVES)
def test_an_inner_function_may_write_into_an_outer_array(outer):
    def f(x):
        scratch = np.ones_like(x, shape=2) * x

        def g(y):
            before = np.sum(scratch * scratch * y)
            scratch[0] = y * x
            return before + scratch[0]

        return nt.grad(g)(x) + scratch.sum()

    assert outer(f)(3.0) == (4 * 3 + 1) + (2 * 3 + 1)


@pytest.mark.parametrize("inner", DERIVATIVES)
def test_backward_through_a_transform(inner):
    w, x = nt.tensor(3.0, requires_grad=True), nt.tensor(2.0, requires_grad=True)
    slope = inner(lambda y: w * w * y**3)
    for _ in range(2):
        w.grad = x.grad = None
        (slope(x) + slope(1.0)).backward()
        assert (w.grad.item(), x.grad.item()) == (2 * 3 * 3 * (4 + 1), 9 * 6 * 2)


@pytest.mark.parametrize("inner", DERIVATIVES)
def test_a_transform_fills_no_grad(inner):
    w = nt.tensor(3.0, requires_grad=True)
    assert inner(lambda y: w * y)(2.0).item() == 3
    assert w.grad is None


def test_a_compiled_pullback_keeps_the_gradient_of_what_it_saved():
    w = nt.tensor(3.0, requires_grad=True)
    _, pullback = nt.vjp(lambda x: x**3, w)
    nt.jit(pullback)(1.0)[0].backward()
    assert w.grad.item() == 18


def test_jit_copies_its_results_inside_a_transform_too():
    identity = nt.jit(lambda x: x)

    def f(x):
        identity(x)[0] = 0.0
        return x.sum()

    value, gradient = nt.value_and_grad(f)(np.ones(2))
    assert (f(np.ones(2)), value, gradient.tolist()) == (2, 2, [1, 1])
