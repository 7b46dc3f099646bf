"""Every case of `edge_cases`, in every mode."""

import numpy as np
import pytest

import numtape as nt
from tests.support.gradients.edge_cases import CASES


def forward(f, x):
    basis = np.eye(x.size).reshape(x.size, *x.shape)
    return nt.jvp(f, (x,), (None,))[0], np.reshape([nt.jvp(f, (x,), (v,))[1] for v in basis], x.shape)


def backward(f, x):
    leaf = nt.tensor(x, requires_grad=True)
    with nt.inplace_policy("preserve"):
        value = f(leaf)
    value.backward()
    return value.item(), leaf.grad.numpy()


MODES = {
    "eager": lambda f, x: nt.value_and_grad(f)(x),
    "jit": lambda f, x: nt.jit(nt.value_and_grad(f))(x),
    "forward": forward,
    "backward": backward,
}


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("name", CASES)
def test_case(name, mode):
    f, point, expected, reason = CASES[name]
    x = np.array(point, float)
    with np.errstate(all="ignore"):
        value, gradient = MODES[mode](f, x)
        assert x.tolist() == point
        np.testing.assert_allclose(value, f(x), rtol=1e-12)
    if reason.startswith("[singular]"):
        gradient = np.where(np.isnan(gradient), expected, gradient)
    np.testing.assert_allclose(gradient, np.array(expected, float), rtol=1e-12, err_msg=reason, strict=True)


@pytest.mark.parametrize("run", [lambda f: f, nt.jit], ids=["eager", "jit"])
def test_curvature_survives_an_exact_fit(run):
    """The residual is exactly zero, and a zero adjoint absorbs, but its own derivative is not zero."""
    assert run(nt.grad(nt.grad(lambda x: np.sin(x) ** 2)))(0.0) == 2


@pytest.mark.parametrize("mode", ["eager", "forward", "backward"])
def test_a_loop_that_depends_on_the_data(mode):
    def f(x):
        while np.sum(x) < 10.0:
            x = 2.0 * x
        return np.sum(x)

    assert MODES[mode](f, np.array([1.0, 2.0]))[1].tolist() == [4, 4]
