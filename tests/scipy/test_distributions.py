"""numtape.scipy.stats against scipy.stats."""

import pickle

import numpy as np
import pytest
from scipy import stats

import numtape as nt

ours = nt.scipy.stats
inf, nan = np.inf, np.nan
both_modes = pytest.mark.parametrize("mode", ["eager", "jit"])

#: For each shape parameter, a typical value and then the edges.
POSITIVE, PROBABILITY = [2.5, 1, 0.5, 0, -1, nan], [0.3, 0, 1, -0.1, 1.1, nan]
SHAPES = {
    **dict.fromkeys(["norm", "expon", "uniform", "laplace", "cauchy"], ()),
    "t": [[*POSITIVE, 1e12, inf]],
    "gamma": [POSITIVE],
    "lognorm": [POSITIVE],
    "beta": [POSITIVE, POSITIVE],
    "poisson": [POSITIVE],
    "binom": [[7, 0, 1, 2.5, -1, nan], PROBABILITY],
    "bernoulli": [PROBABILITY],
}
POINTS = [-inf, -3, 0, 1, 1.5, 2, 3, 8, 30, 1e200, nan]


def is_discrete(name):
    return isinstance(getattr(stats, name), stats.rv_discrete)


def run(f, mode, *arrays):
    return nt.jit(f)(*arrays) if mode == "jit" else f(*map(nt.tensor, arrays))


@both_modes
@pytest.mark.parametrize("name", SHAPES)
def test_values_inside_outside_and_for_invalid_parameters(name, mode):
    placement = [[0, 1]] if is_discrete(name) else [[0, 1], [1, 2, 0, -1, nan]]
    points = POINTS[:-2] + POINTS[-1:] if name == "laplace" else POINTS  # SciPy's takes the log of an underflow
    grid = np.meshgrid(points, *SHAPES[name], *placement, sparse=True)
    methods = getattr(ours, name).methods
    found = run(lambda *xs: [getattr(getattr(ours, name), method)(*xs) for method in methods], mode, *grid)
    for method, values in zip(methods, found, strict=True):
        with np.errstate(all="ignore"):
            if method == "pdf" and name == "beta":  # which raises OverflowError at some poles
                expected = np.exp(stats.beta.logpdf(*grid))
            else:
                expected = getattr(getattr(stats, name), method)(*grid)
        np.testing.assert_allclose(
            values, expected, rtol=2e-13, atol=1e-15 * ("log" in method), strict=True, err_msg=method
        )


def test_the_normal_quantiles():
    q = np.array([0, 1e-300, 0.3, 1, 2])
    found = nt.jit(lambda q: [ours.norm.ppf(q, 1, 2), ours.norm.isf(q, 1, 2)])(q)
    np.testing.assert_allclose(found, [stats.norm.ppf(q, 1, 2), stats.norm.isf(q, 1, 2)], rtol=1e-14)


@pytest.mark.parametrize("name", SHAPES)
def test_derivatives(name):
    family, shapes = getattr(ours, name), [np.float64(values[0]) for values in SHAPES[name]]
    if is_discrete(name):
        args = shapes[-1:]

        def f(last):
            return np.sum(family.logpmf([0, 1], *shapes[:-1], last)) + family(*shapes[:-1], last).pmf(1)
    else:
        args = [np.array([0.4, 0.9]), np.float64(0.1), np.float64(1.5), *shapes]

        def f(x, loc, scale, *shapes):
            frozen = family(*shapes, loc=loc, scale=scale)
            return sum(np.sum(getattr(frozen, method)(x)) for method in family.methods)

    nt.check_grads(f, args, order=2)
    gradient = nt.grad(f, tuple(range(len(args))))
    np.testing.assert_allclose(np.hstack(nt.jit(gradient)(*args)), np.hstack(gradient(*args)), rtol=1e-13, atol=1e-14)


@both_modes
def test_the_gradient_is_zero_outside_the_support_and_nan_for_invalid_parameters(mode):
    gradient = nt.grad(lambda a, x: np.sum(ours.gamma.pdf(x, a) + np.maximum(ours.gamma.logpdf(x, a), -9)))
    with np.errstate(all="ignore"):
        found = run(gradient, mode, np.array([2, -0.5, -0.5]), np.array([-1.0, 1, -1]))
    np.testing.assert_array_equal(found, [0, nan, nan])


def test_a_mass_keeps_its_slope_where_it_vanishes():
    def masses(p):
        k = np.arange(3)
        return np.stack(
            [ours.bernoulli.pmf(k, p), ours.binom.pmf(k, 2000, p), ours.binom.pmf(k, 2, 1 - p), ours.poisson.pmf(k, p)]
        )

    slopes = nt.jit(lambda p: nt.jvp(masses, (p,), (1.0,))[1])(0.0)
    np.testing.assert_allclose(slopes, [[-1, 1, 0], [-2000, 2000, 0], [0, 2, -2], [-1, 1, 0]], rtol=1e-11)
    assert ours.binom.pmf(1000, 2000, nt.tensor(0.0)) == 0


def test_censoring_far_in_the_tail_and_at_infinity():
    gradient = nt.jit(nt.grad(lambda loc, x: np.sum(ours.norm.logsf(x, loc))))
    np.testing.assert_allclose(gradient(np.zeros(2), np.array([1e8, -inf])), [1e8, 0], rtol=1e-15)


