"""jacobian, hessian and hvp."""

import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize

import numtape as nt
from numtape.transforms import sweeps

random = np.random.default_rng(0)
both_modes = pytest.mark.parametrize("wrap", [lambda f: f, nt.jit], ids=["eager", "jit"])


def rosenbrock(x, steepness=100.0):
    return np.sum(steepness * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2)


@both_modes
@pytest.mark.parametrize("chunk_bytes", [2**26, 300], ids=["whole", "chunks"])
@pytest.mark.parametrize(("rows", "columns"), [(1, 5), (5, 7), (7, 5), (5, 1), (0, 2), (2, 0)])
def test_both_shapes(wrap, rows, columns, chunk_bytes, monkeypatch):
    monkeypatch.setattr(sweeps, "CHUNK_BYTES", chunk_bytes)
    a, x = random.normal(size=(rows, columns)), random.normal(size=columns)
    assert_allclose(wrap(nt.jacobian(lambda x: np.sin(a @ x)))(x), np.cos(a @ x)[:, None] * a, strict=True)


def test_the_mode_with_fewer_sweeps_is_used():
    for f, x in ((lambda x: np.sin(x[0] * np.arange(500) + x[1]), np.ones(2)), (lambda x: np.sin(x)[:2], np.ones(500))):
        assert max(node.size for node in nt.trace(nt.jacobian(f), x).walk()) == 1000


@both_modes
def test_containers_nest_with_the_result_outside(wrap):
    def f(p, unused, s):
        return {"y": p["a"] * s, "total": np.sum(p["a"]), "count": np.sum(p["a"] > 0), "none": None}

    a = np.ones((2, 3), np.float32)
    found = wrap(nt.jacobian(f, (2, 0)))({"a": a, "b": None}, 1, 2.0)
    assert_array_equal(found["y"][0], np.ones((2, 3)), strict=True)
    assert_array_equal(found["y"][1]["a"], 2 * np.eye(6, dtype=np.float32).reshape(2, 3, 2, 3), strict=True)
    assert_array_equal(found["total"][1]["a"], a, strict=True)
    assert type(found["total"][0]) is np.float64
    assert not found["count"][1]["a"].any()
    assert found["none"] is found["y"][1]["b"] is None


def test_python_may_branch_on_the_data_and_runs_once():
    calls = []

    def f(x):
        calls.append(1)
        y = np.zeros_like(x)
        for i in range(len(x)):
            y[i] = x[i] ** 3 if x[i] > 0 else x[i] * x[0]
        return np.sum(y)

    assert_array_equal(nt.hessian(f)(np.array([1.0, -2.0, 3.0])), [[6, 1, 0], [1, 0, 0], [0, 0, 18]])
    assert len(calls) == 1


@both_modes
def test_hessian_and_its_product(wrap):
    x, v = random.normal(size=(2, 6))
    assert_allclose(wrap(nt.hessian(rosenbrock))(x), optimize.rosen_hess(x))
    assert_allclose(wrap(nt.hvp(rosenbrock))(x, v, 100.0), optimize.rosen_hess_prod(x, v))
    assert_allclose(wrap(nt.vmap(nt.hessian(rosenbrock)))(np.stack([v, x]))[1], optimize.rosen_hess(x))


def test_hessian_by_several_arguments():
    assert nt.hessian(lambda x, y: x**2 * y, (0, 1))(3.0, 5.0) == ((10, 6), (6, 0))
    assert nt.hvp(lambda p: p["x"] ** 2 * p["y"])({"x": 3.0, "y": 5.0}, {"y": 1.0, "x": 0.0}) == {"x": 6, "y": 0}


def test_scipy_takes_them():
    for second in ({"hess": nt.hessian(rosenbrock)}, {"hessp": nt.hvp(rosenbrock)}):
        found = optimize.minimize(rosenbrock, np.zeros(4), (10.0,), "trust-constr", nt.grad(rosenbrock), **second)
        assert_allclose(found.x, 1, atol=1e-5)


@both_modes
def test_third_derivatives(wrap):
    x = random.normal(size=3)
    assert_allclose(wrap(nt.grad(lambda x: np.sum(nt.hessian(lambda x: np.sum(x**4))(x))))(x), 24 * x)


def test_backward_through_a_jacobian(monkeypatch):
    monkeypatch.setattr(sweeps, "CHUNK_BYTES", 50)
    x = nt.tensor([1.0, 2.0, 3.0], requires_grad=True)
    nt.jacobian(lambda x: x**3)(x).sum().backward()
    assert_allclose(x.grad.numpy(), [6, 12, 18])


@both_modes
def test_through_loops_and_inside_them(wrap):
    def powers(x):
        return nt.scan(lambda c, _: (c * x, np.sum(c)), x, length=4, checkpoint=True)[1]

    def roots(a):
        def step(_, x):
            return x - np.linalg.solve(nt.jacobian(lambda x: x * x - a)(x), x * x - a)

        return nt.fori_loop(0, 8, step, a)

    x, n = np.array([2.0, 3.0]), np.arange(1, 5)[:, None]
    assert_allclose(wrap(nt.jacobian(powers))(x), n * x ** (n - 1))
    assert_allclose(wrap(nt.jacobian(roots))(x), np.diag(0.5 / np.sqrt(x)))


def test_chunks_bound_the_memory(monkeypatch):
    monkeypatch.setattr(sweeps, "CHUNK_BYTES", 2**20)
    x = random.normal(size=100)
    np.sin(nt.tensor(np.ones(10**6)))  # a process's first large op allocates and frees 31 MiB
    tracemalloc.start()
    try:
        found = nt.jacobian(lambda x: np.sum(np.sin(x[:, None] * x), 1))(x)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    slopes = np.cos(np.outer(x, x))
    assert_allclose(found, slopes * x[:, None] + np.diag(slopes @ x))
    assert peak < 100**3 * 8, "one intermediate value for all the columns"


def test_errors():
    with pytest.raises(TypeError, match="argument 0 of jacobian holds a value of dtype int64"):
        nt.jacobian(np.sin)(np.arange(3))
    with pytest.raises(TypeError, match="returns floating-point"):
        nt.jacobian(lambda x: x > 0)(np.ones(3))
    with pytest.raises(ValueError, match=r"the vector has shape \(2,\)"):
        nt.hvp(rosenbrock)(np.ones(3), np.ones(2))
