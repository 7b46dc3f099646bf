import numpy as np
import pytest
from scipy.sparse.linalg import LinearOperator, gmres

import numtape as nt

MODES = pytest.mark.parametrize("mode", [lambda f: f, nt.jit], ids=["eager", "jit"])
A = np.array([[3.0, 1, 0], [0.5, 4, 1], [0, -1, 5]])
ROOT = np.array([0.3, 0.2, 0.5])


def cube_root(a):
    return nt.implicit(lambda x: x**3 - a, 2.0)


@MODES
def test_every_order_is_that_of_the_root(mode):
    f, expected = cube_root, [2, 1 / 12, -1 / 144, 10 / 27 / 256]
    for value in expected:
        assert mode(f)(8.0) == pytest.approx(value, rel=1e-14)
        f = nt.grad(f)


@MODES
def test_the_way_to_the_solution_plays_no_part(mode):
    assert mode(nt.grad(lambda a: nt.implicit(lambda x: x**3 - a, a / 4)))(8.0) == pytest.approx(1 / 12, rel=1e-14)


def test_outside_a_transform_it_is_the_solution():
    assert nt.implicit(lambda x: A @ x, ROOT) is ROOT


def test_backward_reaches_what_the_residual_closes_over():
    a = nt.tensor(8.0, requires_grad=True)
    cube_root(a).backward()
    assert a.grad.item() == pytest.approx(1 / 12, rel=1e-14)


def test_lanes_and_loops():
    def total(a):
        result = 0.0
        for root in np.arange(1.0, 6):
            result += nt.implicit(lambda x, root=root: x**3 - a * root**3, root)
        return result

    assert nt.jit(nt.grad(total))(1.0) == pytest.approx(5, rel=1e-14)
    np.testing.assert_allclose(nt.grad(lambda a: nt.vmap(cube_root)(a) @ [1, 2])(np.full(2, 8.0)), [1 / 12, 1 / 6])


def richardson(matvec, b):
    x = 0 * b
    for _ in range(60):
        x = x + 0.2 * (b - matvec(x))
    return x


def by_gmres(matvec, b):
    return gmres(LinearOperator((3, 3), matvec), b, rtol=1e-14)[0]


@MODES
@pytest.mark.parametrize("solve", [None, richardson, by_gmres])
def test_a_system_has_both_modes_to_second_order(solve, mode):
    def f(p):
        return nt.implicit(lambda x: A @ x + x**3 - p, ROOT, solve)

    p, weights, inverse = A @ ROOT + ROOT**3, np.array([1.0, -2, 3]), np.linalg.inv(A + np.diag(3 * ROOT**2))
    np.testing.assert_allclose(mode(lambda p: nt.jvp(f, (p,), (weights,))[1])(p), inverse @ weights, rtol=1e-11)
    hessian = -inverse.T @ np.diag(weights @ inverse * 6 * ROOT) @ inverse
    np.testing.assert_allclose(mode(nt.hessian(lambda p: weights @ f(p)))(p), hessian, rtol=1e-10)


def test_a_solver_keeps_what_it_closed_over_at_the_call():
    def f(a):
        total = 0.0
        for slope in (2.0, 4.0):
            total = total + nt.implicit(lambda x: slope * x - a, 1 / slope, lambda matvec, b: b / slope)  # noqa: B023
        return total

    assert nt.grad(f)(1.0) == 0.75


@MODES
@pytest.mark.parametrize("coupling", ["none", "neighbours", "all"])
def test_a_large_system_is_solved_by_its_pattern(coupling, mode):
    n = 40 if coupling == "all" else 50_000
    couple = {"none": lambda x: 0.0, "neighbours": lambda x: np.roll(x, 1) - x, "all": lambda x: np.mean(x) - x}[
        coupling
    ]
    slope = mode(nt.grad(lambda p: np.sum(nt.implicit(lambda x: x**3 - couple(x) - p, np.full(n, 2.0)))))
    np.testing.assert_allclose(slope(np.full(n, 8.0)), 1 / 12, rtol=1e-12)


@MODES
def test_containers_and_complex_values(mode):
    def f(a):
        found = nt.implicit(lambda s: (s["z"] ** 2 + a, s["x"] - s["z"].imag ** 3), {"z": 2j, "x": 8.0})
        return found["z"].imag + found["x"]

    assert mode(nt.grad(f))(4.0) == pytest.approx(0.25 + 3, rel=1e-14)


@MODES
@pytest.mark.parametrize("size", [1, 2])
def test_a_singular_jacobian_spoils_the_slope_but_not_the_value(size, mode):
    value, slope = mode(nt.value_and_grad(lambda a: np.sum(nt.implicit(lambda x: x**3 - a, np.zeros(size)))))(0.0)
    assert value == 0
    assert not np.isfinite(slope)


def test_a_residual_of_another_size_is_refused():
    with pytest.raises(ValueError, match="the residual has 1 real elements, but the solution has 3"):
        nt.grad(lambda a: nt.implicit(lambda x: np.sum(x) - a, ROOT)[0])(1.0)
