"""Singular matrices, deficient ranks and tied values, which random samples do not reach."""

import itertools

import numpy as np
import pytest
from numpy.linalg import LinAlgError, det, eigh, eigvalsh, lstsq, norm, pinv, qr, svd

import numtape as nt
from tests.support.ops.harness import both_modes, plain, run


def normal(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape)


def with_singular_values(values, rows=None, columns=None):
    u, v = (qr(normal(n or len(values), len(values), seed=seed)).Q for seed, n in enumerate((rows, columns)))
    return (u * values) @ v.T


def with_eigenvalues(values):
    v = qr(normal(len(values), len(values))).Q
    return (v * values) @ v.T


def along(f, direction):
    return lambda a: nt.jvp(f, (a,), (direction,))[1]


def both_ways(f, a, mode="eager"):
    """The slope along a direction, by reverse mode and by forward mode."""
    direction = normal(*a.shape, seed=5).astype(a.dtype)
    slopes = run(lambda a: (np.sum(nt.grad(f)(a) * direction), along(f, direction)(a)), [a], mode)
    return np.array([*map(plain, slopes)])


def difference(f, a, step=1e-6):
    direction = normal(*a.shape, seed=5)
    return (f(a + step * direction) - f(a - step * direction)) / (2 * step)


def derivative_of_det(a, *directions):
    """The determinant is linear in each row, so this sums over the ways to give each direction a row."""
    total = 0.0
    for rows in itertools.permutations(range(len(a)), len(directions)):
        replaced = a.copy()
        replaced[list(rows)] = [direction[row] for direction, row in zip(directions, rows, strict=True)]
        total += det(replaced)
    return total


def deficient_matrices(n):
    """Short of full rank by 0, 1 and 2, exactly and to rounding, and then nearly so."""
    a = normal(n, n) / n**0.5
    values = np.linspace(1, 2, n)
    exact = [a * (np.arange(n) >= lost) for lost in range(3)]
    tails = [[0], [0, 0], [1e-11]]
    return np.array([*exact, *(with_singular_values([*values[len(tail) :], *tail]) for tail in tails), 0 * a])


@both_modes
@pytest.mark.parametrize("n", [2, 3, 4, 6])
def test_det_to_second_order_at_any_rank(n, mode):
    stack, first, second = deficient_matrices(n), normal(7, n, n, seed=1), normal(7, n, n, seed=2)

    def derivatives(a):
        gradient = nt.grad(lambda a: np.sum(det(a)))
        curvatures = along(gradient, second)(a), nt.vjp(gradient, a)[1](second)[0]
        return [np.sum(x * first, (1, 2)) for x in (gradient(a), *curvatures)]

    slope = list(map(derivative_of_det, stack, first))
    curvature = list(map(derivative_of_det, stack, first, second))
    found = list(map(plain, run(derivatives, [stack], mode)))
    np.testing.assert_allclose(found, [slope, curvature, curvature], rtol=1e-12, atol=1e-12)


def test_det_to_third_order():
    stack, directions = deficient_matrices(4), normal(3, 7, 4, 4, seed=1)
    found = along(along(along(det, directions[0]), directions[1]), directions[2])(stack)
    np.testing.assert_allclose(found, list(map(derivative_of_det, stack, *directions)), rtol=1e-12, atol=1e-12)


@both_modes
def test_cofactors_of_a_large_matrix(mode):
    stack, direction = deficient_matrices(34), normal(34, 34, seed=1)
    found = plain(run(nt.grad(lambda a: np.sum(det(a))), [stack], mode))
    expected = np.array([derivative_of_det(a, direction) for a in stack])
    scale = np.prod(svd(stack).S[:, :-2], -1)
    assert (abs(np.sum(found * direction, (1, 2)) - expected) <= 1e-12 * scale).all()


def test_cofactors_where_the_determinant_is_out_of_range():
    for size in (1e-90, 1e90):
        with np.errstate(over="ignore"):
            np.testing.assert_allclose(nt.grad(det)(size * np.eye(4)), size**3 * np.eye(4), rtol=1e-12)


