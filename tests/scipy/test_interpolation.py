"""SciPy's interpolators inside a transform, which follows their Python down to numtape's versions of their kernels."""

import numpy as np
import pytest
from scipy import interpolate, stats

import numtape as nt
from tests.support.complex.harness import X

pytestmark = pytest.mark.skipif(
    not hasattr(getattr(interpolate, "_dierckx", None), "evaluate_spline"), reason="this SciPy has other kernels"
)

SITES, VALUES = np.array([0, 0.5, 1.2, 2, 2.4, 3]), X(6)
POINTS = np.array([-0.3, 0.2, 1.5, 2.9, 3.4])
TCK = interpolate.splrep(SITES, VALUES)

#: Each takes values at the sites, and points.
CALLS = {
    "interp1d": lambda y, x: interpolate.interp1d(SITES, y, "cubic", fill_value="extrapolate")(x),
    "b-spline": lambda y, x: interpolate.make_interp_spline(SITES, np.outer([1, 2], y), 2, axis=1)(x, nu=1),
    "knots": lambda y, x: interpolate.BSpline(np.arange(9) + 0.1 * np.r_[y, 0, 0, 0], y, 2, False)(x[1:4] + 2.5),
    "splev": lambda y, x: [interpolate.splev(x, TCK, der, ext) for der, ext in [(0, 0), (2, 1), (0, 3)]],
    "cubic": lambda y, x: interpolate.CubicSpline(SITES + 0.05 * y, y, bc_type="natural")(x),
    "pchip": lambda y, x: interpolate.PchipInterpolator(SITES, y)(x, nu=1),
    "descending": lambda y, x: interpolate.PPoly(y.reshape(3, 2), [3, 1, 0], False)(x[1:4]),
    "plane": lambda y, x: interpolate.interpn((SITES, SITES), X(6, 6) * y, (x, x[::-1]), "linear", False, None),
    "line": lambda y, x: interpolate.RegularGridInterpolator([SITES], y, bounds_error=False, fill_value=7)(x),
}


@pytest.mark.parametrize("name", CALLS)
def test_values_and_derivatives(name):
    f = CALLS[name]
    np.testing.assert_allclose(nt.vjp(f, VALUES, POINTS)[0], f(VALUES, POINTS), rtol=1e-12)
    nt.check_grads(f, (VALUES, POINTS))


def test_jit_sees_a_change_to_a_spline_from_outside():
    spline = interpolate.make_interp_spline(SITES, VALUES)
    slopes = nt.jit(nt.grad(lambda x: spline(x).sum()))
    for _ in range(2):
        np.testing.assert_allclose(slopes(POINTS), spline(POINTS, nu=1), rtol=1e-12)
        spline.c[2] += 1


@pytest.mark.skipif(not hasattr(interpolate, "_rbfinterp_np"), reason="this SciPy has other kernels")
@pytest.mark.parametrize(
    "kernel",
    [
        "linear",
        "thin_plate_spline",
        "cubic",
        "quintic",
        "multiquadric",
        "inverse_multiquadric",
        "inverse_quadratic",
        "gaussian",
    ],
)
def test_radial_basis_functions(kernel):
    def f(sites, values, points, smoothing):
        return interpolate.RBFInterpolator(sites, values, smoothing=smoothing, kernel=kernel, epsilon=1.3)(points)

    point = X(8, 2), X(8), X(3, 2), np.full(8, 0.1)
    np.testing.assert_allclose(nt.vjp(f, *point)[0], f(*point), rtol=1e-10)
    nt.check_grads(f, point)


@pytest.mark.parametrize("method", ["pdf", "logpdf"])
def test_kernel_density(method):
    def f(data, weights, width, points):
        return getattr(stats.gaussian_kde(data, width[0], weights), method)(points)

    point = X(2, 6), np.exp(X(6)), np.array([0.7]), X(2, 3)
    np.testing.assert_allclose(nt.vjp(f, *point)[0], f(*point), rtol=1e-12)
    nt.check_grads(f, point)
