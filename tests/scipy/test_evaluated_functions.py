"""The special functions whose values SciPy computes."""

import functools

import numpy as np
import pytest
from scipy import special

import numtape as nt
from tests.support.complex.harness import Z, assert_close, both_modes
from tests.support.ops.derivatives import check_differences
from tests.support.ops.harness import check, each
from tests.support.ops.records.special_functions import EVALUATED


@each(EVALUATED)
def test_values_and_partials(record):
    (sample,) = record.samples
    check(record, sample, sample.draw(), "eager")
    check_differences(record, [sample], order=1)


@pytest.mark.parametrize("function", [special.spherical_jn, special.spherical_yn])
@pytest.mark.parametrize("derivative", [False, True])
def test_spherical_bessel_functions(function, derivative):
    def f(x):
        return function(np.arange(3), x, derivative)

    assert_close(nt.vjp(f, 1.3)[0], f(1.3))
    nt.check_grads(f, (1.3,))


def test_wofz():
    assert_close(special.wofz(nt.tensor(Z(3))), special.wofz(Z(3)))
    nt.check_grads(special.wofz, (Z(3),))


@both_modes
@pytest.mark.parametrize(
    ("function", "slope"),
    [
        (special.j1, 0.5),
        (special.ellipk, np.pi / 8),
        (special.exprel, 0.5),
        (lambda power: special.boxcox(np.e, power), 0.5),
        (lambda x: special.lambertw(x).real, 1),
    ],
)
def test_a_slope_whose_usual_formula_divides_by_zero(function, slope, run):
    assert run(nt.grad(function))(0.0) == pytest.approx(slope, rel=1e-15)


@both_modes
def test_a_discarded_pole_does_no_harm(run):
    x = np.array([0.0, 1.0])
    found = run(nt.grad(lambda x: np.where(x > 0, special.k0(x), 0).sum()))(x)
    assert_close(found, np.array([0, -special.k1(1)]))


@both_modes
def test_the_derivative_by_an_order_is_refused(run):
    assert run(nt.grad(special.jv, 1))(1.0, 2.0) == pytest.approx(special.jvp(1, 2))
    with pytest.raises(nt.UnsupportedError, match="jv by its argument 0"):
        run(nt.grad(special.jv))(1.0, 2.0)


@pytest.mark.parametrize("branch", [0, -1])
def test_lambertw(branch):
    for z in Z(3), np.array([-1, -0.2, 2]):
        assert_close(nt.jit(lambda z: special.lambertw(z, branch))(z), special.lambertw(z, branch))
        nt.check_grads(lambda z: special.lambertw(z, branch), (z,))


@pytest.mark.parametrize(
    ("function", "degrees", "fixed"),
    [
        *[(f, [-3, -1, 0, 1, 2.5, 40], ()) for f in (special.eval_legendre, special.eval_chebyt, special.eval_chebyu)],
        *[(f, [0, 1, 5], ()) for f in (special.eval_hermite, special.eval_hermitenorm, special.eval_laguerre)],
        *[(f, [0, 1, 2.5, 7], (0.7,)) for f in (special.eval_gegenbauer, special.eval_genlaguerre)],
        (special.eval_jacobi, [0, 1, 2.5, 7], (0.7, 1.5)),
    ],
)
def test_orthogonal_polynomials(function, degrees, fixed):
    x = np.array([-0.6, 0, 0.3, 0.9])
    for n in degrees:
        assert_close(function(n, *fixed, nt.tensor(x)), function(n, *fixed, x))
        nt.check_grads(functools.partial(function, n, *fixed), (x,), order=2)


@both_modes
def test_a_polynomial_has_slopes_at_the_ends(run):
    slopes = run(nt.grad(lambda x: special.eval_legendre(np.arange(4), x).sum()))
    assert (slopes(1.0), slopes(-1.0)) == pytest.approx((10, 4))


def test_binom_has_slopes_at_its_zeros():
    nt.check_grads(special.binom, (np.array([3.0, 3, 2.5, -1.5, 0.2]), np.array([5.0, -2, 4.5, 2, 3])), order=2)


@pytest.mark.parametrize("function", [special.airy, special.fresnel, special.sici])
def test_several_results(function):
    x = np.array([-1.2, 0.4, 3])
    assert_close(nt.jit(lambda x: function(x))(x), function(x))
    nt.check_grads(function, (x,), order=2)


def test_huber():
    point = np.array([[0.5], [2]]), np.array([-1, 0.2, 3])
    assert_close(special.huber(*map(nt.tensor, point)), special.huber(*point))
    nt.check_grads(special.huber, point)


@both_modes
def test_slopes_far_from_the_origin(run):
    """A narrow Gaussian adds `sigma**2 / 2` times the curvature of the Lorentzian, which is `1 / (2 pi)` here."""
    by_sigma = run(nt.grad(lambda sigma: special.voigt_profile(1.0, sigma, 1.0)))(1e-6)
    assert by_sigma == pytest.approx(1e-6 / (2 * np.pi), rel=1e-10, abs=0)
    assert run(nt.grad(special.dawsn))(1e8) == pytest.approx(-0.5e-16, rel=1e-12, abs=0)
    assert run(nt.grad(special.exprel))(1e12) == np.inf
    nt.check_grads(run(special.wofz), (np.array([6.9 + 1j, 7.1 + 1j, 9, -8 - 0.5j]),))
