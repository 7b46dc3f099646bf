"""SciPy's functions, and NumPy's whose options are lengths, on slices whose bounds are traced."""

import numpy as np
import pytest
from scipy import fft, integrate, interpolate, linalg, ndimage, signal
from scipy.spatial import distance
from scipy.spatial.transform import Rotation

import numtape as nt

pytestmark = pytest.mark.slow

STARTS = np.cumsum([0, *[9, 12, 8, 11] * 10])
X, WEIGHTS = np.random.default_rng(0).normal(size=STARTS[-1]), np.array([0.5, -1.0, 2.0])


def points(v):
    return np.sin(np.outer(v, WEIGHTS))


def kernel(v):
    return np.exp(-(np.subtract.outer(v, v) ** 2)) + np.diag(1 + v * v)


CALLS = {
    "inv": lambda v: linalg.inv(kernel(v)),
    "lu": lambda v: linalg.lu(kernel(v)[::-1], permute_l=True)[0],
    "lu_solve": lambda v: linalg.lu_solve(linalg.lu_factor(kernel(v)[::-1]), v),
    "lstsq": lambda v: linalg.lstsq(points(v), v**2)[0],
    "block_diag": lambda v: linalg.block_diag(points(v), WEIGHTS, v),
    "toeplitz": lambda v: linalg.toeplitz(v, WEIGHTS),
    "dct": lambda v: fft.idct(fft.dst(v, 1), norm="ortho"),
    "fftfreq": lambda v: v * fft.fftfreq(len(v)) * np.hanning(len(v)),
    "fftconvolve": lambda v: signal.fftconvolve(v, v[2:], "same"),
    "convolve": lambda v: signal.convolve(WEIGHTS, v, "valid"),
    "correlate": lambda v: signal.correlate(v, v[1:] ** 2),
    "filtfilt": lambda v: signal.filtfilt([0.5, 0.5], [1], v),
    "gaussian_filter": lambda v: ndimage.gaussian_filter(points(v), 0.5),
    "median_filter": lambda v: ndimage.median_filter(v, 3),
    "shift": lambda v: ndimage.shift(v, 0.3, order=1, mode="mirror"),
    "simpson": lambda v: integrate.simpson(v, x=np.cumsum(1 + v * v)),
    "cumulative_trapezoid": lambda v: integrate.cumulative_trapezoid(v, initial=0),
    "pdist": lambda v: distance.squareform(distance.pdist(points(v), "correlation")),
    "spline": lambda v: interpolate.CubicSpline([-1, 0, 1, 2], X[:4])(v),
    "pad": lambda v: np.pad(v, (len(v) // 3, 14 - len(v))) @ np.arange(14 + len(v) // 3),
    "pad by reflection": lambda v: np.pad(v[:3], len(v), "reflect"),
    "repeat": lambda v: np.repeat(v, (v > 0) + 2 * (v > 1)),
    "partition": lambda v: np.append(np.partition(v, len(v) // 2), v[np.argpartition(v, -2)]),
}


def over_groups(call):
    def f(x, starts):
        total = 0.0
        for g in range(len(starts) - 1):
            total = 0.9 * total + np.sum(np.sin(np.cumsum(call(x[starts[g] : starts[g + 1]])) / 9))
        return total

    return f


@pytest.mark.parametrize("name", CALLS)
def test_the_loop_is_native(name):
    f = over_groups(CALLS[name])
    assert "for g in range(len(starts) - 1):\n    native" in str(nt.explain(f, X, STARTS))
    slope = nt.grad(f)(X, STARTS)
    value, gradient = nt.jit(nt.value_and_grad(f))(X, STARTS)
    np.testing.assert_allclose(value, f(X, STARTS), rtol=1e-10, equal_nan=False)
    np.testing.assert_allclose(gradient, slope, rtol=1e-8, atol=1e-11, equal_nan=False)


def test_a_nan_spreads_no_further_than_in_python():
    def f(x, starts):
        found = 0
        for g in range(len(starts) - 1):
            group = x[starts[g] : starts[g + 1]]
            found += np.count_nonzero(np.isnan(signal.convolve(np.append(np.nan, group), np.ones_like(group))))
        return found

    assert nt.jit(f)(X, STARTS) == f(X, STARTS) == len(X)


def test_followed_source_is_traced_once_for_all_lengths(traces):
    def f(v):
        return Rotation.from_rotvec(points(v)).apply(WEIGHTS)

    compiled = nt.jit(f, dynamic=True)
    for length in (20, 31, 17):
        np.testing.assert_allclose(compiled(X[:length]), f(X[:length]), rtol=1e-11)
    assert len(traces) == 1


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", CALLS)
def test_a_short_group_gives_the_value_or_the_error_of_python(name, uncompiled):
    f = over_groups(CALLS[name])
    compiled = nt.jit(f)
    for length in range(4):
        starts = np.append(STARTS[:-1], STARTS[-2] + length)
        try:
            expected = f(X, starts)
        except Exception as error:
            with pytest.raises(type(error)):
                compiled(X, starts)
        else:
            np.testing.assert_allclose(compiled(X, starts), expected, rtol=1e-10)
