"""What the records of the factorizations leave out: pivoting, errors, NaN, sizes, sharing and loops."""

import itertools

import numpy as np
import pytest
from numpy.linalg import LinAlgError, cholesky, inv, slogdet, solve

import numtape as nt
from numtape.optimize import expanded
from tests.support.ops.harness import assert_same, both_modes, leaves, plain, run
from tests.support.ops.records.record import SUMMED

#: Sizes for the straight code, the loops and LAPACK.
every_form = pytest.mark.parametrize("n", [3, 5, 33])


def normal(*shape):
    return np.random.default_rng(0).normal(size=shape)


def definite(*batch, n):
    a = normal(*batch, n, n)
    return a @ a.mT + n * np.eye(n)


def shuffled(*batch, n):
    """Well conditioned, with the rows of each matrix in an order of its own."""
    a = definite(*batch, n=n)
    order = np.argsort(normal(*batch, n), -1)
    return np.take_along_axis(a, order[..., None], -2) * np.sign(normal(n))


def everything(a, s, b):
    return solve(a, b), *slogdet(a), cholesky(s)


@both_modes
@pytest.mark.parametrize("n", [0, 1, 2, 4, 5, 40])
def test_sizes_with_batches_that_broadcast(n, mode):
    operands = shuffled(3, 1, n=n), definite(2, n=n), normal(2, n, 3)
    assert_same(run(everything, operands, mode), everything(*operands), SUMMED)


@pytest.mark.parametrize("n", [4, 5])
def test_every_order_of_rows(n):
    """Without pivoting, the tiny entries would be divided by, and the answer lost."""
    a = (np.eye(n) + 1e-20 * normal(n, n))[list(itertools.permutations(range(n)))]
    b = normal(n, 1)

    def f(a, b):
        return solve(a, b), *slogdet(a), nt.grad(lambda x: np.sum(solve(a, x) * b))(b + np.zeros_like(a[..., :1]))

    assert_same(nt.jit(f)(a, b), (solve(a, b), *slogdet(a), solve(a.mT, b)), SUMMED)


@both_modes
@pytest.mark.parametrize("n", [3, 5, 40])
def test_errors_name_the_line(n, mode):
    a = definite(2, n=n)
    a[1, :, 1] = 0

    def inverse(a):
        return inv(a)

    def factor(a):
        return cholesky(a)

    with pytest.raises(LinAlgError, match=r"^Singular matrix\n  at .*test_linalg.py:\d+: return inv\(a\)$"):
        run(inverse, [a], mode)
    with pytest.raises(LinAlgError, match=r"^Matrix is not positive definite\n  at .*: return cholesky\(a\)$"):
        run(factor, [a], mode)


def test_an_error_that_only_compiled_rounding_meets():
    """NumPy sums in another order, and so cannot repeat the failure to find its cause."""
    x = normal(1000)
    ours, theirs = nt.jit(np.sum)(x), np.sum(x)
    assert ours != theirs
    with pytest.raises(LinAlgError, match="Singular matrix"):
        nt.jit(lambda x, total: inv((np.sum(x) - total)[None, None]))(x, ours)


@both_modes
@every_form
def test_a_singular_determinant_spares_its_batch(n, mode):
    a = shuffled(2, n=n)
    a[1, :, 0] = 0

    def f(a):
        return *slogdet(a), nt.grad(lambda a: np.sum(slogdet(a).logabsdet))(a)

    sign, size, gradient = map(plain, run(f, [a], mode))
    assert (sign[1], size[1]) == (0, -np.inf)
    assert_same((sign, size, gradient), (*slogdet(a), [inv(a[0]).T, np.full((n, n), np.nan)]), SUMMED)


@every_form
def test_nan_spreads_within_its_matrix_and_raises_nothing(n):
    a, s, b = shuffled(2, n=n), definite(2, n=n), normal(n, 2)
    expected = everything(a[0], s[0], b)
    a[1, :, 0] *= n > 32  # LAPACK would choose a zero over the NaN, and raise as NumPy does
    a[1, -1, 0] = s[1, -1, 0] = np.nan
    x, _, size, factor = found = nt.jit(everything)(a, s, b)
    assert_same(tuple(result[0] for result in found), expected, SUMMED)
    assert np.isnan([*x[1].flat, size[1], *factor[1, -1]]).all()