def symmetric(a):
    return (a + a.mT) / 2


TIED = [np.diag([1.0, 1, 1, 3]), with_eigenvalues([1, 1, 1, 3])]
WEIGHTS = normal(4, 4, seed=3)

#: None of these depends on which vectors span a tie.
SMOOTH_AT_TIES = {
    "eigenvalues": lambda a: np.sum(np.exp(eigh(symmetric(a)).eigenvalues)),
    "top eigenvector": lambda a: (WEIGHTS[0] @ eigh(a).eigenvectors[:, -1]) ** 2,
    "sliced after a product": lambda a: np.sum((WEIGHTS @ eigh(a).eigenvectors / 2).T[3:] ** 2),
    "sorted and then sliced": lambda a: np.sum(WEIGHTS[:, :1] * eigh(a)[1][:, [3, 2, 1, 0]][:, :1] ** 2),
    "discarded by where": lambda a: np.sum(WEIGHTS * np.where(eigvalsh(a) > 2, eigh(a)[1], 0) ** 2),
    "singular values": lambda a: np.sum(np.log(svd(a).S)),
    "top singular vectors": lambda a: svd(a).U[:, 0] @ WEIGHTS @ svd(a).Vh[0],
    "nuclear norm": lambda a: norm(a, "nuc"),
    "pinv": lambda a: np.sum(WEIGHTS * pinv(a)),
    "pinv with a cutoff": lambda a: np.sum(WEIGHTS * pinv(a, 0.01)),
    "lstsq": lambda a: WEIGHTS[0] @ lstsq(a, WEIGHTS[1])[0],
}


@pytest.mark.parametrize("name", SMOOTH_AT_TIES)
def test_gradients_that_avoid_tied_vectors(name):
    f = SMOOTH_AT_TIES[name]
    for a, mode in zip(TIED, ["eager", "jit"], strict=True):
        np.testing.assert_allclose(both_ways(f, a, mode), difference(f, a), rtol=1e-6, atol=1e-8)


def matrix_log(a):
    w, v = eigh(symmetric(a))
    return np.sum(WEIGHTS * (1 - np.eye(4)) * ((v * np.log(w)) @ v.T))


def polar_factor(a):
    u, _, vh = svd(a)
    return np.sum(WEIGHTS * (u @ vh))


@both_modes
@pytest.mark.parametrize("f", [matrix_log, polar_factor])
def test_gradients_through_tied_vectors_are_nan(f, mode):
    """At the identity, every adjoint that reaches `eigh` from `matrix_log` is zero, yet its gradient is not."""
    assert np.isnan(both_ways(f, np.eye(4), mode)).all()


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_values_that_only_rounding_parts_are_tied(dtype):
    assert np.isnan(both_ways(matrix_log, TIED[1].astype(dtype))).all()


def test_a_tie_spares_its_batch():
    stack = np.array([with_eigenvalues([1, 2, 3, 4]), TIED[0]])
    gradient = nt.grad(lambda a: np.sum(WEIGHTS * eigh(a).eigenvectors ** 2))
    np.testing.assert_allclose(gradient(stack)[0], gradient(stack[0]), atol=1e-14)
    assert np.isnan(gradient(stack)[1][np.tril_indices(4)]).all()


def test_equal_values_share_and_zero_has_slope_0():
    np.testing.assert_allclose(nt.grad(lambda a: eigvalsh(a)[0])(TIED[0]), np.diag([1, 1, 1, 0]) / 3)
    np.testing.assert_allclose(nt.grad(lambda a: norm(a, 2))(np.eye(2)), np.eye(2) / 2)
    np.testing.assert_array_equal(nt.grad(lambda a: norm(a, "nuc") + norm(a, 2))(np.zeros((2, 3))), 0)


@pytest.mark.parametrize("name", ["pinv", "pinv with a cutoff", "lstsq"])
def test_least_squares_has_curvature_at_ties(name):
    nt.check_grads(SMOOTH_AT_TIES[name], (TIED[0],), order=2)


