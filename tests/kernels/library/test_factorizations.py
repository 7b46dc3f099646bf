"""The kernels for linear algebra, on matrices that are ill-conditioned, tied, badly scaled or not finite."""

import mpmath
import numpy as np
import pytest
import scipy.linalg

import numtape as nt
from numtape.ops.linalg import lapack
from numtape_kernels.library import triangular
from tests.support.compiler.library import assert_near, most_tasks, natively, with_eigenvalues, with_singular_values


def hard_spectra(rng, n):
    """Eleven rows, so that the last lanes are spare."""
    plain, graded = rng.uniform(1, 2, n), np.logspace(0, -15, n)
    tied, close, singular = np.arange(n) // 2 + 1.0, 1 + 1e-15 * np.arange(n), np.arange(n) % 2 * plain
    scaled = [plain * scale for scale in (1e-300, 1e-100, 1e-40, 1e60, 1e300)]
    return np.array([plain, graded, tied, close, singular, 0 * plain, *scaled])


def hard_matrices(rng, rows, columns):
    a = with_singular_values(rng, hard_spectra(rng, min(rows, columns)), max(rows, columns))
    a = a if rows >= columns else a.mT
    return np.concatenate([a, [np.eye(rows, columns), np.ones((rows, columns)), np.triu(a[0]), np.tril(a[0])]])