@both_modes
@every_form
def test_cholesky_reads_one_triangle(n, mode):
    s = definite(n=n)
    lower = np.where(np.tri(n), s, np.nan)

    def f(a):
        return cholesky(a), cholesky(a.T, upper=True), nt.grad(lambda a: np.sum(np.log(np.diagonal(cholesky(a)))))(a)

    gradient = np.tril(inv(s)) - np.diag(np.diag(inv(s))) / 2
    assert_same(run(f, [lower], mode), (cholesky(s), cholesky(s).T, gradient), SUMMED)


def cost(a, b):
    return b @ solve(a, b) + slogdet(a).logabsdet


def test_one_factorization_serves_values_and_gradients():
    graph = nt.trace(nt.value_and_grad(cost), shuffled(n=8), normal(8))
    assert (graph.count("solve"), graph.count("slogdet"), graph.loops()) == (2, 1, [])
    assert expanded(graph).count("min") == 1  # the search for a pivot


def test_a_large_matrix_goes_to_lapack_once():
    graph = expanded(nt.trace(nt.value_and_grad(cost), shuffled(n=257), normal(257)))
    assert (graph.count("getrf"), graph.count("getrs"), graph.loops()) == (1, 3, [])
    graph = expanded(nt.trace(nt.value_and_grad(lambda a: np.sum(cholesky(a))), definite(n=41)))
    assert (graph.count("potrf"), graph.count("trsm"), graph.loops()) == (1, 2, [])


@both_modes
@pytest.mark.parametrize("shapes", [((33, 33), (2, 3, 33, 2)), ((1, 33, 33), (33, 1)), ((20, 20), (20, 400))])
def test_one_matrix_with_many_right_hand_sides(shapes, mode):
    a, b = shuffled(*shapes[0][:-2], n=shapes[0][-1]), normal(*shapes[1])
    b = b + np.zeros_like(a[..., :1])

    def f(a, b):
        return solve(a, b), nt.grad(lambda x: np.sum(solve(a, x) * b))(b)

    assert_same(run(f, [a, b], mode), (solve(a, b), solve(a.mT, b)), SUMMED)


def test_code_does_not_grow_with_the_matrix():
    small, medium, large = (expanded(nt.trace(cost, np.eye(n), np.ones(n))) for n in (4, 5, 32))
    assert small.loops() == []
    assert len(list(medium.walk())) == len(list(large.walk()))


def filtered(scan, a, observations):
    def step(carry, y):
        s, total = carry
        factor = cholesky(s)
        return (a @ inv(s) @ a.T + np.eye(len(y)), total + cost(s + a, y) + np.sum(factor @ y)), None

    return scan(step, (2 * np.eye(len(a)), 0.0), observations)[0][1]


def python_scan(step, carry, xs):
    for x in xs:
        carry, _ = step(carry, x)
    return carry, None


@pytest.mark.parametrize("n", [2, 5, 33])
def test_inside_a_loop(n):
    operands = 0.4 * normal(n, n) / n, normal(6, n)
    derivative = nt.value_and_grad(filtered, (1, 2))
    value, gradients = derivative(python_scan, *operands)
    found = nt.jit(lambda *operands: derivative(nt.scan, *operands))(*operands)
    assert_same([found[0], *leaves(found[1])], [value, *gradients], SUMMED)


def test_third_derivatives_through_an_eager_loop():
    def f(x):
        return nt.fori_loop(0, 1, lambda _, x: slogdet(cholesky(inv(x[None, None])))[1], x)  # -log(x) / 2

    assert nt.grad(nt.grad(nt.grad(f)))(np.float64(2)) == pytest.approx(-1 / 8, rel=1e-14)


@both_modes
def test_an_error_inside_a_loop(mode):
    def step(total, a):
        return total + inv(a), None

    with pytest.raises(LinAlgError, match=r"return total \+ inv\(a\), None"):
        run(lambda xs: nt.scan(step, np.zeros((2, 2)), xs)[0], [np.array([np.eye(2), np.ones((2, 2))])], mode)