def test_results_are_float64_scalars_and_plain_for_plain_arguments():
    assert ours.norm.logpdf(nt.tensor(np.float32(1))).dtype == np.float64
    assert np.isscalar(ours.expon.logpdf(nt.tensor(1.0)))
    for found in (ours.t.logpdf(1, df=3), ours.poisson.pmf(1, 2), ours.multivariate_normal.pdf([1, 2], [0, 0])):
        assert type(found) is np.float64


def test_a_selection_of_traced_length():
    x = np.array([-1.0, 2, 3])
    found = nt.jit(lambda x: np.sum(ours.t.logpdf(x[x > 0], x[x > 0]) + ours.gamma.logpdf(x[x > 0], 2)))(x)
    assert found == pytest.approx(np.sum(stats.t.logpdf(x[1:], x[1:]) + stats.gamma.logpdf(x[1:], 2)), rel=1e-14)


def test_a_frozen_distribution_pickles():
    assert pickle.loads(pickle.dumps(ours.gamma(2, scale=3))).pdf(1) == pytest.approx(stats.gamma.pdf(1, 2, scale=3))


def test_mistakes():
    with pytest.raises(TypeError, match="missing a required argument: 'df'"):
        ours.t.logpdf(nt.tensor(1.0))
    with pytest.raises(TypeError, match="scale"):
        ours.poisson(1, scale=2)
    with pytest.raises(TypeError, match="frozen"):
        ours.norm().logpdf(scale=2)
    with pytest.raises(nt.UnsupportedError, match=r"gamma\.rvs"):
        ours.gamma(nt.tensor(1.0)).rvs()


MEAN, COV = np.array([0.5, -1, 2]), np.array([[2, 0.5, 0.1], [0.5, 1, -0.3], [0.1, -0.3, 3]])
SAMPLE = np.random.default_rng(0).normal(size=(2, 4, 3))


@both_modes
@pytest.mark.parametrize(
    "args",
    [
        (SAMPLE, MEAN, COV),
        (SAMPLE[0, 0], MEAN, np.tril(COV)),
        (SAMPLE[:1], MEAN, np.diag(COV)),
        (SAMPLE[0], MEAN, 2),
        (SAMPLE[0, 0], 1, [[2]]),
        (0.5,),
        (0.5, MEAN, COV),
    ],
)
def test_multivariate_normal(args, mode):
    found = run(ours.multivariate_normal.logpdf, mode, *map(np.array, args))
    np.testing.assert_allclose(found, stats.multivariate_normal.logpdf(*args), rtol=1e-14, strict=True)


@pytest.mark.parametrize("cov", [COV, np.diag(COV), np.float64(2)])
def test_multivariate_normal_derivatives(cov):
    nt.check_grads(lambda x, mean, cov: ours.multivariate_normal(mean, cov).pdf(x), (SAMPLE[0], MEAN, cov), order=2)


@pytest.mark.parametrize(
    "options", [{"cov": stats.Covariance.from_precision(COV)}, {"cov": COV, "allow_singular": True}]
)
def test_other_covariances(options):
    found = ours.multivariate_normal.logpdf(nt.tensor(SAMPLE), **options)
    np.testing.assert_allclose(found, stats.multivariate_normal.logpdf(SAMPLE, **options), rtol=1e-14)


@both_modes
def test_a_singular_covariance(mode):
    factor = COV[:, :2]
    points = np.stack([MEAN + factor @ [0.3, -1], MEAN + 1])
    found = run(lambda cov: ours.multivariate_normal.logpdf(points, MEAN, cov, True), mode, factor @ factor.T)
    np.testing.assert_allclose(found, stats.multivariate_normal.logpdf(points, MEAN, factor @ factor.T, True))
    assert found[1] == -inf


def test_derivatives_of_a_covariance_that_may_be_singular():
    logpdf = ours.multivariate_normal.logpdf
    nt.check_grads(lambda factor: logpdf(factor @ MEAN[:2], None, factor @ factor.T, True), (COV[:, :2],))
    nt.check_grads(lambda x, cov: logpdf(x, MEAN, cov, True), (SAMPLE[0], np.eye(3)))


@both_modes
def test_multivariate_mistakes(mode):
    logpdf = ours.multivariate_normal.logpdf
    for cov in (-COV, np.array([1.0, 0, 1])):
        with pytest.raises(np.linalg.LinAlgError):
            run(logpdf, mode, SAMPLE, MEAN, cov)
    for args in [(SAMPLE, MEAN, COV[:2]), (SAMPLE, COV, COV), (SAMPLE[..., :2], MEAN), (SAMPLE,)]:
        with pytest.raises(ValueError, match=r"shape|vector"):
            run(logpdf, mode, *args)
    with pytest.raises(ValueError, match="semidefinite"):
        run(lambda cov: logpdf(MEAN, MEAN, cov, True), mode, -COV)
    with pytest.raises(nt.UnsupportedError, match="singular"):
        run(lambda x: logpdf(x, MEAN, stats.multivariate_normal(MEAN, np.ones((3, 3)), True).cov_object), mode, MEAN)