@pytest.mark.parametrize("n", [1, 2, 3, 6, 16, 17])
def test_eigenvalues_and_their_gradient(n, rng):
    a = with_eigenvalues(rng, hard_spectra(rng, n) * rng.choice([-1, 1], n))
    a = np.concatenate([a, [np.eye(n), np.diag(np.arange(n)[::-1] // 2), np.ones((n, n))]])
    assert_near(natively(np.linalg.eigvalsh, a)[:, None], np.linalg.eigvalsh(a)[:, None], 10 * n)
    # The sum of the squares is that of the entries, so its gradient shows that the vectors rebuild the matrix.
    sizes = np.abs(a).max((1, 2))[:, None] + 1e-305
    gradient = natively(nt.grad(lambda a: np.sum((np.linalg.eigvalsh(a / 2 + a.mT / 2) / sizes) ** 2) / 2), a)
    assert_near(gradient * sizes[:, None], a / sizes[:, None], 20 * n)


def test_small_eigenvalues_of_a_graded_matrix_keep_their_digits(rng):
    scales = np.logspace(0, -15, 4)
    a = with_eigenvalues(rng, rng.uniform(1, 2, (4, 4))) * scales * scales[:, None]
    a = np.tril(a) + np.tril(a, -1).mT
    with mpmath.workdps(60):
        expected = [sorted(map(float, mpmath.eigsy(mpmath.matrix(x.tolist()), eigvals_only=True))) for x in a]
    np.testing.assert_allclose(natively(np.linalg.eigvalsh, a), expected, rtol=1e-14)


@pytest.mark.parametrize("triangle", "LU")
@pytest.mark.parametrize(("n", "scale"), [(3, 1), (30, 1), (130, 1), (130, 1e-200), (130, 1e200)])
def test_eigenvectors_have_numpys_signs(n, scale, triangle, rng):
    a = with_eigenvalues(rng, np.linspace(-1, 2, n) * scale)
    values, vectors = natively(lambda a: np.linalg.eigh(a, triangle), a)
    expected = np.linalg.eigh(a, triangle)
    assert_near(values, expected.eigenvalues, 4 * n)
    np.testing.assert_allclose(vectors, expected.eigenvectors, atol=1e-11)


@pytest.mark.parametrize("driver", ["evr", "evd", "evx", "ev"])
def test_eigenvectors_have_the_signs_of_scipys_driver(driver, rng):
    a = with_eigenvalues(rng, np.arange(60.0))
    found = natively(lambda a: scipy.linalg.eigh(a, driver=driver)[1], a)
    np.testing.assert_allclose(found, scipy.linalg.eigh(a, driver=driver)[1], atol=1e-12)


@pytest.mark.parametrize("shape", [(1, 1), (2, 2), (3, 3), (7, 2), (3, 8), (16, 16), (17, 5)])
def test_singular_values_and_the_pseudo_inverse(shape, rng):
    a = hard_matrices(rng, *shape)
    values, inverse = natively(lambda a: (np.linalg.svdvals(a), np.linalg.pinv(a, 3e-5)), a)
    assert_near(values[:, None], np.linalg.svdvals(a)[:, None], 10 * max(shape))
    assert_near(inverse, np.linalg.pinv(a, 3e-5), 1e6)


@pytest.mark.parametrize("options", [{}, {"full_matrices": False}, {"hermitian": True}])
def test_singular_vectors_have_numpys_signs(options, rng):
    a = with_eigenvalues(rng, [[3, -2, 1, -4, 0.5]] * 3)[:, : 5 if options.get("hermitian") else 4]
    for ours, theirs in zip(
        natively(lambda a: np.linalg.svd(a, **options), a), np.linalg.svd(a, **options), strict=True
    ):
        np.testing.assert_allclose(ours, theirs, atol=1e-13)


@pytest.mark.parametrize("mode", ["reduced", "complete"])
@pytest.mark.parametrize("shape", [(1, 1), (6, 6), (7, 2), (3, 8), (24, 24), (25, 9)])
def test_qr(shape, mode, rng):
    a = hard_matrices(rng, *shape)
    q, r = natively(lambda a: np.linalg.qr(a, mode), a)
    assert not np.tril(r, -1).any()
    assert_near(q @ r, a, 8 * max(shape))
    assert_near(q.mT @ q, np.broadcast_to(np.eye(q.shape[2]), (len(a), q.shape[2], q.shape[2])), 8 * max(shape))
    of_full_rank = [0, 2, 6, 7, 8, 9, 10, 11, 13]
    np.testing.assert_allclose(q[of_full_rank], np.linalg.qr(a, mode).Q[of_full_rank], atol=1e-12)


@pytest.mark.parametrize("bad", [np.nan, np.inf])
def test_a_matrix_that_is_not_finite_spares_its_neighbours(bad, rng):
    a = rng.normal(size=(9, 3, 3))
    spoilt = a.copy()
    spoilt[2, 1, 0] = bad
    functions = [lambda a: np.linalg.qr(a).R, lambda a: scipy.linalg.expm(a)] + [np.linalg.svdvals] * (bad == np.inf)
    for f in functions:
        found, clean = natively(f, spoilt), natively(f, a)
        assert not np.isfinite(found[2]).all()
        np.testing.assert_array_equal(np.delete(found, 2, 0), np.delete(clean, 2, 0))


@pytest.mark.parametrize("n", [30, 120])
@pytest.mark.parametrize("transform", [nt.jit, lambda f: f], ids=["jit", "eager"])
def test_eigenvalues_of_a_large_matrix_with_one_nan_raise_as_in_numpy(n, transform, rng):
    a = with_eigenvalues(rng, rng.normal(size=n))
    a[n // 2, 3] = np.nan
    with pytest.raises(np.linalg.LinAlgError, match="did not converge"):
        transform(nt.value_and_grad(lambda a: np.linalg.eigvalsh(a)[0]))(a)


@pytest.mark.parametrize(
    ("f", "shape"), [(np.linalg.svdvals, (9, 3, 3)), (np.linalg.svdvals, (40, 40)), (np.linalg.eigvalsh, (9, 3, 3))]
)
def test_nan_raises_as_in_numpy(f, shape):
    with pytest.raises(np.linalg.LinAlgError, match=r"(?s)did not converge.*f\(a\)"):
        nt.jit(lambda a: f(a))(np.full(shape, np.nan))


@pytest.mark.parametrize("shape", [(3, 40), (321,), (2, 530)])
def test_cholesky_and_lu_of_ill_conditioned_matrices(shape, rng):
    spectrum = np.broadcast_to(np.logspace(0, -12, shape[-1]), shape)
    a = with_eigenvalues(rng, spectrum)
    factor = natively(np.linalg.cholesky, np.where(np.tri(shape[-1]), a, np.nan))
    assert not np.triu(factor, 1).any()
    assert_near(factor @ factor.mT, a, 50)

    a = with_singular_values(rng, spectrum).reshape(-1, shape[-1], shape[-1])
    factors, swaps = natively(lambda a: scipy.linalg.lu_factor(a), a)
    for matrix, ours, our_swaps in zip(a, factors, swaps, strict=True):
        rebuilt = (np.tril(ours, -1) + np.eye(len(ours))) @ np.triu(ours)
        assert np.abs(np.tril(ours, -1)).max() <= 1
        assert_near(rebuilt, scipy.linalg.lapack.dlaswp(matrix, our_swaps), 100)


@pytest.mark.parametrize(("n", "k"), [(70, 1), (70, 1000), (530, 1), (530, 5), (530, 70)])
def test_solves_leave_a_small_residual(n, k, rng):
    a, x = with_singular_values(rng, np.logspace(0, -10, n)), rng.normal(size=(n, k))

    def both(a, b, cotangent):
        solution, pullback = nt.vjp(lambda b: np.linalg.solve(a, b), b)
        return solution, *pullback(cotangent)

    found, pull = natively(both, a, a @ x, a.T @ x)
    assert_near(a @ found, a @ x, 1000)
    assert_near(a.T @ pull, a.T @ x, 1000)


@pytest.mark.parametrize("options", [{"lower": True}, {"trans": 1}, {"unit_diagonal": True}])
@pytest.mark.parametrize(
    ("n", "k", "order"), [(37, 1, "C"), (64, 1, "F"), (530, 1, "C"), (530, 5, "F"), (530, 70, "C")]
)
def test_triangular_solves(n, k, order, options, rng):
    a, b = np.array(rng.normal(size=(n, n)) / 50 + 2 * np.eye(n), order=order), rng.normal(size=(n, k))
    found = natively(lambda a, b: scipy.linalg.solve_triangular(a, b, **options), a, b)
    assert_near(found, scipy.linalg.solve_triangular(a, b, **options), 50)


@pytest.mark.parametrize("row", [0, 200, 399])
def test_a_failure_in_any_tile_names_the_line(row):
    a = np.eye(400)
    a[row, row] = 0
    with pytest.raises(np.linalg.LinAlgError, match=r"(?s)not positive definite.*cholesky"):
        nt.jit(lambda a: np.linalg.cholesky(a))(a)
    with pytest.raises(np.linalg.LinAlgError, match=r"(?s)Singular.*solve"):
        nt.jit(lambda a: np.linalg.solve(a, a[0]))(a)


def test_a_failure_that_lapack_would_not_repeat_is_still_of_its_kind(monkeypatch):
    """As for a matrix that is indefinite only by the rounding of the tiles."""
    monkeypatch.setattr(lapack.Potrf, "evaluate", lambda self, a: a)
    with pytest.raises(np.linalg.LinAlgError, match=r"(?s)not positive definite.*cholesky"):
        nt.jit(lambda a: np.linalg.cholesky(a))(-np.eye(400))


@pytest.mark.parametrize(
    "f",
    [
        np.linalg.cholesky,
        np.linalg.slogdet,
        np.linalg.eigh,
        lambda a: scipy.linalg.solve_triangular(a, a),
        lambda a: scipy.linalg.solve_triangular(a, a[0]),
        lambda a: np.linalg.qr(a.reshape(-1, 6, 6)),
        lambda a: np.linalg.svdvals(a.reshape(-1, 3, 3)),
    ],
)
def test_threads_share_the_work_and_change_no_bit(f, rng, threads):
    a = with_eigenvalues(rng, rng.uniform(1, 2, 2 * triangular._TILED_ROWS + 20))
    assert most_tasks(f, a) >= 4
    compiled, results = nt.jit(lambda a: [f(a)]), set()
    for count in (1, 2, 5):
        threads(count)
        (found,) = compiled(a)
        results.add(b"".join(x.tobytes() for x in (found if isinstance(found, tuple) else [found])))
    assert len(results) == 1


@pytest.mark.parametrize(("below", "above"), [(1, 1), (0, 2), (3, 1)])
def test_banded_systems_that_need_pivoting(below, above, rng):
    band, b = rng.normal(size=(below + above + 1, 30)), rng.normal(size=(30, 2))
    band[above] = 1e-14 if below else 3
    found = natively(lambda band, b: scipy.linalg.solve_banded((below, above), band, b), band, b)
    np.testing.assert_allclose(found, scipy.linalg.solve_banded((below, above), band, b), rtol=1e-12)


EXPONENTS = {
    "zero": np.zeros((2, 2)),
    "tiny": np.array([[1e-9, 2e-9], [-3e-9, 0]]),
    "rotation": np.array([[0, 40.0], [-40, 0]]),
    "far from normal": np.array([[1, 1e8], [1e-9, -1]]),
    "defective": np.array([[-1, 1, 0], [0, -1, 1], [0, 0, -1.0]]),
    "cancelling": np.array([[-49, 24], [-64, 31.0]]),
    "decay chain": np.array([[-1e9, 0, 0], [1e9, -1e-3, 0], [0, 1e-3, -2.0]]),
    "vast": np.array([[-1e100, 1.0], [0, 1]]),
}


def exact_expm(a):
    with mpmath.workdps(150):
        return np.array(mpmath.expm(mpmath.matrix(a.tolist())).tolist(), float)


@pytest.mark.parametrize("name", EXPONENTS)
def test_the_exponential(name):
    assert_near(natively(lambda a: scipy.linalg.expm(a), EXPONENTS[name]), exact_expm(EXPONENTS[name]), 200)


@pytest.mark.parametrize("name", ["zero", "rotation", "defective", "cancelling", "decay chain"])
def test_two_derivatives_of_the_exponential(name, rng):
    a = EXPONENTS[name]
    e, zero, n = rng.normal(size=a.shape), np.zeros_like(a), len(a)

    def slope(a):
        return nt.jvp(lambda a: scipy.linalg.expm(a), (a,), (e,))[1]

    first, second = natively(lambda a: nt.jvp(slope, (a,), (e,)), a)
    exact = exact_expm(np.block([[a, e, zero], [zero, a, e], [zero, zero, a]]))
    assert_near(first, exact[:n, n : 2 * n], 2000)
    assert_near(second, 2 * exact[:n, 2 * n :], 2000)
