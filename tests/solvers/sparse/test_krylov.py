"""The iterative solvers and `LinearOperator`."""

import numpy as np
import pytest
from scipy import sparse
from scipy.sparse import linalg
from scipy.sparse.linalg import LinearOperator, aslinearoperator, bicgstab, cg, gmres

import numtape as nt
from tests.support.complex.harness import assert_close, both_modes
from tests.support.sparse_systems import (
    CHAIN,
    DAMPED,
    LOAD,
    POINT,
    SKEWED,
    N,
    assert_differentiable,
    definite,
    hermitian,
    unsymmetric,
)

TIGHT = {"rtol": 1e-13}


class Shifted(LinearOperator):
    def __init__(self, x):
        super().__init__(float, (N, N))
        self.x = x

    def _matvec(self, v):
        return SKEWED @ v + self.x * v


class Model:
    def __init__(self, x):
        self.x = x

    def apply(self, v):
        result = (2 + self.x) * v
        result[1:] -= v[:-1]
        return result


def preconditioned(x):
    factors = linalg.spilu(matrix := unsymmetric(x))
    return gmres(matrix, LOAD, x, M=LinearOperator((N, N), factors.solve), restart=4, **TIGHT)[0]


CALLS = {
    "cg": lambda x: cg(definite(x), x, M=sparse.diags_array(1 / x), **TIGHT)[0],
    "dense": lambda x: bicgstab(SKEWED.toarray() * x, LOAD[:, None], **TIGHT)[0],
    "complex": lambda x: [cg(hermitian(x), LOAD, **TIGHT)[0], gmres(DAMPED, x, **TIGHT)[0]],
    "closure": lambda x: gmres(LinearOperator((N, N), lambda v: DAMPED @ v + x * v), LOAD, **TIGHT)[0],
    "method": lambda x: gmres(LinearOperator((N, N), Model(x).apply), LOAD, **TIGHT)[0],
    "algebra": lambda x: gmres(Shifted(x) + x[0] * aslinearoperator(CHAIN), Shifted(x) @ LOAD, **TIGHT)[0],
    "preconditioned": preconditioned,
}


@pytest.mark.parametrize(
    "name", [name if name in ("cg", "method") else pytest.param(name, marks=pytest.mark.slow) for name in CALLS]
)
def test_values_and_derivatives(name):
    assert_differentiable(CALLS[name])


def assert_is_exact(gradient, f):
    """`f` takes a solver."""
    np.testing.assert_allclose(gradient, nt.grad(lambda x: f(linalg.spsolve, x))(POINT), rtol=1e-7)


@pytest.mark.parametrize("name", ["cg", "cgs", "bicg", "bicgstab", "minres", "tfqmr", "gmres", "lgmres", "gcrotmk"])
def test_each_method(name):
    def f(solve, x):
        return solve((definite if name in ("cg", "minres") else unsymmetric)(x), x) @ LOAD

    assert_is_exact(nt.grad(lambda x: f(lambda A, b: getattr(linalg, name)(A, b, **TIGHT)[0], x))(POINT), f)


@both_modes
def test_a_zero_load_a_tiny_cotangent_and_an_absolute_tolerance(run):
    def f(solve, x):
        return 1e-200 * solve(SKEWED, x - POINT) @ LOAD

    assert_is_exact(run(nt.grad(lambda x: f(lambda A, b: bicgstab(A, b, rtol=0, atol=1)[0], x)))(POINT), f)


def test_a_cotangent_at_which_the_method_breaks_down():
    def f(solve, x):
        return solve(sparse.diags_array([x + 1, -x[1:]], offsets=[0, -1], format="csr"), LOAD)[-1]

    assert_is_exact(nt.grad(lambda x: f(lambda A, b: bicgstab(A, b, **TIGHT)[0], x))(POINT), f)


@both_modes
def test_failure_is_reported_and_has_no_gradient(run):
    def f(x):
        u, info = cg(definite(x), LOAD, maxiter=2)
        return u[0], info

    (value, info), gradient = run(nt.value_and_grad(f, has_aux=True))(POINT)
    assert_close([value, info], f(POINT))
    assert info == 2
    assert np.isnan(gradient).all()


def test_a_derivative_whose_own_solve_fails():
    chain = sparse.diags_array([-1.0, 2.0, -1.0], offsets=[-1, 0, 1], shape=(200, 200))
    assert np.isnan(nt.grad(lambda b: cg(chain, b, maxiter=1)[0][0])(np.zeros(200))).all()


@both_modes
def test_a_callback_sees_each_iterate(run, uncompiled):
    def f(x):
        matrix, residuals = definite(x), []
        cg(matrix, LOAD, callback=lambda u: residuals.append(np.linalg.norm(matrix @ u - LOAD)))
        return np.array(residuals)

    assert_close(run(lambda x: nt.vjp(f, x)[0])(POINT), f(POINT))


def test_a_preconditioner_that_cannot_be_traced():
    def f(solve, x):
        return solve(definite(x), LOAD)[0]

    M = LinearOperator((N, N), lambda v: np.frombuffer(v.tobytes()) / 3, dtype=float)
    assert_is_exact(nt.grad(lambda x: f(lambda A, b: cg(A, b, M=M, **TIGHT)[0], x))(POINT), f)


def test_a_call_with_nothing_traced_is_scipys():
    def f(x):
        u, _ = cg(LinearOperator((N, N), lambda v: CHAIN @ v), LOAD)
        assert type(u) is np.ndarray
        return u @ x

    np.testing.assert_array_equal(nt.grad(f)(POINT), cg(CHAIN, LOAD)[0])


@pytest.mark.parametrize(
    ("f", "error", "text"),
    [
        (lambda x: cg(definite(x), x[1:]), ValueError, "incompatible"),
        (lambda x: cg(definite(x), x, M=np.eye(2)), ValueError, "another operator"),
        (lambda x: linalg.minres(definite(x), x, shift=1), nt.UnsupportedError, "shift="),
        (lambda x: cg(LinearOperator((N, N), lambda v: 1j * v, dtype=float), x), TypeError, "gives complex128"),
    ],
)
def test_errors(f, error, text):
    with pytest.raises(error, match=rf"(?s){text}.*test_krylov\.py"):
        nt.vjp(f, POINT)