def test_a_simple_eigenvalue_has_curvature_beside_ties():
    nt.check_grads(lambda a: eigvalsh(a)[-1], (TIED[1],), order=2)


def test_null_vectors():
    """One is determined. Two are tied."""
    nt.check_grads(lambda a: svd(a).Vh[-1] ** 2, (normal(3, 4),), order=2)
    nt.check_grads(lambda a: svd(a).Vh[-1] ** 2, (with_singular_values([3, 2, 1e-30], 5),))
    assert np.isnan(both_ways(lambda a: svd(a).Vh[-1, 0], normal(2, 4))).all()
    assert np.isnan(both_ways(lambda a: svd(a, False).U[0, -1], with_singular_values([3, 2, 0], 5))).all()


def test_least_squares_at_a_deficient_rank():
    def f(left, right, b):
        return pinv(left @ right, 1e-10), lstsq(left @ right, b)[0]

    nt.check_grads(f, (normal(5, 2), normal(2, 4), normal(5)), order=2)
    a, b = normal(5, 2) @ normal(2, 4), normal(5)
    x, residuals, rank, _ = lstsq(nt.tensor(a), b)
    assert (residuals.shape, rank) == ((0,), 2)
    np.testing.assert_allclose(nt.jit(lstsq)(a, b)[1], [np.sum((a @ plain(x) - b) ** 2)])


def test_an_ill_conditioned_fit_has_a_small_residual():
    a = np.vander(np.linspace(0, 1, 40), 16)
    b = a @ normal(16)
    assert norm(a @ plain(lstsq(nt.tensor(a), b)[0]) - b) < 1e-13


@both_modes
def test_eigh_reads_one_triangle(mode):
    s = with_eigenvalues([1, 2, 3])
    lower = np.where(np.tri(3), s, np.nan)
    gradient = run(nt.grad(lambda a: np.sum(eigvalsh(a) ** 2) + np.sum(eigvalsh(a.T, "U") ** 2)), [lower], mode)
    np.testing.assert_allclose(plain(gradient), 4 * np.tril(s) + 4 * np.tril(s, -1), atol=1e-13)


@both_modes
def test_a_failure_in_lapack_names_the_line(mode):
    def step(total, a):
        return total + svd(a).S, None

    with pytest.raises(LinAlgError, match=r"did not converge\n  at .*return total \+ svd\(a\).S, None"):
        run(lambda xs: nt.scan(step, np.zeros(2), xs)[0], [np.array([np.eye(2), np.full((2, 2), np.nan)])], mode)


@both_modes
def test_nan_stays_in_its_determinant(mode):
    stack = normal(2, 5, 5)
    stack[1, 2, 2] = np.nan
    with np.errstate(invalid="ignore"):
        value, gradient = map(plain, run(lambda a: (det(a), nt.grad(lambda a: np.sum(det(a)))(a)), [stack], mode))
    np.testing.assert_allclose(gradient[0], value[0] * np.linalg.inv(stack[0]).T, rtol=1e-12)
    assert np.isnan([value[1], *gradient[1].flat]).all()


def test_one_decomposition_serves_every_order():
    def f(a):
        w, v = eigh(a)
        return np.sum(v * w)

    assert nt.trace(along(nt.grad(f), WEIGHTS), WEIGHTS).count("eigh") == 1
    assert nt.trace(nt.grad(lambda a: np.sum(eigh(a).eigenvalues ** 2)), WEIGHTS).count("matmul") == 1


@pytest.mark.parametrize("name", [*SMOOTH_AT_TIES])
def test_under_vmap(name):
    stack, gradient = np.array([*TIED, with_eigenvalues([1, 1.5, 3, 4])]), nt.grad(SMOOTH_AT_TIES[name])
    expected = list(map(gradient, stack))
    np.testing.assert_allclose(nt.vmap(gradient)(stack), expected, atol=1e-12, equal_nan=False)
    found = nt.grad(lambda stack: np.sum(nt.vmap(SMOOTH_AT_TIES[name])(stack)))(stack)
    np.testing.assert_allclose(found, expected, atol=1e-12, equal_nan=False)
