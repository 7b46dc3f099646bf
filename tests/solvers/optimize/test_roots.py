import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import fixed_point, fsolve, root

import numtape as nt
from tests.support.sensitivities import POINT, both_modes, check_gradient, check_higher_orders, check_no_slope


def system(z, p):
    return [z[0] * z[1] - p[0], z[0] - p[1] * z[1]]


def matrix(z, p):
    return [[z[1], z[0]], [1, -p[1]]]


def averaged(z, p):
    return np.array([p[1] * z[1], (z[1] + p[0] / z[0]) / 2])


def first(p):
    return np.sqrt(p[0] * p[1])


def checked_fsolve(p):
    z, info, status, text = fsolve(system, [p[0], 1], (p,), matrix, full_output=True)
    if status != 1:
        raise RuntimeError(text)
    return z[0] + info["fvec"][0]


def checked_root(p):
    result = root(lambda z: (system(z, p), matrix(z, p)), [1, 1], jac=True)
    if not result.success:
        raise RuntimeError(f"no root: {result.message}")
    return result.x[0] + result.fun[1]


SOLVERS = {
    "fsolve": checked_fsolve,
    "root": checked_root,
    "a matrix of unknowns": lambda p: root(lambda z: z * z.T - first(p) ** 2, np.ones((1, 1)), method="krylov").x[0, 0],
    "more equations": lambda p: root(lambda z: [z[0] - 2 * first(p), z[0]], [1], method="lm").x[0],
    "fixed_point": lambda p: fixed_point(lambda z: averaged(z, p), [1, 1], method="iteration")[0],
    "a lucky start": lambda p: fixed_point(lambda z: first(p) + 0 * z, first(POINT)),
}


@pytest.mark.parametrize("name", SOLVERS)
def test_the_slope_is_that_of_the_exact_root(name):
    check_gradient(SOLVERS[name], first)


def test_second_order_forward_mode_and_vmap():
    check_higher_orders(checked_fsolve, first)


def test_implicit_steps_in_a_native_loop():
    def stepped(p):
        y = p[1:]
        for _ in range(20):
            y = fsolve(lambda z, y: z - y + p[0] * z / 10, y, (y,))
        return y[0]

    check_gradient(stepped, lambda p: p[1] / (1 + p[0] / 10) ** 20)
    assert nt.trace(stepped, POINT).count("callback") == 1


@pytest.mark.slow
def test_a_large_system_needs_no_dense_matrix():
    shifts = np.linspace(0, 1, 100_000)

    def last(p):
        return fixed_point(lambda x: p[0] / 4 * np.roll(x, 1) + p[1] * shifts, shifts + 1, method="iteration")[-1]

    check_gradient(last, lambda p: p[1] * (4 / (4 - p[0]) - shifts[1] * 4 * p[0] / (4 - p[0]) ** 2))


def test_what_the_function_stores_last_has_its_derivative(uncompiled):
    def stored(p):
        state = {}

        def residual(z):
            state["first"] = z[0]
            return system(z, p)

        fsolve(residual, [1, 1])
        return state["first"]

    for gradient in both_modes(nt.grad(stored)):
        assert_allclose(gradient(POINT), nt.grad(first)(POINT), rtol=1e-9)


@pytest.mark.filterwarnings("ignore:The iteration is not making good progress")
@pytest.mark.parametrize(
    "solve",
    [
        lambda p: root(lambda z: z * z + p[0], 1.0, method="lm").x[0],
        lambda p: root(system, [1, 1], (p,), options={"maxfev": 6}).x[0],
        lambda p: fsolve(lambda z: [z[0] + z[1] - p[0], 3 * (z[0] + z[1] - p[0])], [0.7, 0])[0],
    ],
    ids=["a success that is no root", "too few calls", "a line of roots"],
)
def test_anything_but_a_regular_root_has_no_slope(solve):
    check_no_slope(solve)


def test_fsolve_warns_as_scipy_does():
    for gradient in both_modes(nt.grad(lambda p: fsolve(lambda z: z * z + p[0], 1.0)[0])):
        with pytest.warns(RuntimeWarning, match="not making good progress"):
            assert np.isnan(gradient(POINT)[0])


def test_a_failure_that_is_discarded_does_no_harm():
    def guarded(p):
        result = root(lambda z: z * z + p[0], 1.0)
        return np.where(result.success, result.x[0], p[1] ** 2)

    check_gradient(guarded, lambda p: p[1] ** 2)


def test_what_compiled_code_lacks_is_left_to_python(uncompiled):
    whole = nt.jit(lambda p: root(system, [1, 1], (p,)))(POINT)
    assert whole.keys() == root(system, [1, 1], (POINT,)).keys()
    assert not nt.jit(lambda p: hasattr(root(system, [1, 1], (p,)), "nit"))(POINT)
    assert len(uncompiled) == 2
